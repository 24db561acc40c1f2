"""Installs the Python packages that rocprof-compute asks for into FOLDER.

No ROCm install brings them, and their pins can clash with the image's own packages, so they get a
folder of their own. Trouble is only reported: it should fail rocprof-compute's gates, and not block
the probes too.
"""

import importlib.util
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


wanted = requirements()
if wanted is None:
    print("found no rocprof-compute with a requirements.txt", file=sys.stderr)
else:
    pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--target", sys.argv[1]]
    if subprocess.run([*pip, "--requirement", str(wanted)], check=False).returncode != 0:
        print(f"could not install {wanted}", file=sys.stderr)
