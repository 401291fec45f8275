"""Products of a weighted sparse matrix and a dense one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from torch_geometric_cagcn.kernels.cpu import spmm as kernels
from torch_geometric_cagcn.ops.backend import (
    block_size,
    chunks,
    chunks_by_work,
    empty,
    launch,
)
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.dispatch import Operation, current_backend, use_backend

_ENTRIES_PER_CHUNK = 8192
_ROWS_PER_CHUNK = 64
_NUMBERS_PER_BLOCK = 2**20


@dataclass(frozen=True, eq=False)
class Matrix:
    """A sparse matrix with one ``value`` for each entry of its ``pattern``."""

    pattern: Csr
    value: Tensor

    def __matmul__(self, x: Tensor) -> Tensor:
        """The product, with gradients for ``x`` and for the values."""
        return _Product.apply(x, self.value, self)

    def matmul(
        self,
        x: Tensor,
        *,
        scale: float = 1.0,
        base: Tensor | None = None,
        base_scale: float = 1.0,
        rows: Tensor | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """``(scale * self @ x + base_scale * base)[rows]``, outside of autograd.

        ``out`` is memory that the result may use. It must not be ``x``.
        """
        return _multiply(x, self, scale, base, base_scale, rows, out)

    def sampled_products(self, x: Tensor, y: Tensor) -> Tensor:
        """``x @ y.T`` at this matrix's entries, with gradients for both."""
        is_tracked = torch.is_grad_enabled() and (x.requires_grad or y.requires_grad)
        if is_tracked or x.dtype != y.dtype:
            return _sampled_products.portable(x, y, self)
        return _sampled_products(x, y, self)

    def product_in_pieces(self, x: Tensor) -> Tensor:
        """Sums short pieces of the rows, and then each row's pieces."""
        pieces, by_row = self.pattern.pieces
        return bag_sum(by_row, bag_sum(pieces, x.detach(), self.value.detach()))

    @property
    def arrays(self) -> tuple[Tensor, Tensor, Tensor]:
        """The pointers, columns and values, for the kernels."""
        return self.pattern.ptr, self.pattern.col, self.value

    def to(self, device: torch.device) -> "Matrix":
        return Matrix(self.pattern.to(device), self.value.to(device))

    def select(self, rows: Tensor) -> "Matrix":
        pattern, entries = self.pattern.select(rows)
        return Matrix(pattern, self.value[entries])

    @cached_property
    def T(self) -> "Matrix":
        pattern, entries = self.pattern.transposed
        return Matrix(pattern, self.value[entries])

    @cached_property
    def spans(self) -> np.ndarray:
        """Chunks of rows with about equally many entries, for the kernels."""
        return chunks_by_work(self.pattern.ptr, _ENTRIES_PER_CHUNK)


@Operation
def _multiply(
    x: Tensor,
    matrix: Matrix,
    scale: float,
    base: Tensor | None,
    base_scale: float,
    rows: Tensor | None,
    out: Tensor | None,
) -> Tensor:
    matrix = matrix if rows is None else matrix.select(rows)
    if x.is_cpu:
        out = bag_sum(matrix.pattern, x.detach(), matrix.value.detach())
    else:
        out = matrix.product_in_pieces(x)
    if scale != 1:
        out.mul_(scale)
    if base is not None:
        out.add_((base if rows is None else base[rows]).detach(), alpha=base_scale)
    return out


@_multiply.compiled
def _multiply_cpu(
    x: Tensor,
    matrix: Matrix,
    scale: float,
    base: Tensor | None,
    base_scale: float,
    rows: Tensor | None,
    out: Tensor | None,
) -> Tensor:
    graph, value = matrix.pattern, matrix.value.to(x.dtype)
    if out is None:
        out = empty(x, graph.num_rows if rows is None else len(rows), x.size(1))
    launch(
        kernels.multiply,
        matrix.spans if rows is None else chunks(len(rows), _ROWS_PER_CHUNK),
        *(graph.ptr, graph.col, value, graph.ptr[:0] if rows is None else rows),
        *(x, float(scale), x[:0] if base is None else base, float(base_scale), out),
    )
    return out


@Operation
def _sampled_products(x: Tensor, y: Tensor, matrix: Matrix) -> Tensor:
    return pair_products(x, matrix.pattern.row, y, matrix.pattern.col)


@_sampled_products.compiled
def _sampled_products_cpu(x: Tensor, y: Tensor, matrix: Matrix) -> Tensor:
    graph, out = matrix.pattern, empty(x, len(matrix.value))
    launch(kernels.sampled_products, matrix.spans, graph.ptr, graph.col, x, y, out)
    return out


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, value: Tensor, matrix: Matrix) -> Tensor:
        ctx.matrix, ctx.backend = matrix, current_backend()
        if value.requires_grad:
            ctx.save_for_backward(x)
        return matrix.matmul(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        matrix = ctx.matrix
        grad_x, grad_value = None, None
        with use_backend(ctx.backend):
            if ctx.needs_input_grad[0]:
                grad_x = matrix.T @ grad
            if ctx.needs_input_grad[1]:
                grad_value = matrix.sampled_products(grad, ctx.saved_tensors[0])
        return grad_x, grad_value, None


def pair_products(x: Tensor, rows: Tensor, y: Tensor, cols: Tensor) -> Tensor:
    """``(x[rows] * y[cols]).sum(1)``, in blocks, so that memory stays bounded."""
    size = max(block_size(x.device, _NUMBERS_PER_BLOCK, 12) // max(x.size(1), 1), 1)
    blocks = zip(rows.split(size), cols.split(size), strict=True)
    return torch.cat([(x[row] * y[col]).sum(1) for row, col in blocks])


def bag_sum(pattern: Csr, x: Tensor, value: Tensor | None = None) -> Tensor:
    """The portable product. Unlike a scatter it needs no ``[edges, features]`` tensor,
    and it adds in a fixed order.
    """
    if x.numel() == 0:
        return x.new_zeros(pattern.num_rows, x.size(1))
    return embedding_bag(
        pattern.col,
        x,
        pattern.offsets,
        mode="sum",
        per_sample_weights=None if value is None else value.to(x.dtype),
        include_last_offset=True,
    )
