"""Features of a user, which all their candidates share, as ``[users, columns]``."""

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.ranker.features import Feature
from torch_geometric_cagcn.apps.recommender.features import signals
from torch_geometric_cagcn.apps.recommender.features.candidates import Candidates
from torch_geometric_cagcn.apps.recommender.features.scales import (
    log_age,
    log_relative,
    user_means,
)
from torch_geometric_cagcn.data.log import Log


def user_features(log: Log, scorers: list[str]) -> list[Feature]:
    item_degree = log_relative(log.popularity())

    def degrees(candidates: Candidates) -> Tensor:
        own = candidates.users.log
        of_items = user_means(own, item_degree[own.pairs.col])
        return _table(candidates, own.pairs.degree.float().log1p(), of_items)

    def ages(candidates: Candidates) -> Tensor:
        own = candidates.users.log
        of_items = user_means(own, log_age(log, own.last_time))
        return _table(candidates, log_age(log, own.user_last_time), of_items)

    def repeats(candidates: Candidates) -> Tensor:
        own = candidates.users.log
        return _table(candidates, user_means(own, own.count.float().log()))

    return [
        Feature([f"scale_{name}" for name in scorers], lambda each: each.scales.log()),
        Feature(["user_degree", "degree_of_their_items"], degrees),
        Feature(["time_user_idle", "time_age_of_their_items"], ages),
        Feature(["repeat_user_count"], repeats),
        *signals.user_features(log.meaning),
    ]


def _table(candidates: Candidates, *columns: Tensor) -> Tensor:
    return torch.stack(columns, 1).to(candidates.scores)
