"""Sums over longer walks, whose rows are dense: one block of sources at a time.

A block visits only the nodes that its walks can pass: those within ``length + 1``
steps. Each of its sources has one lane of a vector. Counts are ``float64``, since a
hub's exceed the 24 bits that ``float32`` holds exactly.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import simd
from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel
from torch_geometric_cagcn.kernels.cpu.neighbours import Graph
from torch_geometric_cagcn.kernels.cpu.threads import claim

LANES = 16
_DEGREE, _WEIGHT, _DETOURS = 0, 1, 2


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

    Walks follow ``steps``, which must be ``graph`` if ``length`` is above 2. A walk of
    ``2 * l`` steps counts ``decay ** (l - 1)``.

    ``weights`` holds the fields of ``PathWeights`` in ``ops/cir/graph.py``, and
    ``repeats`` those of ``Repeats`` there, or empty arrays.
    """
    ptr, col, back_ptr, back_col = graph
    step_ptr, step_col, step_back_ptr, step_back_col = steps
    row_weight, col_weight, degree_class, table = weights
    num_rows, num_cols = len(ptr) - 1, len(back_ptr) - 1
    detours, around, triangles = repeats
    is_weighted = (row_weight != 1).any() or (col_weight != 1).any()
    drops_repeats, shorter = len(detours) > 0, 1.0 if with_shorter else 0.0
    has_triangles = triangles.any()
    has_correction = drops_repeats and (is_weighted or has_triangles)

    first_step, walks = _zeros(num_cols), _zeros(num_cols)
    shared, longer = _zeros(num_rows), _zeros(num_rows if length > 2 else 0)
    has_loops = len(step_col) < len(col)
    # Otherwise the two-step walks equal the shared neighbours, and share their array.
    has_own_array = is_weighted or has_loops
    two_steps = _zeros(num_rows) if has_own_array else shared
    # Terms that were subtracted twice. They are added back, times each row's weight.
    correction = _zeros(num_rows if has_correction else 0)
    ends, own = _zeros(len(table)), _zeros(3)  # For each lane's source.
    rows, cols = _empty_set(num_rows), _empty_set(num_cols)
    is_near = rows[0]
    start, stop = claim(queue)
    while start >= 0:
        for offset in range(start, stop, LANES):
            block = sources[offset : min(offset + LANES, stop)]
            for lane, j in enumerate(block):
                own[_DEGREE, lane] = ptr[j + 1] - ptr[j]
                own[_WEIGHT, lane] = row_weight[j]
                own[_DETOURS, lane] = detours[j] if drops_repeats else 0
                for other in range(len(table)):
                    ends[other, lane] = table[degree_class[j], other]
                for u in col[ptr[j] : ptr[j + 1]]:
                    first_step[u, lane] = 1.0
            targets = _grow(cols, 0, ptr, col, block)
            for u in targets:
                _push(shared, back_ptr, back_col, u, simd.load(first_step, u, 0, LANES))
            # The only rows that the edges will read.
            near = _grow(rows, 0, back_ptr, back_col, targets)
            far_rows, far_cols = near, targets
            for radius in range(3, length + 2):
                if radius % 2:
                    far_cols = _grow(cols, len(far_cols), ptr, col, far_rows)
                else:
                    far_rows = _grow(rows, len(far_rows), back_ptr, back_col, far_cols)
            if has_loops:  # A self-loop is no step of a path.
                _clear_sources(first_step, block)
            if has_own_array:
                for u in targets:
                    step = simd.load(first_step, u, 0, LANES) * col_weight[u]
                    _push(two_steps, step_back_ptr, step_back_col, u, step)

            # Horner's rule: walks = first_step + decay * B.T @ B @ walks, repeatedly.
            for u in targets:
                simd.store(walks, u, 0, simd.load(first_step, u, 0, LANES) * shorter)
            for i in near if length > 1 else near[:0]:
                step = simd.load(two_steps, i, 0, LANES) * (decay * row_weight[i])
                _push(walks, step_ptr, step_col, i, step)
            if is_weighted:
                for u in far_cols:
                    step = simd.load(walks, u, 0, LANES) * col_weight[u]
                    simd.store(walks, u, 0, step)
            for _ in range(length - 2):
                for i in far_rows:
                    step = _pull(walks, ptr, col, i) * (decay * row_weight[i])
                    simd.store(longer, i, 0, step)
                for u in far_cols:
                    step = simd.load(first_step, u, 0, LANES) * shorter
                    step = step + _pull(longer, back_ptr, back_col, u)
                    simd.store(walks, u, 0, step * col_weight[u])
            if drops_repeats:
                for u in targets:  # A detour at the middle, before the last step.
                    twice = simd.load(first_step, u, 0, LANES) * col_weight[u] ** 2
                    step = twice * (around[u] - (0 if is_weighted else 1))
                    step = step - twice * simd.load(own, _WEIGHT, 0, LANES)
                    simd.store(walks, u, 0, simd.load(walks, u, 0, LANES) - step)
                    if is_weighted:
                        _push(correction, step_back_ptr, step_back_col, u, twice)
            if has_triangles:
                for lane, j in enumerate(block):
                    for p in range(step_ptr[j], step_ptr[j + 1]):
                        i = step_col[p]
                        if is_near[i]:
                            correction[i, lane] -= triangles[p] / row_weight[i]

            for i in near:
                total = simd.load(two_steps, i, 0, LANES)
                if length > 1:
                    total = _pull(walks, step_ptr, step_col, i)
                if drops_repeats:  # A detour at either end.
                    at_ends = simd.load(own, _DETOURS, 0, LANES) + detours[i]
                    total = total - simd.load(two_steps, i, 0, LANES) * at_ends
                if has_correction:
                    total = total + simd.load(correction, i, 0, LANES) * row_weight[i]
                    simd.store(correction, i, 0, simd.zeros(correction, LANES))
                if len(table):
                    total = total * simd.load(ends, degree_class[i], 0, LANES)
                else:
                    degrees = simd.load(own, _DEGREE, 0, LANES) + (ptr[i + 1] - ptr[i])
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
            _clear(first_step, targets)
            _clear(shared, near)
            _clear(walks, far_cols)
            _clear(longer, far_rows[: len(longer)])
            for i in far_rows:
                rows[0][i] = False
            for u in far_cols:
                cols[0][u] = False
        start, stop = claim(queue)


@kernel
def two_step_work(sources: ndarray, graph: Graph) -> tuple[ndarray, ndarray]:
    """For each block, the entries that its two steps read: source by source, without
    each one's hub and without twins, and in lanes.
    """
    ptr, col, back_ptr, _ = graph
    alone, together = np.zeros((2, -(-len(sources) // LANES)), np.int64)
    last_block, previous = np.full(len(back_ptr), -1), 0
    for position, j in enumerate(sources):
        block, work = position // LANES, 0
        for p in range(ptr[j], ptr[j + 1]):
            degree = back_ptr[col[p] + 1] - back_ptr[col[p]]
            work += degree * (p > ptr[j])
            together[block] += degree * (last_block[col[p]] != block)
            last_block[col[p]] = block
        alone[block] += work * (work != previous)
        previous = work
    return alone, together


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
def _clear(matrix: ndarray, rows: ndarray) -> None:
    for row in rows:
        simd.store(matrix, row, 0, simd.zeros(matrix, LANES))


@inline
def _empty_set(size: int) -> tuple[ndarray, ndarray]:
    """A mark for each node, and room for a list of the marked ones."""
    return np.zeros(size, np.bool_), np.empty(size + 1, np.int64)


@kernel
def _grow(
    found: tuple, count: int, ptr: ndarray, col: ndarray, nodes: ndarray
) -> ndarray:
    """Adds the neighbours of ``nodes`` to the ``count`` in a set, and lists all.

    Unless the set is empty, it takes all nodes if they are fewer than those edges.
    """
    is_member, members = found
    if count:
        num_edges = 0
        for node in nodes:
            num_edges += ptr[node + 1] - ptr[node]
        if num_edges > len(is_member):
            for node in range(len(is_member)):
                members[count] = node
                count += not is_member[node]
                is_member[node] = True
            return members[:count]
    for node in nodes:
        for other in col[ptr[node] : ptr[node + 1]]:
            members[count] = other
            count += not is_member[other]
            is_member[other] = True
    return members[:count]
