"""The helpers of prerelease.yaml's `compute` gate, on a ROCm that is laid out as pip installs it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

PROBES = Path(__file__).parents[2] / "probes"


def run(folder, script, *arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": str(folder), **variables}
    environment.pop("ROCM_PATH", None)
    command = [sys.executable, PROBES / script, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)


def test_rocprof_compute_is_told_where_the_wheel_is(tmp_path):
    (tmp_path / "_rocm_sdk_core").mkdir()
    program = tmp_path / "rocprof-compute"
    program.write_text('#!/bin/sh\necho "ROCm is in $ROCM_PATH"\n')
    program.chmod(0o755)
    ran = run(tmp_path, "compute.py", "out", "program", PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert f"ROCm is in {tmp_path}/_rocm_sdk_core" in ran.stdout


def test_a_pin_that_has_no_wheel_gives_way_to_a_version_that_has(tmp_path):
    requirements = tmp_path / "_rocm_profiler/libexec/rocprofiler-compute/requirements.txt"
    requirements.parent.mkdir(parents=True)
    requirements.write_text("# pinned\nnumpy==1.26.4\n")
    with zipfile.ZipFile(tmp_path / "numpy-9-py3-none-any.whl", "w") as wheel:
        wheel.writestr("numpy-9.dist-info/METADATA", "Metadata-Version: 2.1\nName: numpy\nVersion: 9\n")
        wheel.writestr("numpy-9.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("numpy-9.dist-info/RECORD", "")
    ran = run(tmp_path, "compute_packages.py", "packages", PIP_NO_INDEX="1", PIP_FIND_LINKS=str(tmp_path))
    assert "trying the latest versions" in ran.stderr
    assert (tmp_path / "packages/numpy-9.dist-info").is_dir()
