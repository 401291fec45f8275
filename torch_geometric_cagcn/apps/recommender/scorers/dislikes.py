"""Scores that fall as a user has disliked more of the items near one."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.sparse_products import (
    dense_product,
    weighted_products_at,
)
from torch_geometric_cagcn.apps.recommender.scorers.base import (
    Cost,
    Degrees,
    Lists,
    ShortlistScorer,
    Weights,
)
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.neighbours import (
    cooccurrence,
    table_cost,
)
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.saved_state import SavedState, matrix_state
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import empty_lists

# What an item's own record counts, beside the cosines of neighbours.
PRIOR_WEIGHT = 0.5
_PRIOR_USERS = 5


@dataclass(frozen=True, eq=False)
class DislikeScorer(ShortlistScorer):
    """The share of likes among a user's items near an item, shrunk toward the share
    among its own users. It lies between 0 and 1, and proposes no item.
    """

    near: Matrix
    like_rate: Tensor

    @classmethod
    def cost(cls, degrees: Degrees, settings: Settings) -> Cost:
        return table_cost(1, degrees)

    @classmethod
    def fit(cls, graph: Graph, config: Any, weights: Weights) -> Self:
        pairs = graph.whole.pairs.to(graph.device)
        return cls(graph.cached("near", (), lambda: cooccurrence(pairs)), _rates(graph))

    @classmethod
    def from_state(cls, graph: Graph, config: Any, state: SavedState) -> Self:
        size = graph.pairs.num_cols
        return cls(state.matrix("near", size, size), _rates(graph))

    def state_dict(self) -> Weights:
        return matrix_state("near", self.near)

    def scores(self, users: Users, out: Tensor) -> Tensor:
        pairs, weights = self._start(users)
        liked = dense_product(Matrix(pairs, weights[:, 0]), self.near, out)
        every = dense_product(Matrix(pairs, weights[:, 1]), self.near)
        return liked.add_(PRIOR_WEIGHT * self.like_rate).div_(every.add_(PRIOR_WEIGHT))

    def scores_at(self, users: Users, items: Tensor) -> Tensor:
        sums = weighted_products_at(*self._start(users), [self.near], items)
        prior = PRIOR_WEIGHT * self.like_rate[items]
        return (sums[..., 0] + prior) / (sums[..., 1] + PRIOR_WEIGHT)

    def top_k(
        self, users: Users, k: int, hidden: Csr | None, items: Tensor | None
    ) -> Lists:
        return empty_lists(self.like_rate.new_empty(len(users), 0), k)

    def contributions(self, user: Users, item: int) -> Tensor:
        return self.like_rate.new_zeros(len(user.history.col))

    def _start(self, users: Users) -> tuple[Csr, Tensor]:
        """All of the users' pairs, with a weight for the likes and one for all."""
        is_liked = torch.from_numpy(~users.whole.is_disliked)
        weights = torch.stack([is_liked, torch.ones_like(is_liked)], 1)
        return users.whole.pairs.to(users.row.device), weights.to(self.like_rate)


def _rates(graph: Graph) -> Tensor:
    likes, every = graph.log.popularity(), graph.whole.popularity()
    prior = _PRIOR_USERS * likes.sum() / every.sum()
    return ((likes + prior) / (every + _PRIOR_USERS)).to(graph.device)


SCORER = DislikeScorer
