"""The weighted sum of all layers and its gradient, without autograd's copies."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.rows import add_rows
from torch_geometric_cagcn.ops.spmm import Matrix


class LayerSum:
    """``sum(alpha[l] * A**l) @ x`` by Horner's rule, in two reused buffers.

    A batch needs only its own ``rows`` of the last product, and only the same rows of
    ``A`` for the first product of the backward pass. A result lasts until the next call.
    """

    def __init__(self, matrix: Matrix, alpha: Sequence[float], like: Tensor) -> None:
        self.matrix, self.alpha = matrix, list(alpha)
        self._buffers = [torch.empty_like(like) for _ in self.alpha[:2]]

    def forward(self, x: Tensor, rows: Tensor) -> Tensor:
        *earlier, scale = self.alpha
        if not earlier:
            return x.index_select(0, rows).mul_(scale)
        total = x
        for layer in reversed(range(len(earlier))):
            total = self.matrix.matmul(
                total,
                scale=scale,
                base=x,
                base_scale=earlier[layer],
                rows=None if layer else rows,
                out=self._buffers[layer % 2] if layer else None,
            )
            scale = 1.0
        return total

    def backward(self, grad: Tensor, rows: Tensor) -> Tensor:
        """The gradient for all of ``x``, given that for the distinct ``rows``."""
        *earlier, scale = self.alpha
        if not earlier:
            return add_rows(self._buffers[0].zero_(), rows, grad, scale)
        matrix, total = self.matrix.transpose_rows(rows), grad
        for layer in reversed(range(len(earlier))):
            total = matrix.matmul(total, scale=scale, out=self._buffers[layer % 2])
            add_rows(total, rows, grad, earlier[layer])
            matrix, scale = self.matrix.T, 1.0
        return total
