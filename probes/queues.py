"""Uses the first of two GPUs, and fails unless KFD shows its queues on EXPECTED of them."""

import sys
from pathlib import Path

from common import launch_abs, random_matrix
from kfd import our_gpus, our_queues

expected = int(sys.argv[1])
gpus = our_gpus(Path("/"))
if len(gpus) != 2:
    raise SystemExit(f"this probe needs exactly two GPUs, and has {len(gpus)}")

launch_abs(random_matrix(), times=1)
queues = our_queues(Path("/"), gpus)
print(f"queues by GPU id: {dict(queues)}")
if len(queues) != expected:
    raise SystemExit(f"expected queues on {expected} GPU(s), saw them on {len(queues)}")
