#!/usr/bin/env python3
"""Measures swapping on an idle card, beside a plain copy and the driver's checkpoint.

    tests/gpu/swap.py build/bin/tranche [--only moves|resident|jax|servers|busy]

It needs a card of 80 GiB, and 64 GiB of the host's memory. It exits with 1 if a target is missed.
"""

import ctypes
import os
import statistics
import sys
import time

import workers
from workers import listed

GIB = 1 << 30
SIZE = 16 * GIB
# More than a PyTorch process leaves on the card.
RESIDUE = GIB


def seconds_of(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began


def time_checkpoint(pid):
    """The seconds out and back by the driver's own calls, made on another process."""
    driver = ctypes.CDLL("libcuda.so.1")

    def call(*names):
        for name in names:
            status = getattr(driver, "cuCheckpointProcess" + name)(pid, bytes(64))
            if status != 0:
                raise RuntimeError(f"the checkpoint's {name} failed with {status}")

    driver.cuInit(0)
    out = seconds_of(lambda: call("Lock", "Checkpoint"))
    return out, seconds_of(lambda: call("Restore", "Unlock"))


class Bench(workers.Bench):
    def start_swapping(self, name, size, *flags):
        return self.start("--name", name, "--memory", f"{size + RESIDUE}B", "--swap", *flags)

    def leave_room(self, size):
        """Promises the rest of the card to a job that hardly uses it."""
        self.start("--memory", f"{self.card()['memory_total_bytes'] - size}B").ask("hold", 1)

    def await_pinning(self, name):
        deadline = time.monotonic() + 60
        while self.status_of(name)["host_pinned_bytes"] < SIZE:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{name} has not pinned the host's memory while idle")

    def moves(self):
        bare = self.start()
        checksum = bare.ask("hold", SIZE)
        out, back = time_checkpoint(bare.process.pid)
        plain = bare.ask("copy_plainly")
        bare.close()
        print(
            f"plain copy {plain:.3f} s; the driver's checkpoint {out:.1f} s out, {back:.1f} s back"
        )

        jobs = {name: self.start_swapping(name, SIZE) for name in ("cold", "warm")}
        for name, job in jobs.items():
            job.ask("hold", SIZE)
            if name == "warm":
                self.await_pinning(name)
            first = seconds_of(lambda name=name: self.command("suspend", name))
            when = "right after it allocated" if name == "cold" else "after it has been idle"
            self.judge(f"first time out, {when}: {first:.2f} s (2)", first <= 2)
            self.command("resume", name)

        wakes = []
        for _ in range(5):
            wakes.append(jobs["warm"].ask("touch"))
            self.command("suspend", "warm")
            self.command("resume", "warm")
        ratio = statistics.median(wakes) / plain
        self.judge(f"wake into free room: {ratio:.2f} of the plain copy (1.25)", ratio <= 1.25)

        # Whatever stays of the one that leaves would flatter the figure, so it is printed.
        self.leave_room(SIZE + 2 * RESIDUE)
        exchanges = []
        for job in [*jobs.values()] * 4:
            time.sleep(0.2)  # The other one is then idle, and has no turn to finish.
            exchanges.append(job.ask("touch"))
        moved = self.status_of("cold")["memory_swapped_bytes"]
        ratio = statistics.median(exchanges[2:]) / (plain * moved / SIZE)
        self.judge(
            f"exchange of {moved / GIB:.1f} GiB: {ratio:.2f} of its copy (1.6)", ratio <= 1.6
        )
        self.judge("data intact", all(job.ask("checksum") == checksum for job in jobs.values()))

    def compare_resident(self, loads, cap, copies):
        """Two processes of one job can differ in speed by 5%, so each side has several."""
        cores = sorted(os.sched_getaffinity(0))[-4:]
        jobs = [self.start("--memory", cap, *flags) for flags in ([], ["--swap"]) * copies]
        for load in loads:
            for job in self.loaded(jobs, *[load] * len(jobs)):
                job.pin(cores)
            speeds = [self.speeds([job], 0.3, warm_up=0.05)[0] for job in jobs * 4]
            each = [statistics.mean(speeds[place :: len(jobs)]) for place in range(len(jobs))]
            percents = [100 * speed / statistics.mean(each[::2]) for speed in each]
            percent = statistics.mean(percents[1::2])
            self.judge(f"{load} while resident: {percent:.1f}% (98)", percent >= 98)
            print(f"  each: {listed(percents[1::2])}; without --swap: {listed(percents[::2])}")
        self.close()

    def resident(self):
        self.compare_resident(["training", "generation", "matmul"], "7Gi", 4)

    def jax(self):
        self.compare_resident(["jax-eager"], "3Gi", 10)

    def servers(self):
        bare = self.start()
        size = bare.ask("serve")
        expected = [bare.ask("answer", request)[0] for request in range(12)]
        bare.close()
        self.leave_room(2 * size + 3 * RESIDUE)
        names = ["a", "b", "c"]
        servers = [self.start_swapping(name, size) for name in names]
        for server in servers:
            server.ask("serve")
        answers, times = [], []
        for request in range(len(expected)):
            before = self.status_of(names[request % 3])["wake_seconds"]
            answer, seconds = servers[request % 3].ask("answer", request)
            answers.append(answer)
            times.append((seconds, self.status_of(names[request % 3])["wake_seconds"] - before))
        self.judge("every answer is the bare run's", answers == expected)
        slowest, wake = max(times)
        self.judge(
            f"slowest answer of a {size / GIB:.1f} GiB model: {slowest:.3f} s, with a wake of "
            f"{wake:.3f} s (0.1 more)",
            0 < wake and slowest <= wake + 0.1,
        )

    def busy(self):
        self.leave_room(SIZE + 3 * RESIDUE)
        shares = ("30", "70")
        jobs = [
            self.start_swapping(share, SIZE + GIB, "--compute", share, "--burst", "100")
            for share in shares
        ]
        for job in jobs:
            job.ask("hold", SIZE)
            job.ask("load", "matmul")
        alone = self.speeds(jobs[1:], 3)[0]
        speeds = self.speeds(jobs, 60, warm_up=5)
        percent, part = 100 * sum(speeds) / alone, 100 * speeds[0] / sum(speeds)
        self.judge(f"two busy jobs in sum: {percent:.1f}% of one alone (85)", percent >= 85)
        self.judge(f"the one with a share of 30 did {part:.1f}% of it", abs(part - 30) <= 5)


if __name__ == "__main__":
    sys.exit(workers.main(Bench, ["moves", "resident", "jax", "servers", "busy"], __doc__))
