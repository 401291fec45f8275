"""Path scores at a bounded cost: an item leads only to the items nearest to it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.sparse_products import (
    dense_product,
    product_at,
    top_of_product,
)
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.paths import Paths
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.progress import progress_bar

_ITEMS_PER_BATCH = 2**13


@dataclass(frozen=True, eq=False)
class NearestPaths:
    """The largest entries of each row of a :class:`Paths` matrix, none negative.

    Its methods take a row of ``start`` for each user, whose entries weigh 1 each unless
    there is a ``weight``.
    """

    items: Tensor  # [items, neighbours], int32
    value: Tensor

    @classmethod
    def of(
        cls,
        paths: Paths,
        count: int,
        progress: bool = False,
        cluster: Cluster = ONE_PROCESS,
    ) -> Self:
        size, like = paths.to_items.pattern.num_cols, paths.to_items.value
        own = cluster.share(torch.arange(size, device=like.device))
        value = like.new_empty(len(own), min(count, size))
        items = torch.empty_like(value, dtype=torch.int32)
        with progress_bar("Nearest items", len(own), progress, unit="item") as bar:
            for start in range(0, len(own), _ITEMS_PER_BATCH):
                rows = slice(start, start + _ITEMS_PER_BATCH)
                hops = paths.to_users.select(own[rows]), paths.to_items
                found, best = top_of_product(*hops, value.size(1))
                found, order = found.sort()
                items[rows], value[rows] = found.int(), best.gather(1, order)
                bar.update(len(found))
        return cls(cluster.all_rows(items, size), cluster.all_rows(value, size))

    def scaled(self, factor: Tensor) -> Self:
        """With each item's score times its ``factor``."""
        value = factor.index_select(0, self.items.flatten()).view_as(self.value)
        return replace(self, value=value.mul_(self.value))

    def from_items(
        self, start: Csr, out: Tensor, weight: Tensor | None = None
    ) -> Tensor:
        """Fills ``out`` with all scores."""
        return dense_product(self._weighted(start, weight), self._matrix, out)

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
        return top_of_product(first, self._matrix, k, hidden, items)

    def at(self, start: Csr, weight: Tensor | None, items: Tensor) -> Tensor:
        """The scores of a row of ``items`` for each user."""
        return product_at(self._weighted(start, weight), self._matrix, items)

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
