"""Finding the test items in ranked lists."""

from typing import NamedTuple

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.truth import Truth, check_range, locate


class Hits(NamedTuple):
    """All that the metrics need to know of a set of lists."""

    # One entry for each list:
    users: Tensor
    length: Tensor
    # One entry for each hit, sorted by row and then by place:
    row: Tensor
    place: Tensor
    item: Tensor


def find_hits(lists: Tensor, users: Tensor, truth: Truth) -> Hits:
    """The first listing of each test item, in the lists of users who have any."""
    is_scored = truth.test_degree[users] > 0
    lists, users = lists[is_scored], users[is_scored]
    is_filled = lists >= 0
    pair, is_hit = locate(truth.keys, truth.key(users.unsqueeze(1), lists))
    row, place = (is_hit & is_filled).nonzero(as_tuple=True)
    pair = pair[row, place]
    first_place = torch.empty_like(truth.keys)
    first_place.scatter_reduce_(0, pair, place, "amin", include_self=False)
    is_first = first_place[pair] == place
    row, place = row[is_first], place[is_first]
    return Hits(users, is_filled.sum(dim=1), row, place, lists[row, place])


def checked_lists(
    pred_index_mat: Tensor, src_index: Tensor | None, truth: Truth
) -> tuple[Tensor, Tensor]:
    """The lists and their users, as 64-bit tensors on the CPU."""
    lists = _as_index("pred_index_mat", pred_index_mat, dims=2)
    check_range("The listed items", lists, -1, truth.num_items)
    if src_index is None:
        users = torch.arange(truth.num_users)
    else:
        users = _as_index("src_index", src_index, dims=1)
        check_range("The users of 'src_index'", users, 0, truth.num_users)
        if (users.bincount() > 1).any():
            raise InputError("'src_index' names a user twice; give each one list")
    if len(lists) != len(users):
        raise InputError(
            f"Got {len(lists)} lists for {len(users)} users; give one row to each "
            "user, or name the user of each row in 'src_index'"
        )
    return lists, users


def _as_index(name: str, value: Tensor, dims: int) -> Tensor:
    index = torch.as_tensor(value)
    if index.dim() != dims or index.is_floating_point() or index.dtype == torch.bool:
        raise InputError(
            f"'{name}' must be a {dims}-dimensional tensor of integer positions "
            f"(got {index.dtype} of shape {list(index.shape)})"
        )
    return index.cpu().long().contiguous()
