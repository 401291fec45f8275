"""Sorting, and searching in what is sorted."""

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
def first_not_below(ptr: ndarray, col: ndarray, limits: ndarray, out: ndarray) -> None:
    """For each row, the position in ``col`` where its columns reach its limit."""
    for row, limit in enumerate(limits):
        out[row] = ptr[row] + np.searchsorted(col[ptr[row] : ptr[row + 1]], limit)
