"""PROGRAM uses the first of two GPUs. Fails unless KFD shows its queues on EXPECTED of them."""

import subprocess
import sys
from pathlib import Path

from kfd import our_gpus, our_queues

program, expected = sys.argv[1], int(sys.argv[2])
gpus = our_gpus(Path("/"))
if len(gpus) != 2:
    raise SystemExit(f"this probe needs exactly two GPUs, and has {len(gpus)}")

# It keeps its queues until its stdin closes, at the end of this block.
pipe = subprocess.PIPE
with subprocess.Popen([program, "wide_held"], stdin=pipe, stdout=pipe, text=True) as child:
    assert child.stdout is not None
    if "holding\n" not in child.stdout:
        raise SystemExit(f"{program} exited with {child.wait()} before its queues were counted")
    try:
        queues = our_queues(Path("/"), gpus)
    finally:
        print(child.communicate()[0], end="")

print(f"queues by GPU id: {dict(queues)}")
if child.returncode != 0:
    raise SystemExit(f"{program} exited with {child.returncode}")
if len(queues) != expected:
    raise SystemExit(f"expected queues on {expected} GPU(s), saw them on {len(queues)}")
