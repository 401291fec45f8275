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
    lanes: tuple,
    out: ndarray,
) -> None:
    """For each edge ``j -> u``, sums the walks from ``j`` to ``u``'s neighbours.

    Walks follow ``steps``, which must be ``graph`` if ``length`` is above 2. A walk of
    ``2 * l`` steps counts ``decay ** (l - 1)``.

    ``weights`` holds the fields of ``PathWeights`` in ``ops/cir/graph.py``, and
    ``repeats`` those of ``Repeats`` there, or empty arrays. A block has as many sources
    as ``lanes`` has entries, so that the kernel is compiled for that number.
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

    first_step, walks = _zeros(num_cols, lanes), _zeros(num_cols, lanes)
    shared, longer = (
        _zeros(num_rows, lanes),
        _zeros(num_rows if length > 2 else 0, lanes),
    )
    has_loops = len(step_col) < len(col)
    # Otherwise the two-step walks equal the shared neighbours, and share their array.
    has_own_array = is_weighted or has_loops
    two_steps = _zeros(num_rows, lanes) if has_own_array else shared
    # Terms that were subtracted twice. They are added back, times each row's weight.
    correction = _zeros(num_rows if has_correction else 0, lanes)
    ends, own = _zeros(len(table), lanes), _zeros(3, lanes)  # For each lane's source.
    rows, cols = _empty_set(num_rows), _empty_set(num_cols)
    (is_near, near_list), (is_far, far_list) = rows, cols
    start, stop = claim(queue)
    while start >= 0:
        for offset in range(start, stop, len(lanes)):
            block = sources[offset : min(offset + len(lanes), stop)]
            num_near = num_far = np.uint64(0)
            for lane, j in enumerate(block):
                own[_DEGREE, lane] = ptr[j + 1] - ptr[j]
                own[_WEIGHT, lane] = row_weight[j]
                own[_DETOURS, lane] = detours[j] if drops_repeats else 0
                for other in range(len(table)):
                    ends[other, lane] = table[degree_class[j], other]
                for u in col[ptr[j] : ptr[j + 1]]:
                    first_step[u, lane] = 1.0
                    num_far = _add(is_far, far_list, num_far, u)
            targets = far_list[:num_far]
            for u in targets:
                step = simd.load(first_step, u, 0, lanes)
                for k in range(np.uint64(back_ptr[u]), np.uint64(back_ptr[u + 1])):
                    i = back_col[k]
                    simd.store(shared, i, 0, simd.load(shared, i, 0, lanes) + step)
                    num_near = _add(is_near, near_list, num_near, i)
            near = near_list[:num_near]  # The only rows that the edges will read.
            if has_loops:  # A self-loop is no step of a path.
                _clear_sources(first_step, block)
            if has_own_array:
                for u in targets:
                    step = simd.load(first_step, u, 0, lanes) * col_weight[u]
                    _push(two_steps, step_back_ptr, step_back_col, u, step)

            # Horner's rule: walks = first_step + decay * B.T @ B @ walks, repeatedly.
            for u in targets:
                simd.store(walks, u, 0, simd.load(first_step, u, 0, lanes) * shorter)
            for i in near if length > 1 else near[:0]:
                step = simd.load(two_steps, i, 0, lanes) * (decay * row_weight[i])
                for k in range(np.uint64(step_ptr[i]), np.uint64(step_ptr[i + 1])):
                    u = step_col[k]
                    simd.store(walks, u, 0, simd.load(walks, u, 0, lanes) + step)
                    num_far = _add(is_far, far_list, num_far, u)
            far_rows, far_cols = near, far_list[:num_far]
            for radius in range(4, length + 2):
                if radius % 2:
                    far_cols = _grow(cols, len(far_cols), ptr, col, far_rows)
                else:
                    far_rows = _grow(rows, len(far_rows), back_ptr, back_col, far_cols)
            if is_weighted:
                for u in far_cols:
                    step = simd.load(walks, u, 0, lanes) * col_weight[u]
                    simd.store(walks, u, 0, step)
            for _ in range(length - 2):
                for i in far_rows:
                    step = _pull(walks, ptr, col, i, lanes) * (decay * row_weight[i])
                    simd.store(longer, i, 0, step)
                for u in far_cols:
                    step = simd.load(first_step, u, 0, lanes) * shorter
                    step = step + _pull(longer, back_ptr, back_col, u, lanes)
                    simd.store(walks, u, 0, step * col_weight[u])
            if drops_repeats:
                for u in targets:  # A detour at the middle, before the last step.
                    twice = simd.load(first_step, u, 0, lanes) * col_weight[u] ** 2
                    step = twice * (around[u] - (0 if is_weighted else 1))
                    step = step - twice * simd.load(own, _WEIGHT, 0, lanes)
                    simd.store(walks, u, 0, simd.load(walks, u, 0, lanes) - step)
                    if is_weighted:
                        _push(correction, step_back_ptr, step_back_col, u, twice)
            if has_triangles:
                for lane, j in enumerate(block):
                    for p in range(step_ptr[j], step_ptr[j + 1]):
                        i = step_col[p]
                        if is_near[i]:
                            correction[i, lane] -= triangles[p] / row_weight[i]

            for i in near:
                total = simd.load(two_steps, i, 0, lanes)
                if length > 1:
                    total = _pull(walks, step_ptr, step_col, i, lanes)
                if drops_repeats:  # A detour at either end.
                    at_ends = simd.load(own, _DETOURS, 0, lanes) + detours[i]
                    total = total - simd.load(two_steps, i, 0, lanes) * at_ends
                if has_correction:
                    total = total + simd.load(correction, i, 0, lanes) * row_weight[i]
                    simd.store(correction, i, 0, simd.zeros(correction, lanes))
                if len(table):
                    total = total * simd.load(ends, degree_class[i], 0, lanes)
                else:
                    degrees = simd.load(own, _DEGREE, 0, lanes) + (ptr[i + 1] - ptr[i])
                    total = total / (degrees - simd.load(shared, i, 0, lanes))
                simd.store(two_steps, i, 0, simd.zeros(shared, lanes))
                simd.store(shared, i, 0, total)
            if drops_repeats:  # A path does not end where it began.
                _clear_sources(shared, block)
            for u in targets:
                simd.store(walks, u, 0, _pull(shared, back_ptr, back_col, u, lanes))
            for lane, j in enumerate(block):
                for p in range(ptr[j], ptr[j + 1]):
                    out[p] = walks[col[p], lane]
            _clear(first_step, targets, lanes)
            _clear(shared, near, lanes)
            _clear(walks, far_cols, lanes)
            _clear(longer, far_rows[: len(longer)], lanes)
            for i in far_rows:
                is_near[i] = False
            for u in far_cols:
                is_far[u] = False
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
def _zeros(num_rows: int, lanes: tuple) -> ndarray:
    """Zeros of shape ``[num_rows, len(lanes)]`` that start on a cache line."""
    memory = np.zeros(num_rows * len(lanes) + 8)
    skip = (64 - np.int64(memory.ctypes.data) % 64) // 8
    return memory[skip : skip + num_rows * len(lanes)].reshape(num_rows, len(lanes))


@inline
def _push(
    matrix: ndarray, ptr: ndarray, col: ndarray, node: int, vector: simd.Vector
) -> None:
    for p in range(np.uint64(ptr[node]), np.uint64(ptr[node + 1])):
        row = col[p]
        simd.store(matrix, row, 0, simd.load(matrix, row, 0, vector) + vector)


@inline
def _pull(
    matrix: ndarray, ptr: ndarray, col: ndarray, node: int, lanes: tuple
) -> simd.Vector:
    total = simd.zeros(matrix, lanes)
    for p in range(np.uint64(ptr[node]), np.uint64(ptr[node + 1])):
        total = total + simd.load(matrix, col[p], 0, lanes)
    return total


@inline
def _clear_sources(matrix: ndarray, block: ndarray) -> None:
    for lane, j in enumerate(block):
        matrix[j, lane] = 0


@inline
def _clear(matrix: ndarray, rows: ndarray, lanes: tuple) -> None:
    for row in rows:
        simd.store(matrix, row, 0, simd.zeros(matrix, lanes))


@inline
def _empty_set(size: int) -> tuple[ndarray, ndarray]:
    """A mark for each node, and room for a list of the marked ones."""
    return np.zeros(size, np.bool_), np.empty(size + 1, np.uint32)


@inline
def _add(
    is_member: ndarray, members: ndarray, count: np.uint64, node: int
) -> np.uint64:
    """Adds a node to a set of ``count``, without a branch. Returns the new count."""
    members[count] = node
    count += np.uint64(not is_member[node])
    is_member[node] = True
    return count


@kernel
def _grow(
    found: tuple, count: int, ptr: ndarray, col: ndarray, nodes: ndarray
) -> ndarray:
    """Adds the neighbours of ``nodes`` to the ``count`` in a set, and lists all.

    It takes all nodes if they are fewer than those edges.
    """
    is_member, members = found
    size, num_edges = np.uint64(count), 0
    for node in nodes:
        num_edges += ptr[node + 1] - ptr[node]
    if num_edges > len(is_member):
        for node in range(len(is_member)):
            size = _add(is_member, members, size, node)
    else:
        for node in nodes:
            for other in col[ptr[node] : ptr[node + 1]]:
                size = _add(is_member, members, size, other)
    return members[:size]
