"""The jobs of workers.py. It takes one JSON order on each line, and answers each with one line."""

import bisect
import gc
import json
import random
import sys
import time

from everyday_loads import LOADS
from kernel_time import kernel_seconds_per_step

TENSOR_BYTES = 64 << 20
WARM_UP_STEPS = 5
TRACED_STEPS = 3


class Job:
    def __init__(self):
        self.tensors = []
        self.load_name = ""

    def hold(self, size):
        import torch

        torch.manual_seed(0)
        while len(self.tensors) * TENSOR_BYTES < size:
            self.tensors.append(torch.rand(TENSOR_BYTES // 4, device="cuda"))
        return self.checksum()

    def checksum(self):
        return sum(tensor.sum().item() * (place + 1) for place, tensor in enumerate(self.tensors))

    def touch(self):
        """The seconds until one word of the card's memory has been read."""
        began = time.monotonic()
        self.tensors[0][0].item()
        return time.monotonic() - began

    def copy_plainly(self):
        """The seconds for a copy of all that it holds from pinned memory, in one piece."""
        import torch

        size = len(self.tensors) * TENSOR_BYTES
        source = torch.empty(size, dtype=torch.uint8, pin_memory=True)
        target = source.cuda()
        began = time.monotonic()
        target.copy_(source, non_blocking=True)
        torch.cuda.synchronize()
        return time.monotonic() - began

    def serve(self):
        """Loads a Llama of four billion seeded weights."""
        import torch
        import transformers

        torch.manual_seed(0)
        shape = transformers.LlamaConfig(num_hidden_layers=19)
        with torch.device("cuda"):
            model = transformers.AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16)
        self.model = model.eval()
        self.answer(0)
        return torch.cuda.memory_reserved()

    def answer(self, request):
        import torch

        began = time.monotonic()
        with torch.no_grad():
            logits = self.model(torch.arange(request, request + 32, device="cuda")[None]).logits
        return logits[0, -1].float().topk(5).values.tolist(), time.monotonic() - began

    def load(self, name):
        if name == self.load_name:
            return
        self.load_name = name
        self.step = lambda: None  # The last load's memory goes with its step.
        gc.collect()
        if "torch" in sys.modules:
            sys.modules["torch"].cuda.empty_cache()
        self.step = LOADS[name]()
        for _ in range(WARM_UP_STEPS):
            self.step()

    def run(self, start, counted_from, end):
        """Steps a second, by time.monotonic. A step that straddles an edge counts in part."""
        time.sleep(max(start - time.monotonic(), 0))
        ends = [min(time.monotonic(), counted_from)]
        while ends[-1] <= end:
            self.step()
            ends.append(time.monotonic())

        def steps_by(moment):
            later = bisect.bisect(ends, moment)
            return later - (ends[later] - moment) / (ends[later] - ends[later - 1])

        return (steps_by(end) - steps_by(counted_from)) / (end - counted_from)

    def trace(self):
        is_jax = self.load_name.startswith("jax")
        return kernel_seconds_per_step(self.step, TRACED_STEPS, is_jax)

    def latencies(self, start, end):
        """The seconds that each step takes, with random rests of 20 ms between them."""
        time.sleep(max(start - time.monotonic(), 0))
        rests = random.Random(0)
        times = []
        while (began := time.monotonic()) < end:
            self.step()
            times.append(time.monotonic() - began)
            time.sleep(rests.uniform(0.01, 0.03))
        return times


if __name__ == "__main__":
    job = Job()
    for line in sys.stdin:
        order, *arguments = json.loads(line)
        print(json.dumps({"answer": getattr(job, order)(*arguments)}), flush=True)
