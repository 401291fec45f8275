"""Path scores at a bounded cost: an item leads only to the items nearest to it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from torch_geometric_cagcn.kernels import sparse_products as kernels
from torch_geometric_cagcn.ops.backend import chunks, is_compiled, launch
from torch_geometric_cagcn.ops.cir import spgemm
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.paths import Paths
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import (
    empty_lists,
    kernel_rules,
    row_blocks,
    top_scores,
)
from torch_geometric_cagcn.progress import progress_bar

_ITEMS_PER_BATCH, _ROWS_PER_CHUNK = 2**13, 16


@dataclass(frozen=True, eq=False)
class NearestPaths:
    """The largest entries of each row of a :class:`Paths` matrix, none negative.

    Its methods take a row of ``start`` for each user, whose entries weigh 1 each unless
    there is a ``weight``.
    """

    items: Tensor  # [items, neighbours], int32
    value: Tensor

    @classmethod
    def of(cls, paths: Paths, count: int, progress: bool = False) -> Self:
        size, like = paths.to_items.pattern.num_cols, paths.to_items.value
        value = like.new_empty(size, min(count, size))
        items = torch.empty_like(value, dtype=torch.int32)
        with progress_bar("Nearest items", size, progress, unit="item") as bar:
            for rows in torch.arange(size, device=like.device).split(_ITEMS_PER_BATCH):
                hops = paths.to_users.select(rows), paths.to_items
                found, best = _top_of_product(*hops, value.size(1), None, None)
                found, order = found.sort()
                items[rows], value[rows] = found.int(), best.gather(1, order)
                bar.update(len(rows))
        return cls(items, value)

    def scaled(self, factor: Tensor) -> Self:
        """With each item's score times its ``factor``."""
        value = factor.index_select(0, self.items.flatten()).view_as(self.value)
        return replace(self, value=value.mul_(self.value))

    def from_items(
        self, start: Csr, out: Tensor, weight: Tensor | None = None
    ) -> Tensor:
        """Fills ``out`` with all scores."""
        return _product(self._weighted(start, weight), self._matrix, out)

    def top(
        self,
        start: Csr,
        weight: Tensor | None,
        k: int,
        hidden: Csr | None,
        items: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """As :func:`top_scores` ranks them."""
        first = self._weighted(start, weight)
        return _top_of_product(first, self._matrix, k, hidden, items)

    def at(self, start: Csr, weight: Tensor | None, items: Tensor) -> Tensor:
        """The scores of a row of ``items`` for each user."""
        first, size = self._weighted(start, weight), len(self.items)
        out = self.value.new_empty(items.shape)
        if is_compiled(out):
            spans = chunks(len(out), _ROWS_PER_CHUNK)
            launch(
                kernels.gather, spans, _arrays(first, self._matrix), size, items, out
            )
            return out
        for rows in row_blocks(len(out), size, out.device):
            scores = _product(first.select(rows), self._matrix)
            out[rows] = scores.gather(1, items[rows])
        return out

    def to_item(self, item: int) -> Tensor:
        """The column of ``item``."""
        return (self.value * (self.items == item)).sum(1)

    @cached_property
    def _matrix(self) -> Matrix:
        size, width = self.items.shape
        ptr = torch.arange(size + 1, device=self.items.device) * width
        return Matrix(Csr(ptr, self.items.flatten(), size), self.value.flatten())

    def _weighted(self, start: Csr, weight: Tensor | None) -> Matrix:
        ones = self.value.new_ones(len(start.col))
        return Matrix(start, ones if weight is None else weight.to(ones))


def _top_of_product(
    first: Matrix, second: Matrix, k: int, hidden: Csr | None, items: Tensor | None
) -> tuple[Tensor, Tensor]:
    num_rows, num_cols = first.pattern.num_rows, second.pattern.num_cols
    best_item, best = empty_lists(first.value.new_empty(num_rows, 0), k)
    if is_compiled(best):
        rules = kernel_rules(num_rows, num_cols, hidden, items)
        arguments = _arrays(first, second), num_cols, *rules, best, best_item
        launch(kernels.select, chunks(num_rows, _ROWS_PER_CHUNK), *arguments)
        return best_item, best
    for rows in row_blocks(num_rows, num_cols, best.device):
        seen = None if hidden is None else hidden.select(rows)[0]
        scores = _product(first.select(rows), second)
        best_item[rows], best[rows] = top_scores(scores, k, seen, items)
    return best_item, best


def _product(first: Matrix, second: Matrix, out: Tensor | None = None) -> Tensor:
    """Dense, in plain torch, from one block of paths at a time."""
    middle, width = first.pattern.col.long(), second.pattern.num_cols
    out = first.value.new_empty(first.pattern.num_rows, width) if out is None else out
    sums, starts = out.zero_().view(-1), first.pattern.row * width
    for entries in spgemm.blocks(pointers(second.pattern.degree[middle])):
        paths = second.select(middle[entries])
        entry = paths.pattern.row + entries.start
        keys = starts[entry] + paths.pattern.col
        sums.index_add_(0, keys, first.value[entry] * paths.value)
    return out


def _arrays(*matrices: Matrix) -> tuple[Tensor, ...]:
    return tuple(t for m in matrices for t in (m.pattern.ptr, m.pattern.col, m.value))
