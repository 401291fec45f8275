"""The best ``k`` columns of each row, leaving out the row's hidden ones.

Each row keeps a heap with its worst entry on top, filled at first with ``-inf`` and
``-1``. Most scores are turned away by one vector comparison with that entry. Among
equal scores the lower column wins.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from torch_geometric_cagcn.kernels import simd
from torch_geometric_cagcn.kernels.jit import inline, kernel
from torch_geometric_cagcn.kernels.threads import claim

TILE = 64 if simd.HAS_WIDE_REGISTERS else 16  # Four rows of it fit in the registers.


@kernel
def select(
    queue: ndarray,
    scores: ndarray,
    labels: ndarray,
    hidden_ptr: ndarray,
    hidden: ndarray,
    best: ndarray,
    best_label: ndarray,
) -> None:
    """Ranks a matrix of scores, whose columns stand for the rising ``labels``."""
    lists = (labels, hidden_ptr, hidden, best, best_label)
    whole = len(labels) - len(labels) % TILE
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            for column in range(0, whole, TILE):
                tile = simd.load(scores, row, column, TILE)
                mask = simd.lanes_above(tile, best[row, 0])
                if mask:
                    _offer(*lists, row, scores[row, column:], column, mask)
            rest = (1 << (len(labels) - whole)) - 1
            _offer(*lists, row, scores[row, whole:], whole, rest)
            _sort_heap(best, best_label, row)
        start, stop = claim(queue)


@kernel
def multiply_and_select(
    queue: ndarray,
    x: ndarray,
    tiles: ndarray,
    labels: ndarray,
    hidden_ptr: ndarray,
    hidden: ndarray,
    best: ndarray,
    best_label: ndarray,
) -> None:
    """Ranks inner products, which never leave the registers unless they are good.

    ``tiles[t * F + f, c]`` is feature ``f`` of column ``t * TILE + c``. Columns that
    pad the last tile are NaN.
    """
    lists = (labels, hidden_ptr, hidden, best, best_label)
    width = x.shape[1]
    spill = np.empty((4, TILE), x.dtype)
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
                            _offer(*lists, r0 + r, spill[r], column, masks[r])
        for row in range(start, stop):
            _sort_heap(best, best_label, row)
        start, stop = claim(queue)


@kernel
def _offer(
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
    """Offers the ``scores`` in ``mask``, which start at ``column``, to a row's heap."""
    while mask:
        lane = trailing_zeros(mask)
        mask &= mask - 1
        score, label = scores[lane], labels[column + lane]
        if score > best[row, 0] and not _holds(hidden_ptr, hidden, row, label):
            _replace_top(best, best_label, row, best.shape[1], score, label)


@inline
def _holds(ptr: ndarray, col: ndarray, row: int, label: int) -> bool:
    low, size = ptr[row], ptr[row + 1] - ptr[row]
    while size > 1:
        half = size // 2
        low += half * (col[low + half] <= label)
        size -= half
    return size == 1 and col[low] == label


@inline
def _is_worse(score: float, label: int, other: float, other_label: int) -> bool:
    return (score < other) | ((score == other) & (label > other_label))


@inline
def _replace_top(
    best: ndarray, labels: ndarray, row: int, size: int, score: float, label: int
) -> None:
    slot, child = 0, 1
    while child < size:
        right = min(child + 1, size - 1)
        child += _is_worse(
            best[row, right], labels[row, right], best[row, child], labels[row, child]
        )
        if not _is_worse(best[row, child], labels[row, child], score, label):
            break
        best[row, slot], labels[row, slot] = best[row, child], labels[row, child]
        slot, child = child, 2 * child + 1
    best[row, slot], labels[row, slot] = score, label


@kernel
def _sort_heap(best: ndarray, labels: ndarray, row: int) -> None:
    for end in range(best.shape[1] - 1, 0, -1):
        score, label = best[row, end], labels[row, end]
        best[row, end], labels[row, end] = best[row, 0], labels[row, 0]
        _replace_top(best, labels, row, end, score, label)
