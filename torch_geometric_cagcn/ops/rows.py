"""Scores and gradients on the rows of a batch.

On the CPU these avoid torch, whose threads spin for milliseconds after each large
operation, on the cores that the next sparse product needs. Elsewhere they avoid results
whose shape depends on the data, since those make the host wait for the device.
"""

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.kernels.cpu import rows as kernels
from torch_geometric_cagcn.ops.backend import call
from torch_geometric_cagcn.ops.dispatch import Operation
from torch_geometric_cagcn.ops.indexing import add_at


@Operation
def needed_rows(like: Tensor, index: Tensor) -> tuple[Tensor | None, Tensor]:
    """The rows to compute (``None`` for all), and ``index`` as positions in them."""
    return None, index


@needed_rows.compiled
def _needed_rows_cpu(like: Tensor, index: Tensor) -> tuple[Tensor | None, Tensor]:
    if index.numel() > len(like):
        return None, index
    is_needed = np.zeros(len(like), bool)
    is_needed[index.numpy()] = True
    rows = np.flatnonzero(is_needed)
    place = np.empty(len(like), np.int64)
    place[rows] = np.arange(len(rows))
    return torch.from_numpy(rows), torch.from_numpy(place[index.numpy()])


@Operation
def add_rows(out: Tensor, rows: Tensor, values: Tensor, scale: float) -> Tensor:
    """``out[rows] += scale * values``; ``rows`` may repeat."""
    return add_at(out, rows, scale * values)


@add_rows.compiled
def _add_rows_cpu(out: Tensor, rows: Tensor, values: Tensor, scale: float) -> Tensor:
    call(kernels.add_rows, out, rows, values, out.new_tensor([scale]))
    return out


@Operation
def add_penalty(grad: Tensor, x: Tensor, rows: Tensor, scale: float) -> Tensor:
    """Adds the gradient of ``scale / 2 * |x[rows]|^2``, and returns that penalty."""
    selected = x[rows]
    add_rows(grad, rows, selected, scale)
    return scale / 2 * selected.square().sum()


@add_penalty.compiled
def _add_penalty_cpu(grad: Tensor, x: Tensor, rows: Tensor, scale: float) -> Tensor:
    squares = call(kernels.add_penalty, grad, x, rows, x.new_tensor([scale]))
    return x.new_tensor(scale / 2 * squares)


@Operation
def score_gaps(z: Tensor, triples: Tensor) -> Tensor:
    """``z[user] . (z[pos] - z[neg])`` for each column of ``triples``."""
    user, pos, neg = z[triples]
    return torch.linalg.vecdot(user, pos - neg)


@score_gaps.compiled
def _score_gaps_cpu(z: Tensor, triples: Tensor) -> Tensor:
    out = z.new_empty(triples.size(1))
    call(kernels.score_gaps, z, triples, out)
    return out


@Operation
def score_gaps_backward(
    z: Tensor, triples: Tensor, grad_gaps: Tensor, out: Tensor
) -> Tensor:
    """Fills ``out`` with the gradient for ``z``, given that for the gaps."""
    user, pos, neg = z[triples]
    parts = grad_gaps[:, None] * torch.stack([pos - neg, user, -user])
    return add_at(out.zero_(), triples.flatten(), parts.flatten(0, 1))


@score_gaps_backward.compiled
def _score_gaps_backward_cpu(
    z: Tensor, triples: Tensor, grad_gaps: Tensor, out: Tensor
) -> Tensor:
    call(kernels.score_gaps_backward, z, triples, grad_gaps, out)
    return out
