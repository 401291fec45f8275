"""Dense scores of a few rows, for which torch's operations are slow."""

from numba import njit
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import simd
from torch_geometric_cagcn.kernels.cpu.jit import kernel
from torch_geometric_cagcn.kernels.cpu.threads import claim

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
                out[row, column] = dot(x, row, y, column)
        start, stop = claim(queue)


@njit(fastmath={"reassoc", "contract"})  # So that the sum can use vectors.
def dot(x: ndarray, row: int, y: ndarray, column: int) -> float:
    total = x.dtype.type(0)
    for f in range(x.shape[1]):
        total += x[row, f] * y[column, f]
    return total
