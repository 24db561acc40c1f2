"""rocprof-compute profiles a HIP program built for ARCH into FOLDER, then analyses it."""

import subprocess
import sys
from pathlib import Path

from hip_program import compile_square

arch, folder = sys.argv[1], Path(sys.argv[2]).resolve()
program = compile_square(arch)
profile = ["rocprof-compute", "profile", "-n", "run", "-p", str(folder), "--no-roof"]
# Its log names the kernel too, and only the analysis may satisfy the gate.
result = subprocess.run([*profile, "--", program], capture_output=True, text=True, check=False)
if result.returncode != 0:
    raise SystemExit(f"{result.stdout}{result.stderr}\n`profile` exited with {result.returncode}")
subprocess.run(["rocprof-compute", "analyze", "-p", folder, "--list-stats"], check=True)
