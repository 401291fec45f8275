"""Finding the user-item relation of a heterogeneous graph."""

from typing import Any

from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import InputError

EdgeType = tuple[str, str, str]

USER_TO_ITEM: EdgeType = ("user", "to", "item")
ITEM_TO_USER: EdgeType = ("item", "rev_to", "user")


def label_prefixes(store: Any) -> list[str]:
    """The prefix of each ``edge_label_index`` that a graph or a relation has.

    ``RandomLinkSplit(split_labels=True)`` gives ``"pos_"`` and ``"neg_"``.
    """
    prefixes = ("", "pos_", "neg_")
    return [prefix for prefix in prefixes if f"{prefix}edge_label_index" in store]


def interaction_type(data: HeteroData, edge_type: EdgeType | None = None) -> EdgeType:
    """The relation that leads from users to items.

    Unless ``edge_type`` names it, that is the only relation between two node types.
    Of a relation and its reverse, it is the one that has labels, that is not called
    ``rev_*``, that starts at ``"user"`` or that was stored first, in this order.
    """
    if not isinstance(data, HeteroData):
        raise InputError(
            f"Expected a 'HeteroData' of users and items (got {type(data).__name__!r})"
        )
    if edge_type is not None:
        if tuple(edge_type) not in data.edge_types:
            raise InputError(
                f"The graph has no relation {edge_type}; choose from {data.edge_types}"
            )
        return (edge_type[0], edge_type[1], edge_type[2])

    found = [t for t in data.edge_types if t[0] != t[2]]
    is_pair = len(found) == 2 and _are_opposite(*found)
    if len(found) != 1 and not is_pair:
        raise InputError(
            f"Cannot tell which of {data.edge_types} leads from users to items; "
            "pass it as 'edge_type'"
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


def _are_opposite(first: EdgeType, second: EdgeType) -> bool:
    return first[0] == second[2] and first[2] == second[0]


def _precedence(data: HeteroData, edge_type: EdgeType) -> tuple[bool, bool, bool]:
    """The higher, the likelier it is that the relation leads from users to items."""
    source, name, _ = edge_type
    has_labels = bool(label_prefixes(data[edge_type]))
    return has_labels, not name.startswith("rev_"), source == "user"
