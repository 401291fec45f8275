"""A fitted model: a log, a first stage, and perhaps a second."""

import math
import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.ranker.network import Ranker
from torch_geometric_cagcn.apps.recommender.blend import Blend, concatenated
from torch_geometric_cagcn.apps.recommender.features.candidates import CONTEXT, propose
from torch_geometric_cagcn.apps.recommender.features.extractor import Extractor
from torch_geometric_cagcn.apps.recommender.ops.threads import serial_torch
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.base import Lists, Scorer, Weights
from torch_geometric_cagcn.apps.recommender.scorers.content import ContentScorer
from torch_geometric_cagcn.apps.recommender.scorers.embeddings import EmbeddingScorer
from torch_geometric_cagcn.apps.recommender.scorers.graph import Content, Graph
from torch_geometric_cagcn.apps.recommender.scorers.registry import scorer_type
from torch_geometric_cagcn.apps.recommender.scorers.users import Users, Weighting
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import row_blocks
from torch_geometric_cagcn.progress import progress_bar

MAX_SESSION = 10  # Items.
_FEW_USERS, _USERS_PER_BATCH = 4, 2**12

Rank = Callable[[Users, int, Rules], Lists]

if hasattr(os, "register_at_fork"):
    # torch's OpenMP threads do not survive a fork, and a child would wait for them
    # forever. `DataLoader` gives its workers one thread for the same reason.
    os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


@dataclass(frozen=True, eq=False)
class SecondStage:
    ranker: Ranker
    extractor: Extractor
    num_candidates: int
    repeats: bool
    item_offset: Tensor | None = None  # Added to the ranker's scores.
    session_ranker: Ranker | None = None  # For new users with few items.

    def top_k(self, blend: Blend, users: Users, k: int, rules: Rules) -> Lists:
        """The candidates in the ranker's order, then the first stage's next items."""
        count = self.num_candidates
        candidates, (items, first) = propose(
            blend, users, count, max(k, count), rules, self.repeats
        )
        best, scores = self.order(users, items[:, :count], *self.extractor(candidates))
        if k <= count:
            return best[:, :k], scores[:, :k]
        below = first[:, count:] - first[:, count - 1, None] + scores[:, -1:]
        below = below.masked_fill(items[:, count:] < 0, -torch.inf)
        return torch.cat([best, items[:, count:]], 1), torch.cat([scores, below], 1)

    def order(
        self, users: Users, items: Tensor, features: Tensor, context: Tensor
    ) -> Lists:
        """``items`` are the last of the candidates that ``features`` describe."""
        scores = self._predict(users, features, context)[:, -items.size(1) :]
        if self.item_offset is not None:
            scores = scores + self.item_offset[items]
        scores = scores.masked_fill(items < 0, -torch.inf)
        scores, order = scores.sort(dim=1, descending=True, stable=True)
        return items.gather(1, order), scores

    def _predict(self, users: Users, features: Tensor, context: Tensor) -> Tensor:
        is_session = (users.row < 0) & (users.history.degree <= MAX_SESSION)
        if self.session_ranker is None or not is_session.any():
            return self.ranker.predict(features, context)
        scores = features.new_empty(features.shape[:2])
        for ranker, rows in (
            (self.session_ranker, is_session),
            (self.ranker, ~is_session),
        ):
            scores[rows] = ranker.predict(features[rows], context[rows])
        return scores


@dataclass(frozen=True, eq=False)
class Model:
    settings: Settings
    log: Log
    blend: Blend
    second_stage: SecondStage | None = None

    @classmethod
    def of(
        cls, graph: Graph, settings: Settings, scorers: dict[str, Scorer]
    ) -> "Model":
        """The first stage of fitted ``scorers``; some may serve only a second."""
        shares = [settings.shares().get(name, 0.0) for name in scorers]
        blend = Blend(
            scorers,
            torch.tensor(shares, dtype=torch.float32, device=graph.device),
            graph.log.size[1],
            is_scaled=len(scorers) > 1 or settings.rerank,
            shortlist=settings.num_candidates if settings.num_neighbors else None,
            weighting=Weighting(
                settings.recency, settings.strength, graph.event_weights
            ),
        )
        return cls(settings, graph.whole, blend)

    @classmethod
    @torch.no_grad()
    def fit(
        cls,
        graph: Graph,
        settings: Settings,
        weights: dict[str, Weights] | None = None,
        names: list[str] | None = None,
    ) -> "Model":
        """The first stage of the scorers ``names``, or of those that have a share.

        ``weights`` has, by name, what training has learned for them.
        """
        scorers = {}
        for name in names or settings.shares():
            config, own = settings.config_of(name), (weights or {}).get(name, {})
            scorers[name] = scorer_type(name, config).fit(graph, config, own)
        return cls.of(graph, settings, scorers)

    def ranked_by(
        self, ranker: Ranker, extractor: Extractor, session_ranker: Ranker | None = None
    ) -> "Model":
        offset, weight = None, self.settings.cold_weight
        if weight is not None and self.content is not None:
            offset = (self.is_cold * math.log(max(weight, 1e-9))).to(self.device)
        options = self.num_candidates, self.settings.repeats, offset, session_ranker
        stage = SecondStage(ranker, extractor, *options)
        return replace(self, second_stage=stage)

    @property
    def device(self) -> torch.device:
        return self.blend.shares.device

    @property
    def num_candidates(self) -> int:
        return max(min(self.settings.num_candidates, self.blend.num_items), CONTEXT)

    @property
    def is_factorization(self) -> bool:
        is_alone = list(self.settings.shares()) == ["embeddings"]
        return is_alone and self.settings.num_layers == 0

    @property
    def serves_histories(self) -> bool:
        """A user's own module and matrix factorisation know only stored users."""
        return not (self.is_factorization or self.settings.module_name)

    @property
    def content(self) -> Content | None:
        scorer = self.blend.scorers.get("content")
        return scorer.content if isinstance(scorer, ContentScorer) else None

    @cached_property
    def is_cold(self) -> Tensor:
        """For each item, whether nobody has liked it."""
        return self.log.liked.popularity() == 0

    @cached_property
    def fallback(self) -> "Model":
        """What is popular now, for users of whom nothing is known."""
        settings = replace(self.settings.alone("popularity"), rerank=False)
        return Model.fit(Graph(self.log, self.device), settings)

    def users(self, rows: Tensor) -> Users:
        log, rows = self.log.select(rows.cpu()), rows.to(self.device)
        return Users(log, rows, torch.ones_like(rows, dtype=torch.bool))

    def new_users(self, log: Log) -> Users:
        rows = torch.full((log.size[0],), -1, device=self.device)
        return Users(log, rows, torch.zeros_like(rows, dtype=torch.bool))

    def nobody(self) -> Users:
        """A single user with an empty history."""
        ptr, items = torch.zeros(2, dtype=torch.long), self.log.pairs.col[:0]
        return self.new_users(Log(Csr(ptr, items, self.log.size[1])))

    @torch.no_grad()
    def recommend(
        self,
        users: Users,
        k: int,
        rules: Rules,
        progress: bool = False,
        cluster: Cluster = ONE_PROCESS,
    ) -> Lists:
        """Each user's best items and their scores, for ``k`` up to the catalogue."""
        self._check_known(users)
        k = min(k, self.blend.num_items)
        if len(users) <= _FEW_USERS and cluster.size == 1:
            is_on_cpu = self.device.type == "cpu"
            mode = torch.inference_mode() if is_on_cpu else nullcontext()
            with serial_torch(), mode:
                items, scores = self._lists(users, k, rules)
            return items.clone(), scores.clone()  # Ordinary tensors again.
        own = cluster.share(torch.arange(len(users)))
        places = self.batches_of_similar_users(
            users.row[own.to(self.device)], _USERS_PER_BATCH
        )
        lists = []
        with progress_bar("Ranking", len(own), progress, unit="user") as bar:
            for positions in map(own.take, places):
                batch = users.select(positions)
                lists.append(self._lists(batch, k, rules.select(positions)))
                bar.update(len(positions))
        back = torch.cat(places).argsort().to(self.device)
        items, scores = (each[back] for each in concatenated(lists))
        return cluster.all_rows(items, len(users)), cluster.all_rows(scores, len(users))

    def batches_of_similar_users(self, rows: Tensor, size: int) -> list[Tensor]:
        """Batches of sorted indices into ``rows``. Similar users share most of their
        candidates, whose paths are counted once a batch.
        """
        order, scorer = torch.arange(len(rows)), self.blend.embeddings
        if len(rows) > size and isinstance(scorer, EmbeddingScorer) and scorer.cells:
            order = scorer.cells.nearest(scorer.user_table[rows]).argsort(stable=True)
        return [places.sort().values for places in order.cpu().split(size)]

    def recommend_or_popular(
        self,
        users: Users,
        k: int,
        rules: Rules,
        progress: bool = False,
        cluster: Cluster = ONE_PROCESS,
    ) -> Lists:
        """Users without a history get the items that are popular now."""
        has_likes = users.log.pairs.degree > 0
        personal = partial(self.recommend, progress=progress, cluster=cluster)
        if has_likes.all():
            return personal(users, k, rules)
        return _either(has_likes, personal, self.fallback.recommend, users, k, rules)

    def contributions(self, user: Users, item: int) -> Tensor:
        """What each of one user's items adds to the first stage's score of ``item``."""
        self._check_known(user)
        return self.blend.contributions(user, item)

    @torch.no_grad()
    def similar_items(
        self, alone: Users, k: int, rules: Rules, progress: bool = False
    ) -> Lists:
        """For users with one item each: the nearest by the cosine of embeddings, or
        else their lists from the first stage. For a cold item, by content.
        """
        rank = partial(self._similar_by_users, progress=progress)
        is_warm = ~self.is_cold[alone.log.pairs.col]
        if self.content is None or is_warm.all():
            return rank(alone, k, rules)
        scorer = ContentScorer({}, self.content.similar, self.content)  # With no boost.
        share = self.blend.shares.new_ones(1)
        blend = Blend({"content": scorer}, share, self.blend.num_items, is_scaled=False)

        def by_content(cold: Users, k: int, rules: Rules) -> Lists:
            items, scores = blend.top_k(cold, min(k, blend.num_items), rules)
            return items.masked_fill(scores <= 0, -1), scores

        return _either(is_warm, rank, by_content, alone, k, rules)

    def _similar_by_users(
        self, alone: Users, k: int, rules: Rules, progress: bool
    ) -> Lists:
        embeddings, num_items = self.blend.embeddings, self.blend.num_items
        if embeddings is None or not len(alone):
            return replace(self, second_stage=None).recommend(alone, k, rules, progress)
        k, lists = min(k, num_items), []
        with progress_bar("Similar items", len(alone), progress, unit="item") as bar:
            for positions in row_blocks(len(alone), num_items, self.device):
                block = alone.select(positions)
                scores = embeddings.similarity(block.history.col.long())
                lists.append(rules.select(positions).top(scores, block, k))
                bar.update(len(block))
        return concatenated(lists)

    def _lists(self, users: Users, k: int, rules: Rules) -> Lists:
        if not len(users):
            return users.row.new_empty(0, k), self.blend.shares.new_empty(0, k)
        if self.second_stage is None:
            return self.blend.top_k(users, k, rules)
        return self.second_stage.top_k(self.blend, users, k, rules)

    def _check_known(self, users: Users) -> None:
        if self.is_factorization and not users.is_stored.all():
            raise InputError(
                "Matrix factorisation knows nothing of a new user; train with "
                f"{argument('num_layers')} of at least 1"
            )


def _either(
    is_first: Tensor, first: Rank, second: Rank, users: Users, k: int, rules: Rules
) -> Lists:
    """The lists of some users from one function, and the others' from another."""
    parts, order = [], []
    for rank, is_in in (first, is_first), (second, ~is_first):
        positions = is_in.nonzero()[:, 0]
        order.append(positions)
        parts.append(rank(users.select(positions), k, rules.select(positions)))
    back = torch.cat(order).argsort()
    items, scores = concatenated(parts)
    return items.cpu()[back], scores.cpu()[back]
