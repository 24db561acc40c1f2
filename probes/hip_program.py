"""Compiles the small HIP program that the gates run."""

import subprocess
import tempfile
from pathlib import Path


def compile_square(arch: str) -> Path:
    program = Path(tempfile.mkdtemp()) / "square"
    source = Path(__file__).with_name("square.hip")
    # The loader does not know where a wheel or a tarball keeps HIP, so the program is told.
    rocm = subprocess.check_output(["hipconfig", "--rocmpath"], text=True).strip()
    flags = [f"--offload-arch={arch}", f"-Wl,-rpath,{rocm}/lib"]
    subprocess.run(["hipcc", *flags, source, "-o", program], check=True)
    return program
