"""What a scorer is, and what it costs by the graph's degrees."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.scorers import graph
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.ops.csr import Csr

Weights = dict[str, Tensor]
Lists = tuple[Tensor, Tensor]  # Items and their scores, padded with -1 and -inf.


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


class Scorer(ABC):
    """A fitted part of a model, which gives every item a score for some users."""

    ranks_seen: ClassVar[bool] = False  # Whether it is meant for a user's own items.

    @classmethod
    def variant(cls, config: Any) -> type["Scorer"]:
        """The class that computes this scorer under ``config``."""
        return cls

    @classmethod
    def cost(cls, degrees: Degrees, settings: Settings) -> Cost:
        return Cost(steps_per_user=degrees.num_items)

    @classmethod
    @abstractmethod
    def fit(cls, graph: Graph, config: Any, weights: Weights) -> Self:
        """``weights`` are what training has learned, if this scorer needs any."""

    @classmethod
    def from_state(cls, graph: Graph, config: Any, state: SavedState) -> Self:
        """Restores a scorer from its :meth:`state_dict`."""
        return cls.fit(graph, config, {})

    def state_dict(self) -> Weights:
        """What is saved. A scorer that is quick to fit again saves nothing."""
        return {}

    @abstractmethod
    def scores(self, users: Users, out: Tensor) -> Tensor:
        """Fills ``out``, which has a row for each user and a column for each item."""

    @abstractmethod
    def contributions(self, user: Users, item: int) -> Tensor:
        """What each item of one user's history adds to the score of ``item``."""


class ShortlistScorer(Scorer):
    """One that can rank without storing a score for every item."""

    @abstractmethod
    def top_k(
        self, users: Users, k: int, hidden: Csr | None, items: Tensor | None
    ) -> Lists:
        """The best of ``items``, or of all, that are not ``hidden`` from a user."""

    @abstractmethod
    def scores_at(self, users: Users, items: Tensor) -> Tensor:
        """The scores of a row of ``items`` for each user."""
