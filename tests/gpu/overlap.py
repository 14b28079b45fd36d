#!/usr/bin/env python3
"""Measures overlap on an idle card, beside time-slicing and an MPS that is started by hand.

    tests/gpu/overlap.py build/bin/tranche [--only decoders|urgent|parts|outside|memory|strangers]

The part strangers needs root. It exits with 1 if a target is missed.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import workers
from workers import listed

CONTROL = "nvidia-cuda-mps-control"
SECONDS = 3
# As a pod has them: its own processes, IPC and /dev/shm, and a pipe folder that it cannot write.
IN_NAMESPACES = """
mount --bind /dev/shm "$0" && mount -t tmpfs none /dev/shm || exit
for kept in "$0"/tranche.*; do
  name=/dev/shm/${kept##*/}
  if [ -d "$kept" ]; then mkdir "$name"; else touch "$name"; fi
  mount --bind "$kept" "$name"
  case $name in *.mps-*) mount -o remount,bind,ro "$name" ;; esac
done
exec "$@"
"""


def overlapping(share, *flags):
    return ["--overlap", "--gpu", "0", "--memory", "8Gi", "--compute", str(share), *flags]


class Bench(workers.Bench):
    def __init__(self, tranche):
        super().__init__(tranche)
        self.speeds_alone = {}

    def alone(self, load):
        if load not in self.speeds_alone:
            [self.speeds_alone[load]] = self.speeds(self.loaded([self.start()], load), SECONDS)
            self.close()
        return self.speeds_alone[load]

    def percents(self, jobs, alone):
        return [100 * speed / alone for speed in self.speeds(jobs, SECONDS)]

    def start_daemon(self):
        """Returns the start of a command whose processes are its clients."""
        folder = self.enter_context(tempfile.TemporaryDirectory())
        shell = ["env", f"CUDA_MPS_PIPE_DIRECTORY={folder}", f"CUDA_MPS_LOG_DIRECTORY={folder}"]
        subprocess.run([*shell, CONTROL, "-d"], check=True)
        self.callback(subprocess.run, [*shell, CONTROL], input="quit\n", text=True, check=True)
        return shell

    def start_by_hand(self, *shares):
        shell = self.start_daemon()
        return [
            self.start_by([*shell, f"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE={share}"])
            for share in shares
        ]

    def four_decoders(self, jobs, alone):
        percents = self.percents(self.loaded(jobs, *["decoder"] * 4), alone)
        self.close()
        return percents

    def judge_decoders(self, who, percents):
        self.judge(f"{who}: {sum(percents):.1f}% of one alone (150)", sum(percents) >= 150)
        self.judge(f"  each: {listed(percents)} (4 apart)", max(percents) - min(percents) <= 4)

    def decoders(self):
        alone = self.alone("decoder")
        turns = [self.start("--compute", "25", "--burst", "100") for _ in range(4)]
        print(f"four decoders by time-slicing: {sum(self.four_decoders(turns, alone)):.1f}%")
        by_hand = sum(self.four_decoders(self.start_by_hand(25, 25, 25, 25), alone))
        ours = self.four_decoders([self.start(*overlapping(25)) for _ in range(4)], alone)
        self.judge_decoders("with --overlap", ours)
        percent = 100 * sum(ours) / by_hand
        self.judge(f"  {percent:.1f}% of the {by_hand:.1f} by hand (98)", percent >= 98)

    def latencies(self, server, seconds, loops=()):
        """The median and the p99 of the server's requests in ms, and the speeds of the loops."""
        start = time.monotonic() + 0.1
        for loop in loops:
            loop.tell("run", start, start + 0.3, start + 0.3 + seconds)
        times = server.ask("latencies", start + 0.3, start + 0.3 + seconds)
        percentiles = statistics.quantiles(times, n=100, method="inclusive")
        return 1000 * percentiles[49], 1000 * percentiles[98], *(loop.answer() for loop in loops)

    def beside_loop(self, name, jobs):
        """Returns the first job's p99, and the percent of the second job's speed."""
        server, loop = self.loaded(jobs, "request", "matmul")
        median, tail, speed = self.latencies(server, 3 * SECONDS, [loop])
        self.close()
        percent = 100 * speed / self.alone("matmul")
        print(f"{name}: median {median:.2f} ms, p99 {tail:.2f}, and the loop at {percent:.1f}%")
        return tail, percent

    def urgent(self):
        [server] = self.loaded([self.start()], "request")
        median, tail = self.latencies(server, SECONDS)
        print(f"a request alone: median {median:.2f} ms, p99 {tail:.2f}")
        self.close()

        def ours(share):
            urgent = self.start(*overlapping(share, "--priority", "0"))
            return [urgent, self.start(*overlapping(100 - share))]

        turns = [["--compute", "40", "--priority", "0"], ["--compute", "60", "--burst", "100"]]
        self.beside_loop("time-slicing at 40/60", [self.start(*flags) for flags in turns])
        self.beside_loop("MPS by hand at 40/60", self.start_by_hand(40, 60))
        for share in (25, 40):
            self.beside_loop(f"--overlap at {share}/{100 - share}", ours(share))
        tail, percent = self.beside_loop("--overlap at 44/56", ours(44))
        self.judge(f"  its p99: {tail:.2f} ms (3.0)", tail <= 3)
        self.judge(f"  its loop: {percent:.1f}% (72)", percent >= 72)

    def speed_and_clock(self, jobs):
        """The first job's percent of the loop's speed alone, and the SMs' clock in MHz."""
        query = ["nvidia-smi", "--id=0", "--query-gpu=clocks.sm", "--format=csv,noheader,nounits"]
        with ThreadPoolExecutor(1) as pool:
            percents = pool.submit(self.percents, jobs, self.alone("matmul"))
            time.sleep(SECONDS * 2 / 3)
            clock = int(subprocess.check_output(query))
        return percents.result()[0], clock

    def parts(self):
        """A second matmul loop takes the card to its power limit, and so lowers the clock."""
        self.alone("matmul")
        before = 0
        for share in (25, 50, 75):
            jobs = [self.start(*overlapping(part)) for part in (share, 100 - share)]
            own, clock = self.speed_and_clock(self.loaded(jobs[:1], "matmul"))
            self.judge(f"a matmul loop at {share}: {own:.1f}% at {clock} MHz", own > before)
            for load in ("decoder", "matmul"):
                self.loaded(jobs[1:], load)
                beside, clock = self.speed_and_clock(jobs)
                self.judge(
                    f"  beside a {load} loop: {beside:.1f}% at {clock} MHz (15% off)",
                    abs(beside / own - 1) < 0.15,
                )
            before = own
            self.close()

    def outside(self):
        """With decoders, since a matmul loop's clock falls and rises with its neighbours' power."""
        alone = self.alone("decoder")
        jobs = [self.start(*overlapping(20, "--name", name)) for name in ("stays", "ends")]
        jobs.append(self.start("--compute", "60", "--burst", "100"))
        self.loaded(jobs, *["decoder"] * 3)
        undisturbed = sum(self.percents(jobs[:2], alone))
        *clients, percent = self.percents(jobs, alone)
        self.judge(f"a share of 60 beside two clients: {percent:.1f}%", abs(percent - 60) <= 3)
        percent = 100 * sum(clients) / undisturbed
        self.judge(f"  the clients, with 20 each: {percent:.1f}%", abs(percent - 40) <= 3)
        print(self.command("status").decode(), end="")
        # It has no work on the card by now, so this risks no fault.
        stop = subprocess.run([self.tranche, "stop", "ends"], capture_output=True, check=True)
        [percent] = self.percents(jobs[:1], alone)
        self.judge(
            f"  one runs at {percent:.1f}% once the other is stopped {stop.stderr.decode()}",
            percent >= undisturbed / 2 and not stop.stderr,
        )

    def memory(self):
        """Its tests expect a cap of 4 GiB."""
        under_cap = self.tranche.parent.parent / "tests/under_cap"
        flags = ["--overlap", "--gpu", "0", "--memory", "4Gi", "--compute", "25"]
        status = subprocess.run([self.tranche, "run", *flags, under_cap], check=False).returncode
        self.judge("what must work under a cap does", status == 0)
        shell = self.start_daemon()
        # The first client starts the server, whose memory must not be taken for the job's.
        with contextlib.closing(workers.Worker(shell)) as first:
            first.ask("hold", 1)
        bench = [*shell, self.tranche, "bench", "--only", "memory"]
        status = subprocess.run(bench, check=False).returncode
        self.judge("every route is held for a client of MPS", status == 0)

    def strangers(self):
        alone = self.alone("decoder")
        service = subprocess.Popen([self.tranche, "mps", "--gpu", "0"], stderr=subprocess.PIPE)
        try:
            assert service.stderr
            print(service.stderr.readline().decode(), end="")
            run = [self.tranche, "run", *overlapping(25), "--"]
            users = [["setpriv", f"--reuid={65530 + job % 2}", *run] for job in range(4)]
            jobs = [self.start_by(launcher) for launcher in users]
            self.judge_decoders("two users", self.four_decoders(jobs, alone))
            folder = self.enter_context(tempfile.TemporaryDirectory())
            apart = ["unshare", "--mount", "--ipc", "--pid", "--fork", "--mount-proc"]
            launcher = [*run, *apart, "sh", "-c", IN_NAMESPACES, folder]
            jobs = [self.start_by(launcher) for _ in range(4)]
            self.judge_decoders("in namespaces", self.four_decoders(jobs, alone))
        finally:
            self.close()
            service.terminate()
            service.wait()


if __name__ == "__main__":
    PARTS = ["decoders", "urgent", "parts", "outside", "memory", "strangers"]
    sys.exit(workers.main(Bench, PARTS, __doc__))
