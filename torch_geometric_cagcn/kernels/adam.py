"""The Adam update, in one pass over memory."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.jit import kernel
from torch_geometric_cagcn.kernels.threads import claim


@kernel
def adam(
    queue: ndarray,
    weight: ndarray,
    grad: ndarray,
    mean: ndarray,
    square: ndarray,
    constants: ndarray,
) -> None:
    """Updates flat arrays. ``constants`` have the type of the weights."""
    step_size, mean_rate, square_rate, square_scale, eps = constants
    start, stop = claim(queue)
    while start >= 0:
        w, g = weight[start:stop], grad[start:stop]
        m, v = mean[start:stop], square[start:stop]
        for i in range(len(w)):
            m[i] += mean_rate * (g[i] - m[i])
            v[i] += square_rate * (g[i] * g[i] - v[i])
            w[i] -= step_size * m[i] / (np.sqrt(v[i]) * square_scale + eps)
        start, stop = claim(queue)
