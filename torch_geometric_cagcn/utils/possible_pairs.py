"""Which pairs of nodes can be edges.

Types of node, the two sides of a bipartite graph, the graphs of a batch and direction
all come to one rule. Each node is in a group, which is its type within its graph, and
a pair is possible if its two groups form a block.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.ops.csr import Csr, pointers

# A tree is bipartite by chance. Each independent cycle could have been odd.
_MIN_CYCLES = 10
SIDES = FIRST_SIDE, EITHER_SIDE, SECOND_SIDE = range(3)


@dataclass(frozen=True, eq=False)
class PossiblePairs:
    """``joined`` says which types an edge may join. It is symmetric unless the graph is
    ``directed``. ``batch`` is each node's graph in a batch, and otherwise 0.
    """

    node_type: Tensor
    joined: Tensor
    batch: Tensor
    directed: bool = False

    @classmethod
    def all(cls, num_nodes: int) -> Self:
        """Any two different nodes, in no order."""
        zeros = torch.zeros(num_nodes, dtype=torch.long)
        return cls(zeros, torch.ones(1, 1, dtype=torch.bool), zeros)

    @classmethod
    def by_type(
        cls, edges: Tensor, node_type: Tensor, batch: Tensor, directed: bool
    ) -> Self:
        """The pairs of two types that one of the ``edges`` joins."""
        count = int(node_type.max()) + 1 if len(node_type) else 1
        joined = torch.zeros(count, count, dtype=torch.bool)
        joined[node_type[edges[0]], node_type[edges[1]]] = True
        return cls(
            node_type, joined if directed else joined | joined.T, batch, directed
        )

    @classmethod
    def by_sides(cls, edges: Tensor, batch: Tensor, directed: bool) -> Self | None:
        """The pairs across the two sides, or ``None`` if the graph is not bipartite."""
        side = _sides(edges, batch)
        if side is None:
            return None
        joined = torch.zeros(len(SIDES), len(SIDES), dtype=torch.bool)
        joined[side[edges[0]], side[edges[1]]] = True
        joined |= joined.T & (not directed)
        joined[EITHER_SIDE] = joined.any(0)
        joined[:, EITHER_SIDE] = joined.any(1)
        return cls(side, joined, batch, directed)

    @property
    def num_nodes(self) -> int:
        return len(self.node_type)

    @property
    def is_typed(self) -> bool:
        return len(self.joined) > 1

    @property
    def is_ordered(self) -> bool:
        """Whether the two ends of a pair differ by their role."""
        return self.directed or self.is_typed

    def keys(self, pairs: Tensor) -> Tensor:
        """An integer for each pair. Without direction, its reverse has the same."""
        if self.directed:
            return pairs[0] * self.num_nodes + pairs[1]
        return torch.minimum(*pairs) * self.num_nodes + torch.maximum(*pairs)

    def pairs(self, keys: Tensor) -> Tensor:
        """The inverse of :meth:`keys`."""
        return torch.stack([keys // self.num_nodes, keys % self.num_nodes])

    def allows(self, pairs: Tensor) -> Tensor:
        """Whether each pair is possible, apart from being a node and itself."""
        batch, node_type = self.batch[pairs], self.node_type[pairs]
        return (batch[0] == batch[1]) & self.joined[node_type[0], node_type[1]]

    def num_partners(self, among: Tensor | None = None) -> Tensor:
        """For each node, to how many others it may lead; only to those of a mask."""
        among = torch.ones(self.num_nodes, dtype=torch.bool) if among is None else among
        sizes = self.group[among].bincount(minlength=self.blocks.num_rows)
        totals = pointers(sizes[self.blocks.col])[self.blocks.ptr].diff()
        is_own_partner = self.joined.diagonal()[self.node_type] & among
        return totals[self.group] - is_own_partner.long()

    def partners(self, sources: Tensor) -> Csr:
        """For each source, the nodes that it may lead to, by their group."""
        groups = self.blocks.select(self.group[sources])[0]
        nodes = self.members.select(groups.col.long())[0]
        found = Csr(nodes.ptr[groups.ptr], nodes.col, self.num_nodes)
        return found.where(found.col != sources[found.row])

    def by_group(self, sources: Tensor) -> Iterator[tuple[Tensor, Tensor | None]]:
        """The positions in ``sources`` of each group's nodes, and the sorted nodes that
        those may lead to, with ``None`` for all. These may include a source itself.
        """
        group, order = self.group[sources].sort(stable=True)
        groups, sizes = group.unique_consecutive(return_counts=True)
        for each, positions in zip(
            groups[:, None], order.split(sizes.tolist()), strict=False
        ):
            partners = self.blocks.select(each)[0].col.long()
            nodes = self.members.select(partners)[0].col.long()
            yield (
                positions,
                None if len(nodes) == self.num_nodes else nodes.sort().values,
            )

    @cached_property
    def group(self) -> Tensor:
        return self.batch * len(self.joined) + self.node_type

    @cached_property
    def blocks(self) -> Csr:
        """The groups that each group may lead to."""
        num_graphs = int(self.batch.max()) + 1 if self.num_nodes else 1
        firsts = torch.arange(num_graphs)[:, None] * len(self.joined)
        blocks = (firsts + self.joined.nonzero().T[:, None]).flatten(1)
        return Csr.from_edges(blocks, (num_graphs * len(self.joined),) * 2)[0]

    @cached_property
    def members(self) -> Csr:
        """The nodes of each group."""
        entries = torch.stack([self.group, torch.arange(self.num_nodes)])
        return Csr.from_edges(entries, (self.blocks.num_rows, self.num_nodes))[0]


def _sides(edges: Tensor, batch: Tensor) -> Tensor | None:
    """Each node's side. Unless the numbering tells, it is known only within the largest
    component of each graph.

    In two copies of the nodes, with each edge across them, a node reaches its own copy
    only around an odd cycle.
    """
    from scipy.sparse import coo_array  # Slow to import.
    from scipy.sparse.csgraph import connected_components

    size = len(batch)
    low, high = edges.sort(dim=0).values.numpy()
    ends = np.concatenate([low, high]), np.concatenate([high, low]) + size
    cover = coo_array((np.ones(2 * len(low), bool), ends), (2 * size, 2 * size)).tocsr()
    count, labels = connected_components(cover, directed=False)
    own, copy = torch.from_numpy(labels).long().view(2, size)
    if (own == copy).any() or cover.nnz // 2 - size + count // 2 < _MIN_CYCLES:
        return None

    nodes = torch.arange(size)
    if low.max() < high.min():
        side = torch.where(nodes <= low.max(), FIRST_SIDE, EITHER_SIDE)
        return side.masked_fill_(nodes >= high.min(), SECOND_SIDE)
    component = torch.minimum(own, copy)
    # The first node of each graph's largest component is on the first side.
    rank = component.bincount()[component] * size + (size - 1 - nodes)
    best = rank.new_zeros(size).scatter_reduce_(0, batch, rank, "amax")[batch]
    first = size - 1 - best % size
    side = torch.where(own == own[first], FIRST_SIDE, SECOND_SIDE)
    return side.masked_fill_(component != component[first], EITHER_SIDE)
