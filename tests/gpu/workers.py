"""What the benchmarks here share: jobs that take orders, and the judging of their figures."""

import argparse
import contextlib
import json
import os
import pathlib
import select
import subprocess
import sys
import time
import traceback

import ordered_jobs
import psutil

PATIENCE_SECONDS = 180


def listed(numbers):
    return "/".join(f"{number:.1f}" for number in numbers)


class Worker:
    def __init__(self, launcher=(), variables=None, stderr=None):
        self.process = subprocess.Popen(
            [*launcher, sys.executable, ordered_jobs.__file__],
            env=os.environ | {"PYTHONHASHSEED": "0"} | (variables or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    def pin(self, cores):
        """Moves all of its threads, and those of its children."""
        main = psutil.Process(self.process.pid)
        if set(main.cpu_affinity()) == set(cores):
            return
        for thread in (each for member in (main, *main.children()) for each in member.threads()):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, cores)

    def tell(self, *order):
        print(json.dumps(order), file=self.process.stdin, flush=True)

    def answer(self):
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]:
            raise RuntimeError("a worker hangs")
        if not (line := self.process.stdout.readline()):
            raise RuntimeError("a worker failed")
        return json.loads(line)["answer"]

    def ask(self, *order):
        self.tell(*order)
        return self.answer()

    def close(self):
        """It ends by itself, since killing a client of MPS can break the others."""
        assert self.process.stdin
        self.process.stdin.close()
        try:
            self.process.wait(timeout=60)
        finally:
            self.process.kill()


class Bench(contextlib.ExitStack):
    def __init__(self, tranche):
        super().__init__()
        self.tranche = tranche
        self.missed = 0

    def judge(self, text, is_met):
        print(f"{text}{'' if is_met else '  MISSED'}", flush=True)
        self.missed += 0 if is_met else 1

    def command(self, *words):
        return subprocess.run([self.tranche, *words], capture_output=True, check=True).stdout

    def card(self):
        return json.loads(self.command("status", "--json"))["cards"][0]

    def status_of(self, name):
        return next(each for each in self.card()["tenants"] if each["name"] == name)

    def start(self, *flags):
        return self.start_by([self.tranche, "run", *flags, "--"] if flags else [])

    def start_by(self, launcher):
        return self.enter_context(contextlib.closing(Worker(launcher)))

    def loaded(self, jobs, *loads):
        for job, load in zip(jobs, loads, strict=True):
            job.tell("load", load)
        for job in jobs:
            job.answer()
        return jobs

    def speeds(self, jobs, seconds, warm_up=0.3):
        start = time.monotonic() + 0.1
        for job in jobs:
            job.tell("run", start, start + warm_up, start + warm_up + seconds)
        return [job.answer() for job in jobs]


def main(bench_class, parts, description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("tranche", type=pathlib.Path)
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    bench = bench_class(options.tranche)
    for part in options.only or parts:
        try:
            with bench:
                getattr(bench, part)()
        except (OSError, RuntimeError, ValueError, subprocess.SubprocessError):
            traceback.print_exc()
            bench.judge(f"the part {part} did not finish", False)
    return 1 if bench.missed else 0
