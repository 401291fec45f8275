"""Approximate maximum inner product search, by an inverted file of k-means cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torch_geometric_cagcn.apps.neighbors import kernels
from torch_geometric_cagcn.apps.neighbors.dense_products import products_at
from torch_geometric_cagcn.ops.backend import chunks, launch
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.dispatch import Operation
from torch_geometric_cagcn.ops.keys import find_entries
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import (
    empty_lists,
    kernel_rules,
    row_blocks,
    top_products,
    top_scores,
)

CELL_SIZE = 32
MIN_SCORED = 2048
SCORED_PER_RESULT = 12
_MIN_SAVING = 10  # An exact search is several times as fast for each row it scores.
_ROWS_PER_CLUSTER = 128
_MAX_CLUSTERS = 4096
_SAMPLE_PER_CLUSTER = 32
_KMEANS_ROUNDS = 4


def spherical_kmeans(x: Tensor, num_clusters: int) -> Tensor:
    """Each row's cluster, by k-means on the directions of a sample of the rows."""
    num_clusters = min(num_clusters, _MAX_CLUSTERS)
    shuffled = torch.randperm(len(x), generator=torch.Generator().manual_seed(0))
    sample = normalize(x[shuffled[: num_clusters * _SAMPLE_PER_CLUSTER]])
    centres = sample[:num_clusters]
    for _ in range(_KMEANS_ROUNDS):
        cluster = top_products(sample, centres, 1)[0][:, 0]
        ptr = pointers(cluster.bincount(minlength=num_clusters))
        sums = _group_sums(sample, cluster.argsort(stable=True).int(), ptr)
        centres = normalize(sums + 1e-3 * centres)  # An empty cluster keeps its centre.
    return top_products(x, centres, 1)[0][:, 0]


@dataclass(frozen=True, eq=False)
class Cells:
    """An index of ``table``. Cell ``c`` holds the rows ``order[ptr[c] : ptr[c + 1]]``:
    up to :data:`CELL_SIZE` of one cluster, with similar norms.
    """

    table: Tensor
    order: Tensor
    ptr: Tensor

    @classmethod
    def of(cls, table: Tensor) -> Self | None:
        """Builds the index, or returns ``None`` if an exact search is as fast."""
        if len(table) < _MIN_SAVING * MIN_SCORED:
            return None
        cluster = spherical_kmeans(table, len(table) // _ROWS_PER_CLUSTER)
        order = table.norm(dim=1).argsort(descending=True, stable=True)
        cluster, by_cluster = cluster[order].sort(stable=True)
        place = torch.arange(len(table), device=table.device)
        is_first = (place - torch.searchsorted(cluster, cluster)) % CELL_SIZE == 0
        ptr = torch.cat([place[is_first], place[-1:] + 1])
        return cls(table, order[by_cluster].int(), ptr)

    def top(
        self, x: Tensor, k: int, hidden: Csr | None = None
    ) -> tuple[Tensor, Tensor]:
        """As :func:`top_products`, among the cells whose means score best.

        A row for which those cells hold too few results gets an exact search.
        """
        count = max(MIN_SCORED, SCORED_PER_RESULT * k) // CELL_SIZE
        if count > len(self._means) // 4:
            return top_products(x, self.table, k, hidden)
        best_item, best = empty_lists(x, k)
        _top_in_cells(
            x, self, top_products(x, self._means, count)[0], hidden, best, best_item
        )
        if len(short := (best_item[:, -1] < 0).nonzero()[:, 0]):
            excluded = None if hidden is None else hidden.select(short)[0]
            best_item[short], best[short] = top_products(
                x[short], self.table, k, excluded
            )
        return best_item, best

    def nearest(self, x: Tensor) -> Tensor:
        """Each row's best cell. The cells of one cluster have consecutive numbers."""
        return top_products(x, self._means, 1)[0][:, 0]

    @cached_property
    def _means(self) -> Tensor:
        return _group_sums(self.table, self.order, self.ptr) / self.ptr.diff()[:, None]


def _group_sums(x: Tensor, order: Tensor, ptr: Tensor) -> Tensor:
    """For each group ``g``, the sum of the rows ``x[order[ptr[g] : ptr[g + 1]]]``."""
    return Matrix(Csr(ptr, order, len(x)), x.new_ones(len(x))).matmul(x)


@Operation
def _top_in_cells(
    x: Tensor,
    cells: Cells,
    probed: Tensor,
    hidden: Csr | None,
    best: Tensor,
    best_item: Tensor,
) -> None:
    offsets = torch.arange(int(cells.ptr.diff().max()), device=x.device)
    for rows in row_blocks(len(x), probed.size(1) * len(offsets), x.device):
        places = cells.ptr[probed[rows], None] + offsets
        items = cells.order[places.clamp(max=len(cells.order) - 1)].long()
        items.masked_fill_(places >= cells.ptr[probed[rows] + 1, None], -1)
        items = items.flatten(1).sort().values
        is_excluded = items < 0
        if hidden is not None:
            is_excluded |= find_entries(hidden.select(rows)[0], items)[1]
        scores = products_at(x[rows], cells.table, items.clamp(min=0))
        found, best[rows] = top_scores(
            scores.masked_fill(is_excluded, -torch.inf), best.size(1)
        )
        best_item[rows] = items.gather(1, found.clamp(min=0)).masked_fill(found < 0, -1)


@_top_in_cells.compiled
def _top_in_cells_cpu(
    x: Tensor,
    cells: Cells,
    probed: Tensor,
    hidden: Csr | None,
    best: Tensor,
    best_item: Tensor,
) -> None:
    _, *rules = kernel_rules(len(x), len(cells.table), hidden, None)
    arrays = x, cells.table, cells.order, cells.ptr, probed, *rules, best, best_item
    launch(kernels.top_in_cells, chunks(len(x), 16), *arrays)
