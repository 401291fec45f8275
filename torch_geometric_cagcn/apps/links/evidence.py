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
from torch_geometric_cagcn.utils.relations import EdgeType
from torch_geometric_cagcn.utils.stores import (
    edge_attributes,
    edges_of,
    has_matrix,
    size_of,
    weighted_edges_of,
)


def has_attributes(data: Any, relation: LinkRelation) -> bool:
    own = any(map(_has_x, relation.node_stores(data)))
    return own or any(_outer_relations(data, relation))


def attributes(data: Any, relation: LinkRelation) -> Iterator[Attributes]:
    """The ``x`` of the relation's nodes. A node's neighbours of a third type count as
    its words, and their mean ``x`` as further features.
    """
    stores = relation.node_stores(data)
    for store, first, count in zip(
        stores, (0, relation.offset), relation.size, strict=False
    ):
        if _has_x(store):
            yield checked_attributes(store.x, first, count)
    for key, end in _outer_relations(data, relation):
        edges, size = edges_of(data[key]).cpu(), size_of(data, key)
        if end == 1:
            edges, size = edges.flip(0), size[::-1]
        first = _first_number(relation, key[2 * end])
        pattern = Csr.from_edges(edges, size)[0]
        ones = Matrix(pattern, torch.ones(len(pattern.col), dtype=torch.float32))
        nodes = pattern.degree.nonzero()[:, 0]
        yield Attributes(first + nodes, to_scipy(ones.select(nodes)))
        if _has_x(outer := data[key[2 - 2 * end]]):
            known, rows = checked_attributes(outer.x, 0, size[1])
            mean = to_scipy(normalize_rows(ones).select(nodes))[:, known.numpy()]
            yield Attributes(first + nodes, mean @ rows)


def inner_relations(data: Any, relation: LinkRelation) -> dict[str, LinkGraph]:
    """By name, the other relations among the same nodes, without their direction."""
    found, possible = {}, PossiblePairs.all(relation.num_nodes)
    for key in _other_relations(data, relation):
        if set(key[::2]) <= set((relation.edge_type or ())[::2]):
            own = LinkRelation(key, size_of(data, key))
            edges = own.numbered(f"edge_index of {key}", edges_of(data[key]))
            edges[1] -= own.offset
            first: Tensor = torch.tensor(
                [[_first_number(relation, kind)] for kind in key[::2]]
            )
            found["_".join(key)] = LinkGraph.of(
                possible, edges + first, edge_time(data[key])
            )
    return dict(sorted(found.items()))


def warn_of_unused(data: Any, relation: LinkRelation) -> None:
    """Names the edge attributes that no feature reads, in any relation."""
    own = relation.edge_type
    has_times = edge_time(relation.store(data)) is not None
    unused: dict[str, str] = {}
    for key in [own, *_stored_relations(data)] if own else [None]:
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


def _outer_relations(
    data: Any, relation: LinkRelation
) -> Iterator[tuple[EdgeType, int]]:
    """The relations with a third type, and which of their ends is the relation's."""
    for key in _other_relations(data, relation):
        is_ours = [kind in (relation.edge_type or ())[::2] for kind in key[::2]]
        if sum(is_ours) == 1 and edges_of(data[key]).numel():
            yield key, is_ours.index(True)


def _other_relations(data: Any, relation: LinkRelation) -> list[EdgeType]:
    """Those that are no copy or mirror of the relation itself, or of each other."""
    if (own := relation.edge_type) is None:
        return []
    stored = _stored_relations(data)
    kept, mirrored = {own: _pairs(data, own)}, set()
    for key in sorted(stored, key=lambda key: key[1].startswith("rev_")):
        pairs = _pairs(data, key)
        same = [
            each
            for each in kept
            if _ends(each) == _ends(key) and kept[each].equal(pairs)
        ]
        if same and key != own:
            mirrored.add(same[0])
        elif key != own:
            kept[key] = pairs
    edges = kept.pop(own)
    for key, pairs in kept.items():
        is_opposite = (
            key[::2] == own[::-2] and key not in mirrored and own not in mirrored
        )
        is_own_mirror = key[0] == key[2] and LinkRelation(
            key, size_of(data, key)
        ).is_symmetric(data)
        if (
            is_opposite
            and not is_own_mirror
            and len(edges)
            and find_keys(pairs, edges)[1].all()
        ):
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
