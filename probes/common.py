"""What the PyTorch probes share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# TunableOp would try hundreds of GEMM kernels. PyTorch reads this when it first needs it.
os.environ["PYTORCH_TUNABLEOP_ENABLED"] = "0"

import torch

REGION = "probe_region"
SIZE = 4096


def random_matrix() -> torch.Tensor:
    """Launches randn, the kernel that must never be found inside a range."""
    return torch.randn(SIZE, SIZE, device="cuda", dtype=torch.bfloat16)


def warmed_matrix() -> torch.Tensor:
    """A matrix, after a first matmul has loaded the BLAS library and all is idle again."""
    matrix = random_matrix()
    torch.matmul(matrix, matrix)
    torch.cuda.synchronize()
    return matrix


@contextmanager
def roctx_range(message: str = REGION) -> Iterator[None]:
    """On ROCm, torch's nvtx calls are roctx calls. Nothing here waits for the GPU."""
    torch.cuda.nvtx.range_push(message)
    try:
        yield
    finally:
        torch.cuda.nvtx.range_pop()


def launch_abs(matrix: torch.Tensor, times: int) -> None:
    """Launches one kernel, AbsFunctor's, this many times, and waits for it."""
    for _ in range(times):
        torch.abs(matrix)
    torch.cuda.synchronize()


def require_finite(result: torch.Tensor) -> None:
    """Checked on the CPU, so that it launches no kernel."""
    if not torch.isfinite(result[0].cpu()).all():
        raise SystemExit("the GPU's result is not finite")
