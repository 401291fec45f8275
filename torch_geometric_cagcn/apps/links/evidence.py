"""What a graph says about its nodes, apart from the relation that is predicted."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.links.content import Attributes, checked_attributes
from torch_geometric_cagcn.apps.neighbors.nearest_rows import normalize_rows, to_scipy
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.utils.link_graph import LinkGraph, LinkRelation, edge_time
from torch_geometric_cagcn.utils.possible_pairs import PossiblePairs
from torch_geometric_cagcn.utils.relations import EdgeType, is_undirected
from torch_geometric_cagcn.utils.stores import (
    edge_attributes,
    edges_of,
    has_matrix,
    size_of,
    weighted_edges_of,
)


class Evidence:
    """A relation's ``x``, and the other relations at its types.

    An inner relation stays among those types, and an outer one leads to a third.
    """

    def __init__(self, data: Any, relation: LinkRelation) -> None:
        self.data, self.relation = data, relation
        self.inner: list[EdgeType] = []
        self.outer: list[tuple[EdgeType, int]] = []  # With the end that is ours.
        if (own := relation.edge_type) is None:
            return
        for key in _other_relations(data, own):
            is_ours = [kind in _ends(own) for kind in key[::2]]
            if all(is_ours):
                self.inner.append(key)
            elif any(is_ours) and edges_of(data[key]).numel():
                self.outer.append((key, is_ours.index(True)))

    @property
    def has_attributes(self) -> bool:
        stores = self.relation.node_stores(self.data)
        return any(map(_has_x, stores)) or bool(self.outer)

    def attributes(self) -> Iterator[Attributes]:
        """The ``x`` of the relation's nodes. A node's neighbours of a third type count
        as its words, and their mean ``x`` as further features.
        """
        data, relation = self.data, self.relation
        stores, firsts = relation.node_stores(data), (0, relation.offset)
        for store, first, count in zip(stores, firsts, relation.size, strict=False):
            if _has_x(store):
                yield checked_attributes(store.x, first, count)
        for key, end in self.outer:
            edges, size = edges_of(data[key]).cpu(), size_of(data, key)
            ours, third = key[::2]
            if end == 1:
                edges, size, ours, third = edges.flip(0), size[::-1], third, ours
            first = _first_number(relation, ours)
            pattern = Csr.from_edges(edges, size)[0]
            ones = Matrix(pattern, torch.ones(len(pattern.col), dtype=torch.float32))
            nodes = pattern.degree.nonzero()[:, 0]
            yield Attributes(first + nodes, to_scipy(ones.select(nodes)))
            if _has_x(data[third]):
                known, rows = checked_attributes(data[third].x, 0, size[1])
                mean = to_scipy(normalize_rows(ones).select(nodes))[:, known.numpy()]
                yield Attributes(first + nodes, mean @ rows)

    def inner_graphs(self) -> dict[str, LinkGraph]:
        """The inner relations by name, without their direction."""
        found, possible = {}, PossiblePairs.all(self.relation.num_nodes)
        for key in self.inner:
            store, other = self.data[key], LinkRelation(key, size_of(self.data, key))
            edges = other.numbered(f"edge_index of {key}", edges_of(store))
            edges[0] += _first_number(self.relation, key[0])
            edges[1] += _first_number(self.relation, key[2]) - other.offset
            found["_".join(key)] = LinkGraph.of(possible, edges, edge_time(store))
        return dict(sorted(found.items()))


def warn_of_unused(data: Any, relation: LinkRelation) -> None:
    """Names the edge attributes that no feature reads, in any relation."""
    own = relation.edge_type
    has_times = edge_time(relation.store(data)) is not None
    unused: dict[str, str] = {}
    for key in dict.fromkeys([own, *_stored_relations(data)]) if own else [None]:
        store = data[key] if key else data.stores[0]
        is_inner = key is None or own is None or _ends(key) <= _ends(own)
        for name in _varying_attributes(store):
            if not (name in ("time", "edge_time") and is_inner and has_times):
                unused.setdefault(name, f"{name!r} of {key}" if key else repr(name))
    if unused:
        warn(
            f"Link features do not use {', '.join(unused.values())}: each edge counts "
            "alike. Store times as 'time' of the edges to predict, drop the edges that "
            "are too weak to count, and delete the rest"
        )


def _varying_attributes(store: Any) -> list[str]:
    values = {
        name: store[name]
        for name in edge_attributes(store)
        if "edge_label" not in name and name not in ("edge_type", "e_id")
    }
    values["edge_weight"] = weighted_edges_of(store)[1]
    return [
        name
        for name, each in values.items()
        if isinstance(each, Tensor)
        and each.layout == torch.strided
        and (each != each[:1]).any()
    ]


def _stored_relations(data: Any) -> list[EdgeType]:
    return [
        key
        for key in data.edge_types
        if "edge_index" in data[key] or has_matrix(data[key])
    ]


def _other_relations(data: Any, own: EdgeType) -> list[EdgeType]:
    """Those that are no copy or mirror of ``own``, or of each other."""
    others = [key for key in _stored_relations(data) if key != own]
    kept, mirrored = {own: _pairs(data, own)}, set()
    for key in sorted(others, key=lambda key: key[1].startswith("rev_")):
        pairs = _pairs(data, key)
        same = [
            each
            for each in kept
            if _ends(each) == _ends(key) and kept[each].equal(pairs)
        ]
        if same:
            mirrored.add(same[0])
        else:
            kept[key] = pairs
    edges = kept.pop(own)
    for key, pairs in kept.items():
        if key[::2] != own[::-2] or key in mirrored or own in mirrored:
            continue
        if key[0] == key[2] and is_undirected(edges_of(data[key]), size_of(data, key)):
            continue  # It is its own mirror.
        if len(edges) and find_keys(pairs, edges)[1].all():
            raise InputError(
                f"{key} holds the reverse of every edge of {own}, and more, so it may "
                "give away the held-out edges. Pass it to 'RandomLinkSplit' as "
                "'rev_edge_types' or, if it is other evidence, apply 'T.ToUndirected()'"
            )
    return list(kept)


def _ends(key: EdgeType) -> set[str]:
    return set(key[::2])


def _pairs(data: Any, key: EdgeType) -> Tensor:
    """A sorted key for each of a relation's pairs, which its mirror has too."""
    edges = edges_of(data[key]).cpu().long()
    if key[0] == key[2]:
        edges = edges.sort(dim=0).values
    first, second = edges.flip(0) if key[0] > key[2] else edges
    return (first << 32 | second).unique()


def _first_number(relation: LinkRelation, node_type: str) -> int:
    assert relation.edge_type is not None
    return 0 if node_type == relation.edge_type[0] else relation.offset


def _has_x(store: Any) -> bool:
    x = store.get("x")
    return x is not None and 0 not in getattr(x, "shape", ())
