"""The user-item graph, as PyG holds it."""

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import InputError, check_integer
from torch_geometric_cagcn.relations import ITEM_TO_USER, USER_TO_ITEM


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
    for row, kind, size in (
        (edges[0], "user", num_users),
        (edges[1], "item", num_items),
    ):
        for index in map(int, row.aminmax()) if len(row) else ():
            if not 0 <= index < size:
                raise InputError(
                    f"'{name}' holds the {kind} {index}, but the graph has {size} "
                    f"{kind}s, counted from 0"
                )
    return edges.long()
