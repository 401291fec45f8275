"""Two-step path sums for the metrics whose normaliser factors, by counting 4-cycles.

For an edge between ``x`` and ``b``, the paths ``x - c - y - b`` that repeat no node
close a 4-cycle. Nodes are numbered by descending degree, and a cycle is found only from
the two ends of the diagonal that holds its largest node. The work is then the sum over
edges of the *smaller* end's degree, however many hubs there are.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import neighbours, simd
from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel
from torch_geometric_cagcn.kernels.cpu.threads import claim

END, INNER = 0, 1  # A node has a weight as the end of a path, and one as its middle.


@kernel
def cycle_sums(
    queue: ndarray,
    graph: neighbours.Graph,
    num_larger: ndarray,
    larger_end: ndarray,
    weight: ndarray,
    col_weight: ndarray,
    outward: ndarray,
    inward: ndarray,
) -> None:
    """Sums over each edge's cycles whose largest node is on the side of the rows.

    ``outward`` gets the paths that start at the edge's row, and ``inward`` those that
    start at its column, without the weight of that start. The first ``num_larger[x]``
    columns are larger than the row ``x``, and the neighbours that are larger than the
    column ``b`` are ``back_col[back_ptr[b] : larger_end[b]]``.
    """
    ptr, col, back_ptr, back_col = graph
    # For each y, the summed weights of the middles of the wedges x - middle - y.
    wedges = simd.zero_array((len(weight), 2), np.float64)
    marks = simd.zero_array(len(weight), np.uint8)
    spans, ends, bounds = neighbours.buffers(len(col_weight), back_col)
    start, stop = claim(queue)
    while start >= 0:
        for x in range(start, stop):
            first, size = ptr[x], ptr[x + 1] - ptr[x]
            for t, b in enumerate(col[first : first + size]):
                # If x is larger than b, y need not be.
                end = larger_end[b] if b < num_larger[x] else back_ptr[b + 1]
                spans[t, 0], spans[t, 1] = back_ptr[b], end
            neighbours.concatenate(back_col, spans[:size], ends, bounds)
            _keep_repeated(ends, bounds[: size + 1], x, marks)

            for t in range(size):
                middle = simd.load(col_weight, col[first + t], 0, 2)
                for k in range(bounds[t], bounds[t + 1]):
                    ahead = ends[k + np.uint64(neighbours.LOOK_AHEAD)]
                    simd.prefetch_at(wedges, 2 * ahead)
                    simd.prefetch_at(weight, 2 * ahead)
                    y = ends[k]
                    simd.store(wedges, y, 0, simd.load(wedges, y, 0, 2) + middle)
            for t in range(size):
                b = col[first + t]
                as_end, as_inner = col_weight[b, END], col_weight[b, INNER]
                opposite_x = opposite_b = 0.0
                for k in range(bounds[t], bounds[t + 1]):
                    y = ends[k]
                    opposite_x += weight[y, END] * (wedges[y, INNER] - as_inner)
                    opposite_b += weight[y, INNER] * (wedges[y, END] - as_end)
                outward[first + t], inward[first + t] = opposite_x, opposite_b
            for y in ends[: bounds[size]]:
                wedges[y, 0] = wedges[y, 1] = marks[y] = 0
        start, stop = claim(queue)


@kernel
def add_short_paths(
    queue: ndarray,
    ptr: ndarray,
    col: ndarray,
    weight: ndarray,
    col_weight: ndarray,
    around: ndarray,
    sums: ndarray,
) -> None:
    """Adds the paths through an edge's column, and those back to its row.

    ``around[b]`` is the total weight of ``b``'s neighbours as ends.
    """
    start, stop = claim(queue)
    while start >= 0:
        for x in range(start, stop):
            own, middles = weight[x, END], 0.0
            for b in col[ptr[x] : ptr[x + 1]]:
                middles += col_weight[b, INNER]
            for p in range(ptr[x], ptr[x + 1]):
                middle = col_weight[col[p], INNER]
                short = middle * around[col[p]] + own * (middles - middle)
                sums[p] = (sums[p] + short) * own
        start, stop = claim(queue)


@inline
def _keep_repeated(ends: ndarray, bounds: ndarray, x: int, marks: ndarray) -> None:
    """Drops ``x`` and the ends of a single wedge, which close no cycle.

    A mark is one byte a node, which stays in the cache. It counts wedges up to 2, so
    ``& 2`` clears those of a single wedge without a branch. The rest keep their mark.
    """
    for y in ends[: bounds[-1]]:
        marks[y] += marks[y] < 2
    marks[x] = 0
    kept = low = np.uint64(0)
    for t in range(1, len(bounds)):
        high = bounds[t]
        for k in range(low, high):
            y = ends[k]
            mark = marks[y] & 2
            marks[y], ends[kept] = mark, y
            kept += np.uint64(mark >> 1)
        low, bounds[t] = high, kept
