"""Negative sampling without rejection."""

from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import kernel
from torch_geometric_cagcn.kernels.cpu.threads import claim


@kernel
def nth_missing(
    queue: ndarray,
    ptr: ndarray,
    col: ndarray,
    rows: ndarray,
    nth: ndarray,
    out: ndarray,
) -> None:
    """Finds the ``nth`` column, from 0, that is missing from each sorted row."""
    start, stop = claim(queue)
    while start >= 0:
        for sample in range(start, stop):
            first = ptr[rows[sample]]
            low, high = first, ptr[rows[sample] + 1]
            while low < high:
                middle = (low + high) // 2
                if col[middle] - (middle - first) <= nth[sample]:
                    low = middle + 1
                else:
                    high = middle
            out[sample] = nth[sample] + low - first
        start, stop = claim(queue)
