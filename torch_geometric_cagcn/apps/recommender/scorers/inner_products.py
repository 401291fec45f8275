"""What the scorers that end in two embedding tables have in common."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.dense_products import products_at
from torch_geometric_cagcn.apps.recommender.scorers.base import (
    Lists,
    ShortlistScorer,
    Weights,
)
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.paths import popularity_boost
from torch_geometric_cagcn.ops.topk import products, top_products


@dataclass(frozen=True, eq=False)
class InnerProducts(ShortlistScorer):
    """A score is the inner product of a user's row and an item's."""

    user_table: Tensor
    item_table: Tensor

    def user_vectors(self, users: Users) -> Tensor:
        return self.user_table[users.row]

    def scores(self, users: Users, out: Tensor) -> Tensor:
        return products(self.user_vectors(users), self.item_table, out)

    def top_k(
        self, users: Users, k: int, hidden: Csr | None, items: Tensor | None
    ) -> Lists:
        vectors = self.user_vectors(users)
        return top_products(vectors, self.item_table, k, hidden, items)

    def scores_at(self, users: Users, items: Tensor) -> Tensor:
        return products_at(self.user_vectors(users), self.item_table, items)

    def similarity(self, items: Tensor) -> Tensor:
        """The cosines of the embeddings."""
        return products(self.directions[items], self.directions)

    @cached_property
    def directions(self) -> Tensor:
        """The items' rows, at length 1."""
        return self.item_table * unit_scale(self.item_table)[:, None]

    def state_dict(self) -> Weights:
        return {"users": self.user_table, "items": self.item_table}


def apply_popularity(
    users: Tensor, items: Tensor, graph: Csr, power: float | None
) -> Tensor:
    """Rescales both tables in place, so that their inner products are cosines times
    the item's degree to ``power``, unless that is ``None``. Returns the users' factors.
    """
    if power is None:
        return users.new_ones(len(users))
    scale = unit_scale(users)
    users.mul_(scale[:, None])
    items.mul_((unit_scale(items) * popularity_boost(graph, power))[:, None])
    return scale


def unit_scale(rows: Tensor) -> Tensor:
    """What gives each row the length 1; a row of zeros stays as it is."""
    return 1 / rows.norm(dim=1).clamp(min=1e-12)
