#!/usr/bin/env python3
"""Runs everyday PyTorch and JAX jobs beside each other, under tranche and with no limiter.

    tests/gpu/everyday.py build [--seconds 0.6] [--patience 60] [--only PREFIX] [--control]

The first argument is a folder with bin/tranche and lib/libtranche.so. Each job is one process and
one tenant. A second set of processes runs the same jobs with no limiter, and the two sets run in
alternation, so that a drift in the host's speed touches both. A comparison goes on until its
standard error is a sixth of what its target allows, or for --patience seconds. The card needs
64 GiB free.

--control leaves the library out on both sides. The comparisons then show the method's own error.
"""

import argparse
import contextlib
import dataclasses
import functools
import itertools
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

from workers import Worker, listed

HOST_BOUND = ("training", "generation", "fine-tuning", "data-loader", "jax-eager")
SETTLING_SECONDS = 0.2
# For this long after its last launch, a process still counts as a neighbour.
ABOUT_SECONDS = 1
# Two processes of one job can differ in speed by 5%, so a case goes round up to this many sets.
COPIES = 4
TEAM_SIZE = 8


@dataclasses.dataclass(frozen=True)
class Limits:
    share: int = 0
    ceiling: int = 100


def capped(percent):
    return Limits(percent, percent)


def memory_cap(load):
    """JAX takes most of its cap, and all of its workers must fit on the card."""
    return (4 if load.startswith("jax") else 7) << 30


def interrupted_cores():
    """The core that has taken most of the card's interrupts, if the kernel lists any."""
    heading, *rows = map(str.split, pathlib.Path("/proc/interrupts").read_text().splitlines())
    counts = [
        (int(count), int(core.removeprefix("CPU")))
        for row in rows
        if row[-1] == "nvidia"
        for core, count in zip(heading, row[1:])
    ]
    return {max(counts)[1]} if counts else set()


class LimitedWorker(Worker):
    """Its grant is written here, since tranche set cannot take a share away again."""

    def __init__(self, variables, card, memory, path):
        self.card, self.memory, self.path = card, memory, path
        self.grant(Limits())
        super().__init__(variables=variables | {"TRANCHE_GRANT": str(path)})

    def grant(self, limits):
        draft = self.path.with_suffix(".draft")
        draft.write_text(
            f"tranche-grant 1\nname {self.path.name}\nledger {self.path}.ledger\n"
            f"card {self.card} memory={self.memory} ceiling={limits.ceiling} "
            f"share={limits.share}\nend\n"
        )
        draft.rename(self.path)


def grant(workers, limits):
    for worker, its_limits in zip(workers, limits):
        worker.grant(its_limits)
    time.sleep(0.055)  # By then each has read its grant again.


class Team:
    """The workers of one framework. They are kept between cases, since starting one is slow."""

    def __init__(self, lab, framework, memory):
        # Under a cap, JAX takes three quarters of the cap. Bare, it must be told to take no more.
        fraction = 0.75 * memory / lab.card["memory_total_bytes"]
        bare = {"XLA_PYTHON_CLIENT_MEM_FRACTION": f"{fraction:.3f}"}
        self.bare = [Worker(variables=bare) for _ in range(TEAM_SIZE)]
        limited = {"LD_PRELOAD": str(lab.library)} if lab.library else bare
        self.limited = [
            LimitedWorker(limited, lab.card["uuid"], memory, lab.folder / f"{framework}-{index}")
            for index in range(TEAM_SIZE)
        ]
        # CUPTI slows a process for good, so the one that is traced is never timed.
        self.traced = Worker(variables=bare)

    def workers(self):
        return [*self.bare, *self.limited, self.traced]


class Lab:
    def __init__(self, options, folder):
        self.command = options.installation / "bin/tranche"
        library = (options.installation / "lib/libtranche.so").resolve()
        self.library = None if options.control else library
        self.seconds, self.patience, self.folder = options.seconds, options.patience, folder
        self.card = self.status()
        os.environ["CUDA_VISIBLE_DEVICES"] = self.card["uuid"]
        self.team = None
        self.framework = ""
        self.needs = {}
        self.avoided = set()

    def status(self):
        return json.loads(subprocess.check_output([self.command, "status", "--json"]))["cards"][0]

    def close(self):
        for worker in self.team.workers() if self.team else []:
            worker.process.kill()
            worker.process.wait()

    def prepare(self, loads):
        framework = "jax" if loads[0].startswith("jax") else "torch"
        if framework != self.framework:
            self.close()
            self.team, self.framework = Team(self, framework, memory_cap(loads[0])), framework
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
        # Eager JAX causes so many interrupts that a job on their core runs at half its speed.
        self.avoided = interrupted_cores()
        return self.team

    def run(self, workers, seconds, settling=SETTLING_SECONDS, meanwhile=lambda: None):
        """Each worker's steps a second."""
        # Cores differ in speed, so a job gets the same ones with and without the limiter.
        cores = sorted(os.sched_getaffinity(0))
        each = max(len(cores) // max(len(workers), COPIES), 1)
        for place, worker in enumerate(workers):
            its_cores = set(cores[place * each % len(cores) :][:each])
            worker.pin(its_cores - self.avoided or its_cores)
        start = time.monotonic() + 0.005
        for worker in workers:
            worker.tell("run", start, start + settling, start + settling + seconds)
        time.sleep(max(start + settling - time.monotonic(), 0))
        meanwhile()
        return [worker.answer() for worker in workers]

    def run_limited(self, workers, limits, seconds, **options):
        grant(workers, limits)
        return self.run(workers[: len(limits)], seconds, **options)

    def pace(self, loads, variants):
        """The seconds that a side is timed for and settles for, and the rounds of one set."""
        # A short round is hardly noisier than a long one, so many of them tell more. A job that
        # may be held back gets long ones, since it starts each with what it saved meanwhile.
        if "matmul" in loads or any(each.ceiling < 100 for each in variants[0]):
            return self.seconds, SETTLING_SECONDS, 2
        return self.seconds / 3, SETTLING_SECONDS / 2, 4

    def compare(self, loads, variants, wanted_error=math.inf):
        """For each variant's limits, the jobs' rates in each round: bare, and under those limits."""
        count = len(loads)
        copies = min(TEAM_SIZE // count, COPIES)
        team = self.prepare(loads * copies)
        seconds, settling, repeats = self.pace(loads, variants)
        deadline = time.monotonic() + self.patience
        results: list[tuple[list, list]] = [([], []) for _ in variants]
        for number in itertools.count():
            chosen = [
                (number + place * (number // copies)) % copies * count + place
                for place in range(count)
            ]
            sides = [[side[each] for each in chosen] for side in (team.bare, team.limited)]
            # A cap that has just been set has no savings yet, unlike one that a job starts with.
            grant(sides[1], variants[0])
            time.sleep(ABOUT_SECONDS)
            # Both sides run as often, and go first as often, so that only the limiter differs.
            for limits, rounds in list(zip(variants, results)) * repeats:
                grant(sides[1], limits)
                for side in (0, 1) if number % 2 == 0 else (1, 0):
                    rounds[side].append(self.run(sides[side], seconds, settling))
            if (number + 1) % COPIES == 0:
                error = max(standard_error(*rounds) for rounds in results)
                if error <= wanted_error or time.monotonic() > deadline:
                    return results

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


def standard_error(bare_rounds, rounds):
    """That of the sum, as a percentage of bare. Each job counts by its own speed."""
    bare = mean_of_each(bare_rounds)
    gaps = [
        statistics.mean(100 * (one - other) / usual for one, other, usual in zip(*pair, bare))
        for pair in zip(rounds, bare_rounds)
    ]
    return statistics.stdev(gaps) / math.sqrt(len(gaps))


def against_bare(lab, loads, variants, least_sum, least_each):
    """`variants` maps a name to the jobs' limits."""
    alone = [lab.need(load)[0] for load in loads]
    results = lab.compare(loads, list(variants.values()), (100 - least_sum) / 6)
    for name, sides in zip(variants, results):
        bare, speeds = (
            [100 * rate / its_alone for rate, its_alone in zip(mean_of_each(rounds), alone)]
            for rounds in sides
        )
        total = 100 * sum(speeds) / sum(bare)
        slowest = min(100 * speed / its_bare for speed, its_bare in zip(speeds, bare))
        yield (
            name,
            total >= least_sum and slowest >= least_each,
            (
                f"{total:.2f}% of bare in sum (standard error "
                f"{standard_error(*sides):.1f} in {len(sides[0])} rounds), "
                f"the slowest {slowest:.1f}; "
                f"of their speed alone {listed(speeds)}, bare {listed(bare)}"
            ),
        )


def uncapped(lab, loads):
    count = len(loads)
    variants = {"memory": [Limits()] * count, "burst": [Limits(share=100 // count)] * count}
    return against_bare(lab, loads, variants, 97, 92)


def capped_above_need(lab, load, count):
    need = lab.need(load)[1]
    ceiling = min(math.ceil(1.25 * need), 99)
    variants = {f"{ceiling}-needs-{need:.1f}": [capped(ceiling)] * count}
    return against_bare(lab, [load] * count, variants, 93, 0)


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
        flags = ["--observe", f"--memory={memory_cap(load)}B"]
        with under_run(lab, load, flags, stderr=report) as observed:
            lab.run(observed, 5)
        report.seek(0)
        [advice] = re.findall(r"tranche run (--memory .*)", report.read())
    with under_run(lab, load, advice.split(), COPIES) as advised:
        pairs = list(zip(lab.prepare([load] * COPIES).bare, advised)) * 4
        rates = [[lab.run([one], lab.seconds / 2, 0.1)[0] for one in pair] for pair in pairs]
    without, within = map(sum, zip(*rates))
    speed = 100 * within / without
    yield "speed", speed >= 95, f"{speed:.1f}% of bare under {advice}"


def short_steps(lab):
    shares = (20, 30, 50)
    alone, need = lab.need("short-steps")
    [runs] = lab.compare(["short-steps"] * 3, [[capped(share) for share in shares]])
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


def cases(is_control):
    """In an order that sets each load up once."""
    if not is_control:
        yield "short-steps", short_steps
    for load in HOST_BOUND:
        for count in (2, 4, 8) if load in ("training", "generation") else (4,):
            yield f"{load}/x{count}", functools.partial(uncapped, loads=[load] * count)
        for count in (1, 4):
            yield (
                f"{load}/capped-x{count}",
                functools.partial(capped_above_need, load=load, count=count),
            )
        if not is_control:
            yield f"{load}/half", functools.partial(half_its_need, load=load)
            yield f"{load}/status", functools.partial(shown_by_status, loads=[load] * 4)
            yield f"{load}/advice", functools.partial(as_advised, load=load)
        if load in ("training", "generation"):
            yield f"{load}/matmul", functools.partial(uncapped, loads=[load, "matmul"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("installation", type=pathlib.Path)
    parser.add_argument("--seconds", type=float, default=0.6)
    parser.add_argument("--patience", type=float, default=60)
    parser.add_argument("--only", action="append", metavar="PREFIX")
    parser.add_argument("--control", action="store_true")
    options = parser.parse_args()
    for prefix in options.only or []:
        if not any(name.startswith(prefix) for name, _ in cases(options.control)):
            parser.error(f"--only: no case starts with {prefix!r}")
    chosen = [
        case for case in cases(options.control) if case[0].startswith(tuple(options.only or [""]))
    ]
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(options, pathlib.Path(folder))
        print(lab.card["name"] + (", with no limiter" if options.control else ""), flush=True)
        try:
            for name, case in chosen:
                for variant, is_met, figures in case(lab):
                    verdicts.append(is_met)
                    label, verdict = f"{name}/{variant}", "met" if is_met else "missed"
                    print(f"{label:40} {verdict:7}{figures}", flush=True)
        finally:
            lab.close()
    print(f"{sum(verdicts)} of {len(verdicts)} targets met")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
