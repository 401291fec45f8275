"""A closed-form item-to-item model: EASE (Steck, WWW 2019), normalised by degrees.

Each item is regressed on all the others. With ``X`` the interactions, ``W`` the users'
weights and ``R`` the items' ridges, ``P = inv(X.T @ W @ X + R)``, and item ``i`` adds
``-P[i, j] / P[j, j]`` to the score of any other item ``j``.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from torch_geometric_cagcn import ops
from torch_geometric_cagcn.recommender.scorers.base import Cost, Scorer, Weights
from torch_geometric_cagcn.training.settings import setting

if TYPE_CHECKING:
    from torch import Tensor

    from torch_geometric_cagcn.recommender.model_file import Saved
    from torch_geometric_cagcn.recommender.tuning.budget import Degrees
    from torch_geometric_cagcn.recommender.tuning.settings import Settings
    from torch_geometric_cagcn.recommender.tuning.workspace import Workspace
    from torch_geometric_cagcn.recommender.users import Users

# A search that is free to leave it out does so above this many users and items.
_MAX_OPTIONAL_SIZE = 7000


@dataclass(frozen=True, kw_only=True)
class EaseSettings:
    ease_share: float = setting(
        0.0,
        "The item model's share against paths and embeddings.",
        within="share",
        grid=(0.0, 0.15, 0.3, 0.5, 0.7, 0.85),
    )
    ease_ridge: float = setting(
        100.0,
        "The item model's ridge, for an item of average degree.",
        within="positive",
        grid=(3.0, 6.0, 12.0, 25.0, 50.0, 100.0, 200.0, 400.0, 800.0, 1600.0, 3200.0),
    )
    ease_ridge_power: float = setting(
        0.5,
        "An item's ridge grows with its degree to this power.",
        within="real",
        grid=(0.0, 0.5, 1.0),
    )
    ease_activity: float = setting(
        0.5,
        "A user's weight in the item model falls with their degree to this power.",
        within="real",
        grid=(0.0, 0.5, 1.0),
    )
    ease_popularity: float = setting(
        0.0,
        "The power of the item's degree in the item model's score.",
        within="real",
        grid=tuple(step / 10 for step in range(-5, 6)),
    )


@dataclass(frozen=True, eq=False)
class EaseScorer(Scorer):
    inverse: "ops.RidgeInverse"
    factor: "Tensor"  # For each item: its popularity boost over -P[j, j].
    diagonal: "Tensor"

    name = "ease"
    share_setting = "ease_share"
    searched = ("ease_ridge", "ease_ridge_power", "ease_activity")
    refined = "ease_popularity"
    memory_cure = "choose a preset other than 'ease'"
    is_weighted_sum = True

    @classmethod
    def fit(cls, work: "Workspace", settings: "Settings", weights: Weights) -> Self:
        def invert() -> tuple[ops.RidgeInverse, "Tensor"]:
            users, items = work.graph.degree, work.graph.transposed[0].degree
            weight = _relative(users, -settings.ease_activity, users)
            ridge = _relative(items, settings.ease_ridge_power, items > 0)
            inverse = ops.RidgeInverse.of(
                work.graph, weight, ridge * settings.ease_ridge
            )
            return inverse, inverse.diagonal()

        inverse, diagonal = work.cached(cls.name, cls.fit_key(settings), invert)
        boost = ops.popularity_boost(work.graph, settings.ease_popularity)
        return cls(inverse, -boost / diagonal, diagonal)

    @classmethod
    def load(cls, saved: "Saved", settings: "Settings") -> Self:
        graph = saved.graph
        ridge, factor, diagonal = (
            saved(f"ease_{name}", graph.num_cols)
            for name in ("ridge", "factor", "diagonal")
        )
        if (ridge <= 0).any():
            raise ValueError("'ease_ridge' is not above 0")
        size = min(graph.num_rows, graph.num_cols)
        inverse = ops.RidgeInverse(graph, ridge, saved("ease_inverse", size, size))
        return cls(inverse, factor, diagonal)

    def tensors(self) -> dict[str, "Tensor | None"]:
        return {
            "ease_inverse": self.inverse.dense,
            "ease_ridge": self.inverse.ridge,
            "ease_factor": self.factor,
            "ease_diagonal": self.diagonal,
        }

    def scores(self, users: "Users", out: "Tensor") -> "Tensor":
        history, weight = users.history, users.weight
        weight = out.new_ones(len(history.col)) if weight is None else weight
        self.inverse.left_product(ops.Matrix(history, weight), out)
        # An item adds nothing to its own score.
        out[history.row, history.col] -= weight * self.diagonal[history.col]
        return out.mul_(self.factor)

    def contributions(self, user: "Users", item: int) -> "Tensor":
        items = user.history.col
        return self.inverse.row(item)[items] * self.factor[item] * (items != item)

    @classmethod
    def cost(cls, degrees: "Degrees", settings: "Settings") -> Cost:
        size = min(degrees.num_users, degrees.num_items)
        steps = size * min(degrees.num_edges / degrees.num_users, size) / 8
        if size < degrees.num_items:
            steps = (size**2 + 4 * degrees.num_edges) / 16
        return Cost(size**3 / 60, steps + degrees.num_items, memory=16 * size**2)

    @classmethod
    def within_budget(cls, degrees: "Degrees", settings: "Settings") -> "Settings":
        if min(degrees.num_users, degrees.num_items) > _MAX_OPTIONAL_SIZE:
            return settings.fixing("ease_share", 0.0)
        return settings


def _relative(degree: "Tensor", power: float, counts: "Tensor") -> "Tensor":
    """The degrees to a power, over their mean weighted by ``counts``."""
    values = degree.clamp(min=1).float().pow(power)
    return values * (counts.sum() / (values * counts).sum())
