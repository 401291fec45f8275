"""Giving items that are new to a user their share of a list."""

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.scorers.base import Lists


def with_new_share(best: Lists, new: Lists, is_own: Tensor, share: float) -> Lists:
    """Of any first ``n`` places, at least ``share * n``, rounded down, go to ``new``.

    ``is_own`` marks the users' own items among the ``best``. They keep their order, and
    move down no further than they must.
    """
    k = is_own.size(1)
    places = torch.arange(1, k + 1, dtype=torch.float64)
    room = places - (share * places + 1e-9).floor()  # For own items, up to each place.
    earliest = torch.searchsorted(room, is_own.cumsum(1).double())
    place = torch.maximum(earliest, torch.arange(k))
    row, column = (is_own & (place < k)).nonzero(as_tuple=True)
    is_taken = torch.zeros_like(is_own)
    is_taken[row, place[row, column]] = True
    next_new = ((~is_taken).cumsum(1) - 1).clamp(min=0)
    items, scores = (each.gather(1, next_new) for each in new)
    items[is_taken], scores[is_taken] = best[0][row, column], best[1][row, column]
    order = (items < 0).argsort(dim=1, stable=True)  # New items may run out.
    return items.gather(1, order), scores.gather(1, order)
