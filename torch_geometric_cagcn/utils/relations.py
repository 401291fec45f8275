"""Finding a graph's user-item relation, and checking that each edge has a reverse."""

from typing import Any, NamedTuple

from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index, match_edges
from torch_geometric_cagcn.utils.stores import edges_of, size_of

EdgeType = tuple[str, str, str]

USER_TO_ITEM: EdgeType = ("user", "to", "item")
ITEM_TO_USER: EdgeType = ("item", "rev_to", "user")

_MAX_LISTED_EDGES = 512  # Up to here, Python's sets cost less than torch's calls.
_DROPOUT_CURE = (
    "To drop or sample edges, apply 'AddCIRWeights' to the whole graph first, and keep "
    "each edge's weight with it"
)


class Relation(NamedTuple):
    """The checked edges of a ``Data``, or of one relation of a ``HeteroData``."""

    store: Any
    edge_index: Tensor
    size: tuple[int, int]
    homogeneous: bool  # Whether it is an undirected graph on one type of node.
    reverse: EdgeType | None
    mirrored: Tensor | None  # For each edge of `reverse`, the position of its reverse.


def label_prefixes(store: Any) -> list[str]:
    """The prefix of each ``edge_label_index`` that a graph or a relation has.

    ``RandomLinkSplit(split_labels=True)`` gives ``"pos_"`` and ``"neg_"``.
    """
    prefixes = ("", "pos_", "neg_")
    return [prefix for prefix in prefixes if f"{prefix}edge_label_index" in store]


def interaction_type(data: HeteroData, edge_type: EdgeType | None = None) -> EdgeType:
    """The relation that leads from users to items.

    Unless ``edge_type`` names it, that is the only relation between two node types, or
    else the only one with labels. Of a relation and its reverse, it is the one that has
    labels, that is not called ``rev_*``, that starts at ``"user"`` or that was stored
    first, in this order.
    """
    if not isinstance(data, HeteroData):
        raise InputError(
            f"Expected a 'HeteroData' of users and items (got {type(data).__name__!r})"
        )
    if edge_type is not None:
        if not isinstance(edge_type, tuple | list):
            raise InputError(
                f"'edge_type' must be one of {data.edge_types} (got a "
                f"{type(edge_type).__name__!r})"
            )
        if tuple(edge_type) not in data.edge_types:
            raise InputError(
                f"The graph has no relation {edge_type}; choose from {data.edge_types}"
            )
        return (edge_type[0], edge_type[1], edge_type[2])

    found = [t for t in data.edge_types if t[0] != t[2]]
    is_pair = len(found) == 2 and _are_opposite(*found)
    if len(found) != 1 and not is_pair:
        labelled = [t for t in data.edge_types if label_prefixes(data[t])]
        if len(labelled) == 1:
            return labelled[0]
        raise InputError(
            f"Cannot tell which of {data.edge_types} is the relation to predict, as "
            "from users to items; pass it as 'edge_type'"
        )

    # `torch.compile` cannot trace `max` with a key.
    if _precedence(data, found[0]) >= _precedence(data, found[-1]):
        return found[0]
    return found[-1]


def reverse_types(data: HeteroData, edge_type: EdgeType) -> list[EdgeType]:
    """The relations that may mirror ``edge_type``.

    That is its ``rev_*`` partner if it has one, and otherwise every opposite relation
    without such a partner of its own.
    """

    def partner(of: EdgeType) -> list:
        source, name, target = of
        names = (f"rev_{name}", name.removeprefix("rev_"))
        found = [(target, other, source) for other in names if other != name]
        return [t for t in found if t in data.edge_types][:1]

    source, _, target = edge_type
    if partner(edge_type) or source == target:
        return partner(edge_type)
    opposite = [t for t in data.edge_types if _are_opposite(t, edge_type)]
    return [t for t in opposite if not partner(t)]


def checked_relation(data: Data | HeteroData, edge_type: EdgeType | None) -> Relation:
    """Reads the edges, checks them, and finds their reverse relation, if there is one.

    The ``edge_type`` of a ``Data`` is ``None``. Without a reverse relation, a graph on
    one type of node must be undirected.
    """
    store = data if edge_type is None else data[edge_type]
    edge_index, size = edges_of(store), size_of(data, edge_type)
    check_edge_index(edge_index, size)
    reverse, mirrored = _find_reverse(data, edge_type) if edge_type else (None, None)
    homogeneous = edge_type is None or edge_type[0] == edge_type[2]
    if homogeneous and not (edge_type and reverse_types(data, edge_type)):
        check_undirected(edge_index, size, edge_type)
    elif homogeneous:
        homogeneous = is_undirected(edge_index, size)
    return Relation(store, edge_index, size, homogeneous, reverse, mirrored)


def check_undirected(
    edge_index: Tensor, size: tuple[int, int], edge_type: EdgeType | None = None
) -> None:
    if not is_undirected(edge_index, size):
        edges = "edges" if edge_type is None else f"edges of {edge_type}"
        raise InputError(
            f"CIR needs an undirected graph, but some {edges} have no reverse; apply "
            f"'T.ToUndirected()' first. {_DROPOUT_CURE}"
        )


def is_undirected(edge_index: Tensor, size: tuple[int, int]) -> bool:
    if edge_index.size(1) <= _MAX_LISTED_EDGES:
        check_edge_index(edge_index, size)
        listed = set(zip(*edge_index.tolist(), strict=True))
        return all((target, source) in listed for source, target in listed)
    if edge_index.size(1) < max(size):  # Most nodes have no edge.
        return match_edges(edge_index, edge_index.flip(0), size) is not None
    pairs = Csr.from_edges(edge_index, size)[0]
    return pairs.equal(pairs.transposed[0])


def _find_reverse(
    data: HeteroData, edge_type: EdgeType
) -> tuple[EdgeType | None, Tensor | None]:
    """The ``reverse`` and ``mirrored`` of a :class:`Relation`. If the only candidate
    holds other pairs, held-out edges were most likely left in it, which is an error.
    """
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
                f"{edge_type} and its reverse {reverse} hold different pairs. After "
                "'RandomLinkSplit', held-out edges stay in the reverse relation unless "
                "it is passed as 'rev_edge_types'. If the two are unrelated, give each "
                f"a 'rev_' relation of its own. {_DROPOUT_CURE}"
            )
    return None, None


def _reverse_positions(
    data: HeteroData, key: EdgeType, reverse: EdgeType
) -> Tensor | None:
    sizes = zip(size_of(data, key), size_of(data, reverse)[::-1], strict=True)
    num_sources, num_targets = map(max, sizes)
    flipped = edges_of(data[reverse]).flip(0)
    return match_edges(edges_of(data[key]), flipped, (num_sources, num_targets))


def _are_opposite(first: EdgeType, second: EdgeType) -> bool:
    return first[0] == second[2] and first[2] == second[0]


def _precedence(data: HeteroData, edge_type: EdgeType) -> tuple[bool, bool, bool]:
    """The higher, the likelier it is that the relation leads from users to items."""
    source, name, _ = edge_type
    has_labels = bool(label_prefixes(data[edge_type]))
    return has_labels, not name.startswith("rev_"), source == "user"
