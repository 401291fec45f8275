"""What a scorer is."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from torch import Tensor

from torch_geometric_cagcn.apps.recommender.scorers.cost import Cost, Degrees
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.ops.csr import Csr

Weights = dict[str, Tensor]
Lists = tuple[Tensor, Tensor]  # Items and their scores, padded with -1 and -inf.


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
