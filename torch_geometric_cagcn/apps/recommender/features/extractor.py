"""Computing the features that a ranker asks for.

The words in a name say what it needs: ``time_`` a log with times, ``repeat_`` a model
that lists own items, and ``cir_`` the candidates' CIR.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.ranker.features import Feature, FeatureColumns, names_of
from torch_geometric_cagcn.apps.recommender.blend import Blend
from torch_geometric_cagcn.apps.recommender.features import (
    context,
    histories,
    items,
    pairs,
    signals,
)
from torch_geometric_cagcn.apps.recommender.features.candidates import (
    CONTEXT,
    Candidates,
)
from torch_geometric_cagcn.apps.recommender.features.scales import (
    cap_item_degree,
    own_pair_feature,
)
from torch_geometric_cagcn.apps.recommender.scorers.content import ContentScorer
from torch_geometric_cagcn.apps.recommender.scorers.dislikes import DislikeScorer
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.neighbours import NeighbourScorer
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.spmm import Matrix

_USERS_PER_NEIGHBOR = 4  # Of an item, under `num_neighbors`.
_CIR_MEANS = (
    "cir_item_mean",
    "cir_item_salton_mean",
    "cir_user_mean",
    "cir_user_salton_mean",
)


@dataclass(frozen=True)
class FeatureNames:
    """``items`` are those of the ``candidates`` that depend on the item alone."""

    candidates: list[str]
    items: list[str]
    users: list[str]

    @property
    def context(self) -> list[str]:
        """What the ranker knows of a whole list."""
        return [f"mean_{name}" for name in self.candidates] + self.users

    @classmethod
    def for_new_ranker(
        cls, graph: Graph, blend: Blend, cir: str, repeats: bool
    ) -> Self:
        def is_wanted(name: str) -> bool:
            words = name.split("_")
            if "time" in words and graph.log.time is None:
                return False
            if "repeat" in words:
                return repeats
            if "cir" in words and cir == "means":
                return name in _CIR_MEANS or name.startswith("cir_of_edges")
            return "cir" not in words or cir == "terms"

        of_items = names_of(items.item_features(blend, graph.log.meaning, False))
        table = Feature(of_items, torch.empty)  # Only its names are needed.
        of_candidates = names_of(_candidate_features(graph, blend, table, None))
        of_users = names_of(context.user_features(graph.log, list(blend.scorers)))
        return cls(
            list(filter(is_wanted, of_candidates)),
            list(filter(is_wanted, of_items)),
            list(filter(is_wanted, of_users)),
        )


class Extractor:
    """``item_table`` has the columns ``names.items``, and is computed if not given."""

    def __init__(
        self,
        graph: Graph,
        blend: Blend,
        names: FeatureNames,
        num_neighbors: int | None,
        item_table: Tensor | None = None,
    ) -> None:
        if graph.log.time is None and any("time_" in name for name in names.context):
            raise ValueError("its ranker needs times, and it lacks 'row_time'")
        if item_table is None:
            known = items.item_features(blend, graph.log.meaning, bool(num_neighbors))
            item_table = FeatureColumns(known, names.items)(graph)
        self.names, self.item_table = names, item_table
        table = Feature(names.items, lambda each: item_table[each.items])
        known = _candidate_features(
            graph, blend, table, num_neighbors, names.candidates
        )
        self._of_candidates = FeatureColumns(known, names.candidates)
        known = context.user_features(graph.log, list(blend.scorers))
        self._of_users = FeatureColumns(known, names.users)

    def __call__(self, candidates: Candidates) -> tuple[Tensor, Tensor]:
        """Candidate features, centred on the user's top 20, and each list's context."""
        values = self._of_candidates(candidates)
        is_there = (candidates.items[:, None, :CONTEXT] >= 0).to(values.dtype)
        mean = is_there @ values[:, :CONTEXT] / is_there.sum(2, True).clamp(min=1)
        return values.sub_(mean), torch.cat([mean[:, 0], self._of_users(candidates)], 1)


def _candidate_features(
    graph: Graph,
    blend: Blend,
    of_items: Feature,
    num_neighbors: int | None,
    wanted: list[str] | None = None,
) -> list[Feature]:
    all_pairs = graph.pairs  # Not the graph, whose cache is only for fitting.

    @cache
    def counted_pairs() -> Csr:
        if not num_neighbors:
            return all_pairs
        return cap_item_degree(all_pairs, _USERS_PER_NEIGHBOR * num_neighbors)

    features = [*pairs.score_features(list(blend.scorers)), of_items]
    if blend.embeddings is not None:
        features.append(pairs.cosine_feature(blend.embeddings))
    weightings = {
        start: weigh
        for start, weigh in histories.cir_weightings(graph.log).items()
        if wanted is None or f"{start}_sum" in wanted
    }
    features.append(pairs.cir_feature(counted_pairs, weightings))
    own = pairs.repeat_columns(graph.log) + signals.own_columns(graph.log)
    features.append(own_pair_feature(own))
    return features + _table_features(blend, graph.log.time is not None)


def _table_features(blend: Blend, is_timed: bool) -> list[Feature]:
    tables: dict[str, Matrix] = {}
    features, content = [], None
    for scorer in blend.scorers.values():
        if isinstance(scorer, NeighbourScorer):
            tables |= scorer.tables
        if isinstance(scorer, ContentScorer):
            content = scorer.content
        if isinstance(scorer, DislikeScorer):
            features.append(signals.dislike_feature(scorer))
    if content is not None and blend.embeddings is not None:
        features.append(pairs.similar_cosine_feature(blend.embeddings, content))
    return [*features, histories.table_feature(tables, content, is_timed)]
