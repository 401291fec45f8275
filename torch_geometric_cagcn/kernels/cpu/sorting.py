"""Building, transposing and reading compressed rows, by counting sorts."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import simd
from torch_geometric_cagcn.kernels.cpu.jit import kernel, linked

_ONE = np.uint64(1)  # Adding a signed 1 would make an unsigned index a float.


@kernel
def compress(
    row: ndarray, col: ndarray, num_cols: int, ptr: ndarray, slot: ndarray
) -> ndarray:
    """Returns the columns of the distinct pairs, and fills each pair's ``slot``."""
    col_ptr = simd.empty_array(num_cols + 1, np.int64)
    cursor = _group_starts(col, col_ptr)
    rows = simd.empty_array(len(row), np.uint32)
    # In this pass, `slot` is the place in the order of columns.
    for edge in range(len(row)):
        place = cursor[col[edge]]
        rows[place], slot[edge], cursor[col[edge]] = row[edge], place, place + _ONE

    # Each row's columns now come sorted, so a repeat follows its first copy.
    last = simd.empty_array(len(ptr) - 1, np.int32)
    last[:], ptr[:] = -1, 0
    for column in range(num_cols):
        for r in rows[col_ptr[column] : col_ptr[column + 1]]:
            ptr[r + 1] += last[r] != column
            last[r] = column
    for r in range(1, len(ptr)):
        ptr[r] += ptr[r - 1]
    out = simd.empty_array(ptr[-1], np.int32)
    filled = simd.zero_array(len(last), np.uint32)
    last[:] = -1
    for column in range(num_cols):
        for p in range(col_ptr[column], col_ptr[column + 1]):
            r = rows[p]
            filled[r] += last[r] != column
            last[r], rows[p] = column, filled[r] - 1  # Now the place within the row.
            out[ptr[r] + rows[p]] = column
    for edge in range(len(row)):
        slot[edge] = ptr[row[edge]] + rows[slot[edge]]
    return out


@kernel
def transpose(
    ptr: ndarray, col: ndarray, out_ptr: ndarray, out_col: ndarray, order: ndarray
) -> None:
    """Fills the transpose, and the position in ``col`` of each of its entries."""
    cursor = _group_starts(col, out_ptr)
    for row in range(len(ptr) - 1):
        for p in range(np.uint64(ptr[row]), np.uint64(ptr[row + 1])):
            place = cursor[col[p]]
            out_col[place], order[place], cursor[col[p]] = row, p, place + _ONE


@kernel
def select_rows(
    ptr: ndarray, col: ndarray, rows: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """The pointers and columns of ``rows``, and each entry's position in ``col``."""
    out_ptr = simd.zero_array(len(rows) + 1, np.int64)
    for k, row in enumerate(rows):
        if not 0 <= row < len(ptr) - 1:
            raise IndexError("The matrix has no such row")
        out_ptr[k + 1] = out_ptr[k] + ptr[row + 1] - ptr[row]
    out_col = simd.empty_array(out_ptr[-1], np.int32)
    entries = simd.empty_array(out_ptr[-1], np.int64)
    for k, row in enumerate(rows):
        place = np.uint64(out_ptr[k])
        for p in range(np.uint64(ptr[row]), np.uint64(ptr[row + 1])):
            out_col[place], entries[place] = col[p], p
            place += _ONE
    return out_ptr, out_col, entries


@kernel
def first_not_below(ptr: ndarray, col: ndarray, limits: ndarray, out: ndarray) -> None:
    """For each row, the position in ``col`` of its first column >= its limit."""
    for row, limit in enumerate(limits):
        low, high = ptr[row], ptr[row + 1]
        while low < high:  # `np.searchsorted` takes four times as long to compile.
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if col[middle] < limit else (low, middle)
        out[row] = low


@linked
def _group_starts(keys: ndarray, ptr: ndarray) -> ndarray:
    """Fills ``ptr`` with the bounds of the groups of equal keys, and returns a copy."""
    ptr[:] = 0
    for key in keys:
        ptr[key + 1] += 1
    for group in range(1, len(ptr)):
        ptr[group] += ptr[group - 1]
    return ptr.astype(np.uint64)
