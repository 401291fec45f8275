"""The gate's input features for each edge."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.backend import as_precise
from torch_geometric_cagcn.ops.cir.features import COLUMNS, pair_features
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.indexing import sum_by

# All are logarithms. The means are those of the degrees of that end's neighbours.
DEGREE_INPUTS = (
    "user_degree",
    "item_degree",
    "user_geometric_mean",
    "item_geometric_mean",
    "user_harmonic_mean",
    "item_harmonic_mean",
)
INPUTS = {"cir": (*DEGREE_INPUTS, *COLUMNS), "degree": DEGREE_INPUTS}
CIR_FLOOR = 1e-3  # Added before the logarithm, since many edges close no cycle.
MAX_DEGREE = 2048  # An edge's CIR costs about its ends' degrees.


@dataclass(frozen=True, eq=False)
class Edges:
    """Users by items. In a ``homogeneous`` graph, which is symmetric, an edge's source
    takes the place of the user, and its target that of the item.
    """

    pairs: Csr
    homogeneous: bool = False

    def where(self, is_kept: Tensor) -> Self:
        return type(self)(self.pairs.where(is_kept), self.homogeneous)

    @cached_property
    def hidden(self) -> Csr:
        """What no list may hold: a user's own items, and a node itself."""
        pairs = self.pairs
        if not self.homogeneous:
            return pairs
        nodes = torch.arange(pairs.num_rows, device=pairs.col.device)
        edges = torch.stack([torch.cat([end, nodes]) for end in (pairs.row, pairs.col)])
        return Csr.from_edges(edges, (pairs.num_rows, pairs.num_cols))[0]

    def degrees(self) -> tuple[Tensor, Tensor]:
        """The degrees of each edge's user and item."""
        pairs = self.pairs
        of_items = pairs.transposed[0].degree
        return pairs.degree.float()[pairs.row], of_items.float()[pairs.col]

    def degree_weights(self) -> Tensor:
        """LightGCN's weight of each edge."""
        user_degree, item_degree = self.degrees()
        return (user_degree * item_degree).rsqrt()

    def inputs(self, features: str, progress: bool = False) -> Tensor:
        """A row of ``INPUTS[features]`` for each edge."""
        pairs = self.pairs
        users, items = pairs.row, pairs.col.long()
        user_degree, item_degree = self.degrees()

        def mean_at(nodes: Tensor, values: Tensor) -> Tensor:
            totals = sum_by(
                nodes, as_precise(values), max(pairs.num_rows, pairs.num_cols)
            )
            return (totals[nodes] / nodes.bincount()[nodes]).float()

        columns = [
            user_degree.log(),
            item_degree.log(),
            mean_at(users, item_degree.log()),
            mean_at(items, user_degree.log()),
            -mean_at(users, 1 / item_degree).log(),
            -mean_at(items, 1 / user_degree).log(),
        ]
        degrees = torch.stack(columns, dim=1)
        if features == "degree":
            return degrees
        cir = pair_features(
            _thinned(pairs),
            torch.stack([users, items]),
            "jc",
            homogeneous=self.homogeneous,
            progress=progress,
        )
        return torch.cat([degrees, cir.add_(CIR_FLOOR).log_()], dim=1)


def _thinned(pairs: Csr) -> Csr:
    """The graph with at most ``MAX_DEGREE`` evenly spaced edges at each node."""

    def is_kept(graph: Csr) -> Tensor:
        place = torch.arange(len(graph.col), device=graph.col.device)
        place -= graph.ptr[graph.row]
        return place * MAX_DEGREE % graph.degree[graph.row] < MAX_DEGREE

    by_item, order = pairs.transposed
    if not len(order) or max(pairs.degree.max(), by_item.degree.max()) <= MAX_DEGREE:
        return pairs
    at_items = torch.empty_like(order, dtype=torch.bool)
    at_items[order] = is_kept(by_item)
    return pairs.where(is_kept(pairs) & at_items)
