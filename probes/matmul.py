"""randn outside the range, and one matmul inside."""

import torch
from common import require_finite, roctx_range, warmed_matrix

matrix = warmed_matrix()
with roctx_range():
    product = torch.matmul(matrix, matrix)
    torch.cuda.synchronize()
require_finite(product)
