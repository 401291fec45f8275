"""Sums over longer walks, whose rows are dense: one block of sources at a time.

Each source of a block has one lane of a vector. Counts are ``float64``, since a hub's
exceed the 24 bits that ``float32`` holds exactly.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels import simd
from torch_geometric_cagcn.kernels.jit import inline, kernel
from torch_geometric_cagcn.kernels.neighbours import Graph
from torch_geometric_cagcn.kernels.threads import claim

LANES = 16


@kernel
def walk_sums(
    queue: ndarray,
    sources: ndarray,
    graph: Graph,
    steps: Graph,
    weights: tuple[ndarray, ndarray, ndarray, ndarray],
    repeats: tuple[ndarray, ndarray, ndarray],
    length: int,
    decay: float,
    with_shorter: bool,
    out: ndarray,
) -> None:
    """For each edge ``j -> u``, sums the walks from ``j`` to ``u``'s neighbours.

    Walks follow ``steps``, and one of ``2 * l`` steps counts ``decay ** (l - 1)``. The
    ``weights`` are the fields of :class:`..ops.cir.normaliser.PathWeights`. Unless they
    are empty, ``repeats`` are those of :class:`..ops.cir.repeats.Repeats`.
    """
    ptr, col, back_ptr, back_col = graph
    step_ptr, step_col, step_back_ptr, step_back_col = steps
    row_weight, col_weight, degree_class, table = weights
    num_rows, num_cols = len(ptr) - 1, len(back_ptr) - 1
    is_weighted, shorter = (col_weight != 1).any(), 1.0 if with_shorter else 0.0
    drops_repeats = len(repeats[0]) > 0

    first_step, walks = _zeros(num_cols), _zeros(num_cols)
    shared, longer = _zeros(num_rows), _zeros(num_rows if length > 2 else 0)
    has_loops = len(step_col) < len(col)
    is_apart = is_weighted or has_loops  # Otherwise two steps count shared neighbours.
    spare = _zeros(num_rows if is_apart or drops_repeats else 0)
    two_steps = spare if is_apart else shared
    ends, degree = _zeros(len(table)), _zeros(1)  # Of each lane's source.
    is_target, is_near = np.zeros(num_cols, np.bool_), np.zeros(num_rows, np.bool_)
    start, stop = claim(queue)
    while start >= 0:
        for offset in range(start, stop, LANES):
            block = sources[offset : min(offset + LANES, stop)]
            for lane, j in enumerate(block):
                degree[0, lane] = ptr[j + 1] - ptr[j]
                for other in range(len(table)):
                    ends[other, lane] = table[degree_class[j], other]
                for u in col[ptr[j] : ptr[j + 1]]:
                    first_step[u, lane] = 1.0
                    is_target[u] = True
            targets = np.flatnonzero(is_target)
            for u in targets:
                _push(shared, back_ptr, back_col, u, simd.load(first_step, u, 0, LANES))
                for i in back_col[back_ptr[u] : back_ptr[u + 1]]:
                    is_near[i] = True
            near = np.flatnonzero(is_near)  # The only rows that the edges will read.
            if has_loops:  # A self-loop is no step of a path.
                _clear_sources(first_step, block)
            if is_apart:
                for u in targets:
                    step = simd.load(first_step, u, 0, LANES) * col_weight[u]
                    _push(two_steps, step_back_ptr, step_back_col, u, step)

            # Horner's rule: walks = first_step + decay * B.T @ B @ walks, repeatedly.
            for u in range(num_cols):
                simd.store(walks, u, 0, simd.load(first_step, u, 0, LANES) * shorter)
            for i in near:
                step = simd.load(two_steps, i, 0, LANES) * (decay * row_weight[i])
                _push(walks, step_ptr, step_col, i, step)
            if is_weighted:
                for u, weight in enumerate(col_weight):
                    simd.store(walks, u, 0, simd.load(walks, u, 0, LANES) * weight)
            for _ in range(length - 2):
                for i in range(num_rows):
                    step = _pull(walks, ptr, col, i) * (decay * row_weight[i])
                    simd.store(longer, i, 0, step)
                for u in range(num_cols):
                    step = simd.load(first_step, u, 0, LANES) * shorter
                    step = step + _pull(longer, back_ptr, back_col, u)
                    simd.store(walks, u, 0, step * col_weight[u])
            if drops_repeats:
                reach = (block, targets, near, is_near)
                counts = (first_step, two_steps)
                _count_repeats(counts, reach, steps, weights, repeats, spare)

            for i in near:
                total = _pull(walks, step_ptr, step_col, i)
                if drops_repeats:
                    total = total - simd.load(spare, i, 0, LANES)
                if len(table):
                    total = total * simd.load(ends, degree_class[i], 0, LANES)
                else:
                    degrees = simd.load(degree, 0, 0, LANES) + (ptr[i + 1] - ptr[i])
                    total = total / (degrees - simd.load(shared, i, 0, LANES))
                simd.store(two_steps, i, 0, simd.zeros(shared, LANES))
                simd.store(shared, i, 0, total)
            if drops_repeats:  # A path does not end where it began.
                _clear_sources(shared, block)
            for u in targets:
                simd.store(walks, u, 0, _pull(shared, back_ptr, back_col, u))
            for lane, j in enumerate(block):
                for p in range(ptr[j], ptr[j + 1]):
                    out[p] = walks[col[p], lane]
            _clear(first_step, is_target, targets)
            _clear(shared, is_near, near)
        start, stop = claim(queue)


@inline
def _count_repeats(
    counts: tuple[ndarray, ndarray],
    reach: tuple[ndarray, ndarray, ndarray, ndarray],
    steps: Graph,
    weights: tuple[ndarray, ndarray, ndarray, ndarray],
    repeats: tuple[ndarray, ndarray, ndarray],
    out: ndarray,
) -> None:
    """From ``counts`` of one and two steps, the walks of four that repeat a node."""
    first_step, two_steps = counts
    block, targets, near, is_near = reach
    ptr, col, back_ptr, back_col = steps
    row_weight, col_weight = weights[:2]
    detours, around, triangles = repeats
    own = np.zeros((2, LANES))
    for lane, j in enumerate(block):
        own[0, lane], own[1, lane] = detours[j], row_weight[j]
    own_detours, own_weight = simd.load(own, 0, 0, LANES), simd.load(own, 1, 0, LANES)
    for i in near:
        at_ends = simd.load(two_steps, i, 0, LANES) * (own_detours + detours[i])
        simd.store(out, i, 0, at_ends)
    for u in targets:
        twice = simd.load(first_step, u, 0, LANES) * (col_weight[u] * col_weight[u])
        at_middle = twice * around[u] - twice * own_weight
        for i in back_col[back_ptr[u] : back_ptr[u + 1]]:
            total = simd.load(out, i, 0, LANES) + at_middle
            simd.store(out, i, 0, total - twice * row_weight[i])
    for lane, j in enumerate(block):
        for p in range(ptr[j], min(ptr[j + 1], len(triangles))):
            out[col[p], lane] += triangles[p] * is_near[col[p]]


@inline
def _zeros(num_rows: int) -> ndarray:
    """Zeros of shape ``[num_rows, LANES]`` that start on a cache line."""
    memory = np.zeros(num_rows * LANES + 8)
    skip = (64 - np.int64(memory.ctypes.data) % 64) // 8
    return memory[skip : skip + num_rows * LANES].reshape(num_rows, LANES)


@inline
def _push(
    matrix: ndarray, ptr: ndarray, col: ndarray, node: int, vector: simd.Vector
) -> None:
    for row in col[ptr[node] : ptr[node + 1]]:
        simd.store(matrix, row, 0, simd.load(matrix, row, 0, LANES) + vector)


@inline
def _pull(matrix: ndarray, ptr: ndarray, col: ndarray, node: int) -> simd.Vector:
    total = simd.zeros(matrix, LANES)
    for p in range(ptr[node], ptr[node + 1]):
        total = total + simd.load(matrix, col[p], 0, LANES)
    return total


@inline
def _clear_sources(matrix: ndarray, block: ndarray) -> None:
    for lane, j in enumerate(block):
        matrix[j, lane] = 0


@inline
def _clear(matrix: ndarray, marks: ndarray, rows: ndarray) -> None:
    for row in rows:
        simd.store(matrix, row, 0, simd.zeros(matrix, LANES))
        marks[row] = False
