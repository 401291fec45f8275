"""Dense scores of a few rows, for which torch's operations are slow."""

import numpy as np
from numba import njit
from numpy import ndarray

from torch_geometric_cagcn.kernels import simd
from torch_geometric_cagcn.kernels.heap import is_worse, replace_top, sort_heap
from torch_geometric_cagcn.kernels.jit import kernel
from torch_geometric_cagcn.kernels.neighbours import holds
from torch_geometric_cagcn.kernels.threads import claim

# Both count array elements. The processor's own prefetching stops at each page's end.
_LINE, _LOOK_AHEAD = 16, 1024


@kernel
def products(queue: ndarray, x: ndarray, y: ndarray, out: ndarray) -> None:
    """``out = x @ y.T``, in one pass over ``y``."""
    width = y.shape[1]
    start, stop = claim(queue)
    while start >= 0:
        for column in range(start, stop):
            for offset in range(0, width, _LINE):
                simd.prefetch_at(y, column * width + offset + _LOOK_AHEAD)
            for row in range(len(x)):
                out[row, column] = _dot(x, row, y, column)
        start, stop = claim(queue)


@kernel
def products_at(
    queue: ndarray, x: ndarray, y: ndarray, columns: ndarray, out: ndarray
) -> None:
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            for place, column in enumerate(columns[row]):
                out[row, place] = _dot(x, row, y, column)
        start, stop = claim(queue)


@kernel
def select_in_cells(
    queue: ndarray,
    x: ndarray,
    y: ndarray,
    order: ndarray,
    cell_ptr: ndarray,
    cells: ndarray,
    hidden_ptr: ndarray,
    hidden: ndarray,
    best: ndarray,
    best_label: ndarray,
) -> None:
    """Each row's best products with the rows of ``y`` in its ``cells`` of ``order``."""
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            low, high = hidden_ptr[row], hidden_ptr[row + 1]
            for cell in cells[row]:
                for column in order[cell_ptr[cell] : cell_ptr[cell + 1]]:
                    score, label = _dot(x, row, y, column), np.int64(column)
                    is_better = is_worse(best[row, 0], best_label[row, 0], score, label)
                    if is_better and not holds(hidden, low, high, label):
                        replace_top(best, best_label, row, best.shape[1], score, label)
            sort_heap(best, best_label, row)
        start, stop = claim(queue)


@kernel
def cosine_summaries(
    queue: ndarray,
    vectors: ndarray,
    ptr: ndarray,
    col: ndarray,
    y: ndarray,
    columns: ndarray,
    out: ndarray,
) -> None:
    """For each of a row's ``columns`` of ``y``, its products with that row's
    ``vectors``. Then, of its positive products with the row's entries of ``y``: the
    largest, and the sums of their fourth and of their eighth powers.
    """
    zero, count = out.dtype.type(0), vectors.shape[1]
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            own = vectors[row]
            for place, column in enumerate(columns[row]):
                for k in range(count):
                    out[row, place, k] = _dot(own, k, y, column)
                largest = fourth = eighth = zero
                for entry in col[ptr[row] : ptr[row + 1]]:
                    term = max(_dot(y, entry, y, column), zero)
                    power = (term * term) * (term * term)
                    largest = max(largest, term)
                    fourth, eighth = fourth + power, eighth + power * power
                out[row, place, count] = largest
                out[row, place, count + 1], out[row, place, count + 2] = fourth, eighth
        start, stop = claim(queue)


@kernel
def mix_rows(queue: ndarray, parts: ndarray, shares: ndarray, out: ndarray) -> None:
    """``out = (shares[:, :, None] * parts).sum(0)``."""
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            total = out[row]
            total[:] = 0
            for part in range(len(parts)):
                share, values = shares[part, row], parts[part, row]
                if share != 0:
                    for column in range(len(total)):
                        total[column] += share * values[column]
        start, stop = claim(queue)


@njit(fastmath={"reassoc", "contract"})  # So that the sum can use vectors.
def _dot(x: ndarray, row: int, y: ndarray, column: int) -> float:
    total = x.dtype.type(0)
    for f in range(x.shape[1]):
        total += x[row, f] * y[column, f]
    return total
