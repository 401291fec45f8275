"""The path score under a fitted gate, for a graph with two sides."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.gate.inputs import INPUTS, Edges
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.gate.paths import fit_to_paths, gated_paths
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.paths import Paths
from torch_geometric_cagcn.ops.topk import top_scores
from torch_geometric_cagcn.utils.link_graph import LinkGraph

_USERS_PER_BLOCK, _NUM_BEST = 128, 20


@dataclass(frozen=True, eq=False)
class GatedPaths:
    """An edge's end of the lower type takes the place of the user."""

    NAME: ClassVar = "gated paths"
    COLUMNS: ClassVar = ("gated_paths", "relative_gated_paths")

    edges: LinkGraph
    gate: GateNetwork

    @classmethod
    def of(cls, edges: LinkGraph, generator: Generator, progress: bool) -> Self:
        paths = cls(edges, GateNetwork(len(INPUTS["cir"])))
        fit_to_paths(
            paths.gate, paths._sides, "cir", generator.initial_seed(), progress
        )
        return paths

    def on(self, edges: LinkGraph) -> Self:
        return replace(self, edges=edges)

    def features(self, pairs: Tensor) -> Tensor:
        """The score, and the same over the mean of the user's best new items."""
        ends = pairs.flatten(1)
        node_type = self.edges.possible.node_type[ends]
        users, items = ends.where(node_type[0] <= node_type[1], ends.flip(0))
        users, row, counts = users.unique(return_inverse=True, return_counts=True)
        sizes = [int(each.sum()) for each in counts.split(_USERS_PER_BLOCK)]
        out = torch.empty(len(row), 2, dtype=torch.float32)
        for (scores, seen), own in zip(
            self._scores(users), row.argsort().split(sizes), strict=True
        ):
            place = row[own] % _USERS_PER_BLOCK
            score = scores[place, items[own]]
            best = top_scores(scores, _NUM_BEST, seen)[1].clamp(min=0).mean(1)[place]
            out[own] = torch.stack([score, score / best.where(best > 0, 1)], dim=1)
        return out.view(*pairs.shape[1:], 2)

    def top(self, sources: Tensor, k: int, hidden: Csr, nodes: Tensor | None) -> Tensor:
        """Only users get a list."""
        found = sources.new_full((len(sources), k), -1)
        rows = self._sides.pairs.degree[sources].nonzero()[:, 0]
        blocks = zip(
            self._scores(sources[rows]), rows.split(_USERS_PER_BLOCK), strict=True
        )
        for (scores, seen), own in blocks:
            found[own] = top_scores(scores, k, seen, nodes)[0]
        return found

    def _scores(self, users: Tensor) -> Iterator[tuple[Tensor, Csr]]:
        """For each block of users, the scores of all nodes, and the users' items."""
        buffer = torch.empty(
            _USERS_PER_BLOCK, self.edges.possible.num_nodes, dtype=torch.float32
        )
        for block in users.split(_USERS_PER_BLOCK):
            seen = self._sides.pairs.select(block)[0]
            yield self._paths.from_items(seen, buffer[: len(block)]), seen

    @cached_property
    def _sides(self) -> Edges:
        graph, node_type = self.edges.undirected, self.edges.possible.node_type
        return Edges(graph.where(node_type[graph.row] < node_type[graph.col]))

    @cached_property
    def _paths(self) -> Paths:
        return gated_paths(self.gate, self._sides)
