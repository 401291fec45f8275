"""Counting sort."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.jit import kernel


@kernel
def group_by(keys: ndarray, ptr: ndarray, order: ndarray) -> None:
    """Fills ``order`` with the stable sort of ``keys``, and ``ptr`` with its groups."""
    ptr[:] = 0
    for key in keys:
        ptr[key + 1] += 1
    for group in range(1, len(ptr)):
        ptr[group] += ptr[group - 1]
    cursor = np.copy(ptr)
    for position in range(len(keys)):
        key = keys[position]
        order[cursor[key]] = position
        cursor[key] += 1
