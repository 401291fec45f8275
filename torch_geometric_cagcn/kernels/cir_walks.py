"""Sums over longer walks, whose rows are dense: one block of sources at a time.

Each source of a block has one lane of a vector. Counts are ``float64``, since a hub's
exceed the 24 bits that ``float32`` holds exactly.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels import simd
from torch_geometric_cagcn.kernels.jit import inline, kernel
from torch_geometric_cagcn.kernels.threads import claim

LANES = 16


@kernel
def walk_sums(
    queue: ndarray,
    sources: ndarray,
    ptr: ndarray,
    col: ndarray,
    back_ptr: ndarray,
    back_col: ndarray,
    length: int,
    decay: float,
    weight: ndarray,
    out: ndarray,
) -> None:
    """For each edge ``j -> u``, sums the walks from ``j`` to ``u``'s neighbours.

    A walk of ``2 * l`` steps counts ``decay ** (l - 1)``, times the ``weight`` of both
    ends or, if that is empty, divided by the size of their joint neighbourhood.
    """
    num_rows, num_cols = len(ptr) - 1, len(back_ptr) - 1
    first_step, walks = _blocks(num_cols), _blocks(num_cols)
    shared, longer = _blocks(num_rows), _blocks(num_rows if length > 2 else 0)
    own = _blocks(1)  # Each lane's weight, or its degree.
    is_target, is_near = np.zeros(num_cols, np.bool_), np.zeros(num_rows, np.bool_)
    start, stop = claim(queue)
    while start >= 0:
        for offset in range(start, stop, LANES):
            block = sources[offset : min(offset + LANES, stop)]
            for lane, j in enumerate(block):
                own[0, lane] = weight[j] if len(weight) else ptr[j + 1] - ptr[j]
                for u in col[ptr[j] : ptr[j + 1]]:
                    first_step[u, lane] = 1.0
                    is_target[u] = True
            targets = np.flatnonzero(is_target)
            for u in targets:
                neighbours = back_col[back_ptr[u] : back_ptr[u + 1]]
                _push(shared, neighbours, simd.load(first_step, u, 0, LANES))
                for i in neighbours:
                    is_near[i] = True
            near = np.flatnonzero(is_near)  # The only rows that the edges will read.

            # Horner's rule: walks = first_step + decay * B.T @ B @ walks, repeatedly.
            for u in range(num_cols):
                simd.store(walks, u, 0, simd.load(first_step, u, 0, LANES))
            for i in near:
                step = simd.load(shared, i, 0, LANES) * decay
                _push(walks, col[ptr[i] : ptr[i + 1]], step)
            for _ in range(length - 2):
                for i in range(num_rows):
                    simd.store(longer, i, 0, _pull(walks, col, ptr, i) * decay)
                for u in range(num_cols):
                    step = _pull(longer, back_col, back_ptr, u)
                    simd.store(walks, u, 0, step + simd.load(first_step, u, 0, LANES))

            for i in near:
                total, ends = _pull(walks, col, ptr, i), simd.load(own, 0, 0, LANES)
                if len(weight):
                    total = total * ends * weight[i]
                else:
                    common = simd.load(shared, i, 0, LANES)
                    total = total / (ends + (ptr[i + 1] - ptr[i]) - common)
                simd.store(shared, i, 0, total)
            for u in targets:
                simd.store(walks, u, 0, _pull(shared, back_col, back_ptr, u))
            for lane, j in enumerate(block):
                for p in range(ptr[j], ptr[j + 1]):
                    out[p] = walks[col[p], lane]
            _clear(first_step, is_target, targets)
            _clear(shared, is_near, near)
        start, stop = claim(queue)


@inline
def _blocks(num_rows: int) -> ndarray:
    """Zeros of shape ``[num_rows, LANES]`` that start on a cache line."""
    memory = np.zeros(num_rows * LANES + 8)
    skip = (64 - np.int64(memory.ctypes.data) % 64) // 8
    return memory[skip : skip + num_rows * LANES].reshape(num_rows, LANES)


@inline
def _push(matrix: ndarray, rows: ndarray, vector: simd.Vector) -> None:
    for row in rows:
        simd.store(matrix, row, 0, simd.load(matrix, row, 0, LANES) + vector)


@inline
def _pull(matrix: ndarray, col: ndarray, ptr: ndarray, node: int) -> simd.Vector:
    total = simd.zeros(matrix, LANES)
    for p in range(ptr[node], ptr[node + 1]):
        total = total + simd.load(matrix, col[p], 0, LANES)
    return total


@inline
def _clear(matrix: ndarray, marks: ndarray, rows: ndarray) -> None:
    for row in rows:
        simd.store(matrix, row, 0, simd.zeros(matrix, LANES))
        marks[row] = False
