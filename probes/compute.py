"""rocprof-compute profiles COMMAND into FOLDER, then analyses it."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path


def quietly(*command: str | Path) -> str:
    """Its output is shown only if it fails."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(f"{result.stdout}{result.stderr}\n`profile` exited with {result.returncode}")
    return result.stdout


# rocprof-compute looks for ROCm in /opt/rocm, and nothing tells it about one that pip installed.
wheel = importlib.util.find_spec("_rocm_sdk_core")
if wheel is not None and wheel.submodule_search_locations:
    os.environ.setdefault("ROCM_PATH", wheel.submodule_search_locations[0])

folder, program = (Path(word).resolve() for word in sys.argv[1:3])
profile = ["rocprof-compute", "profile"]
# --output-directory came in ROCm 7.12, and --path went in 7.14. Other gates hold a release to that.
flag = "--output-directory" if "--output-directory" in quietly(*profile, "--help") else "--path"
# Its log names the kernel too, and only the analysis may satisfy the gate.
quietly(*profile, "--name", "run", flag, folder, "--no-roof", "--", program, *sys.argv[3:])
subprocess.run(["rocprof-compute", "analyze", "--path", folder, "--list-stats"], check=True)
