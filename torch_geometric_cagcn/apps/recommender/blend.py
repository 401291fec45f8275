"""The first stage: several scorers, added up by their shares."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.blocks import Block, DenseBlock, Shortlists
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.base import (
    Lists,
    Scorer,
    ShortlistScorer,
)
from torch_geometric_cagcn.apps.recommender.scorers.inner_products import InnerProducts
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.apps.recommender.scorers.weighting import Weighting
from torch_geometric_cagcn.ops.topk import row_blocks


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
