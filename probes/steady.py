"""Adds on the GPU for SECONDS, for a profiler to attach to, then checks the sum."""

import sys
import time

import torch

deadline = time.monotonic() + float(sys.argv[1])
one = torch.ones(1024, device="cuda", dtype=torch.int64)
total = torch.zeros_like(one)
steps = 0
while time.monotonic() < deadline:
    total += one
    steps += 1
    torch.cuda.synchronize()
    time.sleep(0.01)

if steps == 0 or (total.cpu() != steps).any():
    raise SystemExit(f"{steps} steps gave a wrong sum")
print(f"{steps} steps gave the right sum")
