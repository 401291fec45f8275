"""A graph laid out for counting paths."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.backend import as_precise
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index


@dataclass(frozen=True)
class Side:
    """One direction of a bipartite graph whose nodes are numbered by falling degree.

    A homogeneous graph is taken as two copies of its nodes, which have the same walks.
    """

    forward: Csr
    backward: Csr
    rank_key: Tensor  # Falls along the rows, and differs from all the other side's.

    @classmethod
    def both(
        cls, edge_index: Tensor, size: tuple[int, int]
    ) -> tuple[Self, Self, Tensor, Tensor]:
        """Both sides, each edge's entry in the first, and the second's entries' too."""
        check_edge_index(edge_index, size)
        keys, renumbered = [], []
        for side, (index, count) in enumerate(zip(edge_index, size, strict=True)):
            degree, order = index.bincount(minlength=count).sort(
                descending=True, stable=True
            )
            rank = torch.arange(count, dtype=torch.int32, device=order.device)
            keys.append(2 * degree + side)
            renumbered.append(torch.empty_like(rank).scatter_(0, order, rank)[index])
        forward, slot = Csr.from_edges(torch.stack(renumbered), size)
        backward, mirror = forward.transposed
        sides = cls(forward, backward, keys[0]), cls(backward, forward, keys[1])
        return *sides, slot, mirror

    def weight(self, exponent: float) -> Tensor:
        """Each row's share of the normaliser: its degree to the power ``-exponent``."""
        return as_precise(self.forward.degree.clamp(min=1)).pow(-exponent)
