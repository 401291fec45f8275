"""The numba loops that only the recommender needs."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import kernel
from torch_geometric_cagcn.kernels.cpu.products import dot
from torch_geometric_cagcn.kernels.cpu.threads import claim


@kernel
def within_cap(
    lists: ndarray, ptr: ndarray, category: ndarray, num_categories: int, cap: int
) -> ndarray:
    """Marks the items that stay: those with room left in each of their categories.

    Item ``i`` has the categories ``category[ptr[i] : ptr[i + 1]]``.
    """
    is_kept = np.zeros(lists.shape, np.bool_)
    count = np.zeros(num_categories, np.int64)
    for row in range(len(lists)):
        for place, item in enumerate(lists[row]):
            if item < 0:
                continue
            own = category[ptr[item] : ptr[item + 1]]
            has_room = True
            for each in own:
                if count[each] >= cap:
                    has_room = False
            if has_room:
                is_kept[row, place] = True
                for each in own:
                    count[each] += 1
        for item in lists[row][is_kept[row]]:
            for each in category[ptr[item] : ptr[item + 1]]:
                count[each] = 0
    return is_kept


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


@kernel
def mix(queue: ndarray, parts: ndarray, shares: ndarray, out: ndarray) -> None:
    """``out = (shares[:, :, None] * parts).sum(0)``."""
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            total = out[row]
            total[:] = 0
            for part in range(len(parts)):
                share, values = shares[part, row], parts[part, row]
                if share != 0:
                    for column in range(len(total)):
                        total[column] += share * values[column]
        start, stop = claim(queue)
