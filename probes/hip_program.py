"""Compiles the small HIP program that the gates run."""

import subprocess
import tempfile
from pathlib import Path


def compile_square(arch: str) -> Path:
    program = Path(tempfile.mkdtemp()) / "square"
    source = Path(__file__).with_name("square.hip")
    subprocess.run(["hipcc", f"--offload-arch={arch}", source, "-o", program], check=True)
    return program
