"""Two ranges with work between them, beside a mark and a range whose names are traps."""

import torch
from common import REGION, random_matrix, require_finite, roctx_range, warmed_matrix

with roctx_range(REGION + "_warmup"):
    matrix = warmed_matrix()

with roctx_range():
    first = torch.matmul(matrix, matrix)
    torch.cuda.synchronize()

between = random_matrix()
torch.cuda.nvtx.mark(REGION)
between = torch.abs(between)
torch.cuda.synchronize()

with roctx_range():
    with roctx_range("inner"):
        second = torch.matmul(matrix, between)
    total = torch.add(first, second)
    torch.cuda.synchronize()
require_finite(total)
