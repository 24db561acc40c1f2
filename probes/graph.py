"""A graph of three kernels, captured outside the range and replayed inside it."""

import torch
from common import random_matrix, require_finite, roctx_range


def step(matrix: torch.Tensor) -> torch.Tensor:
    return torch.add(torch.matmul(torch.abs(matrix), matrix), matrix)


matrix = random_matrix()
# Libraries cannot set themselves up during a capture, so its stream is warmed first.
stream = torch.cuda.Stream()
stream.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(stream):
    step(matrix)
torch.cuda.synchronize()

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph, stream=stream):
    result = step(matrix)
torch.cuda.synchronize()

with roctx_range():
    graph.replay()
    torch.cuda.synchronize()
require_finite(result)
