"""The best ``k`` columns of each row, leaving out the row's hidden ones.

Most scores are rejected by one vector comparison with the top of the row's heap.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import simd
from torch_geometric_cagcn.kernels.cpu.heap import replace_top, sort_heap
from torch_geometric_cagcn.kernels.cpu.jit import kernel
from torch_geometric_cagcn.kernels.cpu.neighbours import holds
from torch_geometric_cagcn.kernels.cpu.threads import claim

TILE = 64 if simd.HAS_WIDE_REGISTERS else 16  # Four rows of it fit in the registers.
_BISECTIONS = 12


@kernel
def top_scores(
    queue: ndarray,
    scores: ndarray,
    labels: ndarray,
    hidden_ptr: ndarray,
    hidden: ndarray,
    best: ndarray,
    best_label: ndarray,
) -> None:
    """Ranks a matrix of scores, whose columns have the sorted ``labels``."""
    lists = (labels, hidden_ptr, hidden, best, best_label)
    whole = len(labels) - len(labels) % TILE
    maxima = simd.empty_array((whole // TILE, TILE), scores.dtype)
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            needed = best.shape[1] + hidden_ptr[row + 1] - hidden_ptr[row]
            best[row] = _threshold(scores, row, needed, maxima)
            for column in range(0, whole, TILE):
                tile = simd.load(scores, row, column, TILE)
                mask = simd.lanes_above(tile, best[row, 0])
                if mask:
                    _push(*lists, row, scores[row, column:], column, mask)
            rest = (1 << (len(labels) - whole)) - 1  # A bit for each column left.
            _push(*lists, row, scores[row, whole:], whole, rest)
            sort_heap(best, best_label, row)
        start, stop = claim(queue)


@kernel
def top_products(
    queue: ndarray,
    x: ndarray,
    tiles: ndarray,
    labels: ndarray,
    hidden_ptr: ndarray,
    hidden: ndarray,
    best: ndarray,
    best_label: ndarray,
) -> None:
    """Ranks inner products, and stores only those that may enter a heap.

    ``tiles[t * F + f, c]`` is feature ``f`` of column ``t * TILE + c``. Columns that
    pad the last tile are NaN.
    """
    lists = (labels, hidden_ptr, hidden, best, best_label)
    width = x.shape[1]
    spill = simd.empty_array((4, TILE), x.dtype)
    start, stop = claim(queue)
    while start >= 0:
        for column in range(0, len(labels), TILE):
            base = column // TILE * width
            for r0 in range(start, stop, 4):
                last = stop - 1
                r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
                s0 = s1 = s2 = s3 = simd.zeros(x, TILE)
                for f in range(width):
                    feature = simd.load(tiles, base + f, 0, TILE)
                    s0, s1 = s0 + feature * x[r0, f], s1 + feature * x[r1, f]
                    s2, s3 = s2 + feature * x[r2, f], s3 + feature * x[r3, f]
                masks = (
                    simd.lanes_above(s0, best[r0, 0]),
                    simd.lanes_above(s1, best[r1, 0]),
                    simd.lanes_above(s2, best[r2, 0]),
                    simd.lanes_above(s3, best[r3, 0]),
                )
                if masks[0] | masks[1] | masks[2] | masks[3]:
                    simd.store(spill, 0, 0, s0)
                    simd.store(spill, 1, 0, s1)
                    simd.store(spill, 2, 0, s2)
                    simd.store(spill, 3, 0, s3)
                    for r in range(min(4, stop - r0)):
                        if masks[r]:
                            _push(*lists, r0 + r, spill[r], column, masks[r])
        for row in range(start, stop):
            sort_heap(best, best_label, row)
        start, stop = claim(queue)


@kernel
def _threshold(scores: ndarray, row: int, needed: int, scratch: ndarray) -> float:
    """A value that at least ``needed`` scores of the row exceed, or else ``-inf``.

    With this threshold a heap accepts few scores that it would later drop. It is found
    by bisection over the maxima of about ``2 * needed`` groups of columns.
    """
    num_tiles, floor = len(scratch), scores.dtype.type(-np.inf)
    num_groups = 2 * needed // TILE + 1
    if num_groups > num_tiles:
        return floor
    for group in range(num_groups):
        largest = simd.zeros(scores, TILE) + floor
        for tile in range(group, num_tiles, num_groups):
            largest = simd.maximum(simd.load(scores, row, tile * TILE, TILE), largest)
        simd.store(scratch, group, 0, largest)

    maxima = scratch[:num_groups].ravel()
    low = high = maxima[0]
    for value in maxima:
        low, high = min(low, value), max(high, value)
    for _ in range(_BISECTIONS):
        middle, count = scores.dtype.type((low + high) / 2), 0
        for place in range(len(maxima)):
            count += maxima[place] > middle
        if count >= needed:
            low = floor = middle
        else:
            high = middle
    return floor


@kernel
def _push(
    labels: ndarray,
    hidden_ptr: ndarray,
    hidden: ndarray,
    best: ndarray,
    best_label: ndarray,
    row: int,
    scores: ndarray,
    column: int,
    mask: int,
) -> None:
    """Pushes the ``scores`` in ``mask``, which start at ``column``, on a row's heap."""
    low, high = hidden_ptr[row], hidden_ptr[row + 1]
    while mask:
        lane = trailing_zeros(mask)
        mask &= mask - 1  # Clears that lane's bit.
        score, label = scores[lane], labels[column + lane]
        if score > best[row, 0] and not holds(hidden, low, high, label):
            replace_top(best, best_label, row, best.shape[1], score, label)
