"""The same scores for everyone: how many users each item has, or has had lately."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from torch import Tensor

from torch_geometric_cagcn.apps.recommender.scorers.base import (
    Lists,
    ShortlistScorer,
    Weights,
)
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.config.scorers import PopularityConfig
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import top_products


@dataclass(frozen=True, eq=False)
class PopularityScorer(ShortlistScorer):
    counts: Tensor

    @classmethod
    def fit(cls, graph: Graph, config: PopularityConfig, weights: Weights) -> Self:
        return cls(graph.log.popularity(config.half_life).to(graph.device))

    def scores(self, users: Users, out: Tensor) -> Tensor:
        return out.copy_(self.counts)

    def top_k(
        self, users: Users, k: int, hidden: Csr | None, items: Tensor | None
    ) -> Lists:
        if items is None:  # A list needs only the top k, plus what its user hides.
            most_hidden = 0 if hidden is None or not len(users) else hidden.degree.max()
            items = self._ranking[: k + int(most_hidden)].sort().values
        ones = self.counts.new_ones(len(users), 1)
        return top_products(ones, self.counts[:, None], k, hidden, items)

    def scores_at(self, users: Users, items: Tensor) -> Tensor:
        return self.counts[items]

    def contributions(self, user: Users, item: int) -> Tensor:
        return self.counts.new_zeros(len(user.history.col))

    @cached_property
    def _ranking(self) -> Tensor:
        return self.counts.argsort(descending=True, stable=True)


SCORER = PopularityScorer
