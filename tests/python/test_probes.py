"""Runs each probe under PyTorch on any GPU, and checks which kernels it launches in its range.

CI has no GPU, so it does not run this: `python -m pytest tests/python/test_probes.py -s`.
"""

import contextlib
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

PROBES = Path(__file__).parents[2] / "probes"
# ROCm's GEMM kernels are Cijk_*; the other vendor's have the remaining names.
KINDS = {
    "gemm": "Cijk_|gemm|nvjet|cutlass",
    "randn": "distribution_elementwise",
    "abs": "AbsFunctor",
    "add": "CUDAFunctor_add",
}


def kind(name):
    return next((kind for kind, pattern in KINDS.items() if re.search(pattern, name)), name[:60])


def launches(probe, tmp_path, monkeypatch):
    """Each kernel's kind, whether it was launched in the region, and whether it ran in it."""
    import torch

    monkeypatch.syspath_prepend(PROBES)
    import common

    real_range = common.roctx_range

    @contextlib.contextmanager
    def recorded_range(message=common.REGION):
        with torch.profiler.record_function(message), real_range(message):
            yield

    monkeypatch.setattr(common, "roctx_range", recorded_range)
    with torch.profiler.profile() as profile:
        runpy.run_path(str(PROBES / probe))
        torch.cuda.synchronize()
    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]

    def of(*categories):
        return sorted((e for e in events if e.get("cat") in categories), key=lambda e: e["ts"])

    ranges = [e for e in of("user_annotation") if e["name"] == common.REGION]
    calls = {e["args"]["correlation"]: e["ts"] for e in of("cuda_runtime", "cuda_driver")}

    def within(time):
        return any(r["ts"] <= time <= r["ts"] + r["dur"] for r in ranges)

    return [
        (kind(e["name"]), within(calls[e["args"]["correlation"]]), within(e["ts"] + e["dur"]))
        for e in of("kernel")
    ]


@pytest.mark.parametrize(
    ("probe", "inside", "outside"),
    [
        ("matmul.py", ["gemm"], ["randn", "gemm"]),
        ("queued.py", ["gemm"], ["randn", *["gemm"] * 17, "randn"]),
        ("disjoint.py", ["gemm", "gemm", "add"], ["randn", "gemm", "randn", "abs"]),
        ("graph.py", ["abs", "gemm", "add"], ["randn", "abs", "gemm", "add"]),
        ("launches.py", [], ["randn", *["abs"] * 3] * 2),
    ],
)
def test_kernels_inside_and_outside(probe, inside, outside, tmp_path, monkeypatch):
    seen = launches(probe, tmp_path, monkeypatch)
    print(probe, seen)
    known = [launch for launch in seen if launch[0] in KINDS]
    assert [name for name, launched, _ in known if launched] == inside
    assert [name for name, launched, _ in known if not launched] == outside


def test_the_queued_matmul_runs_after_its_range_has_closed(tmp_path, monkeypatch):
    assert launches("queued.py", tmp_path, monkeypatch)[-1] == ("gemm", True, False)


def test_two_processes_exit_cleanly():
    subprocess.run([sys.executable, "two_processes.py"], cwd=PROBES, check=True)
