"""Ways to weigh the items of a history, and the tables' sums under them."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.sparse_products import (
    similarities_at,
    weighted_products_at,
)
from torch_geometric_cagcn.apps.ranker.features import Feature
from torch_geometric_cagcn.apps.recommender.features.candidates import Candidates
from torch_geometric_cagcn.apps.recommender.features.signals import described_events
from torch_geometric_cagcn.apps.recommender.scorers.graph import Content
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.ops.spmm import Matrix

Weigh = Callable[[Log], Tensor]

_SMALL_SUM = 3e-3
_LAST = 0.3  # A half-life under which little but the last item counts.


def cir_weightings(log: Log) -> dict[str, Weigh]:
    """By the start of the names of the CIR features that they give."""
    found: dict[str, Weigh] = {}
    if log.time is not None:
        found["time_cir_last_1"] = partial(Log.recency_weights, half_life=1)
        found["time_cir_last_8"] = partial(Log.recency_weights, half_life=8)
        found["time_cir_by_age"] = partial(_by_age, log.time_scale)
    if log.meaning.has_values:
        found["value_cir"] = lambda own: torch.from_numpy(own.strengths) ** 2
    for kind in described_events(log.meaning):
        found[f"event_{kind}_cir"] = partial(_has_event, kind)
    return found


def table_feature(
    tables: dict[str, Matrix], content: Content | None, is_timed: bool
) -> Feature:
    """What each table gives a candidate from the whole, recent and last history, and
    the sums of its cosines with those items by words and by labels.
    """
    ways: dict[str, Weigh] = {"all": lambda own: torch.ones(len(own.pairs.col))}
    if is_timed:
        ways["recent"] = partial(Log.recency_weights, half_life=2)
        ways["last"] = partial(Log.recency_weights, half_life=_LAST)
    terms = {"words": content.words, "labels": content.labels} if content else {}

    def compute(candidates: Candidates) -> Tensor:
        users, items = candidates.users, candidates.items
        weights = torch.stack([weigh(users.log) for weigh in ways.values()], 1)
        start = users.history, weights.to(candidates.scores)
        sums = weighted_products_at(*start, list(tables.values()), items)
        cosines = [similarities_at(*start, rows, items) for rows in terms.values()]
        return torch.cat([sums.add_(_SMALL_SUM).log_(), *cosines], 2)

    return Feature(
        [f"{name}_{way}" for name in tables | terms for way in ways], compute
    )


def _by_age(time_scale: float, own: Log) -> Tensor:
    idle = (own.user_last_time[own.pairs.row] - own.last_time).float()
    return torch.exp2(-16 * idle / time_scale)


def _has_event(kind: int, own: Log) -> Tensor:
    """Recent items count most."""
    has_kind = torch.from_numpy(own.event_counts(kind) > 0).float()
    return has_kind if own.time is None else has_kind * own.recency_weights(8)
