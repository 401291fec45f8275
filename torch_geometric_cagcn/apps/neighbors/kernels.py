"""The numba loops of nearest-neighbour search.

A row of a sparse product is summed in a dense scratch row, so its cost is the number of
its two-step paths, and not the number of columns.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.heap import is_worse, replace_top, sort_heap
from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel
from torch_geometric_cagcn.kernels.cpu.neighbours import holds
from torch_geometric_cagcn.kernels.cpu.products import dot
from torch_geometric_cagcn.kernels.cpu.threads import claim


@kernel
def top_in_cells(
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
    """Each row's largest products with the rows of ``y`` that lie in its ``cells``."""
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            low, high = hidden_ptr[row], hidden_ptr[row + 1]
            for cell in cells[row]:
                for column in order[cell_ptr[cell] : cell_ptr[cell + 1]]:
                    score, label = dot(x, row, y, column), np.int64(column)
                    is_better = is_worse(best[row, 0], best_label[row, 0], score, label)
                    if is_better and not holds(hidden, low, high, label):
                        replace_top(best, best_label, row, best.shape[1], score, label)
            sort_heap(best, best_label, row)
        start, stop = claim(queue)


@kernel
def top_of_product(
    queue: ndarray,
    matrices: tuple,
    num_cols: int,
    labels: ndarray,
    hidden_ptr: ndarray,
    hidden: ndarray,
    best: ndarray,
    best_label: ndarray,
) -> None:
    """Each row's largest columns among the sorted ``labels``, for values >= 0."""
    sums, reached = np.zeros(num_cols, best.dtype), np.empty(num_cols + 1, np.uint32)
    is_allowed, size = np.zeros(num_cols, np.bool_), best.shape[1]
    is_allowed[labels] = True
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            low, high = hidden_ptr[row], hidden_ptr[row + 1]
            columns = reached[: _accumulate_row(matrices, row, sums, reached)]
            for column in columns:
                score, label = sums[column], np.int64(column)
                if (
                    is_worse(best[row, 0], best_label[row, 0], score, label)
                    and score > 0
                    and is_allowed[column]
                    and not holds(hidden, low, high, label)
                ):
                    replace_top(best, best_label, row, size, score, label)
            for label in labels:  # Columns with a score of 0 fill a short list.
                if best[row, 0] >= 0:
                    break
                if sums[label] == 0 and not holds(hidden, low, high, label):
                    replace_top(best, best_label, row, size, sums[label], label)
            sort_heap(best, best_label, row)
            for column in columns:
                sums[column] = 0
        start, stop = claim(queue)


@kernel
def dense_product(queue: ndarray, matrices: tuple, out: ndarray) -> None:
    """Writes the product of the two ``matrices`` to the dense ``out``."""
    ptr, col, value, next_ptr, next_col, next_value = matrices
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            sums = out[row]
            sums[:] = 0
            for entry in range(ptr[row], ptr[row + 1]):
                middle, weight = col[entry], value[entry]
                for p in range(next_ptr[middle], next_ptr[middle + 1]):
                    sums[next_col[p]] += weight * next_value[p]
        start, stop = claim(queue)


@kernel
def weighted_products_at(
    queue: ndarray,
    first: tuple,
    seconds: tuple,
    num_cols: int,
    columns: ndarray,
    out: ndarray,
) -> None:
    """The products of ``first`` with each of ``seconds``, at each row's ``columns``.

    ``first`` has several values for each entry, and ``out`` has the shape
    ``[rows, columns, seconds, values]``.
    """
    ptr, col, values = first
    place_of = np.zeros(num_cols, np.int32)  # From 1; 0 for all other columns.
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            out[row] = 0
            for place, column in enumerate(columns[row]):
                place_of[column] = place + 1
            for table, second in enumerate(seconds):
                for entry in range(ptr[row], ptr[row + 1]):
                    sums = out[row, :, table]
                    _accumulate_at(second, col[entry], values[entry], place_of, sums)
            for place, column in enumerate(columns[row]):
                if place_of[column] != place + 1:  # The column is repeated.
                    out[row, place] = out[row, place_of[column] - 1]
            for column in columns[row]:
                place_of[column] = 0
        start, stop = claim(queue)


@inline
def _accumulate_at(
    matrix: tuple, row: int, weights: ndarray, place_of: ndarray, sums: ndarray
) -> None:
    ptr, col, value = matrix
    for p in range(ptr[row], ptr[row + 1]):
        place = place_of[col[p]] - 1
        if place >= 0:
            for v in range(len(weights)):
                sums[place, v] += weights[v] * value[p]


@kernel
def similarities_at(
    queue: ndarray,
    first: tuple,
    second: tuple,
    num_cols: int,
    others: ndarray,
    out: ndarray,
) -> None:
    """Each row of ``first @ second`` times the rows ``others`` of ``second``.

    ``first`` has several values for each entry; ``out`` is ``[rows, others, values]``.
    """
    (ptr, col, values), (next_ptr, next_col, next_value) = first, second
    num_values = values.shape[1]
    sums = np.zeros((num_cols, num_values), out.dtype)
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            for entry in range(ptr[row], ptr[row + 1]):
                for p in range(next_ptr[col[entry]], next_ptr[col[entry] + 1]):
                    for v in range(num_values):
                        sums[next_col[p], v] += values[entry, v] * next_value[p]
            out[row] = 0
            for place, other in enumerate(others[row]):
                for p in range(next_ptr[other], next_ptr[other + 1]):
                    for v in range(num_values):
                        out[row, place, v] += sums[next_col[p], v] * next_value[p]
            for entry in range(ptr[row], ptr[row + 1]):
                for p in range(next_ptr[col[entry]], next_ptr[col[entry] + 1]):
                    for v in range(num_values):
                        sums[next_col[p], v] = 0
        start, stop = claim(queue)


@kernel
def _accumulate_row(
    matrices: tuple, row: int, sums: ndarray, reached: ndarray
) -> np.int64:
    """Adds a row of the product to ``sums``. Lists its positive columns in
    ``reached``, and returns their number.
    """
    ptr, col, value, next_ptr, next_col, next_value = matrices
    count = np.uint64(0)
    for entry in range(ptr[row], ptr[row + 1]):
        middle, weight = col[entry], value[entry]
        for p in range(np.uint64(next_ptr[middle]), np.uint64(next_ptr[middle + 1])):
            column = next_col[p]
            before = sums[column]
            sums[column] = after = before + weight * next_value[p]
            # Writing every column avoids a branch that is hard to predict.
            reached[count] = column
            count += np.uint64((before == 0) & (after > 0))
    return np.int64(count)


@kernel
def products_at(
    queue: ndarray, x: ndarray, y: ndarray, columns: ndarray, out: ndarray
) -> None:
    """``out = (x @ y.T).gather(1, columns)``."""
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            for place, column in enumerate(columns[row]):
                out[row, place] = dot(x, row, y, column)
        start, stop = claim(queue)
