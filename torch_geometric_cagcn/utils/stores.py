"""Reading and writing edges and weights, as ``edge_index`` or as sparse matrices."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType, SparseTensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr, check_pair_shape, match_edges


def check_one_graph(data: Any, transform: str) -> None:
    """Refuses a list of graphs. ``transform`` names the caller in the message."""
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


def size_of(data: Data | HeteroData, edge_type: EdgeType | None) -> tuple[int, int]:
    """The numbers of source and target nodes; if not stored, as the edges imply.

    The ``edge_type`` of a ``Data`` is ``None``.
    """
    if edge_type is None:
        return (data.num_nodes,) * 2

    def count(node_type: str) -> int:
        known = data[node_type].num_nodes if node_type in data.node_types else None
        if known is not None:
            return int(known)
        sides = [side for side, end in enumerate(edge_type[::2]) if end == node_type]
        ends = edges_of(data[edge_type])[sides]
        return int(ends.max()) + 1 if ends.numel() else 0

    return count(edge_type[0]), count(edge_type[2])


def graph_of_edges(
    data: Data | HeteroData, edge_type: EdgeType | None, edges: Tensor
) -> Tensor | None:
    """In a batch of graphs, that of each edge. A ``batch`` that edges cross is some
    other attribute.
    """
    stores = [data] * 2 if edge_type is None else [data[t] for t in edge_type[::2]]
    source, target = (store.get("batch") for store in stores)
    if not (
        isinstance(source, Tensor) and isinstance(target, Tensor) and edges.numel()
    ):
        return None
    graphs = source[edges[0]]
    return graphs.long() if graphs.equal(target[edges[1]]) else None


def edge_attributes(store: Any) -> list[str]:
    """The names that PyG treats as edge attributes, except the edges themselves."""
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


def has_weights(store: Any) -> bool:
    return "edge_weight" in store or has_weighted_matrix(store)


def has_weighted_matrix(store: Any) -> bool:
    """Whether it has an ``adj_t`` whose values are not all 1."""
    values = entries_of(store["adj_t"])[1] if has_matrix(store) else None
    return values is not None and bool((values != 1).any())


def unpack(
    graph: Any, edge_weight: Tensor | None
) -> tuple[Tensor, Tensor | None, tuple[int | None, int | None]]:
    """A layer's input as a plain ``edge_index``, its weights, and any size it holds."""
    if is_sparse(graph):
        if edge_weight is not None:
            raise InputError(
                "A sparse matrix carries its own weights, so 'edge_weight' would be "
                "ignored; leave it out, since 'AddCIRWeights' writes to the matrix"
            )
        size = graph.size(1), graph.size(0)
        graph, edge_weight = entries_of(graph)
    elif isinstance(graph, EdgeIndex):
        graph, size = graph.as_tensor(), graph.sparse_size()
    else:
        size = None, None
    check_pair_shape("edge_index", graph)
    check_weight_shape(edge_weight, graph)
    return graph, edge_weight, size


def weighted_edges_of(store: Any) -> tuple[Tensor, Tensor | None]:
    """The edges of a graph or a relation and their weights, also from an ``adj_t``."""
    if "edge_index" in store or not has_matrix(store):
        return edges_of(store), store.get("edge_weight")
    return _weighted_edges_of_matrix(store)


@torch.compiler.disable
def _weighted_edges_of_matrix(store: Any) -> tuple[Tensor, Tensor | None]:
    edges, values = entries_of(store["adj_t"])
    if values is not None:  # The compiler fails on a view into a sparse matrix.
        values = values.clone()
    return edges, store.get("edge_weight", values)


def set_weights(
    store: Any, weights: Tensor, size: tuple[int, int], *, add_copies: bool = False
) -> None:
    """Writes a weight for each of the store's edges, to every form that holds them.

    Where its matrix has merged an edge's copies, the entry gets the weight of one of
    them or, with ``add_copies``, their sum.
    """
    if "edge_index" in store or "edge_weight" in store or not has_matrix(store):
        store.edge_weight = weights
    if not has_matrix(store):
        return
    edges, entries = edges_of(store), entries_of(store["adj_t"])[0]
    position = match_edges(edges, entries, size)
    if position is None:  # The matrix is of another graph.
        return
    values = weights[position]
    if add_copies and entries.size(1) < edges.size(1):
        slot = Csr.from_edges(edges, size)[1]
        values = values * slot.bincount()[slot[position]]
    store["adj_t"] = with_values(store["adj_t"], entries, values)


def check_weight_shape(weight: Tensor | None, edge_index: Tensor) -> None:
    if weight is None:
        return
    if not isinstance(weight, Tensor) or weight.shape != edge_index.shape[1:]:
        got = list(weight.shape) if isinstance(weight, Tensor) else weight
        raise InputError(
            f"'edge_weight' must hold one value for each of the {edge_index.size(1)} "
            f"edges (got {got}); where edges are dropped, drop their weights too"
        )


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
