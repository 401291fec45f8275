"""Scores items by the similarity of their content to a user's items."""

from dataclasses import dataclass
from typing import Any, Self

from torch_geometric_cagcn.apps.neighbors.nearest_rows import largest_of_product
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

_COLD_BOOST = 3.0  # Makes up for the 0 that a cold item gets from other scorers.


@dataclass(frozen=True, eq=False)
class ContentScorer(NeighbourScorer):
    """Scores by the content similarity ``S``. The second stage also gets ``S @ T`` and
    ``T @ S.T``, where ``T`` holds the transitions or, without times, the co-occurrence.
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
            nearest = content.nearest
            return {
                "alike": content.similar,
                "alike_then_next": largest_of_product(nearest, step, width),
                "next_then_alike": largest_of_product(step, nearest.T, width),
            }

        tables = graph.cached("content", (), build)
        return cls(tables, _with_cold_boost(content.similar, graph), content)

    @classmethod
    def from_state(cls, graph: Graph, config: Any, state: SavedState) -> Self:
        tables = cls.saved_tables(graph, state)
        words, labels = (
            state.matrix(name, graph.pairs.num_cols) for name in ("words", "labels")
        )
        content = Content(tables["alike"], words, labels)
        return cls(tables, _with_cold_boost(content.similar, graph), content)

    def state_dict(self) -> Weights:
        state = super().state_dict() | matrix_state("words", self.content.words)
        return state | matrix_state("labels", self.content.labels)


def _with_cold_boost(similar: Matrix, graph: Graph) -> Matrix:
    is_warm = graph.pairs.transposed[0].degree > 0
    is_to_warm = is_warm[similar.pattern.col]
    value = similar.value.where(is_to_warm, _COLD_BOOST * similar.value)
    return Matrix(similar.pattern, value)


SCORER = ContentScorer
