"""Scores items by how often they share an order with a user's latest items."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.nearest_rows import (
    largest_entries,
    largest_of_product,
)
from torch_geometric_cagcn.apps.recommender.scorers.base import Weights
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.neighbours import (
    NeighbourScorer,
    table_width,
)
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.ops.indexing import sum_by
from torch_geometric_cagcn.ops.spmm import Matrix

_HALF_LIFE = 8  # An item's weight halves with each 8 items that follow it.
_RECENT = 0.25  # The half-life of an order, in `Log.time_scale`.
_MAX_ITEMS = 500  # Of an order, since its pairs are quadratic in them.


@dataclass(frozen=True, eq=False)
class BasketScorer(NeighbourScorer):
    """Scores by the cosines of items over orders, in which a large or an old order
    counts for less.
    """

    TABLES = ("together",)

    @classmethod
    def fit(cls, graph: Graph, config: Any, weights: Weights) -> Self:
        table = graph.cached("baskets", (), lambda: _together(graph))
        return cls({"together": table}, table)

    @classmethod
    def from_state(cls, graph: Graph, config: Any, state: SavedState) -> Self:
        tables = cls.saved_tables(graph, state)
        return cls(tables, tables["together"])

    def weights(self, users: Users) -> Tensor:
        if users.log.time is None:
            return super().weights(users)
        return users.log.recency_weights(_HALF_LIFE).to(users.row.device)


def _together(graph: Graph) -> Matrix:
    log, orders = graph.log, _orders(graph)
    weight = orders.pairs.degree.float().rsqrt()
    if orders.time is not None:
        age = (log.now - orders.user_last_time).clamp(min=0) / log.time_scale
        weight /= 1 + age.float() / _RECENT
    pairs, weight = orders.pairs.to(graph.device), weight.to(graph.device)
    value = weight[pairs.row]
    total = sum_by(pairs.col.long(), value, pairs.num_cols)
    unit = Matrix(pairs, (value / total[pairs.col]).sqrt())
    unit = largest_entries(unit, _MAX_ITEMS)
    return largest_of_product(unit.T, unit, table_width(pairs.num_cols))


def _orders(graph: Graph) -> Log:
    """A log with a user for each order. A row without one joins its user's other such
    rows of the same time.
    """
    log = graph.log
    assert log.feedback is not None
    user, item = log.row_index.numpy()
    rows = pd.DataFrame({"user": user, "item": item})
    rows["order"] = log.feedback.columns["order"]
    rows["time"] = np.nan if log.time is None else log.time.numpy()
    if (guests := graph.guests) is not None:
        # An item that a fold holds out as cold is held out here too.
        guests = guests[(log.popularity() > 0).numpy()[guests["item"]]]
        if log.time is not None:
            guests = guests.fillna(log.start)
        rows = pd.concat([rows, guests.assign(user=-1)], ignore_index=True)
    keys = [rows.user, rows.order, rows.time.where(rows.order == 0)]
    order = rows.groupby(keys, dropna=False).ngroup().to_numpy()
    time = None if log.time is None else rows.time.to_numpy()
    size = int(order.max()) + 1, log.size[1]
    return Log.of(order, rows["item"].to_numpy(), size, time)


SCORER = BasketScorer
