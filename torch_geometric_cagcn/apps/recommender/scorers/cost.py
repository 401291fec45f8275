"""What a scorer costs, estimated from the graph's degrees."""

from dataclasses import dataclass
from functools import cached_property

import torch

from torch_geometric_cagcn.apps.recommender.scorers import graph
from torch_geometric_cagcn.ops.csr import Csr


class Degrees:
    """The sizes of a graph."""

    def __init__(self, pairs: Csr, num_ranks: int = 1) -> None:
        self.num_users, self.num_items = pairs.num_rows, pairs.num_cols
        self.num_edges, self.num_ranks = len(pairs.col), num_ranks
        self.is_large = self.num_edges > graph.MANY_EDGES
        self._pairs, self._users = pairs, pairs.degree.double()
        self._items = pairs.col.bincount(minlength=pairs.num_cols).double()

    @cached_property
    def two_step_paths(self) -> float:
        return float(self._users.square().sum() + self._items.square().sum())

    @cached_property
    def three_step_paths(self) -> float:
        """From every user, each of whom crosses an edge once at most."""
        user, item = self._pairs.row, self._pairs.col
        per_item = torch.zeros_like(self._items).index_add_(0, item, self._users[user])
        per_user = torch.zeros_like(self._users).index_add_(0, user, per_item[item])
        return float(per_user.clamp(max=self.num_edges).sum())


@dataclass(frozen=True)
class Cost:
    """A step is about a nanosecond on a laptop."""

    fit_steps: float = 0.0
    steps_per_user: float = 0.0
    memory: float = 0.0  # In bytes, at the peak.
    memory_cure: str = ""
