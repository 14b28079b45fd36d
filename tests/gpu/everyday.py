#!/usr/bin/env python3
"""Runs everyday PyTorch and JAX jobs beside each other, under tranche and with no limiter.

    tests/gpu/everyday.py build [--seconds 0.6] [--rounds 4] [--only PREFIX]

The first argument is a folder with bin/tranche and lib/libtranche.so. Each job is one process and
one tenant. A second set of processes runs the same jobs with no limiter, and the two sets run in
alternation, so that a drift in the host's speed touches both. The card needs 64 GiB free.
"""

import argparse
import contextlib
import dataclasses
import functools
import json
import math
import os
import pathlib
import re
import statistics
import subprocess
import sys
import tempfile
import time

from workers import Worker, listed, pin

HOST_BOUND = ("training", "generation", "fine-tuning", "data-loader", "jax-eager")
MEMORY_CAP = 7 << 30
SETTLING_SECONDS = 0.2
# Two processes of one job can differ in speed by 5%, so a case goes round up to this many sets.
COPIES = 4


@dataclasses.dataclass(frozen=True)
class Limits:
    share: int = 0
    ceiling: int = 100


def capped(percent):
    return Limits(percent, percent)


def team_for(load):
    """The framework, and how many of its workers run on each side."""
    return ("jax", 4) if load.startswith("jax") else ("torch", 8)


class LimitedWorker(Worker):
    """Its grant is written here, since tranche set cannot take a share away again."""

    def __init__(self, library, card, path):
        self.card, self.path = card, path
        self.grant(Limits())
        super().__init__(variables={"LD_PRELOAD": str(library), "TRANCHE_GRANT": str(path)})

    def grant(self, limits):
        draft = self.path.with_suffix(".draft")
        draft.write_text(
            f"tranche-grant 1\nname {self.path.name}\nledger {self.path}.ledger\n"
            f"card {self.card} memory={MEMORY_CAP} ceiling={limits.ceiling} share={limits.share}\n"
            "end\n"
        )
        draft.rename(self.path)


class Team:
    """The workers of one framework. They are kept between cases, since starting one is slow."""

    def __init__(self, lab, framework, size):
        # Under a cap, JAX takes three quarters of the cap. Bare, it must be told to take no more.
        fraction = 0.75 * MEMORY_CAP / lab.card["memory_total_bytes"]
        bare = {"XLA_PYTHON_CLIENT_MEM_FRACTION": f"{fraction:.3f}"}
        self.bare = [Worker(variables=bare) for _ in range(size)]
        self.limited = [
            LimitedWorker(lab.library, lab.card["uuid"], lab.folder / f"{framework}-{index}")
            for index in range(size)
        ]
        # CUPTI slows a process for good, so the one that is traced is never timed.
        self.traced = Worker(variables=bare)

    def workers(self):
        return [*self.bare, *self.limited, self.traced]


class Lab:
    def __init__(self, options, folder):
        self.command = options.installation / "bin/tranche"
        self.library = (options.installation / "lib/libtranche.so").resolve()
        self.seconds, self.rounds, self.folder = options.seconds, options.rounds, folder
        self.card = self.status()
        os.environ["CUDA_VISIBLE_DEVICES"] = self.card["uuid"]
        self.team = None
        self.framework = ""
        self.needs = {}

    def status(self):
        return json.loads(subprocess.check_output([self.command, "status", "--json"]))["cards"][0]

    def close(self):
        for worker in self.team.workers() if self.team else []:
            worker.process.kill()
            worker.process.wait()

    def prepare(self, loads):
        framework, size = team_for(loads[0])
        if framework != self.framework:
            self.close()
            self.team, self.framework = Team(self, framework, size), framework
        assert self.team is not None
        orders = [
            (self.team.traced, loads[0]),
            *zip(self.team.bare, loads),
            *zip(self.team.limited, loads),
        ]
        for worker in self.team.limited:
            worker.grant(Limits())
        for worker, load in orders:
            worker.tell("load", load)
        for worker, _ in orders:
            worker.answer()
        return self.team

    def run(self, workers, seconds, settling=SETTLING_SECONDS, meanwhile=lambda: None):
        """Each worker's steps a second."""
        # Cores differ in speed, so a job gets the same ones with and without the limiter.
        cores = sorted(os.sched_getaffinity(0))
        each = max(len(cores) // max(len(workers), COPIES), 1)
        for place, worker in enumerate(workers):
            pin(worker.process, cores[place * each % len(cores) :][:each])
        start = time.monotonic() + 0.06  # By then each has read its grant again.
        for worker in workers:
            worker.tell("run", start, start + settling, start + settling + seconds)
        time.sleep(max(start + settling - time.monotonic(), 0))
        meanwhile()
        return [worker.answer() for worker in workers]

    def run_limited(self, workers, limits, seconds, **options):
        for worker, its_limits in zip(workers, limits):
            worker.grant(its_limits)
        return self.run(workers[: len(limits)], seconds, **options)

    def compare(self, loads, variants):
        """Each round's rates of the jobs: with no limiter, and then under each variant's limits."""
        count = len(loads)
        copies = min(team_for(loads[0])[1] // count, COPIES)
        team = self.prepare(loads * copies)
        rounds = []
        for number in range(self.rounds):
            first = number % copies * count
            # A cap that has just been set has no savings yet, unlike one that a job starts with.
            for worker, limits in zip(team.limited[first:], variants[0]):
                worker.grant(limits)
            rounds.append(
                [self.run(team.bare[first : first + count], self.seconds)]
                + [self.run_limited(team.limited[first:], each, self.seconds) for each in variants]
            )
        return list(zip(*rounds))

    def need(self, load):
        """Alone and with no limiter: its steps a second, and its percent of the card's time."""
        if load not in self.needs:
            team = self.prepare([load] * COPIES)
            kernel_seconds = team.traced.ask("trace")
            rate = statistics.mean(self.run([one], self.seconds)[0] for one in team.bare[:COPIES])
            self.needs[load] = rate, 100 * rate * kernel_seconds
        return self.needs[load]


def mean_of_each(rounds):
    return [statistics.mean(job) for job in zip(*rounds)]


def against_bare(lab, loads, variants):
    """`variants` maps a name to the limits, and to the targets for the sum and for the slowest."""
    alone = [lab.need(load)[0] for load in loads]
    bare_rounds, *results = [
        [[100 * rate / its_alone for rate, its_alone in zip(rates, alone)] for rates in rounds]
        for rounds in lab.compare(loads, [limits for limits, _, _ in variants.values()])
    ]
    bare = mean_of_each(bare_rounds)
    for (name, (_, least_sum, least_each)), rounds in zip(variants.items(), results):
        speeds = mean_of_each(rounds)
        totals = [100 * sum(one) / sum(other) for one, other in zip(rounds, bare_rounds)]
        error = statistics.stdev(totals) / math.sqrt(len(totals))
        total = 100 * sum(speeds) / sum(bare)
        slowest = min(100 * speed / its_bare for speed, its_bare in zip(speeds, bare))
        yield (
            name,
            total >= least_sum and slowest >= least_each,
            (
                f"{total:.1f}% of bare in sum (standard error {error:.1f}), "
                f"the slowest {slowest:.1f}; "
                f"of their speed alone {listed(speeds)}, bare {listed(bare)}"
            ),
        )


def side_by_side(lab, load, count):
    variants = {}
    if count in (1, 4):
        need = lab.need(load)[1]
        ceiling = min(math.ceil(1.25 * need), 99)
        variants[f"cap-{ceiling}-needs-{need:.1f}"] = [capped(ceiling)] * count, 93, 0
    if count > 1:
        variants["memory"] = [Limits()] * count, 97, 92
        variants["burst"] = [Limits(share=100 // count)] * count, 97, 92
    return against_bare(lab, [load] * count, variants)


def beside_matmul(lab, load):
    variants = {"memory": ([Limits()] * 2, 97, 92), "burst": ([Limits(share=50)] * 2, 97, 92)}
    return against_bare(lab, [load, "matmul"], variants)


def half_its_need(lab, load):
    alone, need = lab.need(load)
    ceiling = round(need / 2)
    team = lab.prepare([load])
    [rate] = lab.run_limited(team.limited, [capped(ceiling)], 4 * lab.seconds, settling=1.5)
    got = need * rate / alone
    yield f"cap-{ceiling}", abs(got - ceiling) <= 3, f"{got:.1f}% of the card's time"


def shown_by_status(lab, loads):
    needs = [lab.need(load) for load in loads]
    tenants = []
    rates = lab.run_limited(
        lab.prepare(loads).limited,
        [Limits()] * len(loads),
        1.5,
        meanwhile=lambda: tenants.extend(lab.status()["tenants"]),
    )
    by_name = {tenant["name"]: tenant["delivered_percent"] for tenant in tenants}
    shown = [by_name[worker.path.name] for worker in lab.team.limited[: len(loads)]]
    got = [need * rate / alone for (alone, need), rate in zip(needs, rates)]
    is_true = all(abs(one - other) <= 3 for one, other in zip(shown, got))
    yield "time", is_true, f"shown {listed(shown)}, by CUPTI {listed(got)}"


@contextlib.contextmanager
def under_run(lab, load, flags, count=1, stderr=None):
    launcher = [lab.command, "run", *flags, "--"]
    with contextlib.ExitStack() as running:
        workers = [Worker(launcher, stderr=stderr) for _ in range(count)]
        for worker in workers:
            running.enter_context(worker.process)
            worker.tell("load", load)
        for worker in workers:
            worker.answer()
        yield workers


def as_advised(lab, load):
    with tempfile.TemporaryFile("w+") as report:
        # Without a cap, JAX would take most of the card from the other workers.
        flags = ["--observe", f"--memory={MEMORY_CAP}B"]
        with under_run(lab, load, flags, stderr=report) as observed:
            lab.run(observed, 5)
        report.seek(0)
        [advice] = re.findall(r"tranche run (--memory .*)", report.read())
    with under_run(lab, load, advice.split(), COPIES) as advised:
        pairs = list(zip(lab.prepare([load] * COPIES).bare, advised)) * lab.rounds
        rates = [[lab.run([one], lab.seconds / 2, 0.1)[0] for one in pair] for pair in pairs]
    without, within = map(sum, zip(*rates))
    speed = 100 * within / without
    yield "speed", speed >= 95, f"{speed:.1f}% of bare under {advice}"


def short_steps(lab):
    shares = (20, 30, 50)
    alone, need = lab.need("short-steps")
    runs = lab.compare(["short-steps"] * 3, [[capped(share) for share in shares]])
    bare, rates = map(mean_of_each, runs)
    speeds = [100 * rate / alone for rate in rates]
    yield (
        "20-30-50",
        all(abs(speed - share) <= 1.5 for speed, share in zip(speeds, shares)),
        (
            f"of their speed alone {listed(speeds)}, "
            f"bare {listed(100 * rate / alone for rate in bare)}; alone it uses {need:.1f}%"
        ),
    )


def cases():
    """In an order that sets each load up once."""
    yield "short-steps", short_steps
    for load in HOST_BOUND:
        for count in (1, 2, 4, 8) if load in ("training", "generation") else (1, 4):
            yield f"{load}/x{count}", functools.partial(side_by_side, load=load, count=count)
        yield f"{load}/half", functools.partial(half_its_need, load=load)
        yield f"{load}/status", functools.partial(shown_by_status, loads=[load] * 4)
        yield f"{load}/advice", functools.partial(as_advised, load=load)
        if load in ("training", "generation"):
            yield f"{load}/matmul", functools.partial(beside_matmul, load=load)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("installation", type=pathlib.Path)
    parser.add_argument("--seconds", type=float, default=0.6)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--only", action="append", metavar="PREFIX")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be 2 or more, to show how much they differ")
    for prefix in options.only or []:
        if not any(name.startswith(prefix) for name, _ in cases()):
            parser.error(f"--only: no case starts with {prefix!r}")
    chosen = [case for case in cases() if case[0].startswith(tuple(options.only or [""]))]
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(options, pathlib.Path(folder))
        print(lab.card["name"], flush=True)
        try:
            for name, case in chosen:
                for variant, is_met, figures in case(lab):
                    verdicts.append(is_met)
                    label, verdict = f"{name}/{variant}", "met" if is_met else "missed"
                    print(f"{label:36} {verdict:7}{figures}", flush=True)
        finally:
            lab.close()
    print(f"{sum(verdicts)} of {len(verdicts)} targets met")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
