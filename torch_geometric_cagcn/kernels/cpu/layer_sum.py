"""Selecting the columns of a sparse matrix that a batch's backward pass needs."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import kernel
from torch_geometric_cagcn.kernels.cpu.threads import claim


@kernel
def count_kept(
    queue: ndarray, ptr: ndarray, col: ndarray, place: ndarray, counts: ndarray
) -> None:
    """Counts each row's entries in the columns whose new ``place`` is not -1."""
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            count = 0
            for p in range(np.uint64(ptr[row]), np.uint64(ptr[row + 1])):
                count += place[col[p]] >= 0
            counts[row] = count
        start, stop = claim(queue)


@kernel
def copy_kept(
    queue: ndarray,
    ptr: ndarray,
    col: ndarray,
    place: ndarray,
    value: ndarray,
    out_ptr: ndarray,
    out_col: ndarray,
    out_value: ndarray,
) -> None:
    """Copies the entries that :func:`count_kept` counted, with their new columns."""
    start, stop = claim(queue)
    while start >= 0:
        slot, end = np.uint64(out_ptr[start]), np.uint64(out_ptr[stop])
        for p in range(np.uint64(ptr[start]), np.uint64(ptr[stop])):
            if slot == end:
                break
            # Writing every entry avoids an unpredictable branch.
            column = place[col[p]]
            out_col[slot], out_value[slot] = column, value[p]
            slot += np.uint64(column >= 0)
        start, stop = claim(queue)
