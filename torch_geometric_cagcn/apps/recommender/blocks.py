"""The first stage for a few users: its scorers' scores, scaled and added up."""

from typing import Protocol

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.base import (
    Lists,
    Scorer,
    ShortlistScorer,
)
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.ops.topk import mix, top_scores

SCALE_DEPTH = 20


class Block(Protocol):
    scales: Tensor  # [scorers, users]: what each scorer's part is divided by.

    def top(self, rules: Rules, k: int) -> Lists:
        """The best items by the total score."""

    def parts_at(self, items: Tensor) -> Tensor:
        """Each scorer's own scores, for a row of ``items`` for each user."""


class DenseBlock:
    """Scores all items, in ``memory`` of the shape ``[1 + scorers, users, items]``."""

    def __init__(
        self,
        scorers: list[Scorer],
        shares: Tensor,
        is_scaled: bool,
        users: Users,
        memory: Tensor,
    ) -> None:
        self.users, self.total, self.parts = users, memory[0], memory[1:]
        for scorer, out in zip(scorers, self.parts, strict=True):
            scorer.scores(users, out)
        if not is_scaled:
            self.total, self.scales = self.parts[0], memory.new_ones(1, len(users))
            return
        best = [
            Rules(exclude_seen=not scorer.ranks_seen).top(part, users, SCALE_DEPTH)[1]
            for scorer, part in zip(scorers, self.parts, strict=True)
        ]
        self.scales = _mean_sizes(best)
        mix(self.parts, shares[:, None] / self.scales, self.total)

    def top(self, rules: Rules, k: int) -> Lists:
        return rules.top(self.total, self.users, k)

    def parts_at(self, items: Tensor) -> Tensor:
        return self.parts.gather(2, items.expand(len(self.parts), -1, -1))


class Shortlists:
    """Scores only the items that are among some scorer's best."""

    def __init__(
        self,
        scorers: list[ShortlistScorer],
        shares: Tensor,
        is_scaled: bool,
        users: Users,
        depth: int,
    ) -> None:
        self.scorers, self.shares, self.users = scorers, shares, users
        self._depth = max(depth, SCALE_DEPTH)
        self._own_lists = self._shortlists(Rules(), self._depth)
        self.scales = _mean_sizes([own[1][:, :SCALE_DEPTH] for own in self._own_lists])
        if not is_scaled:
            self.scales.fill_(1)

    def top(self, rules: Rules, k: int) -> Lists:
        """Past the shortlists' depth, a list goes on from ones twice as deep, and so
        on. Its start therefore does not depend on ``k``.
        """
        depth, lists = self._depth, self._own_lists
        if rules.is_restricted or not rules.exclude_seen:
            lists = self._shortlists(rules, depth)
        items, scores = self._best_among(lists, min(k, depth))
        while depth < k:
            depth *= 2
            count = min(k, depth) - items.size(1)
            more = self._best_among(self._shortlists(rules, depth), count, taken=items)
            # A deeper shortlist can bring an item that outscores the earlier ones.
            more_scores = torch.minimum(more[1], scores[:, -1:])
            items = torch.cat([items, more[0]], 1)
            scores = torch.cat([scores, more_scores], 1)
        return items, scores

    def parts_at(self, items: Tensor) -> Tensor:
        return torch.stack([s.scores_at(self.users, items) for s in self.scorers])

    def _shortlists(self, rules: Rules, depth: int) -> list[Lists]:
        hidden = rules.hidden(self.users)
        return [s.top_k(self.users, depth, hidden, rules.items) for s in self.scorers]

    def _best_among(
        self, lists: list[Lists], k: int, taken: Tensor | None = None
    ) -> Lists:
        """By the total score, and without the items of ``lists`` that are ``taken``."""
        items = torch.cat([own[0] for own in lists], 1).sort().values
        parts, shares = self.parts_at(items.clamp(min=0)), self.shares[:, None]
        total = mix(parts, shares / self.scales, torch.empty_like(parts[0]))
        total.masked_fill_(items < 0, -torch.inf)
        total[:, 1:].masked_fill_(items[:, 1:] == items[:, :-1], -torch.inf)
        if taken is not None:
            total.scatter_(1, torch.searchsorted(items, taken), -torch.inf)
        places, scores = top_scores(total, k)
        return items.gather(1, places.clamp(min=0)).masked_fill_(places < 0, -1), scores


def _mean_sizes(best: list[Tensor]) -> Tensor:
    """The mean size of each row of each scorer's ``best``, or 1 if all are 0."""
    mean = torch.stack(best).abs_().nan_to_num_(posinf=torch.nan).nanmean(2)
    return mean.where(mean > 0, 1)
