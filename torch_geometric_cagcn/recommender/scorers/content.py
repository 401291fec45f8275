"""Scores from the items that are like a user's by their content."""

from dataclasses import dataclass
from typing import Any, Self

from torch_geometric_cagcn.ops.nearest_rows import (
    largest_entries,
    largest_of_product,
    with_unit_sums,
)
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.recommender.scorers.base import Weights
from torch_geometric_cagcn.recommender.scorers.graph import Content, Graph
from torch_geometric_cagcn.recommender.scorers.neighbours import (
    NeighbourScorer,
    had_together,
    table_width,
)
from torch_geometric_cagcn.recommender.scorers.order import followers

_CLOSEST = 20


@dataclass(frozen=True, eq=False)
class ContentScorer(NeighbourScorer):
    """The last two tables lead to what follows items like one's own, and to items like
    what follows one's own. Without times, what is had together takes that place.
    """

    TABLES = "alike", "alike_text", "alike_then_next", "next_then_alike"

    @classmethod
    def fit(cls, graph: Graph, config: Any, weights: Weights) -> Self:
        def build() -> dict[str, Matrix]:
            assert graph.content is not None
            is_timed, width = graph.log.time is not None, table_width(graph.log.size[1])
            step = followers(graph) if is_timed else had_together(graph.pairs)
            closest = closest_alike(graph.content)
            return graph.content | {
                "alike_then_next": largest_of_product(closest, step, width),
                "next_then_alike": largest_of_product(step, closest.T, width),
            }

        return cls(graph.cached("content", (), build))

    @property
    def content(self) -> Content:
        """The tables that do not depend on the log."""
        return {name: self.tables[name] for name in self.TABLES[:2]}


def closest_alike(content: Content) -> Matrix:
    """Each item's few nearest, with weights that add up to 1."""
    return with_unit_sums(largest_entries(content["alike"], _CLOSEST))
