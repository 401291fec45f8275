"""Reading many short lists of neighbours from a graph larger than the CPU's caches."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import simd
from torch_geometric_cagcn.kernels.cpu.jit import inline, linked

# `ptr` and `col`, then the transpose's.
Graph = tuple[ndarray, ndarray, ndarray, ndarray]

LOOK_AHEAD = 32  # How far past the copied entries a prefetching loop may read.

_LISTS_AHEAD = 6
_LINE, _PREFETCHED = 16, 128  # Entries; hardware prefetching covers longer lists.


@inline
def buffers(num_lists: int, col: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Buffers for :func:`concatenate`. Pages that it never writes cost no memory."""
    spans = simd.empty_array((num_lists, 2), np.int64)
    bounds = simd.empty_array(num_lists + 1, np.uint64)
    return spans, simd.empty_array(len(col) + LOOK_AHEAD, col.dtype), bounds


@linked
def concatenate(
    col: ndarray, spans: ndarray, out: ndarray, bounds: ndarray
) -> np.uint64:
    """Copies each span ``t`` of ``col`` to ``out[bounds[t] : bounds[t + 1]]``.

    Later passes then read contiguous memory, and can prefetch the nodes that follow.
    """
    total = bounds[0] = np.uint64(0)
    for t in range(len(spans)):
        ahead = min(t + _LISTS_AHEAD, len(spans) - 1)
        low = spans[ahead, 0]
        for p in range(low, min(spans[ahead, 1], low + _PREFETCHED) + _LINE - 1, _LINE):
            simd.prefetch_at(col, p)
        source, target = col[spans[t, 0] : spans[t, 1]], out[total:]
        for offset in range(len(source)):
            target[offset] = source[offset]
        total += np.uint64(len(source))
        bounds[t + 1] = total
    return total


@inline
def copy_twin(col: ndarray, out: ndarray, first: int, twin: int, size: int) -> bool:
    """Copies the results of the row at ``twin``, if it has the same neighbours."""
    for offset in range(size):
        if col[first + offset] != col[twin + offset]:
            return False
    for offset in range(size):
        out[first + offset] = out[twin + offset]
    return True


@linked
def holds(col: ndarray, low: int, high: int, node: int) -> bool:
    """Whether the sorted ``col[low:high]`` holds ``node``: a branch-free bisection."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (col[np.uint64(low + half)] <= node)
        size -= half
    return size == 1 and col[low] == node
