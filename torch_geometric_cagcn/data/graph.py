"""The user-item graph, as PyG holds it."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.data.pairs import (
    distinct,
    is_among,
    pair_keys,
    to_edge_index,
)
from torch_geometric_cagcn.errors import InputError, check_integer, warn
from torch_geometric_cagcn.utils import stores
from torch_geometric_cagcn.utils.labels import supervision_pairs
from torch_geometric_cagcn.utils.relations import (
    ITEM_TO_USER,
    USER_TO_ITEM,
    EdgeType,
    interaction_type,
)


def interaction_graph(
    edge_index: Tensor | np.ndarray,
    num_users: int,
    num_items: int,
    time: Tensor | np.ndarray | None = None,
) -> HeteroData:
    r"""Builds the graph of :obj:`"user"` and :obj:`"item"` nodes, with the relations
    :obj:`("user", "to", "item")` and :obj:`("item", "rev_to", "user")`.

    Args:
        edge_index (torch.Tensor or np.ndarray): Users in the first row and items in
            the second, counted from 0.
        num_users (int): The number of users.
        num_items (int): The number of items.
        time (torch.Tensor or np.ndarray, optional): When each interaction took
            place. (default: :obj:`None`)
    """
    check_integer("num_users", num_users, minimum=0)
    check_integer("num_items", num_items, minimum=0)
    edges = as_edge_index("edge_index", edge_index, num_users, num_items)

    data = HeteroData()
    data["user"].num_nodes = int(num_users)
    data["item"].num_nodes = int(num_items)
    data[USER_TO_ITEM].edge_index = edges
    data[ITEM_TO_USER].edge_index = edges.flip(0)
    if time is not None:
        time = torch.as_tensor(time, device=edges.device)
        if time.shape != edges.shape[1:]:
            raise InputError(
                f"'time' must hold one value for each of the {edges.size(1)} edges "
                f"(got shape {list(time.shape)})"
            )
        data[USER_TO_ITEM].time = data[ITEM_TO_USER].time = time
    return data


def as_edge_index(
    name: str, edge_index: Tensor | np.ndarray, num_users: int, num_items: int
) -> Tensor:
    """``edge_index`` as a long tensor, once its shape and range are checked."""
    edges = torch.as_tensor(edge_index)
    has_fractions = edges.is_floating_point() and edges.numel() > 0
    if edges.dim() != 2 or edges.size(0) != 2 or has_fractions:
        raise InputError(
            f"'{name}' must hold integers in the shape [2, num_edges] "
            f"(got {edges.dtype} in the shape {list(edges.shape)})"
        )
    sizes = {"user": num_users, "item": num_items}
    for row, (kind, size) in zip(edges, sizes.items(), strict=True):
        for index in map(int, row.aminmax()) if len(row) else ():
            if not 0 <= index < size:
                raise InputError(
                    f"'{name}' holds the {kind} {index}, but the graph has {size} "
                    f"{kind}s, counted from 0"
                )
    return edges.long()


def edges_of(
    data: HeteroData, edge_type: EdgeType | None
) -> tuple[np.ndarray, np.ndarray | None, tuple[int, int]]:
    """The edges from users to items, their times, and the numbers of both."""
    edge_type = interaction_type(data, edge_type)
    store, size = data[edge_type], stores.size_of(data, edge_type)
    edges = as_edge_index("edge_index", stores.edges_of(store), *size).cpu().numpy()
    time = store.time.detach().cpu().numpy() if "time" in store else None
    if time is not None and len(time) != edges.shape[1]:
        raise InputError(
            f"{edge_type} has {edges.shape[1]:,} edges but {len(time):,} times. If "
            "'ToSparseTensor' has merged repeated edges, give it "
            "'remove_edge_index=False'"
        )
    return edges, time, size


def labelled_pairs(
    data: HeteroData, edge_type: EdgeType | None, quiet: bool
) -> np.ndarray:
    """The supervision pairs that are not edges."""
    pairs = supervision_pairs(data[interaction_type(data, edge_type)])
    if pairs is None:
        return np.empty((2, 0), dtype=np.int64)
    edges, _, size = edges_of(data, edge_type)
    users, items = as_edge_index("edge_label_index", pairs, *size).cpu().numpy()
    keys = distinct(pair_keys(users, items, size[1]))
    keys = keys[~is_among(keys, distinct(pair_keys(edges[0], edges[1], size[1])))]
    if not quiet and len(keys):
        # PyG gives a test part the very same form, so only the user can tell.
        warn(
            f"Also learning the {len(keys):,} labelled pairs that are not edges, as "
            "'disjoint_train_ratio' leaves them. If this is the validation or test "
            "part of a split, pass the training part instead"
        )
    return to_edge_index(keys, size[1])
