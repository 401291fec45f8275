"""Scores for repeats: how often and how lately a user has had each of their items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.scorers.base import Scorer, Weights
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.users import Users, row_weights
from torch_geometric_cagcn.config.scorers import OwnItemConfig


@dataclass(frozen=True, eq=False)
class OwnItemScorer(Scorer):
    boost: Tensor  # For each item.
    half_life: float | None  # In the unit of the times.
    event_weights: np.ndarray | None  # Of the kinds of event.

    ranks_seen = True

    @classmethod
    def fit(cls, graph: Graph, config: OwnItemConfig, weights: Weights) -> Self:
        log, half_life = graph.log, None
        if config.repeat_half_life is not None and log.time is not None:
            half_life = config.repeat_half_life * log.time_scale
        boost = log.repeat_rate.pow(config.repeat_rate_power)
        return cls(boost, half_life, graph.event_weights)

    def scores(self, users: Users, out: Tensor) -> Tensor:
        history = users.history
        out.zero_()[history.row, history.col] = self._own_scores(users).to(out)
        return out

    def contributions(self, user: Users, item: int) -> Tensor:
        return self._own_scores(user).masked_fill(user.log.pairs.col != item, 0)

    def _own_scores(self, users: Users) -> Tensor:
        log = users.log
        count = log.decayed_count(self.half_life, row_weights(log, self.event_weights))
        return count * self.boost[log.pairs.col]


SCORER = OwnItemScorer
