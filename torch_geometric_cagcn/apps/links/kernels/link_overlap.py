"""The common neighbours of node pairs."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import kernel
from torch_geometric_cagcn.kernels.cpu.neighbours import holds
from torch_geometric_cagcn.kernels.cpu.threads import claim


@kernel
def common_neighbours(
    queue: ndarray, ptr: ndarray, col: ndarray, pairs: ndarray, out: ndarray
) -> None:
    """Whether each pair is an edge; and its common neighbours, counted as 1, as 1 over
    their degree's logarithm, and as 1 over their degree.

    The shorter list is looked up in the longer, so a hub costs little.
    """
    start, stop = claim(queue)
    while start >= 0:
        for pair in range(start, stop):
            small, large = pairs[0, pair], pairs[1, pair]
            if ptr[small + 1] - ptr[small] > ptr[large + 1] - ptr[large]:
                small, large = large, small
            low, high = ptr[large], ptr[large + 1]
            count = by_logarithm = by_degree = 0.0
            for node in col[ptr[small] : ptr[small + 1]]:
                if holds(col, low, high, node):
                    degree = ptr[node + 1] - ptr[node]
                    count += 1
                    by_logarithm += 1 / np.log(max(degree, 2))
                    by_degree += 1 / degree
            out[pair, 0] = holds(col, low, high, small)
            out[pair, 1], out[pair, 2], out[pair, 3] = count, by_logarithm, by_degree
        start, stop = claim(queue)
