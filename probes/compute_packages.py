"""Installs the Python packages that rocprof-compute asks for into FOLDER.

No ROCm install brings them, and their pins can clash with the image's own packages, so they get a
folder of their own. Trouble is only reported: it should fail rocprof-compute's gates, and not block
the probes too. For the same reason nothing large is compiled, which could outlast `prepare`'s time.
"""

import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path


def requirements() -> Path | None:
    """The list that came with rocprof-compute, in a wheel, a package or a tarball."""
    roots: list[Path] = []
    if (wheel := importlib.util.find_spec("_rocm_profiler")) is not None:
        roots += map(Path, wheel.submodule_search_locations or [])
    if (program := shutil.which("rocprof-compute")) is not None:
        roots += Path(program).resolve().parents
    lists = (root / "libexec/rocprofiler-compute/requirements.txt" for root in roots)
    return next((path for path in lists if path.is_file()), None)


def install(*packages: str) -> bool:
    pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--target", sys.argv[1]]
    wheels_only = ["--only-binary", "numpy,pandas"]
    return subprocess.run([*pip, *wheels_only, *packages], check=False).returncode == 0


def unpinned(requirements: Path) -> list[str]:
    lines = requirements.read_text().splitlines()
    return [found[0] for line in lines if (found := re.match(r"\w[\w.-]*", line))]


wanted = requirements()
if wanted is None:
    print("found no rocprof-compute with a requirements.txt", file=sys.stderr)
elif not install("--requirement", str(wanted)):
    # The pinned numpy and pandas have no wheels for a Python that is newer than they are.
    print(f"could not install {wanted} as pinned; trying the latest versions", file=sys.stderr)
    if not install(*unpinned(wanted)):
        print(f"could not install {wanted}", file=sys.stderr)