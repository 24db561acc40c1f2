"""Two processes at once, each with its own range. This one never touches the GPU."""

import subprocess
import sys
from pathlib import Path

# Not multiprocessing: a forked child would repeat this process's trace records.
command = [sys.executable, str(Path(__file__).with_name("matmul.py"))]
children = [subprocess.Popen(command) for _ in range(2)]
statuses = [child.wait() for child in children]
if any(statuses):
    raise SystemExit(f"the children exited with {statuses}")
