"""Scores from the embeddings of a user's own torch module."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from torch import Tensor

from torch_geometric_cagcn.apps.recommender.scorers.base import Weights
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.inner_products import (
    InnerProducts,
    apply_popularity,
)
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.config.scorers import CosineConfig
from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.errors import InputError


class UserModule(NamedTuple):
    """The arguments ``module`` and ``trainer_options`` of ``Recommender``."""

    source: Any
    trainer_options: dict[str, Any]


@dataclass(frozen=True, eq=False)
class ModuleScorer(InnerProducts):
    """Only the final embeddings are kept, so serving needs none of its code."""

    @classmethod
    def fit(cls, graph: Graph, config: CosineConfig, weights: Weights) -> Self:
        users, items = weights["users"].clone(), weights["items"].clone()
        apply_popularity(users, items, graph.pairs, config.popularity)
        return cls(users, items)

    @classmethod
    def from_state(cls, graph: Graph, config: CosineConfig, state: SavedState) -> Self:
        num_users, num_items = graph.log.size
        users = state.floats("users", num_users, None)
        return cls(users, state.floats("items", num_items, users.size(1)))

    def user_vectors(self, users: Users) -> Tensor:
        if not users.is_stored.all():
            raise InputError(
                "A model made from your own 'module' has no embedding for a new "
                "history; fit it again with those rows"
            )
        return super().user_vectors(users)

    def contributions(self, user: Users, item: int) -> Tensor:
        raise InputError(
            "The score of your own 'module' need not be a sum over the history, so it "
            "cannot be explained; 'similar_items' shows what is near an item"
        )


SCORER = ModuleScorer
