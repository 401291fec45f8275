"""A graph laid out for counting paths."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.backend import empty
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index


class Walks(NamedTuple):
    """The walks of ``2 * length`` steps, which each weigh ``decay ** (length - 1)``."""

    length: int
    decay: float = 1.0
    with_shorter: bool = False  # Adds every smaller length, weighted by the same rule.


@dataclass(frozen=True)
class DegreeSortedCsr:
    """One direction of a bipartite graph whose nodes are numbered by descending degree.

    Nodes without edges are left out. A homogeneous graph is taken as two copies of its
    nodes, which have the same walks.
    """

    forward: Csr
    backward: Csr
    rank_key: Tensor  # Falls along the rows, and differs from all the other side's.

    @classmethod
    def both(
        cls, edge_index: Tensor, size: tuple[int, int], homogeneous: bool = False
    ) -> tuple[Self, Self, Tensor, Tensor]:
        """Both sides, and the position in the first of each edge and of each entry of
        the second.

        The two copies of a ``homogeneous`` graph's nodes get the same numbers.
        """
        check_edge_index(edge_index, size)
        renumbered = empty(edge_index[:, :0].int(), *edge_index.shape)
        keys: list[Tensor] = []
        for side, index in enumerate(edge_index):
            if size[side] > len(index):  # Keeps the counts no longer than the edges.
                index = index.unique(return_inverse=True)[1]
            if side == 0 or not homogeneous:
                degree, order = index.bincount().sort(descending=True, stable=True)
                rank = order.argsort().int()
            keys.append(2 * degree[degree > 0] + side)
            torch.index_select(rank, 0, index, out=renumbered[side])
        forward, slot = Csr.from_edges(renumbered, (len(keys[0]), len(keys[1])))
        backward, mirror = forward.transposed
        sides = cls(forward, backward, keys[0]), cls(backward, forward, keys[1])
        return *sides, slot, mirror

    @property
    def arrays(self) -> tuple[Tensor, ...]:
        """The pointers and columns of both directions, for the kernels."""
        return self.forward.ptr, self.forward.col, self.backward.ptr, self.backward.col
