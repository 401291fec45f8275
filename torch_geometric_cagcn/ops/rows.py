"""Gradients on the rows of a batch.

On the CPU these avoid torch: its threads spin for milliseconds after each operation,
on the cores that the next sparse product needs.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from torch_geometric_cagcn.kernels import rows as kernels
from torch_geometric_cagcn.ops.backend import call, is_compiled


def add_rows(out: Tensor, rows: Tensor, values: Tensor, scale: float) -> Tensor:
    """``out[rows] += scale * values``."""
    if not is_compiled(out):
        return out.index_add_(0, rows, values, alpha=scale)
    call(kernels.add_rows, out, rows, values, out.new_tensor([scale]))
    return out


def add_penalty(grad: Tensor, x: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    """Adds the gradient of ``sum(weight * |x[rows]|^2) / 2``, and returns that sum."""
    if is_compiled(x):
        return x.new_tensor(call(kernels.add_penalty, grad, x, rows, weight.to(x)))
    selected = x[rows]
    slope = selected * weight[:, None]
    grad.index_add_(0, rows, slope)
    return (slope * selected).sum() / 2


def bpr_gradient(z: Tensor, triples: Tensor) -> tuple[Tensor, Tensor]:
    """The mean BPR loss of ``triples``, rows of ``z``, and its gradient for ``z``."""
    if is_compiled(z):
        grad = torch.empty_like(z)
        return z.new_tensor(call(kernels.bpr_gradient, z, triples, grad)), grad
    user, liked, other = z[triples]
    gap = torch.linalg.vecdot(user, other - liked)
    slope = gap.sigmoid()[:, None] / len(gap)
    slopes = torch.stack([slope * (other - liked), -slope * user, slope * user])
    grad = torch.zeros_like(z).index_put_((triples,), slopes, accumulate=True)
    return softplus(gap).mean(), grad
