"""Checking that a graph holds each of its edges in both directions."""

from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import check_edge_index, match_edges
from torch_geometric_cagcn.utils.relations import EdgeType, reverse_types
from torch_geometric_cagcn.utils.stores import edges_of, size_of

_DROPOUT_CURE = (
    "To drop or sample edges, apply 'AddCIRWeights' to the whole graph first, and keep "
    "each edge's weight with it"
)


def is_undirected(edge_index: Tensor, size: tuple[int, int]) -> bool:
    return match_edges(edge_index, edge_index.flip(0), size) is not None


def check_undirected(edge_index: Tensor, size: tuple[int, int]) -> None:
    check_edge_index(edge_index, size)
    if not is_undirected(edge_index, size):
        raise InputError(
            "CIR needs an undirected graph, but some edges have no reverse; apply "
            f"'T.ToUndirected()' first. {_DROPOUT_CURE}"
        )


def is_homogeneous(data: HeteroData, edge_type: EdgeType) -> bool:
    """Whether a relation is an undirected graph on one type of node."""
    return edge_type[0] == edge_type[2] and is_undirected(
        edges_of(data[edge_type]), size_of(data, edge_type)
    )


def find_reverse_type(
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
        position = _reverse_positions(data, edge_type, reverse)
        if position is not None:
            return reverse, position

    if len(candidates) == 1:
        reverse = candidates[0]
        siblings = [key for key in reverse_types(data, reverse) if key != edge_type]
        if all(_reverse_positions(data, key, reverse) is None for key in siblings):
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


def _reverse_positions(
    data: HeteroData, key: EdgeType, reverse: EdgeType
) -> Tensor | None:
    sizes = zip(size_of(data, key), size_of(data, reverse)[::-1], strict=True)
    num_sources, num_targets = map(max, sizes)
    flipped = edges_of(data[reverse]).flip(0)
    return match_edges(edges_of(data[key]), flipped, (num_sources, num_targets))
