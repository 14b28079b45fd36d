#!/usr/bin/env python3
"""Runs real programs bare, under a cap, under a ceiling and with swapping, and compares results.

    tests/gpu/suite.py build/bin/tranche [--jobs 9] [--only NAME]

Each run has empty compiler caches, so that its autotuners really run. A run under tranche passes if
it computes what the bare one did, sees the card that it should, and
has no more timeouts of XLA's autotuner than the bare one. The one that swaps is suspended and
resumed at random moments. Each job at once needs 14 GiB free.
"""

import argparse
import dataclasses
import importlib.metadata
import json
import math
import os
import pathlib
import random
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import real_programs

CAP = 8 << 30
LIMITS = {
    "memory": ["--memory", f"{CAP}B"],
    "compute": ["--compute", "30"],
    "swap": ["--memory", f"{CAP}B", "--swap"],
}
# Autotuners may choose other kernels in each run.
TOLERANCE = 1e-3
PATIENCE_SECONDS = 400
PACKAGES = ("torch", "triton", "transformers", "jax", "cupy-cuda13x", "nvidia-nccl-cu13")


@dataclasses.dataclass
class Run:
    results: list
    card: int
    errors: str
    seconds: float

    def timeouts(self):
        return self.errors.count("Delay kernel timed out")


def force_out(tranche, job, has_ended, suspensions):
    dice = random.Random(job)
    while not has_ended.wait(dice.uniform(0, 2)):
        for command in ("suspend", "resume"):
            done = subprocess.run([tranche, command, job], capture_output=True, check=False)
            if command == "suspend" and done.returncode == 0:
                suspensions.append(done.stdout)


def run(launcher, name):
    if "--swap" not in launcher:
        return run_once(launcher, name)
    has_ended = threading.Event()
    suspensions: list[bytes] = []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(force_out, launcher[0], name, has_ended, suspensions)
        try:
            its_run = run_once([*launcher[:-1], "--name", name, "--"], name)
        finally:
            has_ended.set()
    moves = sum(b": 0.0 GiB on the host" not in line for line in suspensions)
    print(f"{name:26} was suspended {len(suspensions)} times, {moves} with 50 MiB or more out")
    return its_run


def run_once(launcher, name):
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(
            ["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR"], folder
        )
        # timeout leaves our process group, so the program would outlive a signal that ends us.
        command = [
            *("setpriv", "--pdeathsig=TERM"),
            *("timeout", "--signal=ABRT", str(PATIENCE_SECONDS)),
            *launcher,
            sys.executable,
            real_programs.__file__,
            name,
        ]
        done = subprocess.run(
            command, env=os.environ | caches, capture_output=True, text=True, check=False
        )
    answer = json.loads(done.stdout.splitlines()[-1]) if done.returncode == 0 else {}
    errors = f"{done.stderr}\nexit status {done.returncode}"
    return Run(answer.get("results", []), answer.get("card", 0), errors, time.monotonic() - began)


def fault_of(limited, bare, card):
    if not bare.results:
        return f"fails with no limiter:\n{bare.errors[-1500:]}"
    if not limited.results:
        return f"fails:\n{limited.errors[-1500:]}"
    pairs = zip(limited.results, bare.results, strict=True)
    if not all(math.isclose(one, other, rel_tol=TOLERANCE) for one, other in pairs):
        return f"gives {limited.results}, and with no limiter {bare.results}"
    if limited.card != card:
        return f"sees a card of {limited.card} bytes"
    if limited.timeouts() > bare.timeouts():
        return f"has {limited.timeouts()} timeouts, and with no limiter {bare.timeouts()}"
    return None


def compare(pool, tranche, name):
    """Returns how many of the program's runs under tranche passed."""
    launchers = [[], *([tranche, "run", *flags, "--"] for flags in LIMITS.values())]
    bare, *limited = pool.map(lambda launcher: run(launcher, name), launchers)
    faults = []
    for limit, its_run in zip(LIMITS, limited):
        faults.append(fault_of(its_run, bare, bare.card if limit == "compute" else CAP))
        times = f"{its_run.seconds:3.0f} s, bare {bare.seconds:3.0f} s"
        print(f"{name:26} {limit:8} {times}  {faults[-1] or 'same results'}", flush=True)
    return faults.count(None)


def compare_all(tranche, names, jobs):
    with ThreadPoolExecutor(jobs) as pool, ThreadPoolExecutor(len(names) + 1) as waiters:
        return sum(waiters.map(lambda name: compare(pool, tranche, name), names))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tranche", type=pathlib.Path)
    parser.add_argument("--jobs", type=int, default=9)
    parser.add_argument("--only", choices=real_programs.PROGRAMS, action="append")
    options = parser.parse_args()
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES), flush=True)
    names = options.only or list(real_programs.PROGRAMS)
    # With no cap, JAX takes three quarters of the card.
    passed = compare_all(options.tranche, [name for name in names if name != "jax"], options.jobs)
    passed += compare_all(options.tranche, [name for name in names if name == "jax"], 1)
    print(f"{passed} of {len(names) * len(LIMITS)} passed")
    return 0 if passed == len(names) * len(LIMITS) else 1


if __name__ == "__main__":
    sys.exit(main())
