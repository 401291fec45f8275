"""Features from ratings, amounts and events."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.sparse_products import weighted_products_at
from torch_geometric_cagcn.apps.ranker.features import Feature
from torch_geometric_cagcn.apps.recommender.features.candidates import Candidates
from torch_geometric_cagcn.apps.recommender.features.scales import (
    OwnColumns,
    user_means,
)
from torch_geometric_cagcn.apps.recommender.scorers.dislikes import (
    PRIOR_WEIGHT,
    DislikeScorer,
)
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.data.feedback import Meaning, last_positions
from torch_geometric_cagcn.data.log import Log

_MAX_KINDS, _PRIOR_USERS = 5, 5
_SHORTEST_PAUSE = 1e-6  # In `Log.time_scale`.


def described_events(meaning: Meaning) -> list[int]:
    """The kinds that have features of their own: the commonest, and any target."""
    kinds = [
        kind
        for kind, name in enumerate(meaning.events)
        if not meaning.is_negative[kind]
        and (kind < _MAX_KINDS or name in meaning.targets)
    ]
    return kinds if len(meaning.events) > 1 else []


def item_features(meaning: Meaning) -> list[Feature]:
    features = []
    if meaning.has_ratings:
        features.append(Feature(["value_item_grade"], _item_grades))
    for kind in described_events(meaning):
        features.append(Feature([f"event_{kind}_share"], partial(_event_shares, kind)))
    return features


def user_features(meaning: Meaning) -> list[Feature]:
    def compute(candidates: Candidates) -> Tensor:
        own = candidates.users.whole
        columns = own.grades, own.is_disliked.astype(np.float32)
        means = [user_means(own, torch.from_numpy(each)) for each in columns]
        return torch.stack(means, 1).to(candidates.scores)

    names = ["value_user_grade", "value_user_dislikes"]
    return [Feature(names, compute)] if meaning.has_ratings else []


def dislike_feature(scorer: DislikeScorer) -> Feature:
    """How the user graded the items near a candidate, beside their own mean."""

    def compute(candidates: Candidates) -> Tensor:
        own, items = candidates.users.whole, candidates.items
        grade = torch.from_numpy(own.grades)
        above = grade - user_means(own, grade)[own.pairs.row]
        is_disliked = torch.from_numpy(own.is_disliked).float()
        weights = torch.stack([above, is_disliked, torch.ones_like(grade)], 1)
        start = own.pairs.to(items.device), weights.to(items.device)
        sums = weighted_products_at(*start, [scorer.near], items)
        sums[..., :2] /= sums[..., 2:] + PRIOR_WEIGHT
        sums[..., 2].add_(0.01).log_()
        return torch.cat([sums, scorer.like_rate[items, None].logit(1e-3)], 2)

    names = "near_grade", "near_dislikes", "near_seen", "like_rate"
    return Feature(names, compute)


def own_columns(log: Log) -> list[OwnColumns]:
    kinds = described_events(log.meaning)

    def strengths(own: Log) -> list[Tensor]:
        return [torch.from_numpy(own.strengths)]

    def counts(own: Log) -> list[Tensor]:
        return [torch.from_numpy(own.event_counts(k)).log1p() for k in kinds]

    def freshness(own: Log) -> list[Tensor]:
        return [_freshness(own, kind, log.time_scale) for kind in kinds]

    parts: list[OwnColumns] = [([f"repeat_event_{kind}" for kind in kinds], counts)]
    if log.meaning.has_values:
        parts.append((["value_repeat"], strengths))
    if log.time is not None:
        parts.append(([f"time_repeat_event_{kind}" for kind in kinds], freshness))
    return parts


def _freshness(own: Log, kind: int, time_scale: float) -> Tensor:
    """1 for the user's last row, and less with the logarithm of a row's age."""
    assert own.time is not None
    place = last_positions(np.asarray(own.event == kind), own.starts)
    latest = own.user_last_time.numpy().repeat(own.pairs.degree.numpy())
    age = (latest - own.time.numpy()[place]).clip(min=0) / time_scale
    freshness = 1 - np.log1p(age / _SHORTEST_PAUSE) / 20
    return torch.from_numpy(np.where(place >= 0, freshness, 0))


def _item_grades(graph: Graph) -> Tensor:
    return _shrunk_means(graph, graph.whole, graph.whole.grades)


def _event_shares(kind: int, graph: Graph) -> Tensor:
    has_kind = graph.log.event_counts(kind) > 0
    return _shrunk_means(graph, graph.log, has_kind.astype(np.float32))


def _shrunk_means(graph: Graph, log: Log, per_pair: np.ndarray) -> Tensor:
    """Each item's mean, shrunk toward that of all pairs."""
    values = torch.from_numpy(per_pair).double()
    total = log.pairs.col.bincount(values, log.size[1]) + _PRIOR_USERS * values.mean()
    return (total / (log.popularity() + _PRIOR_USERS)).float().to(graph.device)[:, None]
