"""The GPU time of a load by a CUPTI trace: the union of its kernels, copies and fills."""

import glob
import gzip
import json
import tempfile


def trace_torch(run, folder):
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
    profile.export_chrome_trace(f"{folder}/trace.json")
    with open(f"{folder}/trace.json") as file:
        events = json.load(file)["traceEvents"]
    return [e for e in events if e.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]


def trace_jax(run, folder):
    import jax

    with jax.profiler.trace(folder):
        run()
    with gzip.open(glob.glob(f"{folder}/**/*.trace.json.gz", recursive=True)[0]) as file:
        events = json.load(file)["traceEvents"]
    names = [e for e in events if e.get("name") == "thread_name"]
    streams = {(e["pid"], e["tid"]) for e in names if e["args"]["name"].startswith("Stream")}
    return [e for e in events if e.get("ph") == "X" and (e["pid"], e["tid"]) in streams]


def seconds_busy(events):
    busy = covered = 0
    for begin, stop in sorted((event["ts"], event["ts"] + event["dur"]) for event in events):
        busy += max(stop - max(begin, covered), 0)
        covered = max(covered, stop)
    return busy / 1e6


def kernel_seconds_per_step(step, steps, is_jax):
    trace = trace_jax if is_jax else trace_torch
    with tempfile.TemporaryDirectory() as folder:
        return seconds_busy(trace(lambda: [step() for _ in range(steps)], folder)) / steps
