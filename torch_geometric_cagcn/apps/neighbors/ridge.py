"""The inverse behind a ridge regression on a 0/1 matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.backend import block_size, without_autocast
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.indexing import add_at
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import products

_NUMBERS_PER_BLOCK = 2**22


@dataclass(frozen=True, eq=False)
class RidgeInverse:
    """``P = inv(X.T @ diag(weight) @ X + diag(ridge))``, where ``X`` is ``graph``.

    ``dense`` is ``P`` itself, unless ``X`` has fewer rows than columns. Then it is the
    smaller ``K = inv(diag(1 / weight) + Y @ X.T)`` with ``Y = X / ridge``, and by the
    Woodbury identity ``P = diag(1 / ridge) - Y.T @ K @ Y``.
    """

    graph: Csr
    ridge: Tensor
    dense: Tensor

    @classmethod
    def of(cls, graph: Csr, weight: Tensor, ridge: Tensor) -> Self:
        if graph.num_rows < graph.num_cols:
            gram, diagonal = _gram(graph, 1 / ridge), 1 / weight
        else:
            gram, diagonal = _gram(graph.transposed[0], weight), ridge
        gram.diagonal().add_(diagonal)
        factor, failure = torch.linalg.cholesky_ex(gram)
        if failure:
            raise InputError(f"EASE cannot be solved; raise {argument('ease_ridge')}")
        del gram
        inverse = torch.cholesky_inverse(factor)
        # It is symmetric, so either order of its entries will do.
        return cls(graph, ridge, inverse if inverse.is_contiguous() else inverse.T)

    def left_product(self, rows: Matrix, out: Tensor) -> Tensor:
        """Fills ``out`` with ``rows @ P``."""
        if not self.is_over_rows:
            return out.copy_(rows.matmul(self.dense))
        pattern = rows.pattern
        scaled = out.new_zeros(pattern.num_cols, pattern.num_rows)
        scaled[pattern.col, pattern.row] = rows.value / self.ridge[pattern.col]
        by_row, by_column = self._ones
        x = by_row.matmul(scaled)
        # For a single request torch runs on one thread, while the kernel uses them all.
        with without_autocast(x.device):
            x = products(x.T, self.dense).T if len(out) == 1 else self.dense @ x
        through = by_column.matmul(x)
        return out.copy_(scaled.addcdiv_(through, self.ridge[:, None], value=-1).T)

    @property
    def is_over_rows(self) -> bool:
        """Whether ``dense`` is ``K``."""
        return len(self.dense) < self.graph.num_cols

    def own_product(self, rows: Tensor, weight: Tensor, out: Tensor) -> Tensor:
        """Fills ``out`` with ``X[rows] @ P``, given those rows' ``weight``.

        If ``dense`` is ``K``, that is ``K[rows] @ Y / weight``, with no dense product.
        """
        assert self.is_over_rows
        through = self._ones[1].matmul((self.dense[rows].T / weight).contiguous())
        return out.copy_(through.div_(self.ridge[:, None]).T)

    def row(self, index: int) -> Tensor:
        ptr = torch.tensor([0, 1], device=self.ridge.device)
        unit = Csr(ptr, ptr.new_tensor([index]).int(), self.graph.num_cols)
        out = self.ridge.new_empty(1, len(self.ridge))
        return self.left_product(Matrix(unit, self.ridge.new_ones(1)), out)[0]

    def diagonal(self) -> Tensor:
        if not self.is_over_rows:
            return self.dense.diagonal().clone()
        by_column, forms = self._ones[1], torch.zeros_like(self.ridge)
        for columns in _blocks(self.graph.num_cols, len(self.dense), forms.device):
            block = by_column.select(columns)
            row, col = block.pattern.row, block.pattern.col
            add_at(forms, columns[row], block.matmul(self.dense)[row, col])
        return (1 - forms / self.ridge) / self.ridge

    @cached_property
    def _ones(self) -> tuple[Matrix, Matrix]:
        ones = self.ridge.new_ones(len(self.graph.col))
        return Matrix(self.graph, ones), Matrix(self.graph.transposed[0], ones)


def _gram(graph: Csr, weight: Tensor) -> Tensor:
    """``X @ diag(weight) @ X.T``, a block of its columns at a time."""
    out = weight.new_empty(graph.num_rows, graph.num_rows)
    whole = Matrix(graph, weight[graph.col])
    for rows in _blocks(graph.num_rows, graph.num_cols, weight.device):
        block = graph.select(rows)[0]
        x = weight.new_zeros(graph.num_cols, len(rows))
        x[block.col, block.row] = 1
        out[rows] = whole.matmul(x).T
    return out


def _blocks(count: int, width: int, device: torch.device) -> tuple[Tensor, ...]:
    size = max(block_size(device, _NUMBERS_PER_BLOCK, 16) // width // 16, 1) * 16
    return torch.arange(count, device=device).split(size)
