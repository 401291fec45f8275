"""Dense scores of a few rows, for which torch's operations are slow."""

from numba import njit
from numpy import ndarray

from torch_geometric_cagcn.kernels.jit import kernel
from torch_geometric_cagcn.kernels.threads import claim


@kernel
def products(queue: ndarray, x: ndarray, y: ndarray, out: ndarray) -> None:
    """``out = x @ y.T``, in one pass over ``y``."""
    start, stop = claim(queue)
    while start >= 0:
        for column in range(start, stop):
            for row in range(len(x)):
                out[row, column] = _dot(x, row, y, column)
        start, stop = claim(queue)


@kernel
def mix_rows(
    queue: ndarray, x: ndarray, y: ndarray, x_share: ndarray, y_share: ndarray
) -> None:
    """``x = x_share[:, None] * x + y_share[:, None] * y``."""
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            a, b, own, other = x_share[row], y_share[row], x[row], y[row]
            for column in range(len(own)):
                own[column] = a * own[column] + b * other[column]
        start, stop = claim(queue)


@njit(fastmath={"reassoc", "contract"})  # So that the sum can use vectors.
def _dot(x: ndarray, row: int, y: ndarray, column: int) -> float:
    total = x.dtype.type(0)
    for f in range(x.shape[1]):
        total += x[row, f] * y[column, f]
    return total
