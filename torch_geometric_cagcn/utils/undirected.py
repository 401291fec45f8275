"""Simple undirected graphs for link prediction, and the keys of their node pairs."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index
from torch_geometric_cagcn.utils.stores import edges_of


def undirected_graph(data: Any) -> Csr:
    """The distinct edges of ``data`` without its self-loops, on the CPU."""
    check_homogeneous(data)
    edges, size = edges_of(data).cpu(), (data.num_nodes, data.num_nodes)
    graph = Csr.from_edges(edges, size)[0]
    if not is_symmetric(graph):
        raise InputError(
            "Link prediction needs an undirected graph, but some edges have no "
            "reverse. If the graph is directed, apply 'T.ToUndirected()' before any "
            "split. Give 'RandomLinkSplit' the argument 'is_undirected=True', or it "
            "holds out one direction of an edge and leaks it through the other"
        )
    # A new object, so that the transpose above does not stay in memory.
    return graph.where(graph.row != graph.col)


def is_symmetric(graph: Csr) -> bool:
    return graph.equal(graph.transposed[0])


def check_homogeneous(data: Any) -> None:
    if isinstance(data, HeteroData):
        raise InputError(
            "Expected a 'Data', with one kind of node; call 'to_homogeneous()', or for "
            "users and items use 'Recommender' and 'AddCIRFeatures'"
        )
    if not isinstance(data, Data):
        raise InputError(f"Expected a 'Data' (got {type(data).__name__!r})")


def checked_pairs(name: str, pairs: Any, num_nodes: int) -> Tensor:
    """Checks the node pairs, and returns them as int64 on the CPU."""
    pairs = torch.as_tensor(pairs).as_subclass(Tensor)
    check_edge_index(pairs, (num_nodes, num_nodes), name)
    return pairs.cpu().long()


def pair_keys(pairs: Tensor, num_nodes: int) -> Tensor:
    """An integer key for each pair, which is the same for its reverse."""
    return torch.minimum(*pairs) * num_nodes + torch.maximum(*pairs)


def pairs_of_keys(keys: Tensor, num_nodes: int) -> Tensor:
    return torch.stack([keys // num_nodes, keys % num_nodes])


def edge_keys(graph: Csr) -> Tensor:
    """The sorted keys of the undirected edges."""
    row = graph.row
    is_upper = row < graph.col
    return row[is_upper] * graph.num_cols + graph.col[is_upper]


def graph_of_keys(keys: Tensor, num_nodes: int) -> Csr:
    pairs = pairs_of_keys(keys, num_nodes).int()
    both = torch.cat([pairs, pairs.flip(0)], dim=1)
    return Csr.from_edges(both, (num_nodes, num_nodes))[0]
