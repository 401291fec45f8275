"""The path score of a block of users: a few rows, whose results are dense."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.jit import kernel
from torch_geometric_cagcn.kernels.threads import claim


@kernel
def two_hops(
    queue: ndarray,
    ptr: ndarray,
    col: ndarray,
    value: ndarray,
    first_ptr: ndarray,
    first_col: ndarray,
    first_value: ndarray,
    second_ptr: ndarray,
    second_col: ndarray,
    second_value: ndarray,
    out: ndarray,
) -> None:
    """``out = start @ first @ second``; an empty ``value`` stands for all ones."""
    middle, one = np.zeros(len(second_ptr) - 1, out.dtype), out.dtype.type(1)
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            for entry in range(ptr[row], ptr[row + 1]):
                i, weight = col[entry], value[entry] if len(value) else one
                for p in range(np.uint64(first_ptr[i]), np.uint64(first_ptr[i + 1])):
                    middle[first_col[p]] += weight * first_value[p]
            scores = out[row]
            scores[:] = 0
            for v in range(len(middle)):
                weight = middle[v]
                if weight != 0:
                    middle[v] = 0
                    low, high = np.uint64(second_ptr[v]), np.uint64(second_ptr[v + 1])
                    for p in range(low, high):
                        scores[second_col[p]] += weight * second_value[p]
        start, stop = claim(queue)


@kernel
def scale_and_transpose(
    queue: ndarray, x: ndarray, scale: ndarray, out: ndarray
) -> None:
    """``out = (x * scale).T``, for a wide ``x``, in chunks of its columns."""
    start, stop = claim(queue)
    while start >= 0:
        for row in range(np.uint64(len(x))):
            for column in range(np.uint64(start), np.uint64(stop)):
                out[column, row] = x[row, column] * scale[column]
        start, stop = claim(queue)


@kernel
def subtract_transposed(queue: ndarray, x: ndarray, out: ndarray) -> None:
    """``out -= x.T``, for a wide ``out``, in chunks of its columns."""
    start, stop = claim(queue)
    while start >= 0:
        for row in range(np.uint64(len(out))):
            for column in range(np.uint64(start), np.uint64(stop)):
                out[row, column] -= x[column, row]
        start, stop = claim(queue)
