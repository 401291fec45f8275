"""The path scores of a block of users, as dense rows."""

import numpy as np
from numba import njit
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import simd
from torch_geometric_cagcn.kernels.cpu.jit import kernel
from torch_geometric_cagcn.kernels.cpu.threads import claim

LANES = 16  # Rows that `two_hops_in_lanes` takes at a time.
_COLUMNS_PER_TILE = 64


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
    """``out = start @ first @ second``; an empty ``value`` means all ones."""
    middle, one = simd.zero_array(len(second_ptr) - 1, out.dtype), out.dtype.type(1)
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
                        j = second_col[p]
                        scores[j] = _add_product(scores[j], weight, second_value[p])
        start, stop = claim(queue)


@kernel
def two_hops_in_lanes(
    queue: ndarray,
    ptr: ndarray,
    col: ndarray,
    value: ndarray,
    first_ptr: ndarray,
    first_col: ndarray,
    first_value: ndarray,
    back_ptr: ndarray,
    back_col: ndarray,
    back_value: ndarray,
    num_middle: int,
    out: ndarray,
) -> None:
    """:func:`two_hops` with the same rounding, given ``back = second.T``.

    Each row of a chunk is a lane of a vector, and one pass over ``back`` serves all.
    """
    middle, one = simd.empty_array((num_middle, LANES), out.dtype), out.dtype.type(1)
    tile = simd.empty_array((_COLUMNS_PER_TILE, LANES), out.dtype)
    start, stop = claim(queue)
    while start >= 0:
        middle[:] = 0
        for lane in range(np.uint64(stop - start)):
            row = start + np.int64(lane)
            for entry in range(ptr[row], ptr[row + 1]):
                i, weight = col[entry], value[entry] if len(value) else one
                for p in range(np.uint64(first_ptr[i]), np.uint64(first_ptr[i + 1])):
                    middle[first_col[p], lane] += weight * first_value[p]
        for column in range(0, out.shape[1], _COLUMNS_PER_TILE):
            width = min(_COLUMNS_PER_TILE, out.shape[1] - column)
            for j in range(column, column + width):
                total = simd.zeros(out, LANES)
                for p in range(np.uint64(back_ptr[j]), np.uint64(back_ptr[j + 1])):
                    weights = simd.load(middle, back_col[p], 0, LANES)
                    total = total + weights * back_value[p]
                simd.store(tile, j - column, 0, total)
            for row in range(start, stop):
                scores = out[row, column:]
                for place in range(width):
                    scores[place] = tile[place, row - start]
        start, stop = claim(queue)


@njit(fastmath={"contract"})
def _add_product(total: float, a: float, b: float) -> float:
    """Rounds like the vector instructions, so both kernels give the same scores."""
    return total + a * b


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
