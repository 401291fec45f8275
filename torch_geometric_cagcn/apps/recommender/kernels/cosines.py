"""Summaries of the cosines between candidates and a history."""

from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import kernel
from torch_geometric_cagcn.kernels.cpu.products import dot
from torch_geometric_cagcn.kernels.cpu.threads import claim


@kernel
def cosine_summaries(
    queue: ndarray,
    vectors: ndarray,
    ptr: ndarray,
    col: ndarray,
    y: ndarray,
    columns: ndarray,
    out: ndarray,
) -> None:
    """For each of a row's ``columns`` of ``y``, its products with that row's
    ``vectors``. Then, of its positive products with the row's entries of ``y``: the
    largest, and the sums of their fourth and of their eighth powers.
    """
    zero, count = out.dtype.type(0), vectors.shape[1]
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            own = vectors[row]
            for place, column in enumerate(columns[row]):
                for k in range(count):
                    out[row, place, k] = dot(own, k, y, column)
                largest = fourth = eighth = zero
                for entry in col[ptr[row] : ptr[row + 1]]:
                    term = max(dot(y, entry, y, column), zero)
                    power = (term * term) * (term * term)
                    largest = max(largest, term)
                    fourth, eighth = fourth + power, eighth + power * power
                out[row, place, count] = largest
                out[row, place, count + 1], out[row, place, count + 2] = fourth, eighth
        start, stop = claim(queue)
