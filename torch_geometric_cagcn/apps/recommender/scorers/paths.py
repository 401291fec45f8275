"""Scores from the paths item - user - item, as in :class:`nn.PathScore`."""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from torch_geometric_cagcn.apps.recommender.ops.nearest_paths import NearestPaths
from torch_geometric_cagcn.apps.recommender.scorers.base import (
    Cost,
    Degrees,
    Lists,
    Scorer,
    ShortlistScorer,
    Weights,
)
from torch_geometric_cagcn.apps.recommender.scorers.gates import (
    gate_among,
    gate_weights,
    saved_gate,
)
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.config.scorers import (
    PathConfig,
)
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.gate.inputs import Edges
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.gate.paths import gated_paths
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.paths import Paths, popularity_boost


@dataclass(frozen=True, eq=False)
class PathScorer(Scorer):
    paths: Paths
    gate: GateNetwork | None = None

    @classmethod
    def variant(cls, config: PathConfig) -> type[Scorer]:
        return NearestPathScorer if config.num_neighbors else cls

    @classmethod
    def cost(cls, degrees: Degrees, settings: Settings) -> Cost:
        steps = degrees.three_step_paths / degrees.num_users + degrees.num_items
        if (
            settings.path_sharpen
        ):  # It crosses all edges twice, but for many users at once.
            steps += degrees.num_edges / 2
        return Cost(steps_per_user=steps)

    @classmethod
    def fit(cls, graph: Graph, config: PathConfig, weights: Weights) -> Self:
        gate = gate_among(weights, "cir")
        paths = graph.cached(
            "paths",
            replace(config, path_popularity=0.0),
            lambda: _all_paths(graph, config, gate).sharpened(config.path_sharpen),
        )
        return cls(
            paths.scaled(popularity_boost(graph.pairs, config.path_popularity)), gate
        )

    @classmethod
    def from_state(cls, graph: Graph, config: PathConfig, state: SavedState) -> Self:
        pairs, count = graph.pairs, len(graph.pairs.col)
        hops = state.floats("to_users", count), state.floats("to_items", count)
        paths = Paths.over(pairs, *hops)
        if config.path_sharpen:
            paths = replace(paths, feedback=state.floats("feedback", pairs.num_cols))
        return cls(paths, saved_gate(state, "cir"))

    def state_dict(self) -> Weights:
        paths = self.paths
        state = {"to_users": paths.to_users.value, "to_items": paths.to_items.value}
        if paths.feedback is not None:
            state["feedback"] = paths.feedback
        return state | gate_weights(self.gate)

    def scores(self, users: Users, out: Tensor) -> Tensor:
        return self.paths.from_items(users.history, out, users.weight)

    def contributions(self, user: Users, item: int) -> Tensor:
        return user.weighted(self.paths.to_item(item)[user.history.col])


@dataclass(frozen=True, eq=False)
class NearestPathScorer(ShortlistScorer):
    """Paths lead from an item only to its ``num_neighbors`` nearest."""

    paths: NearestPaths
    gate: GateNetwork | None = None

    @classmethod
    def cost(cls, degrees: Degrees, settings: Settings) -> Cost:
        count = settings.num_neighbors or 0
        steps = count * degrees.num_edges / degrees.num_users
        return Cost(degrees.two_step_paths, steps, 20 * count * degrees.num_items)

    @classmethod
    def fit(cls, graph: Graph, config: PathConfig, weights: Weights) -> Self:
        gate = gate_among(weights, "cir")

        def nearest() -> NearestPaths:
            assert config.num_neighbors
            paths = _all_paths(graph, config, gate)
            return NearestPaths.of(
                paths, config.num_neighbors, graph.progress, graph.cluster
            )

        paths = graph.cached("paths", replace(config, path_popularity=0.0), nearest)
        return cls(
            paths.scaled(popularity_boost(graph.pairs, config.path_popularity)), gate
        )

    @classmethod
    def from_state(cls, graph: Graph, config: PathConfig, state: SavedState) -> Self:
        num_items = graph.pairs.num_cols
        items = state.indices("neighbors", num_items, num_items, None)
        weights = state.floats("weights", *items.shape)
        if (weights < 0).any():  # It could overrun a kernel's buffer.
            raise ValueError("the paths' 'weights' have a negative value")
        return cls(NearestPaths(items, weights), saved_gate(state, "cir"))

    def state_dict(self) -> Weights:
        state = {"neighbors": self.paths.items, "weights": self.paths.value}
        return state | gate_weights(self.gate)

    def scores(self, users: Users, out: Tensor) -> Tensor:
        return self.paths.from_items(users.history, out, users.weight)

    def top_k(
        self, users: Users, k: int, hidden: Csr | None, items: Tensor | None
    ) -> Lists:
        return self.paths.top(users.history, users.weight, k, hidden, items)

    def scores_at(self, users: Users, items: Tensor) -> Tensor:
        return self.paths.at(users.history, users.weight, items)

    def contributions(self, user: Users, item: int) -> Tensor:
        return user.weighted(self.paths.to_item(item)[user.history.col])


def _all_paths(graph: Graph, config: PathConfig, gate: GateNetwork | None) -> Paths:
    if gate is not None:
        return gated_paths(gate.to(graph.pairs.col.device), Edges(graph.pairs))
    matrix = graph.fused(config, config.path_gamma, config.path_fusion)
    return Paths.along(graph.pairs, matrix.value, config.path_activity)


SCORER = PathScorer
