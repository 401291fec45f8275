"""The labelled pairs of a PyG graph or relation, and attributes with a row for each.

PyG takes anything as long as the edges for an edge attribute. ``ToSparseTensor`` sorts
those, but not ``edge_label_index``. With as many pairs as edges, the rows and their
pairs therefore stay together only if the edges are sorted already.
"""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.ops.csr import MAX_NODES, check_pair_shape
from torch_geometric_cagcn.utils.relations import label_prefixes
from torch_geometric_cagcn.utils.stores import edge_attributes, edges_of


def pairs_of(store: Any, prefix: str) -> Tensor:
    """The ``edge_label_index`` that has this prefix, as a plain tensor."""
    name = f"{prefix}edge_label_index"
    pairs = store[name]
    if not isinstance(pairs, Tensor):
        pairs = torch.as_tensor(pairs)
    check_pair_shape(name, pairs)
    return pairs.as_tensor() if hasattr(pairs, "as_tensor") else pairs


def labelled_pairs(store: Any) -> Tensor | None:
    """``edge_label_index``, or else the positive pairs and then the negative ones."""
    prefixes = label_prefixes(store)
    if not prefixes:
        return None
    if "" in prefixes:
        return pairs_of(store, "")
    return torch.cat([pairs_of(store, prefix) for prefix in prefixes], dim=1)


def positive_pairs(store: Any) -> Tensor | None:
    """The labelled pairs whose label is above 0, or that have none."""
    prefix = "" if "edge_label_index" in store else "pos_"
    if prefix not in label_prefixes(store):
        return None
    pairs, name = pairs_of(store, prefix), f"{prefix}edge_label"
    if name not in store:
        return pairs
    labels = torch.as_tensor(store[name], device=pairs.device)
    if labels.numel() != pairs.size(1):
        raise InputError(
            f"'{name}' must hold one number for each of the {pairs.size(1):,} pairs of "
            f"'{name}_index' (got shape {list(labels.shape)})"
        )
    return pairs[:, labels.flatten() > 0]


def supervision_pairs(store: Any) -> Tensor | None:
    """The positive pairs, if they come with labels, as from ``RandomLinkSplit``.

    A bare ``edge_label_index`` is how this package's splits and data sets hold their
    test pairs, so it is never learned from.
    """
    if "edge_label" in store or "pos_edge_label" in store:
        return positive_pairs(store)
    return None


def labelled_stores(data: Any) -> list[Any]:
    stores = [store for store in data.edge_stores if label_prefixes(store)]
    if not stores:
        raise InputError(
            "The graph has no 'edge_label_index'; set it to the pairs to describe, "
            "or apply 'T.RandomLinkSplit' first"
        )
    return stores


def set_pair_rows(store: Any, rows: dict[str, Tensor]) -> None:
    """Writes attributes that have a row for each labelled pair."""
    if taken := [name for name in rows if name in store]:
        warn(
            f"Overwriting {taken[0]!r} with features; to keep it, pass another "
            "'attr_name'"
        )
    for name, value in rows.items():
        store[name] = value
    _keep_rows_with_pairs(store, rows)


def _keep_rows_with_pairs(store: Any, row_names: Collection[str]) -> None:
    """Sorts the edges and their attributes if needed, or warns if that is unsafe."""
    if "edge_index" not in store:
        return
    edges = edges_of(store).long()
    if all(len(store[name]) != edges.size(1) for name in row_names):
        return
    order = (edges[1] * MAX_NODES + edges[0]).argsort(stable=True)
    if (order.diff() == 1).all():
        return

    others = [
        name
        for name in edge_attributes(store)
        if name not in row_names and "edge_label" not in name
    ]
    ambiguous = [name for name in others if not _is_edge_attribute(name, store[name])]
    if _pairs_are_the_edges(store, edges):
        ambiguous += [
            name for name in row_names if not _is_edge_attribute(name, store[name])
        ]
        if not ambiguous:
            return
    if ambiguous:
        warn(
            f"There are as many pairs as edges, and {ambiguous} may belong to either. "
            "If you use 'ToSparseTensor', apply it before this transform, or it "
            "separates the features from their pairs. A name such as 'edge_attr' marks "
            "what belongs to the edges"
        )
        return
    store.edge_index = store.edge_index[:, order]
    for name in others:
        store[name] = store[name][order.to(store[name].device)]


def _pairs_are_the_edges(store: Any, edges: Tensor) -> bool:
    """Whether the pairs are the edges, and unlabelled, as for making edge features."""
    pairs = labelled_pairs(store)
    if pairs is None or supervision_pairs(store) is not None:
        return False
    return pairs.to(edges).equal(edges)


def _is_edge_attribute(name: str, value: Any) -> bool:
    if not isinstance(value, Tensor) or "edge_label" in name or "index" in name:
        return False
    return name.startswith("edge_") or name in ("time", "e_id")
