"""The queue probe's reading of KFD, over a real topology with queues laid out as the driver does."""

import contextlib
import runpy
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "probes"))

import kfd
from kfd import KFD, our_gpus, our_queues


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.delenv("ROCR_VISIBLE_DEVICES", raising=False)
    shutil.copytree(ROOT.parent / "shared/hosts/kfd-mi308-partitioned", tmp_path / KFD / "topology")
    (tmp_path / "dev/dri").mkdir(parents=True)
    for minor in (128, 129):
        (tmp_path / f"dev/dri/renderD{minor}").touch()
    return tmp_path


def add_queues(root, pid, gpus):
    for number, gpu in enumerate(gpus):
        queue = root / KFD / f"proc/{pid}/queues/{number}"
        queue.mkdir(parents=True)
        (queue / "gpuid").write_text(str(gpu))


def test_our_gpus_are_those_with_a_render_node_within_the_mask(root, monkeypatch):
    ids = [int((root / KFD / f"topology/nodes/{node}/gpu_id").read_text()) for node in (2, 3)]
    assert our_gpus(root) == ids
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "1")
    assert our_gpus(root) == ids[1:]


def test_queues_are_counted_by_gpu_and_other_jobs_are_left_out(root):
    first, second = our_gpus(root)
    add_queues(root, 4001, [first, first, second])
    add_queues(root, 4002, [12345])
    assert our_queues(root, [first, second]) == {first: 2, second: 1}


@pytest.mark.parametrize("processes", [0, 2])
def test_anything_but_one_process_is_an_error(root, processes):
    gpus = our_gpus(root)
    for pid in range(processes):
        add_queues(root, pid, gpus[:1])
    with pytest.raises(SystemExit, match="expected one process"):
        our_queues(root, gpus)


HOLDS = "echo holding; cat; echo counted"


@pytest.mark.parametrize(
    ("script", "expected", "error"),
    [
        (HOLDS, "1", None),
        (HOLDS, "2", r"expected queues on 2 GPU\(s\), saw them on 1"),
        (HOLDS + "; exit 1", "1", "exited with 1"),
        ("exit 3", "1", "exited with 3 before its queues were counted"),
    ],
)
def test_the_probe_counts_while_its_program_holds(root, monkeypatch, script, expected, error):
    add_queues(root, 4001, our_gpus(root)[:1])
    program = root / "program"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setattr(kfd, "our_gpus", lambda _: our_gpus(root))
    monkeypatch.setattr(kfd, "our_queues", lambda _, gpus: our_queues(root, gpus))
    monkeypatch.setattr(sys, "argv", ["queues.py", str(program), expected])
    with pytest.raises(SystemExit, match=error) if error else contextlib.nullcontext():
        runpy.run_path(str(ROOT / "probes/queues.py"))
