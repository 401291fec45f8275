"""The edges of a PyG graph or relation, held as ``edge_index`` or as ``adj_t``."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import SparseTensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.utils.relations import EdgeType


def check_one_graph(data: Any, transform: str) -> None:
    """``transform`` is how the error's example spells the caller."""
    if not isinstance(data, Data | HeteroData):
        raise InputError(
            f"Expected a 'Data' or 'HeteroData' (got {type(data).__name__!r}); "
            f"'T.Compose([{transform}])' takes several graphs at once"
        )


def is_sparse(graph: Any) -> bool:
    if isinstance(graph, Tensor):
        return graph.layout != torch.strided
    return isinstance(graph, SparseTensor)


def has_matrix(store: Any) -> bool:
    return "adj_t" in store and is_sparse(store["adj_t"])


def edges_of(store: Any) -> Tensor:
    """The edges, as a plain tensor of shape ``[2, num_edges]``."""
    if "edge_index" not in store and has_matrix(store):
        return entries_of(store["adj_t"])[0]
    edge_index = getattr(store, "edge_index", None)
    if edge_index is None:
        raise InputError("The graph has no edges; set its 'edge_index'")
    return edge_index.as_tensor() if hasattr(edge_index, "as_tensor") else edge_index


def size_of(data: HeteroData, edge_type: EdgeType) -> tuple[int, int]:
    """The numbers of source and target nodes; if not stored, as the edges imply."""

    def count(node_type: str) -> int:
        known = data[node_type].num_nodes if node_type in data.node_types else None
        if known is not None:
            return int(known)
        sides = [side for side, end in enumerate(edge_type[::2]) if end == node_type]
        ends = edges_of(data[edge_type])[sides]
        return int(ends.max()) + 1 if ends.numel() else 0

    return count(edge_type[0]), count(edge_type[2])


def edge_attributes(store: Any) -> list[str]:
    """The names of all that PyG takes for an edge attribute, but for the edges."""
    # `store.edge_attrs()` fails on a torch sparse matrix.
    names = [name for name in store if name not in ("edge_index", "adj_t", "adj")]
    return [name for name in names if store.is_edge_attr(name)]


def entries_of(adj_t: Any) -> tuple[Tensor, Tensor | None]:
    """A sparse matrix's edges, sorted by target and then by source, and its values."""
    if isinstance(adj_t, Tensor):
        coo = adj_t.to_sparse_coo().coalesce()
        (target, source), values = coo.indices(), coo.values()
    else:
        target, source, values = adj_t.coo()
    return torch.stack([source, target]), values


def has_weighted_matrix(store: Any) -> bool:
    """Whether it has an ``adj_t`` whose values are not all 1."""
    values = entries_of(store["adj_t"])[1] if has_matrix(store) else None
    return values is not None and bool((values != 1).any())


def with_values(adj_t: Any, edges: Tensor, values: Tensor) -> Any:
    """``adj_t`` with a new value for each of its ``edges``."""
    if isinstance(adj_t, SparseTensor):
        return adj_t.set_value(values, layout="coo")
    return _torch_matrix(edges, values, adj_t.shape[:2], adj_t.layout)


def matrix_like(adj_t: Any, edges: Tensor, size: tuple[int, int]) -> Any:
    """An unweighted matrix of the kind of ``adj_t``, as ``ToSparseTensor`` makes it.

    ``edges`` are distinct, and in the order of :func:`entries_of`.
    """
    if isinstance(adj_t, SparseTensor):
        return SparseTensor(edges[1], col=edges[0], sparse_sizes=size[::-1])
    ones = torch.ones(edges.size(1), device=edges.device)
    return _torch_matrix(edges, ones, size[::-1], adj_t.layout)


def _torch_matrix(
    edges: Tensor, values: Tensor, shape: tuple[int, ...], layout: torch.layout
) -> Tensor:
    coo = torch.sparse_coo_tensor(
        edges.flip(0), values, shape, is_coalesced=True, check_invariants=False
    )
    return coo.to_sparse(layout=layout)
