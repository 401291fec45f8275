"""Products of a sparse and a dense matrix, and recognising a matrix."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import simd
from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel
from torch_geometric_cagcn.kernels.cpu.threads import claim

_LOOK_AHEAD = 16  # Entries between prefetching a dense row and using it.
_LANES = 16


@kernel
def multiply(
    queue: ndarray,
    ptr: ndarray,
    col: ndarray,
    value: ndarray,
    rows: ndarray,
    x: ndarray,
    scale: float,
    base: ndarray,
    base_scale: float,
    out: ndarray,
) -> None:
    """``out = (scale * A @ x + base_scale * base)[rows]``.

    An empty ``rows`` means all rows, and an empty ``base`` means none.
    """
    operands = (ptr, col, value, rows, x, scale, base, base_scale, out)
    start, stop = claim(queue)
    while start >= 0:
        column = 0
        while column < x.shape[1]:
            left = x.shape[1] - column
            if left >= 128:
                column += _strip(operands, start, stop, column, 128)
            elif left >= 64:
                column += _strip(operands, start, stop, column, 64)
            elif left >= 32:
                column += _strip(operands, start, stop, column, 32)
            elif left >= 16:
                column += _strip(operands, start, stop, column, 16)
            elif left >= 4:
                column += _strip(operands, start, stop, column, 4)
            else:
                column += _column(operands, start, stop, column)
        start, stop = claim(queue)


@inline
def _strip(operands: tuple, start: int, stop: int, column: int, width: int) -> int:
    ptr, col, value, rows, x, scale, base, base_scale, out = operands
    for position in range(start, stop):
        row = rows[position] if len(rows) else position
        total, end = simd.zeros(x, width), ptr[row + 1]
        ahead = np.uint64(min(len(col) - end, _LOOK_AHEAD))
        for p in range(np.uint64(ptr[row]), np.uint64(end)):
            simd.prefetch(x, col[p + ahead], column, total)
            total = total + simd.load(x, col[p], column, width) * value[p]
        total = total * scale
        if len(base):
            total = total + simd.load(base, row, column, width) * base_scale
        simd.store(out, position, column, total)
    return width


@inline
def _column(operands: tuple, start: int, stop: int, column: int) -> int:
    """A strip one number wide, where prefetching would cost more than the reads."""
    ptr, col, value, rows, x, scale, base, base_scale, out = operands
    feature, one = np.uint64(column), np.uint64(1)
    for position in range(start, stop):
        row = rows[position] if len(rows) else position
        p, end = np.uint64(ptr[row]), np.uint64(ptr[row + 1])
        even = odd = x.dtype.type(0)
        while p + one < end:
            even += x[col[p], feature] * value[p]
            odd += x[col[p + one], feature] * value[p + one]
            p += one + one
        if p < end:
            even += x[col[p], feature] * value[p]
        total = (even + odd) * scale
        if len(base):
            total += base[row, column] * base_scale
        out[position, column] = total
    return 1


@kernel
def sampled_products(
    queue: ndarray, ptr: ndarray, col: ndarray, x: ndarray, y: ndarray, out: ndarray
) -> None:
    """``x @ y.T`` at the entries of a pattern."""
    width, last = x.shape[1], len(col) - 1
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            for p in range(ptr[row], ptr[row + 1]):
                ahead = col[min(p + _LOOK_AHEAD, last)]
                lanes = simd.zeros(x, _LANES)
                for column in range(0, width - _LANES + 1, _LANES):
                    simd.prefetch(y, ahead, column, lanes)
                    own = simd.load(x, row, column, _LANES)
                    lanes = lanes + own * simd.load(y, col[p], column, _LANES)
                total = simd.sum_lanes(lanes)
                for column in range(width - width % _LANES, width):
                    total += x[row, column] * y[col[p], column]
                out[p] = total
        start, stop = claim(queue)


@kernel
def find_difference(queue: ndarray, a: ndarray, b: ndarray, differs: ndarray) -> None:
    """Sets ``differs[0]`` unless the bytes ``a`` and ``b`` are equal."""
    start, stop = claim(queue)
    while start >= 0 and not differs[0]:
        bits = np.uint8(0)
        for k in range(np.uint64(start), np.uint64(stop)):
            bits = np.uint8(bits | a[k] ^ b[k])
        if bits:
            differs[0] = True
        start, stop = claim(queue)
