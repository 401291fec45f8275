"""Sums by index that add in a fixed order, so that one seed gives one result.

``index_add_`` does so only on the CPU, and it is the gradient of ``index_select``. A
GPU takes an embedding's gradient instead, which unlike ``index_put_`` shares the many
copies of a hub's row among threads.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding


def add_at(out: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """``out.index_add_(0, index, values)``, for vectors or matrices of floats."""
    if out.is_cpu:
        return out.index_add_(0, index, values)
    rows = values if values.dim() == 2 else values[:, None]
    sums = torch.ops.aten.embedding_dense_backward(rows, index, len(out), -1, False)
    return out.add_(sums.view_as(out))


def sum_by(index: Tensor, values: Tensor, size: int) -> Tensor:
    """For each index below ``size``, the sum of its ``values``."""
    return add_at(values.new_zeros(size, *values.shape[1:]), index, values)


def take(values: Tensor, index: Tensor) -> Tensor:
    """``values.index_select(0, index)``, for vectors or matrices."""
    if values.is_cpu or not values.requires_grad:
        return values.index_select(0, index)
    if values.dim() == 2:
        return embedding(index, values)
    return embedding(index, values[:, None])[:, 0]
