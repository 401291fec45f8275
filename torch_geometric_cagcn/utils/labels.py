"""The labelled pairs of a PyG graph or relation, in each form that splits give them."""

from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import check_pair_shape
from torch_geometric_cagcn.utils.relations import label_prefixes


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
