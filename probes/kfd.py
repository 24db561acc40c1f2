"""The kernel driver's own record of a process's queues.

It keeps /sys/class/kfd/kfd/proc/PID/queues/ID/gpuid for each queue (kfd_procfs_add_queue, in
kfd_process.c). PID is the host's, which a process in a container cannot learn, so ours is found as
the one process with a queue on the GPUs that this job holds.
"""

import os
from collections import Counter
from pathlib import Path

KFD = Path("sys/class/kfd/kfd")


def our_gpus(root: Path) -> list[int]:
    """The driver's ids for the GPUs that this job was given."""
    nodes = sorted((root / KFD / "topology/nodes").iterdir(), key=lambda node: int(node.name))
    gpus = []
    for node in nodes:
        try:
            lines = (node / "properties").read_text().splitlines()
            properties = dict(line.split() for line in lines if line)
            if (root / f"dev/dri/renderD{properties['drm_render_minor']}").exists():
                gpus.append(int((node / "gpu_id").read_text()))
        except PermissionError:
            continue  # another job's GPU
    mask = os.environ.get("ROCR_VISIBLE_DEVICES")
    return [gpus[int(index)] for index in mask.split(",")] if mask else gpus


def our_queues(root: Path, gpus: list[int]) -> Counter[int]:
    """How many queues this process has on each of these GPUs."""
    by_process: dict[str, Counter[int]] = {}
    for path in (root / KFD / "proc").glob("*/queues/*/gpuid"):
        try:
            gpu = int(path.read_text())
        except OSError:
            continue  # another process's queue, just closed
        if gpu in gpus:
            by_process.setdefault(path.parents[2].name, Counter())[gpu] += 1
    if len(by_process) != 1:
        raise SystemExit(f"expected one process with queues on our GPUs, saw {list(by_process)}")
    return next(iter(by_process.values()))
