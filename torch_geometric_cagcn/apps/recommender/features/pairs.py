"""Features of a user and a candidate together, as ``[users, candidates, columns]``."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torch_geometric_cagcn.apps.neighbors.dense_products import products_at
from torch_geometric_cagcn.apps.ranker.features import Feature
from torch_geometric_cagcn.apps.recommender.features.candidates import Candidates
from torch_geometric_cagcn.apps.recommender.features.cosines import candidate_cosines
from torch_geometric_cagcn.apps.recommender.features.histories import Weigh
from torch_geometric_cagcn.apps.recommender.features.scales import (
    SMALL_SCORE,
    SMALL_TERM,
    OwnColumns,
    log_age,
)
from torch_geometric_cagcn.apps.recommender.ops.request_cir import candidate_features
from torch_geometric_cagcn.apps.recommender.scorers.graph import Content
from torch_geometric_cagcn.apps.recommender.scorers.inner_products import InnerProducts
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.ops.cir.features import COLUMNS
from torch_geometric_cagcn.ops.csr import Csr


def score_features(scorers: list[str]) -> list[Feature]:
    names = ["score", *(f"score_{scorer}" for scorer in scorers)]
    return [
        Feature(names, lambda candidates: candidates.scores),
        Feature([f"log_{name}" for name in names], _log_scores),
    ]


def cosine_feature(embeddings: InnerProducts) -> Feature:
    def compute(candidates: Candidates) -> Tensor:
        return candidate_cosines(embeddings, candidates.users, candidates.items)

    of = "user", "top_20", "history_max", "history_power_4", "history_power_8"
    return Feature([f"cosine_{each}" for each in of], compute)


def similar_cosine_feature(embeddings: InnerProducts, content: Content) -> Feature:
    """The cosines of the mean embedding of a candidate's nearest by content. Unlike its
    own, a cold item has one.
    """

    @cache
    def of_similar() -> Tensor:
        return normalize(content.nearest.matmul(embeddings.directions))

    def compute(candidates: Candidates) -> Tensor:
        vectors = normalize(embeddings.user_vectors(candidates.users))
        cosines = products_at(vectors, of_similar(), candidates.items.clamp(min=0))
        return cosines[..., None]

    return Feature(["cosine_of_alike_items"], compute)


def cir_feature(pairs: Callable[[], Csr], weightings: dict[str, Weigh]) -> Feature:
    """``pairs`` gives the graph in which a candidate's terms are counted."""

    def compute(candidates: Candidates) -> Tensor:
        users, weights = candidates.users, None
        if weightings:
            columns = [weigh(users.log) for weigh in weightings.values()]
            weights = torch.stack(columns, 1).to(candidates.items.device)
        terms = candidate_features(
            pairs(),
            users.history,
            candidates.items,
            own_rows=users.row,
            weights=weights,
        )
        return terms.add_(SMALL_TERM).log_()

    names = [f"cir_{column}" for column in COLUMNS]
    names += [f"{start}_{of}" for start in weightings for of in ("sum", "max")]
    return Feature(names, compute)


def repeat_columns(log: Log) -> list[OwnColumns]:
    """How often and how lately the user has had the candidate."""

    def counts(own: Log) -> list[Tensor]:
        return [torch.ones(len(own.pairs.col)), own.count.float().log()]

    def times(own: Log) -> list[Tensor]:
        return [
            own.decayed_count(log.time_scale / 8).log1p(),
            own.decayed_count(log.time_scale).log1p(),
            log_age(log, own.last_time),
            log_age(log, own.first_time),
            own.later_items.log1p(),
        ]

    timed = "count_8", "count_1", "idle", "age", "later_items"
    parts: list[OwnColumns] = [(["repeat_is_own", "repeat_count"], counts)]
    if log.time is not None:
        parts.append(([f"time_repeat_{name}" for name in timed], times))
    return parts


def _log_scores(candidates: Candidates) -> Tensor:
    return candidates.scores.clamp(min=0).add_(SMALL_SCORE).log_()
