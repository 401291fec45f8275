"""The weighted sum of all layers and its gradient, without autograd's copies."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.backend import empty
from torch_geometric_cagcn.ops.dispatch import current_backend, use_backend
from torch_geometric_cagcn.ops.rows import add_rows
from torch_geometric_cagcn.ops.spmm import Matrix


class LayerSum:
    """``sum(alpha[l] * A**l) @ x`` by Horner's rule, in two reused buffers.

    A batch needs only its own ``rows`` of the last product, and only the same rows of
    ``A`` for the first product of the backward pass. ``None`` stands for all rows. A
    result lasts until the next call.
    """

    def __init__(self, matrix: Matrix, alpha: Sequence[float], like: Tensor) -> None:
        self.matrix, self.alpha = matrix, list(alpha)
        num_buffers = 2 if len(alpha) > 2 else 1  # Products alternate between them.
        self._buffers = [empty(like, *like.shape) for _ in range(num_buffers)]

    def forward(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        return self._horner(self.matrix, x, rows)

    def backward(self, grad: Tensor, rows: Tensor | None = None) -> Tensor:
        """The gradient for all of ``x``, given that for the result."""
        if rows is None:
            return self._horner(self.matrix.T, grad, None)
        *earlier, scale = self.alpha
        if not earlier:
            return add_rows(self._buffers[0].zero_(), rows, grad, scale)
        matrix, total = self.matrix.T.select_columns(rows), grad
        for layer in reversed(range(len(earlier))):
            total = matrix.matmul(total, scale=scale, out=self._buffers[layer % 2])
            add_rows(total, rows, grad, earlier[layer])
            matrix, scale = self.matrix.T, 1.0
        return total

    def _horner(self, matrix: Matrix, x: Tensor, rows: Tensor | None) -> Tensor:
        *earlier, scale = self.alpha
        result = self._buffers[0] if rows is None else self._buffers[0][: len(rows)]
        if not earlier:
            return torch.mul(x if rows is None else x[rows], scale, out=result)
        total = x
        for layer in reversed(range(len(earlier))):
            total = matrix.matmul(
                total,
                scale=scale,
                base=x,
                base_scale=earlier[layer],
                rows=rows if layer == 0 else None,
                out=result if layer == 0 else self._buffers[layer % 2],
            )
            scale = 1.0
        return total


def layer_sum(matrix: Matrix, alpha: Sequence[float], x: Tensor) -> Tensor:
    """The result of :class:`LayerSum`, with a gradient for ``x``."""
    return _LayerSumFunction.apply(x, matrix, alpha)


class _LayerSumFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Matrix, alpha: Sequence[float]) -> Tensor:
        ctx.matrix, ctx.alpha, ctx.backend = matrix, alpha, current_backend()
        return LayerSum(matrix, alpha, x).forward(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        with use_backend(ctx.backend):
            return layer_sum(ctx.matrix.T, ctx.alpha, grad), None, None
