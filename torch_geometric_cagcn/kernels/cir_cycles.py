"""Two-step path sums for the metrics whose normaliser factors, by way of 4-cycles.

For an edge between ``x`` and ``b``, the paths ``x - c - y - b`` that repeat no node
close a 4-cycle. Nodes are numbered by falling degree, and a cycle is found only from
the two ends of the diagonal that holds its largest node. The work is then the sum over
edges of the *smaller* end's degree, however many hubs there are.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.jit import kernel
from torch_geometric_cagcn.kernels.threads import claim


@kernel
def cycle_sums(
    queue: ndarray,
    ptr: ndarray,
    col: ndarray,
    back_ptr: ndarray,
    back_col: ndarray,
    larger_end: ndarray,
    weight: ndarray,
    col_weight: ndarray,
    outward: ndarray,
    inward: ndarray,
) -> None:
    """Sums over each edge's cycles whose largest node is on the side of the rows.

    ``outward`` gets the weights of the nodes opposite the edge's row, and ``inward``
    those opposite its column. The neighbours that are larger than the column ``b``
    are ``back_col[back_ptr[b] : larger_end[b]]``.
    """
    wedges = np.zeros((len(weight), 2))  # From x to y: count, and sum of mid weights.
    ends = np.empty(len(col_weight), np.int64)
    start, stop = claim(queue)
    while start >= 0:
        for x in range(start, stop):
            first = ptr[x]
            for p in range(first, ptr[x + 1]):
                b = col[p]
                end = larger_end[b]
                if end > back_ptr[b] and x <= back_col[end - 1]:
                    end = back_ptr[b + 1]  # x is larger than b, so y need not be.
                ends[p - first] = end
                middle = col_weight[b]
                for y in back_col[back_ptr[b] : end]:
                    wedges[y, 0] += 1.0
                    wedges[y, 1] += middle
            for p in range(first, ptr[x + 1]):
                b = col[p]
                middle = col_weight[b]
                opposite_x = opposite_b = 0.0
                for y in back_col[back_ptr[b] : ends[p - first]]:
                    if y != x:
                        opposite_x += weight[y] * (wedges[y, 0] - 1.0)
                        opposite_b += wedges[y, 1] - middle
                outward[p], inward[p] = opposite_x, opposite_b
            for p in range(first, ptr[x + 1]):
                for y in back_col[back_ptr[col[p]] : ends[p - first]]:
                    wedges[y, 0] = wedges[y, 1] = 0.0
        start, stop = claim(queue)
