"""Scores items by how often they follow a user's latest items in other histories."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.nearest_rows import (
    largest_of_product,
    normalize_rows,
)
from torch_geometric_cagcn.apps.recommender.scorers.base import Weights
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.neighbours import (
    NeighbourScorer,
    table_width,
)
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.pairs import sort_order
from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.spmm import Matrix

_WINDOW, _DECAY = 6, 0.7
_HALF_LIFE = 1.5  # An item's weight halves with each 1.5 items that follow it.


@dataclass(frozen=True, eq=False)
class OrderScorer(NeighbourScorer):
    """Scores by forward transitions. The second stage also gets the backward and the
    two-step ones.
    """

    TABLES = "follows", "precedes", "follows_twice"

    @classmethod
    def fit(cls, graph: Graph, config: Any, weights: Weights) -> Self:
        def build() -> dict[str, Matrix]:
            forward = transitions(graph)
            backward = transitions(graph, backward=True)
            width = table_width(graph.log.size[1])
            twice = largest_of_product(forward, normalize_rows(forward), width)
            return {"follows": forward, "precedes": backward, "follows_twice": twice}

        tables = graph.cached("order", (), build)
        return cls(tables, tables["follows"])

    @classmethod
    def from_state(cls, graph: Graph, config: Any, state: SavedState) -> Self:
        tables = cls.saved_tables(graph, state)
        return cls(tables, tables["follows"])

    def weights(self, users: Users) -> Tensor:
        if users.log.time is None:
            return super().weights(users)
        return users.log.recency_weights(_HALF_LIFE).to(users.row.device)


def transitions(graph: Graph, backward: bool = False) -> Matrix:
    """Entry ``(i, j)`` counts how often ``j`` comes within six rows after ``i``, with
    a decay for each row between them, over the square root of the degree of ``i``.
    Rows with equal times do not follow each other.
    """

    def build() -> Matrix:
        sequences = graph.cached("sequences", (), lambda: _sequences(graph.log))
        user, item, time = (each.to(graph.device) for each in sequences)
        if backward:
            user, item, time = user.flip(0), item.flip(0), time.flip(0)
        num_rows, num_items = len(item), graph.log.size[1]
        positions = torch.arange(num_rows, dtype=torch.int32, device=graph.device)
        next_item = item.new_zeros(num_rows, _WINDOW)
        weight = next_item.new_zeros(next_item.shape, dtype=torch.float32)
        for step in range(1, _WINDOW + 1):
            is_next = (user[step:] == user[:-step]) & (time[step:] != time[:-step])
            next_item[:-step, step - 1] = item[step:]
            weight[:-step, step - 1] = is_next * _DECAY ** (step - 1)
        ptr = torch.arange(num_rows + 1, device=graph.device) * _WINDOW
        successors = Matrix(Csr(ptr, next_item.flatten(), num_items), weight.flatten())

        order = item.argsort(stable=True)
        rows = Csr(
            pointers(item.bincount(minlength=num_items)), positions[order], num_rows
        )
        degree = graph.pairs.transposed[0].degree
        occurrences = Matrix(rows, degree.float().rsqrt()[item[order]])
        return largest_of_product(occurrences, successors, table_width(num_items))

    return graph.cached("transitions", backward, build)


def _sequences(log: Log) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's user, item and time, sorted by user and then by time."""
    assert log.time is not None
    user, item = log.row_index
    # A basket's items are shuffled, or those with low numbers would always come first.
    order = np.random.default_rng(0).permutation(len(item))
    order = order[log.time.numpy()[order].argsort(kind="stable")]
    order = order[sort_order(user.numpy()[order])]
    time = log.time[order]  # Not every device has float64, so its runs are numbered.
    runs = time.unique_consecutive(return_inverse=True)[1]
    return user[order].int(), item[order].int(), runs.int()


SCORER = OrderScorer
