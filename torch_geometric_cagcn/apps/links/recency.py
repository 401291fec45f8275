"""How recent the edges of a graph with times are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.indexing import sum_by
from torch_geometric_cagcn.ops.keys import entry_keys, find_keys
from torch_geometric_cagcn.utils.link_graph import LinkGraph

# An event's age is the share of all events that came later, so the unit of time and
# the quiet spells play no part.
HALF_LIVES = {"short": 0.004, "medium": 0.025, "long": 0.15}


@dataclass(frozen=True, eq=False)
class Recency:
    """Weights with a row for each entry of ``graph``, and a column for a half-life."""

    graph: Csr
    events: Tensor  # The sum over the pair's events.
    sent: Tensor  # The same over those from the entry's row to its column.
    first: Tensor  # Of the pair's first event.
    latest: Tensor

    @classmethod
    def of(cls, edges: LinkGraph) -> Self:
        assert edges.time is not None
        graph, time = edges.undirected, edges.time
        so_far = torch.searchsorted(time.sort().values, time, right=True)
        age = 1 - so_far.double() / len(time)
        weight = 0.5 ** (age[:, None] / age.new_tensor(list(HALF_LIVES.values())))
        entry = find_keys(entry_keys(graph), edges.events)[0]
        mirror = graph.transposed[1]

        def reduced(how: str, empty: float) -> Tensor:
            out = weight.new_full((len(graph.col), len(HALF_LIVES)), empty)
            return out.scatter_reduce_(0, entry[:, None].expand_as(weight), weight, how)

        sent, first, latest = reduced("sum", 0), reduced("amin", 1), reduced("amax", 0)
        first, latest = first.minimum(first[mirror]), latest.maximum(latest[mirror])
        return cls(graph, sent + sent[mirror], sent, first, latest.float())

    @cached_property
    def totals(self) -> dict[str, Tensor]:
        """Each node's sum of each kind of weight."""
        row, size = self.graph.row, self.graph.num_rows
        names = "events", "sent", "first"
        return {name: sum_by(row, getattr(self, name), size) for name in names}

    @cached_property
    def _keys(self) -> Tensor:
        return entry_keys(self.graph)

    def at(self, name: str, pairs: Tensor) -> Tensor:
        """The weights of the pairs, which are 0 for those that are no edge."""
        keys = pairs[0] * self.graph.num_rows + pairs[1]
        entry, is_edge = find_keys(self._keys, keys)
        out = self.events.new_zeros(len(keys), len(HALF_LIVES))
        out[is_edge] = getattr(self, name)[entry[is_edge]]
        return out

    def of_ends(self, name: str, pairs: Tensor) -> Tensor:
        """The ends' totals without their own edge, as ``[pairs, 2, half-lives]``."""
        own = torch.stack([self.at(name, pairs), self.at(name, pairs.flip(0))], dim=1)
        return (self.totals[name][pairs.T] - own).clamp(min=0).float()
