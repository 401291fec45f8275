"""Counts and ages relative to a log, so that they mean the same at every cut-off."""

import torch
from torch import Tensor

from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.ops.csr import Csr

# These keep logarithms finite.
SMALL_AGE, SMALL_TERM, SMALL_SCORE = 1e-3, 1e-4, 0.05


def log_age(log: Log, time: Tensor) -> Tensor:
    age = (log.now - time) / log.time_scale
    return age.clamp(0, 1 / SMALL_AGE).add(SMALL_AGE).log().float()


def log_relative(counts: Tensor) -> Tensor:
    """The logarithm of each count over the mean count."""
    return (counts / counts.mean() + SMALL_SCORE).log()


def with_lightest_users(pairs: Csr, limit: int) -> Csr:
    """The graph in which each item keeps the ``limit`` users with the fewest items.

    All items prefer the same users, so two of them keep those whom they share.
    """
    order = pairs.degree.argsort(stable=True)
    ranks = pairs.select(order)[0].transposed[0]  # Each item's users, by their rank.
    last = ranks.ptr[:-1] + ranks.degree.clamp(max=limit) - 1
    rank = order.argsort().int().repeat_interleave(pairs.degree)
    return pairs.where(rank <= torch.index_select(ranks.col[last], 0, pairs.col))
