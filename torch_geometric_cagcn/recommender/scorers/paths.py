"""Scores from the paths item - user - item, as in :class:`nn.PathScore`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from torch_geometric_cagcn import ops
from torch_geometric_cagcn.recommender.scorers.base import Cost, Lists, Scorer, Weights
from torch_geometric_cagcn.recommender.scorers.propagation import FUSIONS, fusion_move
from torch_geometric_cagcn.training.settings import setting

if TYPE_CHECKING:
    from torch import Tensor

    from torch_geometric_cagcn.recommender.model_file import Saved
    from torch_geometric_cagcn.recommender.tuning.budget import Degrees
    from torch_geometric_cagcn.recommender.tuning.settings import Settings
    from torch_geometric_cagcn.recommender.tuning.workspace import Workspace
    from torch_geometric_cagcn.recommender.users import Users

_MAX_STEPS = 2e11  # To score every user.
_NEIGHBORS_AT_SCALE = 100


@dataclass(frozen=True, kw_only=True)
class PathSettings:
    blend: float = setting(
        0.0,
        "The paths' share against the embeddings: 0 embeddings alone, 1 paths alone.",
        within="share",
        grid=(0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0),
    )
    path_gamma: float = setting(
        1.0, "The weight of CIR in the path score.", grid=(0.0, 1.0, 3.0)
    )
    path_fusion: str = setting(
        "sum", "How the path score fuses CIR.", within=FUSIONS, grid=FUSIONS
    )
    path_popularity: float = setting(
        0.0,
        "The power of the item's degree in the path score.",
        within="real",
        grid=tuple(step / 10 for step in range(-6, 9)),
    )
    path_activity: float = setting(
        0.0,
        "The power of the middle user's degree in a path.",
        within="real",
        grid=(0.0, 0.3, 0.6),
    )
    path_sharpen: float = setting(
        0.0, "The share of a second round of paths to take off.", grid=(0.0, 0.8, 1.0)
    )


@dataclass(frozen=True, eq=False)
class PathScorer(Scorer):
    paths: "ops.Paths | ops.NearestPaths"

    name = "paths"
    share_setting = "blend"
    # Sharpening is last, since it slows every later trial.
    searched = ("metric", "path_gamma", "path_fusion", "path_activity", "path_sharpen")
    refined = "path_popularity"
    searched_again = ("path_gamma",)
    is_weighted_sum = True
    can_shortlist = True

    @classmethod
    def fit(cls, work: "Workspace", settings: "Settings", weights: Weights) -> Self:
        def unscaled() -> ops.Paths | ops.NearestPaths:
            matrix = work.fused(settings, settings.path_gamma, settings.path_fusion)
            paths = ops.Paths.along(work.graph, matrix.value, settings.path_activity)
            if settings.num_neighbors:
                return ops.NearestPaths.of(paths, settings.num_neighbors, work.progress)
            return paths.sharpened(settings.path_sharpen)

        key = cls.fit_key(settings) | {"num_neighbors": settings.num_neighbors}
        paths = work.cached(cls.name, key, unscaled)
        boost = ops.popularity_boost(work.graph, settings.path_popularity)
        return cls(paths.scaled(boost))

    @classmethod
    def load(cls, saved: "Saved", settings: "Settings") -> Self:
        graph = saved.graph
        if settings.num_neighbors:
            items = saved.items("path_neighbors", graph.num_cols, None)
            weights = saved("path_weights", *items.shape)
            if (weights < 0).any():  # It could overrun a kernel's buffer.
                raise ValueError("'path_weights' has a negative value")
            return cls(ops.NearestPaths(items, weights))
        hops = (saved(f"path_to_{end}", len(graph.col)) for end in ("users", "items"))
        paths = ops.Paths.over(graph, *hops)
        if settings.path_sharpen:
            paths = replace(paths, feedback=saved("path_feedback", graph.num_cols))
        return cls(paths)

    def tensors(self) -> dict[str, "Tensor | None"]:
        if isinstance(self.paths, ops.NearestPaths):
            return {
                "path_neighbors": self.paths.items,
                "path_weights": self.paths.value,
            }
        return {
            "path_to_users": self.paths.to_users.value,
            "path_to_items": self.paths.to_items.value,
            "path_feedback": self.paths.feedback,
        }

    def scores(self, users: "Users", out: "Tensor") -> "Tensor":
        return self.paths.from_items(users.history, out, users.weight)

    def top_k(
        self, users: "Users", k: int, hidden: "ops.Csr | None", items: "Tensor | None"
    ) -> Lists | None:
        if not isinstance(self.paths, ops.NearestPaths):
            return None
        return self.paths.top(users.history, users.weight, k, hidden, items)

    def scores_at(self, users: "Users", items: "Tensor") -> "Tensor":
        assert isinstance(self.paths, ops.NearestPaths)
        return self.paths.at(users.history, users.weight, items)

    def contributions(self, user: "Users", item: int) -> "Tensor":
        return self.paths.to_item(item)[user.history.col]

    @classmethod
    def key(cls, settings: "Settings") -> dict[str, Any]:
        key = super().key(settings)
        if not settings.path_gamma:
            del key["metric"]
        return key

    @classmethod
    def move(cls, settings: "Settings", name: str, value: Any) -> dict[str, Any]:
        return fusion_move(settings, name, value, "path_gamma", "path_fusion")

    @classmethod
    def cost(cls, degrees: "Degrees", settings: "Settings") -> Cost:
        if count := settings.num_neighbors:
            steps = count * degrees.num_edges / degrees.num_users
            return Cost(degrees.two_step_paths, steps, 20 * count * degrees.num_items)
        steps = degrees.three_step_paths / degrees.num_users + degrees.num_items
        # Sharpening crosses all edges twice for each user, but for many users at once.
        steps += degrees.num_edges / 2 if settings.path_sharpen else 0
        return Cost(steps_per_user=steps)

    @classmethod
    def within_budget(cls, degrees: "Degrees", settings: "Settings") -> "Settings":
        # A second stage makes up for most of what sharpening gains.
        limit = _MAX_STEPS / 100 if settings.rerank else _MAX_STEPS
        is_costly = degrees.num_users * degrees.num_edges / 2 > limit
        if is_costly or settings.num_neighbors:
            settings = settings.fixing("path_sharpen", 0.0)
        if settings.num_neighbors is not None:
            return settings
        plain = cls.cost(degrees, replace(settings, path_sharpen=0.0))
        is_slow = plain.steps_per_user * degrees.num_users > _MAX_STEPS
        is_free = settings.rerank or "blend" in settings.tune
        if (is_slow and is_free) or (degrees.is_large and settings.rerank):
            unsharpened = settings.fixing("path_sharpen", 0.0)
            if not unsharpened.path_sharpen:
                return replace(unsharpened, num_neighbors=_NEIGHBORS_AT_SCALE)
        return settings
