"""What features share. Counts and ages are relative to a log, so that they mean the
same at every cut-off.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.ranker.features import Feature
from torch_geometric_cagcn.apps.recommender.features.candidates import Candidates
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.keys import find_entries

# Names, and the function that gives those columns for each pair of a log of likes.
OwnColumns = tuple[list[str], Callable[[Log], list[Tensor]]]

# These keep logarithms finite.
SMALL_AGE, SMALL_TERM, SMALL_SCORE = 1e-3, 1e-4, 0.05


def log_age(log: Log, time: Tensor) -> Tensor:
    age = (log.now - time) / log.time_scale
    return age.clamp(0, 1 / SMALL_AGE).add(SMALL_AGE).log().float()


def log_relative(counts: Tensor) -> Tensor:
    """The logarithm of each count over the mean count."""
    return (counts / counts.mean() + SMALL_SCORE).log()


def cap_item_degree(pairs: Csr, limit: int) -> Csr:
    """The graph in which each item keeps the ``limit`` users with the fewest items.

    All items prefer the same users, so two of them keep those whom they share.
    """
    order = pairs.degree.argsort(stable=True)
    ranks = pairs.select(order)[0].transposed[0]  # Each item's users, by their rank.
    last = ranks.ptr[:-1] + ranks.degree.clamp(max=limit) - 1
    rank = order.argsort().int().repeat_interleave(pairs.degree)
    return pairs.where(rank <= torch.index_select(ranks.col[last], 0, pairs.col))


def user_means(log: Log, per_pair: Tensor) -> Tensor:
    total = torch.segment_reduce(per_pair, "sum", offsets=log.pairs.ptr, initial=0)
    return total / log.pairs.degree.clamp(min=1)


def own_pair_feature(parts: list[OwnColumns]) -> Feature:
    """What the user has done with the candidate itself, or 0, from one look-up."""

    def compute(candidates: Candidates) -> Tensor:
        users, items = candidates.users, candidates.items
        columns = [column for _, of_log in parts for column in of_log(users.log)]
        table = torch.stack(columns, 1).float().to(items.device)
        if not len(table):
            return table.new_zeros(*items.shape, table.size(1))
        place, is_own = find_entries(users.history, items)
        return table[place] * is_own[..., None]

    return Feature([name for names, _ in parts for name in names], compute)
