"""Capping how many items of one category a list holds."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import kernel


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
