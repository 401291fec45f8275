"""Moving ranked lists toward less popular items."""

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import check_integer, check_number


def novelty_depth(k: int) -> int:
    """How many candidates to give :func:`favour_novel` for lists of ``k``."""
    return max(200, 10 * k)


def favour_novel(
    lists: Tensor, popularity: Tensor, novelty: float, k: int
) -> tuple[Tensor, Tensor]:
    r"""Reorders each list by :obj:`-log(rank) - novelty * penalty`.

    An item's penalty is :obj:`(log(1 + popularity) + 3 * percentile) / 2`, where the
    percentile is the share of the items with users that are less popular. The logarithm
    alone would spend accuracy on swapping one bestseller for another.

    It uses the order of a model's scores and not their size, so one :obj:`novelty`
    means the same for every model. Returns the :obj:`k` best items of each list and
    their new scores; unfilled places hold :obj:`-1` and :obj:`-inf`.

    Args:
        lists (torch.Tensor): Items of shape :obj:`[users, depth]`, best first, padded
            with :obj:`-1`. Only a depth beyond :obj:`k` can bring in other items.
        popularity (torch.Tensor): Each item's number of users in the training data.
        novelty (float): At 0 the order stays. Try 0.3.
        k (int): The length of the new lists, at most :obj:`depth`.
    """
    check_number("novelty", novelty)
    check_integer("k", k)
    rank = torch.arange(1, lists.size(1) + 1, device=lists.device)
    popularity = popularity.to(lists.device).float()
    known = popularity[popularity > 0].sort()[0]
    percentile = torch.searchsorted(known, popularity) / max(len(known), 1)
    penalty = (popularity.log1p() + 3 * percentile) / 2 * novelty
    scores = penalty.nan_to_num_()[lists].add_(rank.float().log()).neg_()
    scores.masked_fill_(lists < 0, -torch.inf)
    scores, places = scores.topk(min(k, lists.size(1)))
    return lists.gather(1, places), scores
