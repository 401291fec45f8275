"""A ridge regression of each node's links on all other nodes', for small dense graphs.

It is EASE (Steck, WWW 2019) on the adjacency matrix. A second round takes the first
one's surest new links for edges, since missing links come in blocks.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.apps.neighbors.ridge import RidgeInverse
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import top_scores
from torch_geometric_cagcn.utils.link_graph import LinkGraph

MAX_NODES = 8192  # It holds a few dense matrices, and its time is cubic.
_RIDGE_PER_DEGREE = 2.0
_SURE = 0.45


@dataclass(frozen=True, eq=False)
class Ridge:
    """It is solved when first asked, so a file needs only the graph."""

    NAME: ClassVar = "ridge"
    COLUMNS: ClassVar = tuple(
        f"{which}_ridge_{round}" for round in (1, 2) for which in ("lower", "higher")
    )

    graph: Csr

    @classmethod
    def of(cls, edges: LinkGraph, generator: Generator, progress: bool) -> Self:
        return cls(edges.undirected)

    def on(self, edges: LinkGraph) -> Self:
        if edges.possible.num_nodes > 2 * MAX_NODES:
            raise InputError(
                "The graph has outgrown the predictor's ridge; fit it again"
            )
        return type(self)(edges.undirected)

    def features(self, pairs: Tensor) -> Tensor:
        """Of each round, the lower and the higher of a pair's two predictions."""
        source, target = pairs
        both = (
            torch.stack([each[source, target], each[target, source]], dim=-1)
            for each in self._rounds
        )
        return torch.cat([each.sort().values for each in both], dim=-1)

    def top(self, sources: Tensor, k: int, hidden: Csr, nodes: Tensor | None) -> Tensor:
        scores = self._rounds[1]
        return top_scores(scores[sources] + scores.T[sources], k, hidden, nodes)[0]

    @cached_property
    def _rounds(self) -> tuple[Tensor, Tensor]:
        graph = self.graph
        degree = graph.degree.clamp(min=1).float()
        first = _predictions(graph, degree)
        is_edge = (first + first.T > 2 * _SURE).fill_diagonal_(False)
        is_edge[graph.row, graph.col] = True
        completed = Csr.from_edges(is_edge.nonzero().T, (len(degree), len(degree)))[0]
        return first, _predictions(completed, degree)


def _predictions(graph: Csr, degree: Tensor) -> Tensor:
    """Rows of high degree count less, and such columns get a stronger ridge."""
    inverse = RidgeInverse.of(
        graph, degree.mean() / degree, _RIDGE_PER_DEGREE * degree
    ).dense
    weights = inverse.div_(-inverse.diagonal()).fill_diagonal_(0)
    return Matrix(graph, weights.new_ones(len(graph.col))).matmul(weights)
