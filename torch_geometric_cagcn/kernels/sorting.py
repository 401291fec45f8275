"""Counting sort."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.jit import kernel


@kernel
def group_by(keys: ndarray, ptr: ndarray, order: ndarray) -> None:
    """Fills ``order`` with the stable sort of ``keys``, and ``ptr`` with its groups."""
    ptr[:] = 0
    for key in keys:
        ptr[key + 1] += 1
    for group in range(1, len(ptr)):
        ptr[group] += ptr[group - 1]
    cursor = np.copy(ptr)
    for position in range(len(keys)):
        key = keys[position]
        order[cursor[key]] = position
        cursor[key] += 1


@kernel
def transpose_rows(
    ptr: ndarray,
    col: ndarray,
    value: ndarray,
    rows: ndarray,
    out_ptr: ndarray,
    out_col: ndarray,
    out_value: ndarray,
) -> None:
    """Writes the transpose of the matrix that holds only ``rows``, in their order."""
    out_ptr[:] = 0
    for row in rows:
        for p in range(ptr[row], ptr[row + 1]):
            out_ptr[col[p] + 1] += 1
    for column in range(1, len(out_ptr)):
        out_ptr[column] += out_ptr[column - 1]
    cursor = np.copy(out_ptr)
    for position in range(len(rows)):
        for p in range(ptr[rows[position]], ptr[rows[position] + 1]):
            slot = cursor[col[p]]
            cursor[col[p]] = slot + 1
            out_col[slot] = position
            out_value[slot] = value[p]
