"""A PyG graph as the gate sees it: users by items, and where their edges are stored."""

import copy
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.gate.inputs import Edges
from torch_geometric_cagcn.gate.network import INTO_ITEMS, INTO_USERS
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index
from torch_geometric_cagcn.ops.indexing import take
from torch_geometric_cagcn.ops.keys import entry_keys, find_keys
from torch_geometric_cagcn.utils.labels import positive_pairs
from torch_geometric_cagcn.utils.relations import (
    EdgeType,
    checked_relation,
    interaction_type,
)
from torch_geometric_cagcn.utils.stores import (
    check_one_graph,
    check_weight_shape,
    edges_of,
    has_weights,
    set_weights,
    size_of,
    weighted_edges_of,
)

# The `node_type` of the users and that of the items, in a `Data` that holds both.
NodeTypes = tuple[int, int]


class Direction(NamedTuple):
    """A relation to weight, or with no ``key`` the edges of a ``Data``."""

    key: EdgeType | None
    # Each edge's position in the network's flattened output. The position after the
    # last stands for an edge that is not gated.
    place: Tensor


@dataclass(frozen=True, eq=False)
class GateGraph:
    """``users`` and ``items`` list the nodes of a ``Data`` that holds both."""

    data: Data | HeteroData
    edges: Edges
    directions: list[Direction]
    node_types: NodeTypes | None = None
    users: Tensor | None = None
    items: Tensor | None = None

    @classmethod
    def of(
        cls,
        data: Data | HeteroData,
        edge_type: EdgeType | None,
        node_types: NodeTypes | None = None,
        self_loops: bool = True,
    ) -> Self:
        """Without ``self_loops``, those of the graph are neither counted nor gated."""
        check_one_graph(data, "gate")
        if isinstance(data, Data) and node_types is not None:
            return cls._of_two_types(data, node_types)
        key = None if isinstance(data, Data) else interaction_type(data, edge_type)
        _, edges, size, homogeneous, reverse, mirrored = checked_relation(data, key)
        if not homogeneous and reverse is None:
            raise InputError(
                f"{key} has no reverse relation, so nothing would reach the users; "
                "apply 'T.ToUndirected()' before the gate"
            )
        is_gated = (edges[0] != edges[1]) | (self_loops or not homogeneous)
        pairs, place = _pairs_and_places(edges, is_gated, size, INTO_ITEMS)
        directions = [Direction(key, place)]
        if not homogeneous:
            directions.append(Direction(reverse, place[mirrored] + INTO_USERS))
        return cls(data, Edges(pairs, homogeneous), directions)

    @classmethod
    def _of_two_types(cls, data: Data, node_types: NodeTypes) -> Self:
        edges, node_type = edges_of(data), node_type_of(data)
        check_edge_index(edges, size_of(data, None))
        if node_type is None:
            raise InputError(
                "The gate was fitted on a graph of users and items, and this one has "
                "one kind of node; give it a 'node_type', or fit another gate on it"
            )
        users, items = ((node_type == each).nonzero()[:, 0] for each in node_types)
        pairs, is_gated, is_into_item = _between(edges, users, items, len(node_type))
        column = torch.where(is_into_item, INTO_ITEMS, INTO_USERS)
        pattern, place = _pairs_and_places(
            pairs, is_gated, (len(users), len(items)), column
        )
        if len(place[is_gated].unique()) < 2 * len(pattern.col):
            raise InputError(
                "The gate needs each edge between a user and an item in both "
                "directions; apply 'T.ToUndirected()' first"
            )
        return cls(
            data, Edges(pattern), [Direction(None, place)], node_types, users, items
        )

    @property
    def relation(self) -> tuple:
        """What is gated: an edge type, two node types, or with ``()`` all edges."""
        return self.directions[0].key or self.node_types or ()

    def held_out(self) -> Csr:
        """The positive labelled pairs that are no edges, as users by items."""
        seen, key = self.edges.pairs, self.directions[0].key
        pairs = _positive_pairs(_store(self.data, key)).to(seen.col.device)
        check_edge_index(pairs, size_of(self.data, key), "edge_label_index")
        if self.users is not None and self.items is not None:
            pairs, is_between, _ = _between(
                pairs, self.users, self.items, self.data.num_nodes
            )
            pairs = pairs[:, is_between]
        elif self.edges.homogeneous:
            pairs = pairs[:, pairs[0] != pairs[1]]
            pairs = torch.cat([pairs, pairs.flip(0)], dim=1)
        labelled = Csr.from_edges(pairs, (seen.num_rows, seen.num_cols))[0]
        is_edge = find_keys(entry_keys(seen), entry_keys(labelled))[1]
        if len(is_edge) and is_edge.all():
            raise InputError(
                "All labelled pairs are edges of the graph, so the model has seen "
                "them; fit the gate on the validation part of the split"
            )
        return labelled.where(~is_edge)

    def replaced(self, weights: Tensor) -> Data | HeteroData:
        """The graph with these weights, of shape ``[pairs, 2]``."""
        data = copy.copy(self.data)
        for key, place in self.directions:
            # The copies of a repeated edge share its weight.
            weight = take(weights.flatten(), place) / place.bincount()[place]
            weight = weight.to(torch.get_default_dtype())
            set_weights(_store(data, key), weight, size_of(data, key), add_copies=True)
        return data

    def multiplied(self, factors: Tensor) -> Data | HeteroData:
        """The graph with its weights, which are 1 if it has none, times ``factors``."""
        data = copy.copy(self.data)
        factors = torch.cat([factors.flatten(), factors.new_ones(1)])
        for key, place in self.directions:
            store = _store(data, key)
            edges, weight = weighted_edges_of(store)
            check_weight_shape(weight, edges)
            dtype = torch.get_default_dtype()
            if weight is not None and weight.is_floating_point():
                dtype = weight.dtype
            gated = take(factors, place).to(dtype) * (1 if weight is None else weight)
            set_weights(store, gated, size_of(data, key), add_copies=True)
        return data

    def has_weights(self) -> bool:
        return any(has_weights(_store(self.data, key)) for key, _ in self.directions)


def node_type_of(data: Data) -> Tensor | None:
    """The graph's ``node_type``. Without one, 0 for the first nodes and 1 for the rest,
    if every edge joins the two, as in PyG's examples of ``LightGCN``.
    """
    if "node_type" in data:
        return data.node_type
    edges = edges_of(data)
    low, high = edges[:, edges[0] != edges[1]].sort(dim=0).values
    if not len(low) or low.max() >= high.min():
        return None
    return (torch.arange(data.num_nodes, device=edges.device) > low.max()).long()


def labelled_node_types(
    data: Data | HeteroData, edge_type: EdgeType | None
) -> NodeTypes | None:
    """The two types of a ``Data`` that its held-out pairs lead from and to."""
    node_type = node_type_of(data) if isinstance(data, Data) else None
    if node_type is None:
        return None
    names = getattr(data, "_node_type_names", [])  # From `to_homogeneous`.
    if edge_type is not None and {edge_type[0], edge_type[2]} <= set(names):
        source, target = names.index(edge_type[0]), names.index(edge_type[2])
    else:
        pairs = _positive_pairs(data).to(node_type.device)
        check_edge_index(pairs, size_of(data, None), "edge_label_index")
        kinds = Counter(map(tuple, node_type[pairs].T.tolist()))
        source, target = max(kinds, key=kinds.__getitem__, default=(0, 0))
        # An undirected split lists the lower node first, whatever it is.
        if names and names[target] == "user":
            source, target = target, source
    return None if source == target else (source, target)


def _store(data: Data | HeteroData, key: EdgeType | None) -> Any:
    return data if key is None else data[key]


def _positive_pairs(store: Any) -> Tensor:
    pairs = positive_pairs(store)
    if pairs is None:
        raise InputError(
            "A gate is fitted to a model on pairs that the model has not seen; pass a "
            "graph with those in 'edge_label_index', as 'RandomLinkSplit' gives it"
        )
    return pairs


def _between(
    edges: Tensor, users: Tensor, items: Tensor, num_nodes: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Each edge as a position in ``users`` and one in ``items``; whether it joins a
    user and an item at all; and whether it starts at the user.
    """
    position = users.new_full((2, num_nodes), -1)
    for side, nodes in enumerate((users, items)):
        position[side, nodes] = torch.arange(len(nodes), device=nodes.device)
    is_from_user = position[0, edges[0]] >= 0
    pairs = position.gather(1, edges.where(is_from_user, edges.flip(0)).long())
    return pairs, (pairs >= 0).all(0), is_from_user


def _pairs_and_places(
    pairs: Tensor, is_gated: Tensor, size: tuple[int, int], column: Tensor | int
) -> tuple[Csr, Tensor]:
    pattern, slot = Csr.from_edges(pairs[:, is_gated], size)
    place = slot.new_zeros(len(is_gated))
    place[is_gated] = 2 * slot
    return pattern, (place + column).where(is_gated, 2 * len(pattern.col))
