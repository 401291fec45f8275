"""The best inner products among a few cells of similar rows, in place of all rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torch_geometric_cagcn.apps.neighbors.kernels import cells as kernels
from torch_geometric_cagcn.ops.backend import chunks, launch
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.dispatch import Operation
from torch_geometric_cagcn.ops.keys import find_entries
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import (
    empty_lists,
    kernel_rules,
    products_at,
    row_blocks,
    top_products,
    top_scores,
)

CELL_SIZE = 32
MIN_SCORED = 2048
SCORED_PER_PLACE = 12
_LEAST_SAVING = 10  # Scoring all rows in tiles is several times as quick for each.
_ROWS_PER_CLUSTER = 128
_MAX_CLUSTERS = 4096
_SAMPLE_PER_CLUSTER = 32
_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Cells:
    """``order`` lists the rows of ``table`` cell by cell, and ``ptr`` is where each
    starts. A cell has up to :data:`CELL_SIZE` rows of similar direction and length.
    """

    table: Tensor
    order: Tensor
    ptr: Tensor

    @classmethod
    def of(cls, table: Tensor) -> Self | None:
        """By k-means on the rows' directions. ``None`` if there are too few to gain."""
        if len(table) < _LEAST_SAVING * MIN_SCORED:
            return None
        count = min(max(len(table) // _ROWS_PER_CLUSTER, 1), _MAX_CLUSTERS)
        shuffled = torch.randperm(
            len(table), generator=torch.Generator().manual_seed(0)
        )
        sample = normalize(table[shuffled[: count * _SAMPLE_PER_CLUSTER]])
        centres = sample[:count]
        for _ in range(_ROUNDS):
            nearest = top_products(sample, centres, 1)[0][:, 0]
            members = Csr(
                pointers(nearest.bincount(minlength=count)),
                nearest.argsort(stable=True).int(),
                len(sample),
            )
            sums = Matrix(members, sample.new_ones(len(sample))).matmul(sample)
            centres = normalize(sums + 1e-3 * centres)  # An empty cluster stays put.
        order = table.norm(dim=1).argsort(descending=True, stable=True)
        cluster = top_products(table, centres, 1)[0][:, 0]
        cluster, by_cluster = cluster[order].sort(stable=True)
        place = torch.arange(len(table), device=table.device)
        is_first = (place - torch.searchsorted(cluster, cluster)) % CELL_SIZE == 0
        ptr = torch.cat([place[is_first], place[-1:] + 1])
        return cls(table, order[by_cluster].int(), ptr)

    def top(
        self, x: Tensor, k: int, hidden: Csr | None = None
    ) -> tuple[Tensor, Tensor]:
        """As :func:`top_products`, among the cells whose means score best.

        A row whose list these cells cannot fill is ranked against the whole table.
        """
        count = max(MIN_SCORED, SCORED_PER_PLACE * k) // CELL_SIZE
        if count > len(self._means) // 4:
            return top_products(x, self.table, k, hidden)
        best_item, best = empty_lists(x, k)
        _top_in_cells(
            x, self, top_products(x, self._means, count)[0], hidden, best, best_item
        )
        if len(short := (best_item[:, -1] < 0).nonzero()[:, 0]):
            own = None if hidden is None else hidden.select(short)[0]
            best_item[short], best[short] = top_products(x[short], self.table, k, own)
        return best_item, best

    def nearest(self, x: Tensor) -> Tensor:
        """Each row's best cell. Cells with close numbers tend to be alike."""
        return top_products(x, self._means, 1)[0][:, 0]

    @cached_property
    def _means(self) -> Tensor:
        size = len(self.order)
        cells = Csr(self.ptr, self.order, size)
        sums = Matrix(cells, self.table.new_ones(size)).matmul(self.table)
        return sums / cells.degree[:, None]


@Operation
def _top_in_cells(
    x: Tensor,
    cells: Cells,
    chosen: Tensor,
    hidden: Csr | None,
    best: Tensor,
    best_item: Tensor,
) -> None:
    within = torch.arange(int(cells.ptr.diff().max()), device=x.device)
    for rows in row_blocks(len(x), chosen.size(1) * len(within), x.device):
        places = cells.ptr[chosen[rows], None] + within
        items = cells.order[places.clamp(max=len(cells.order) - 1)].long()
        items.masked_fill_(places >= cells.ptr[chosen[rows] + 1, None], -1)
        items = items.flatten(1).sort().values
        is_out = items < 0
        if hidden is not None:
            is_out |= find_entries(hidden.select(rows)[0], items)[1]
        scores = products_at(x[rows], cells.table, items.clamp(min=0))
        found, best[rows] = top_scores(
            scores.masked_fill(is_out, -torch.inf), best.size(1)
        )
        best_item[rows] = items.gather(1, found.clamp(min=0)).masked_fill(found < 0, -1)


@_top_in_cells.compiled
def _top_by_heaps(
    x: Tensor,
    cells: Cells,
    chosen: Tensor,
    hidden: Csr | None,
    best: Tensor,
    best_item: Tensor,
) -> None:
    _, *rules = kernel_rules(len(x), len(cells.table), hidden, None)
    arrays = x, cells.table, cells.order, cells.ptr, chosen, *rules, best, best_item
    launch(kernels.select_in_cells, chunks(len(x), 16), *arrays)
