"""Checking that a graph holds each of its edges in both directions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from torch import Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import check_edge_index, match_edges
from torch_geometric_cagcn.relations import EdgeType, reverse_types

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

_DROPOUT_CURE = (
    "To drop or sample edges, apply 'AddCIRWeights' to the whole graph first, and keep "
    "each edge's weight with it"
)


def edges_of(store: Any) -> Tensor:
    """The ``edge_index`` of a graph or of a relation, as a plain tensor."""
    edge_index = getattr(store, "edge_index", None)
    if edge_index is None:
        raise InputError(
            "The graph has no 'edge_index'; 'ToSparseTensor', which removes it, has to "
            "come after 'AddCIRWeights'"
        )
    return edge_index.as_tensor() if hasattr(edge_index, "as_tensor") else edge_index


def size_of(data: HeteroData, edge_type: EdgeType) -> tuple[int, int]:
    """The numbers of source and target nodes; if not stored, as the edges imply."""
    edge_index = edges_of(data[edge_type])

    def count(node_type: str) -> int:
        known = data[node_type].num_nodes if node_type in data.node_types else None
        if known is not None:
            return int(known)
        ends = edge_index[[end == node_type for end in edge_type[::2]],]
        return int(ends.max()) + 1 if ends.numel() else 0

    return count(edge_type[0]), count(edge_type[2])


def check_undirected(edge_index: Tensor, size: tuple[int, int]) -> None:
    check_edge_index(edge_index, size)
    if match_edges(edge_index, edge_index.flip(0), size) is None:
        raise InputError(
            "CIR needs an undirected graph, but some edges have no reverse; apply "
            f"'T.ToUndirected()' first. {_DROPOUT_CURE}"
        )


def is_homogeneous(data: HeteroData, edge_type: EdgeType) -> bool:
    """Whether a relation is an undirected graph on one type of node."""
    if edge_type[0] != edge_type[2]:
        return False
    edge_index, size = edges_of(data[edge_type]), size_of(data, edge_type)
    return match_edges(edge_index, edge_index.flip(0), size) is not None


def find_mirror(
    data: HeteroData, edge_type: EdgeType
) -> tuple[EdgeType | None, Tensor]:
    """The relation that reverses ``edge_type``, and the edge that each of its mirrors.

    A relation may have no reverse. But if its only possible one holds other pairs,
    held-out edges have most likely been left in it, which is an error.
    """
    edge_index, size = edges_of(data[edge_type]), size_of(data, edge_type)
    check_edge_index(edge_index, size)
    candidates = reverse_types(data, edge_type)
    for reverse in candidates:
        position = _mirrored_edges(data, edge_type, reverse)
        if position is not None:
            return reverse, position

    if len(candidates) == 1:
        reverse = candidates[0]
        siblings = [key for key in reverse_types(data, reverse) if key != edge_type]
        if all(_mirrored_edges(data, key, reverse) is None for key in siblings):
            raise InputError(
                f"{edge_type} and its reverse {reverse} hold different pairs, so CIR "
                f"cannot be computed. {_DROPOUT_CURE}. After 'RandomLinkSplit', held-"
                "out edges stay in the reverse relation unless it is passed as "
                "'rev_edge_types'. If the two are unrelated, give each a 'rev_' "
                "relation of its own"
            )
    elif edge_type[0] == edge_type[2]:
        check_undirected(edge_index, size)
    return None, edge_index.new_empty(0)


def _mirrored_edges(
    data: HeteroData, key: EdgeType, reverse: EdgeType
) -> Tensor | None:
    sizes = zip(size_of(data, key), size_of(data, reverse)[::-1], strict=True)
    num_sources, num_targets = map(max, sizes)
    flipped = edges_of(data[reverse]).flip(0)
    return match_edges(edges_of(data[key]), flipped, (num_sources, num_targets))
