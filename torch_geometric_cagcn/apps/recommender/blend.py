"""The first stage: several scorers, added up by their shares."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender import kernels
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.base import (
    Lists,
    Scorer,
    ShortlistScorer,
)
from torch_geometric_cagcn.apps.recommender.scorers.inner_products import InnerProducts
from torch_geometric_cagcn.apps.recommender.scorers.users import Users, Weighting
from torch_geometric_cagcn.ops.backend import chunks, launch
from torch_geometric_cagcn.ops.dispatch import Operation
from torch_geometric_cagcn.ops.topk import row_blocks, top_scores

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
        """Past the shortlists' depth, a list continues from ones twice as deep, and so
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


@dataclass(frozen=True, eq=False)
class Blend:
    """Each score is divided by its mean size on the user's top 20, if ``is_scaled``.

    With a ``shortlist`` length, only the items on some scorer's shortlist get a total.
    """

    scorers: dict[str, Scorer]
    shares: Tensor  # One for each scorer, on their device.
    num_items: int
    is_scaled: bool = True
    shortlist: int | None = None
    weighting: Weighting = field(default_factory=Weighting)

    @cached_property
    def embeddings(self) -> InnerProducts | None:
        return next(
            (s for s in self.scorers.values() if isinstance(s, InnerProducts)), None
        )

    def top_k(self, users: Users, k: int, rules: Rules) -> Lists:
        if len(self.scorers) == 1 and (able := self._shortlisting(rules)):
            weighted = self.weighting(users)
            return able[0].top_k(weighted, k, rules.hidden(users), rules.items)
        return concatenated([b.top(own, k) for b, own in self.blocks(users, rules)])

    def blocks(self, users: Users, rules: Rules) -> Iterator[tuple[Block, Rules]]:
        """The scores of a few of the users at a time, with their own rules."""
        if self.shortlist and (scorers := self._shortlisting(rules)):
            weighted = self.weighting(users)
            block = Shortlists(
                scorers, self.shares, self.is_scaled, weighted, self.shortlist
            )
            yield block, rules
            return
        spans = row_blocks(len(users), self.num_items, self.shares.device)
        scratch = self.shares.new_empty(
            (len(self.scorers) + 1) * len(spans[0]) * self.num_items
        )
        every_scorer = list(self.scorers.values())
        for positions in spans:
            some = self.weighting(users.select(positions))
            shape = torch.Size([len(self.scorers) + 1, len(some), self.num_items])
            memory = scratch[: shape.numel()].view(shape)
            dense = DenseBlock(every_scorer, self.shares, self.is_scaled, some, memory)
            yield dense, rules.select(positions)

    def contributions(self, user: Users, item: int) -> Tensor:
        """What each of one user's items adds to the total score of ``item``."""
        block, _ = next(self.blocks(user, Rules()))
        factors = self.shares / block.scales[:, 0]
        user = self.weighting(user)
        total = factors.new_zeros(len(user.history.col))
        for scorer, factor in zip(self.scorers.values(), factors, strict=True):
            total += factor * scorer.contributions(user, item).to(factor)
        return total

    def _shortlisting(self, rules: Rules) -> list[ShortlistScorer]:
        """All scorers if each can make its own shortlist under the rules, or none."""
        able = [s for s in self.scorers.values() if isinstance(s, ShortlistScorer)]
        return able if len(able) == len(self.scorers) and rules.allowed is None else []


def concatenated(parts: list[Lists]) -> Lists:
    if len(parts) == 1:
        return parts[0]
    items, scores = zip(*parts, strict=True)
    return torch.cat(items), torch.cat(scores)


@Operation
def mix(parts: Tensor, shares: Tensor, out: Tensor) -> Tensor:
    """Fills ``out`` with the sum of the matrices ``parts``, weighted by row."""
    out.zero_()
    for part, share in zip(parts, shares, strict=True):
        out.addcmul_(part, share[:, None])
    return out


@mix.compiled
def _mix_cpu(parts: Tensor, shares: Tensor, out: Tensor) -> Tensor:
    launch(kernels.mix, chunks(len(out), 8), parts, shares, out)
    return out
