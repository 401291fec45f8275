"""Work on the few rows of a batch, which is too little to share among threads."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.jit import kernel


@kernel
def add_rows(out: ndarray, rows: ndarray, values: ndarray, scale: ndarray) -> None:
    """``out[rows] += scale[0] * values``."""
    factor = scale[0]
    for position, row in enumerate(rows):
        for f in range(out.shape[1]):
            out[row, f] += factor * values[position, f]


@kernel
def add_penalty(grad: ndarray, x: ndarray, rows: ndarray, weight: ndarray) -> float:
    """Adds the gradient of ``sum(weight * |x[rows]|^2) / 2``, and returns that sum."""
    squares = np.zeros(x.shape[1])
    for position, row in enumerate(rows):
        factor = weight[position]
        for f in range(x.shape[1]):
            grad[row, f] += factor * x[row, f]
            squares[f] += factor * x[row, f] * x[row, f]
    return squares.sum() / 2


@kernel
def bpr_gradient(z: ndarray, triples: ndarray, grad: ndarray) -> float:
    """The mean BPR loss of the columns of ``triples``, and its gradient for ``z``."""
    grad[:] = 0
    count, loss = triples.shape[1], 0.0
    products = np.empty(z.shape[1], z.dtype)
    for t in range(count):
        user, liked, other = triples[0, t], triples[1, t], triples[2, t]
        for f in range(z.shape[1]):
            products[f] = z[user, f] * (z[other, f] - z[liked, f])
        gap = products.sum()
        loss += max(gap, 0.0) + np.log1p(np.exp(-abs(gap)))
        slope = z.dtype.type(1.0 / (1.0 + np.exp(-gap)) / count)
        for f in range(z.shape[1]):
            grad[user, f] += slope * (z[other, f] - z[liked, f])
        for f in range(z.shape[1]):
            grad[other, f] += slope * z[user, f]
        for f in range(z.shape[1]):
            grad[liked, f] -= slope * z[user, f]
    return loss / count
