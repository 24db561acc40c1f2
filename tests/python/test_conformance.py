"""Runs probes/conformance.hip on an NVIDIA GPU, and holds it against the suite's recordings.

CI has no GPU, so it does not run this: `python -m pytest tests/python/test_conformance.py`.
It needs nvcc.
"""

import csv
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PROBES = HERE.parents[1] / "probes"
RECORDED = PROBES / "recorded/conformance"
# These are not one process on one GPU, or they repeat another probe's scenario.
OTHERS = {"two_processes", "two_gpus", "counters", "launch_selection"}
RECORDINGS = sorted(path for path in RECORDED.glob("*/*") if path.name not in OTHERS)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    program = tmp_path_factory.mktemp("build") / "conformance"
    flags = ["-x", "cu", "-std=c++17", "-arch=native", "-Xlinker", "--export-dynamic", "-ldl"]
    source = PROBES / "conformance.hip"
    subprocess.run(["nvcc", *flags, "-I", HERE / "cuda", source, "-o", program], check=True)

    def run(*arguments, **env):
        return subprocess.run(
            [program, *arguments],
            env=os.environ | env,
            input="",
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def rows(recording, kind):
    files = recording.glob(f"*_{kind}_trace.csv")
    return [row for file in files for row in csv.DictReader(file.read_text().splitlines())]


def recorded_calls(recording):
    """HIP's calls and the ranges' edges, in order."""
    calls = rows(recording, "hip_api") + rows(recording, "marker_api")
    events = [(int(row["Start_Timestamp"]), row["Function"]) for row in calls]
    events += [(int(row["End_Timestamp"]), "close") for row in calls if "RANGE" in row["Domain"]]
    return [name for _, name in sorted(events) if "Error" not in name]


def recorded_runs(recording):
    names = (re.search(r"\b(in|out)_\w+", row["Kernel_Name"]) for row in rows(recording, "kernel"))
    return Counter(name[0] for name in names if name)


def counted_runs(result):
    runs = Counter()
    for name, times in re.findall(r"^(\w+) ran (\d+) time", result.stdout, re.MULTILINE):
        runs[name] += int(times)
    return runs


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: str(path.relative_to(RECORDED)))
def test_a_scenario_makes_the_calls_and_runs_the_kernels_of_its_recording(run, recording):
    result = run(recording.name)
    assert result.returncode == 0, result.stderr
    traced = re.sub(r"(?s)(?<=Pause\n).*(?=call roctxProfilerResume)", "", result.stderr)
    assert re.findall(r"^call (.*)", traced, re.MULTILINE) == recorded_calls(recording)
    untraced = Counter(["out_b"] if recording.name == "paused" else [])
    assert counted_runs(result) == recorded_runs(recording) + untraced


def test_two_processes_run_the_kernels_of_their_recording(run):
    result = run("two_processes")
    assert result.returncode == 0, result.stderr
    assert counted_runs(result) == recorded_runs(RECORDED / "rocm-7.2/two_processes")


@pytest.mark.parametrize("scenario", ["steady", "wide", "wide_held"])
def test_a_scenario_with_no_recording_passes(run, scenario):
    result = run(scenario)
    assert result.returncode == 0, result.stderr
    assert counted_runs(result)["in_a"] > 0


@pytest.mark.parametrize(
    ("scenario", "env", "message"),
    [
        ("basic", {"LOSE": "2"}, "in_a ran 0 time(s), not 1"),
        ("basic", {"REPEAT": "3"}, "out_b ran 2 time(s), not 1"),
        ("graph_twice", {"LOSE": "3"}, "in_b ran 0 time(s), not 3"),
        ("failed_middle", {"LOSE": "3"}, "was not refused"),
        ("two_processes", {"LOSE": "1"}, "2 of the two processes failed"),
        ("two_gpus", {"CUDA_VISIBLE_DEVICES": "0"}, "needs two GPUs, and HIP sees 1"),
        ("basic", {"CUDA_VISIBLE_DEVICES": ""}, "hipHostMalloc"),
        ("basics", {}, "no scenario is called `basics`"),
    ],
)
def test_what_goes_wrong_is_named(run, scenario, env, message):
    result = run(scenario, **env)
    assert result.returncode == 1
    assert message in result.stderr.partition("conformance: ")[2]
