"""Scores from the items that are like a user's by their content."""

from dataclasses import dataclass
from typing import Any, Self

from torch_geometric_cagcn.apps.neighbors.nearest_rows import (
    largest_entries,
    largest_of_product,
    with_unit_sums,
)
from torch_geometric_cagcn.apps.recommender.scorers.base import Weights
from torch_geometric_cagcn.apps.recommender.scorers.graph import Content, Graph
from torch_geometric_cagcn.apps.recommender.scorers.neighbours import (
    NeighbourScorer,
    cooccurrence,
    table_width,
)
from torch_geometric_cagcn.apps.recommender.scorers.order import transitions
from torch_geometric_cagcn.data.saved_state import SavedState, matrix_state
from torch_geometric_cagcn.ops.spmm import Matrix

_CLOSEST = 20
COLD_BOOST = 3.0  # No other scorer speaks for a cold item.


@dataclass(frozen=True, eq=False)
class ContentScorer(NeighbourScorer):
    """The last two tables lead to what follows items like one's own, and to items like
    what follows one's own. Without times, co-occurrence takes that place.
    """

    content: Content

    TABLES = "alike", "alike_then_next", "next_then_alike"

    @classmethod
    def fit(cls, graph: Graph, config: Any, weights: Weights) -> Self:
        content = graph.content
        assert content is not None

        def build() -> dict[str, Matrix]:
            is_timed, width = graph.log.time is not None, table_width(graph.log.size[1])
            step = transitions(graph) if is_timed else cooccurrence(graph.pairs)
            closest = nearest_by_content(content)
            return {
                "alike": content.alike,
                "alike_then_next": largest_of_product(closest, step, width),
                "next_then_alike": largest_of_product(step, closest.T, width),
            }

        tables = graph.cached("content", (), build)
        return cls(tables, _with_cold_boost(content.alike, graph), content)

    @classmethod
    def from_state(cls, graph: Graph, config: Any, state: SavedState) -> Self:
        tables = cls.saved_tables(graph, state)
        words, labels = (
            state.matrix(name, graph.pairs.num_cols) for name in ("words", "labels")
        )
        content = Content(tables["alike"], words, labels)
        return cls(tables, _with_cold_boost(content.alike, graph), content)

    def state_dict(self) -> Weights:
        state = super().state_dict() | matrix_state("words", self.content.words)
        return state | matrix_state("labels", self.content.labels)


def nearest_by_content(content: Content) -> Matrix:
    """Each item's few nearest, with weights that add up to 1."""
    return with_unit_sums(largest_entries(content.alike, _CLOSEST))


def _with_cold_boost(alike: Matrix, graph: Graph) -> Matrix:
    is_warm = graph.pairs.transposed[0].degree > 0
    value = alike.value.where(is_warm[alike.pattern.col], COLD_BOOST * alike.value)
    return Matrix(alike.pattern, value)


SCORER = ContentScorer
