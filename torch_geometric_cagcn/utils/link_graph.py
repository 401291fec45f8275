"""The relation whose links are predicted, in one form for every kind of PyG graph."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.utils.possible_pairs import PossiblePairs
from torch_geometric_cagcn.utils.relations import (
    EdgeType,
    checked_relation,
    interaction_type,
    is_undirected,
    reverse_types,
)
from torch_geometric_cagcn.utils.stores import edges_of, graph_of_edges, size_of


@dataclass(frozen=True, eq=False)
class LinkRelation:
    """A ``Data``, or with an ``edge_type`` one relation of a ``HeteroData``.

    The nodes of two types are numbered together: the sources, and then the targets.
    """

    edge_type: EdgeType | None
    size: tuple[int, int]

    @classmethod
    def of(cls, data: Any, edge_type: EdgeType | None) -> Self:
        if isinstance(data, HeteroData):
            edge_type = interaction_type(
                data, _only_relation(data) if edge_type is None else edge_type
            )
        elif not isinstance(data, Data):
            raise InputError(
                f"Expected a 'Data' or 'HeteroData' (got {type(data).__name__!r}); "
                "events go in a 'Data' as 'edge_index' and 'time'"
            )
        elif edge_type is not None:
            raise InputError(
                f"A 'Data' has no relation {edge_type}; pass the 'HeteroData'"
            )
        return cls(edge_type, size_of(data, edge_type))

    @property
    def has_two_types(self) -> bool:
        return self.edge_type is not None and self.edge_type[0] != self.edge_type[2]

    @property
    def offset(self) -> int:
        """The number of the first target."""
        return self.size[0] if self.has_two_types else 0

    @property
    def num_nodes(self) -> int:
        return self.offset + self.size[1]

    def store(self, data: Any) -> Any:
        return data if self.edge_type is None else data[self.edge_type]

    def node_stores(self, data: Any) -> list[Any]:
        if self.edge_type is None:
            return [data]
        return [data[kind] for kind in dict.fromkeys(self.edge_type[::2])]

    def numbered(self, name: str, pairs: Any) -> Tensor:
        """Checks the caller's pairs, and returns them in our numbering on the CPU."""
        if isinstance(pairs, Data | HeteroData):
            raise InputError(f"{name!r} takes pairs; pass that attribute of the graph")
        pairs = torch.as_tensor(pairs).as_subclass(Tensor)
        check_edge_index(pairs, self.size, name)
        return pairs.cpu().long() + torch.tensor([[0], [self.offset]])

    def possible_pairs(
        self, data: Any, edges: Tensor, directed: bool, find_sides: bool = True
    ) -> PossiblePairs:
        """``edges`` are the known ones, in our numbering."""
        batch = torch.zeros(self.num_nodes, dtype=torch.long)
        own = edges - torch.tensor([[0], [self.offset]])
        own = own.to(getattr(self.node_stores(data)[0].get("batch"), "device", "cpu"))
        if graph_of_edges(data, self.edge_type, own) is not None:
            batch = torch.cat([store.batch.cpu() for store in self.node_stores(data)])
            batch = batch.unique(return_inverse=True)[1]
        if self.has_two_types:
            is_target = torch.arange(self.num_nodes) >= self.offset
            return PossiblePairs(
                is_target.long(), ~torch.eye(2, dtype=torch.bool), batch
            )
        edges = edges[:, edges[0] != edges[1]]
        if (node_type := self.node_stores(data)[0].get("node_type")) is not None:
            if not isinstance(node_type, Tensor) or node_type.shape != batch.shape:
                raise InputError(
                    "'node_type' must be a tensor with one number for each node"
                )
            node_type = node_type.cpu().unique(return_inverse=True)[1]
            return PossiblePairs.by_type(edges, node_type, batch, directed)
        sides = PossiblePairs.by_sides(edges, batch, directed) if find_sides else None
        return sides or replace(
            PossiblePairs.all(len(batch)), batch=batch, directed=directed
        )

    def is_used(self, data: Any, edges: Tensor) -> Tensor:
        """Whether each node has features, one of the ``edges``, or an edge of another
        relation. The others are gaps in the numbering, as far as can be told.
        """
        parts = []
        for store, count in zip(self.node_stores(data), self.size, strict=False):
            is_used = torch.full((count,), store.get("x") is not None)
            for key in data.edge_types if self.edge_type else ():
                for end, kind in enumerate(key[::2]):
                    if kind == store._key and len(data[key]):
                        is_used[edges_of(data[key])[end].cpu()] = True
            parts.append(is_used)
        return torch.cat(parts).index_fill_(0, edges.flatten(), True)

    def check_both_directions(self, data: Any, directed: bool) -> None:
        """A split that holds out one direction of an edge leaks it by the other."""
        if self.edge_type is not None and reverse_types(data, self.edge_type):
            checked_relation(data, self.edge_type)
        if not (self.has_two_types or directed):
            check_reverses(edges_of(self.store(data)), self.size)


@dataclass(frozen=True, eq=False)
class LinkGraph:
    """The sorted ``possible.keys`` of some edges, with no self-loop. With a ``time``
    for each, they are events, and may repeat.
    """

    possible: PossiblePairs
    events: Tensor
    time: Tensor | None = None

    @classmethod
    def of(
        cls, possible: PossiblePairs, edges: Tensor, time: Tensor | None = None
    ) -> Self:
        is_kept = edges[0] != edges[1]
        keys = possible.keys(edges[:, is_kept])
        if time is None:
            return cls(possible, keys.unique())
        time, order = time[is_kept].sort(stable=True)
        keys, order = keys[order].sort(stable=True)
        time = time[order]
        # An undirected event is listed once from each end.
        is_first = torch.ones_like(keys, dtype=torch.bool)
        is_first[1:] = (keys.diff() != 0) | (time.diff() != 0)
        return cls(possible, keys[is_first], time[is_first])

    def contains(self, pairs: Tensor) -> Tensor:
        return find_keys(self.keys, self.possible.keys(pairs))[1]

    def without(self, keys: Tensor) -> Self:
        return self.where(~find_keys(keys.sort().values, self.events)[1])

    def before(self, time: float) -> Self:
        return self if self.time is None else self.where(self.time < time)

    @cached_property
    def keys(self) -> Tensor:
        """Those of the distinct edges, sorted."""
        return self.events if self.time is None else self.events.unique_consecutive()

    @cached_property
    def undirected(self) -> Csr:
        """Each edge in both directions."""
        pairs = self.possible.pairs(self.keys).int()
        return self._matrix(torch.cat([pairs, pairs.flip(0)], dim=1))

    @cached_property
    def outgoing(self) -> Csr:
        """For each node, those that its edges lead to."""
        if not self.possible.directed:
            return self.undirected
        return self._matrix(self.possible.pairs(self.keys))

    def _matrix(self, pairs: Tensor) -> Csr:
        return Csr.from_edges(pairs, (self.possible.num_nodes,) * 2)[0]

    def where(self, is_kept: Tensor) -> Self:
        time = None if self.time is None else self.time[is_kept]
        return type(self)(self.possible, self.events[is_kept], time)


def check_reverses(edges: Tensor, size: tuple[int, int]) -> None:
    if not is_undirected(edges, size):
        raise InputError(
            "Some edges have no reverse. If the graph is directed, pass "
            "'directed=True'. If not, apply 'T.ToUndirected()' before any split, and "
            "give 'RandomLinkSplit' the argument 'is_undirected=True', or it holds out "
            "one direction of an edge and leaks it through the other"
        )


def edge_time(store: Any) -> Tensor | None:
    """The ``edge_time`` or ``time`` of each edge, as doubles on the CPU."""
    name = "edge_time" if "edge_time" in store else "time"
    time, count = store.get(name), edges_of(store).size(1)
    if time is None:
        return None
    if (
        name == "time"
        and isinstance(store, Data)
        and count != len(time) == store.num_nodes
    ):
        return None  # It is the nodes'.
    time = torch.as_tensor(time).detach().cpu().double().flatten()
    if len(time) != count or not time.isfinite().all():
        raise InputError(
            f"{name!r} must hold a finite number for each of the {count:,} edges; "
            "fill it in, or delete it"
        )
    return time


def _only_relation(data: HeteroData) -> EdgeType | None:
    """The relation of a graph that has only one, with or without its reverse."""
    first, *others = data.edge_types or [None]
    if (
        first
        and first[0] == first[2]
        and set(others) <= set(reverse_types(data, first))
    ):
        return first
    return None
