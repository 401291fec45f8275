"""A closed-form item-to-item model: EASE (Steck, WWW 2019), normalised by degrees.

Each item is regressed on all the others. With ``X`` the interactions, ``W`` the users'
weights and ``R`` the items' ridges, ``P = inv(X.T @ W @ X + R)``, and item ``i`` adds
``-P[i, j] / P[j, j]`` to the score of any other item ``j``.
"""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.ridge import RidgeInverse
from torch_geometric_cagcn.apps.recommender.scorers.base import (
    Cost,
    Degrees,
    Scorer,
    Weights,
)
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.config.scorers import EaseConfig
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.ops.paths import popularity_boost
from torch_geometric_cagcn.ops.spmm import Matrix


@dataclass(frozen=True, eq=False)
class EaseScorer(Scorer):
    inverse: RidgeInverse
    factor: Tensor  # For each item: its popularity boost over -P[j, j].
    diagonal: Tensor
    user_weight: Tensor

    @classmethod
    def cost(cls, degrees: Degrees, settings: Settings) -> Cost:
        size = min(degrees.num_users, degrees.num_items)
        steps = size * min(degrees.num_edges / degrees.num_users, size) / 8
        if size < degrees.num_items:
            steps = (size**2 + 4 * degrees.num_edges) / 16
        cure = "choose a preset other than 'ease'"
        return Cost(size**3 / 60, steps + degrees.num_items, 16 * size**2, cure)

    @classmethod
    def fit(cls, graph: Graph, config: EaseConfig, weights: Weights) -> Self:
        weight = _user_weight(graph, config)

        def invert() -> tuple[RidgeInverse, Tensor]:
            items = graph.pairs.transposed[0].degree
            ridge = _relative(items, config.ease_ridge_power, items > 0)
            inverse = RidgeInverse.of(graph.pairs, weight, ridge * config.ease_ridge)
            return inverse, inverse.diagonal()

        key = replace(config, ease_popularity=0.0)
        inverse, diagonal = graph.cached("ease", key, invert)
        boost = popularity_boost(graph.pairs, config.ease_popularity)
        return cls(inverse, -boost / diagonal, diagonal, weight)

    @classmethod
    def from_state(cls, graph: Graph, config: EaseConfig, state: SavedState) -> Self:
        num_items, size = graph.pairs.num_cols, min(graph.log.size)
        ridge = state.floats("ridge", num_items)
        if (ridge <= 0).any():
            raise ValueError("EASE's 'ridge' is not above 0")
        return cls(
            RidgeInverse(graph.pairs, ridge, state.floats("inverse", size, size)),
            state.floats("factor", num_items),
            state.floats("diagonal", num_items),
            _user_weight(graph, config),
        )

    def state_dict(self) -> Weights:
        return {
            "inverse": self.inverse.dense,
            "ridge": self.inverse.ridge,
            "factor": self.factor,
            "diagonal": self.diagonal,
        }

    def scores(self, users: Users, out: Tensor) -> Tensor:
        history, weight = users.history, users.weight
        is_as_fitted = weight is None and bool(users.is_stored.all())
        weight = out.new_ones(len(history.col)) if weight is None else weight
        if is_as_fitted and self.inverse.is_over_rows:
            self.inverse.own_product(users.row, self.user_weight[users.row], out)
        else:
            self.inverse.left_product(Matrix(history, weight), out)
        # An item adds nothing to its own score.
        out[history.row, history.col] -= weight * self.diagonal[history.col]
        return out.mul_(self.factor)

    def contributions(self, user: Users, item: int) -> Tensor:
        items = user.history.col
        parts = self.inverse.row(item)[items] * self.factor[item]
        return user.weighted(parts.masked_fill(items == item, 0))


def _user_weight(graph: Graph, config: EaseConfig) -> Tensor:
    degree = graph.pairs.degree
    return _relative(degree, -config.ease_activity, degree)


def _relative(degree: Tensor, power: float, counts: Tensor) -> Tensor:
    """The degrees to a power, over their mean weighted by ``counts``."""
    values = degree.clamp(min=1).float().pow(power)
    return values * (counts.sum() / (values * counts).sum())


SCORER = EaseScorer
