"""The GPU is visible, is ARCH, runs a fresh HIP kernel rightly, and lets a roctx range open."""

import subprocess
import sys

import torch
from hip_program import compile_square

arch = sys.argv[1]


def gpu_is_visible() -> bool:
    print(f"torch {torch.__version__}, built for ROCm {torch.version.hip}")
    torch.cuda.init()
    return bool(torch.cuda.device_count() > 0)


def processor() -> str:
    """The gfx942 of gfx942:sramecc+:xnack-. Early gfx1250 parts are gfx1250-strict."""
    return str(torch.cuda.get_device_properties(0).gcnArchName).split(":")[0]


def gpu_is_the_declared_one() -> bool:
    print(f"the GPU is {processor()}")
    return processor().removesuffix("-strict") == arch


def hip_kernel_is_right() -> bool:
    return subprocess.run([compile_square(processor())], check=False).returncode == 0


def range_opens() -> bool:
    # These raise if torch was built without roctx. What they return depends on the profiler.
    torch.cuda.nvtx.range_push("smoke")
    torch.cuda.nvtx.range_pop()
    return True


checks = [gpu_is_visible, gpu_is_the_declared_one, hip_kernel_is_right, range_opens]
passed = 0
for check in checks:
    held = check()
    passed += held
    print(f"{'ok' if held else 'FAILED'}: {check.__name__}", flush=True)
print(f"{passed}/{len(checks)} checks passed")
sys.exit(passed != len(checks))
