"""A fitted model: a set of scorers over a log."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.ops.backend import serial_torch
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import row_blocks
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.recommender.blocks import Block, DenseBlock, Shortlists
from torch_geometric_cagcn.recommender.reranking.reranker import Reranker
from torch_geometric_cagcn.recommender.rules import Rules
from torch_geometric_cagcn.recommender.scorers.base import Lists, Scorer
from torch_geometric_cagcn.recommender.scorers.inner_products import InnerProducts
from torch_geometric_cagcn.recommender.scorers.own_items import OwnItemScorer
from torch_geometric_cagcn.recommender.scorers.popularity import PopularityScorer
from torch_geometric_cagcn.recommender.tuning.settings import Settings
from torch_geometric_cagcn.recommender.users import Users

_FEW_USERS, _USERS_PER_BATCH = 4, 2**12


@dataclass(frozen=True, eq=False)
class Model:
    """The first stage adds up the scorers by their shares, after each is divided by its
    mean size on the user's 20 best items. A ``reranker`` orders the best of those.
    """

    settings: Settings
    log: Log
    graph: Csr  # The log's pairs, on the scorers' device.
    scorers: list[Scorer]
    reranker: Reranker | None = None

    @property
    def device(self) -> torch.device:
        return self.graph.ptr.device

    @property
    def embeddings(self) -> InnerProducts | None:
        return next((s for s in self.scorers if isinstance(s, InnerProducts)), None)

    @property
    def serves_histories(self) -> bool:
        """A user's own module and matrix factorisation know only stored users."""
        is_factorisation = (
            self.scorers == [self.embeddings] and not self.settings.num_layers
        )
        return not (is_factorisation or self.settings.module_name)

    def users(self, rows: Tensor) -> Users:
        log, rows = self.log.select(rows.cpu()), rows.to(self.device)
        return Users(log, rows, torch.ones_like(rows, dtype=torch.bool))

    def strangers(self, log: Log) -> Users:
        rows = torch.full((log.size[0],), -1, device=self.device)
        return Users(log, rows, rows >= 0)

    def nobody(self, count: int) -> Users:
        """Users of whom nothing is known."""
        ptr, items = torch.zeros(count + 1, dtype=torch.long), self.log.pairs.col[:0]
        return self.strangers(Log(Csr(ptr, items, self.log.size[1])))

    @cached_property
    def fallback(self) -> "Model":
        """What is popular now, for users of whom nothing is known."""
        return self.by_popularity(self.settings.half_life)

    def by_popularity(self, half_life: float | None) -> "Model":
        scorer = PopularityScorer(self.log.popularity(half_life).to(self.device))
        settings = replace(self.settings, half_life=half_life, rerank=False)
        return Model(settings.alone(PopularityScorer), self.log, self.graph, [scorer])

    def by_own_items(self, half_life: float | None) -> "Model":
        """A user's items by their decayed count, and then what is popular now."""
        settings = replace(
            self.fallback.settings,
            repeat_share=1 - 1e-4,  # Popularity only breaks ties, and fills up.
            repeat_half_life=half_life,
            repeat_rate_power=0.0,
        )
        scorers = [OwnItemScorer.of(self.log, settings), *self.fallback.scorers]
        return Model(settings, self.log, self.graph, scorers)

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
        k, lists = min(k, self.graph.num_cols), []
        if len(users) <= _FEW_USERS and cluster.size == 1:
            lean = torch.inference_mode() if self.graph.ptr.is_cpu else nullcontext()
            with serial_torch(), lean:
                items, scores = self._lists(users, k, rules)
            return items.clone(), scores.clone()  # Ordinary tensors again.
        own = cluster.share(torch.arange(len(users)))
        with progress_bar("Ranking", len(own), progress, unit="user") as bar:
            for positions in own.split(_USERS_PER_BATCH):
                batch = users.select(positions)
                lists.append(self._lists(batch, k, rules.select(positions)))
                bar.update(len(positions))
        items, scores = concatenated(lists)
        return cluster.all_rows(items, len(users)), cluster.all_rows(scores, len(users))

    def _lists(self, users: Users, k: int, rules: Rules) -> Lists:
        if not len(users):
            return users.row.new_empty(0, k), self.shares.new_empty(0, k)
        if self.reranker is not None:
            return self.reranker.recommend(users, k, rules)
        if len(self.scorers) == 1 and rules.allowed is None:
            weighted = users.by_recency(self.settings.recency)
            lists = self.scorers[0].top_k(weighted, k, rules.hidden(users), rules.items)
            if lists is not None:
                return lists
        blocks = self.blocks(users, rules)
        return concatenated([block.top(own, k) for block, own in blocks])

    def blocks(self, users: Users, rules: Rules) -> Iterator[tuple[Block, Rules]]:
        """The first stage, for a few of the users at a time, with their own rules."""
        is_bounded = self.settings.num_neighbors and rules.allowed is None
        if is_bounded and all(scorer.can_shortlist for scorer in self.scorers):
            yield Shortlists(self, users), rules
            return
        spans = row_blocks(len(users), self.graph.num_cols, self.device)
        size = (len(self.scorers) + 1) * len(spans[0]) * self.graph.num_cols
        scratch = self.shares.new_empty(size)
        for positions in spans:
            block = DenseBlock(self, users.select(positions), scratch)
            yield block, rules.select(positions)

    def contributions(self, user: Users, item: int) -> Tensor:
        """What each of one user's items adds to the first stage's score of ``item``."""
        factors = self.shares / next(self.blocks(user, Rules()))[0].scales[:, 0]
        weight = user.by_recency(self.settings.recency).weight
        total = factors.new_zeros(len(user.history.col))
        for scorer, factor in zip(self.scorers, factors, strict=True):
            part = factor * torch.as_tensor(scorer.contributions(user, item)).to(factor)
            is_weighted = scorer.is_weighted_sum and weight is not None
            total += part * weight if is_weighted else part
        return total

    @torch.no_grad()
    def similar_items(self, alone: Users, k: int, rules: Rules) -> Lists:
        """For users with one item each: the nearest by the cosine of embeddings, or
        else their lists from the first stage.
        """
        if self.embeddings is None or not len(alone):
            return replace(self, reranker=None).recommend(alone, k, rules)
        k, lists = min(k, self.graph.num_cols), []
        for positions in row_blocks(len(alone), self.graph.num_cols, self.device):
            block = alone.select(positions)
            scores = self.embeddings.similarity(block.history.col.long())
            lists.append(rules.select(positions).top(scores, block, k))
        return concatenated(lists)

    @cached_property
    def shares(self) -> Tensor:
        """One for each of ``scorers``."""
        shares = self.settings.shares()
        values = [shares.get(type(scorer), 0.0) for scorer in self.scorers]
        return torch.tensor(values, dtype=torch.float32, device=self.device)


def concatenated(parts: list[Lists]) -> Lists:
    if len(parts) == 1:
        return parts[0]
    items, scores = zip(*parts, strict=True)
    return torch.cat(items), torch.cat(scores)
