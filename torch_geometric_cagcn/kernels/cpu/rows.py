"""Serial kernels for the rows of a batch, which are too few to need threads."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import kernel


@kernel
def add_rows(out: ndarray, rows: ndarray, values: ndarray, scale: ndarray) -> None:
    """``out[rows] += scale[0] * values``."""
    factor = scale[0]
    for position, row in enumerate(rows):
        for f in range(out.shape[1]):
            out[row, f] += factor * values[position, f]


@kernel
def add_penalty(grad: ndarray, x: ndarray, rows: ndarray, scale: ndarray) -> float:
    """``grad[rows] += scale[0] * x[rows]``; returns those rows' sum of squares."""
    factor, squares = scale[0], np.zeros(x.shape[1], x.dtype)
    for row in rows:
        for f in range(x.shape[1]):
            grad[row, f] += factor * x[row, f]
        for f in range(x.shape[1]):
            squares[f] += x[row, f] * x[row, f]
    return squares.sum()


@kernel
def score_gaps(z: ndarray, triples: ndarray, out: ndarray) -> None:
    """``z[user] . (z[pos] - z[neg])`` for each column of ``triples``."""
    products = np.empty(z.shape[1], z.dtype)
    for t in range(len(out)):
        user, pos, neg = triples[0, t], triples[1, t], triples[2, t]
        for f in range(z.shape[1]):
            products[f] = z[user, f] * (z[pos, f] - z[neg, f])
        out[t] = products.sum()


@kernel
def score_gaps_backward(
    z: ndarray, triples: ndarray, grad_gaps: ndarray, grad: ndarray
) -> None:
    grad[:] = 0
    for t, grad_gap in enumerate(grad_gaps):
        user, pos, neg = triples[0, t], triples[1, t], triples[2, t]
        for f in range(z.shape[1]):
            grad[user, f] += grad_gap * (z[pos, f] - z[neg, f])
        for f in range(z.shape[1]):
            grad[pos, f] += grad_gap * z[user, f]
        for f in range(z.shape[1]):
            grad[neg, f] -= grad_gap * z[user, f]
