"""Work is still queued at both edges of the range, so scoping by GPU time gets both wrong."""

import torch
from common import random_matrix, require_finite, roctx_range, warmed_matrix

matrix = warmed_matrix()
for _ in range(16):
    torch.matmul(matrix, matrix)
other = random_matrix()
with roctx_range():
    product = torch.matmul(matrix, other)
require_finite(product)
