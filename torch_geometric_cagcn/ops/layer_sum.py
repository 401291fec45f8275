"""The weighted sum of all layers and its gradient, without autograd's copies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.kernels.cpu import layer_sum as kernels
from torch_geometric_cagcn.ops.backend import empty, launch
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.dispatch import Operation, current_backend, use_backend
from torch_geometric_cagcn.ops.rows import add_rows
from torch_geometric_cagcn.ops.spmm import Matrix


class LayerSum:
    """``sum(alpha[l] * A**l) @ x`` by Horner's rule, in two reused buffers.

    A batch needs only its own ``rows`` of the last product, and only the same rows of
    ``A`` for the first product of the backward pass. ``None`` means all rows. A
    result is valid until the next call.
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
        matrix, total = _select_columns(self.matrix.value, self.matrix.T, rows), grad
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


@Operation
def _select_columns(like: Tensor, matrix: Matrix, columns: Tensor) -> Matrix:
    """The matrix of the sorted ``columns``."""
    return matrix.T.select(columns).T


@_select_columns.compiled
def _select_columns_cpu(like: Tensor, matrix: Matrix, columns: Tensor) -> Matrix:
    graph = matrix.pattern
    place = np.full(graph.num_cols, -1, np.int32)
    place[columns.numpy()] = np.arange(len(columns))
    ptr = np.zeros(len(graph.ptr), np.int64)
    source = (matrix.spans, graph.ptr, graph.col, place)
    launch(kernels.count_kept, *source, ptr[1:])
    count = int(ptr.cumsum(out=ptr)[-1])
    col, value = graph.col.new_empty(count), matrix.value.new_empty(count)
    launch(kernels.copy_kept, *source, matrix.value, ptr, col, value)
    return Matrix(Csr(torch.from_numpy(ptr), col, len(columns)), value)
