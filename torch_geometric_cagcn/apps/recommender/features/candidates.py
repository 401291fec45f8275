"""The first stage's best items, with what each scorer made of them."""

from typing import NamedTuple

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.blend import Blend
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.base import Lists
from torch_geometric_cagcn.apps.recommender.scorers.users import Users

# Features are centred on the user's top 20 under no rule, so that no rule changes an
# item's score. Every row of candidates starts with those.
CONTEXT = 20


class Candidates(NamedTuple):
    users: Users
    items: Tensor  # [users, candidates], padded with -1.
    scores: Tensor  # [users, candidates, 1 + scorers]: the total, and each scaled part.
    scales: Tensor  # [users, scorers]

    def columns(self, index: Tensor) -> "Candidates":
        """Each row's candidates at the places in the same row of ``index``."""
        rows = torch.arange(len(index), device=index.device)[:, None]
        return self._replace(
            items=self.items[rows, index], scores=self.scores[rows, index]
        )


def propose(
    blend: Blend, users: Users, count: int, depth: int, rules: Rules, repeats: bool
) -> tuple[Candidates, Lists]:
    """Candidates that end with the first stage's ``count`` best, and its lists of
    ``depth``, which is no less.
    """
    no_rules = Rules(exclude_seen=not repeats)
    has_rules = rules.is_restricted or rules.exclude_seen != no_rules.exclude_seen
    found = []
    for block, own_rules in blend.blocks(users, rules):
        lists = block.top(own_rules, depth)
        items, totals = lists[0][:, :count], lists[1][:, :count]
        if has_rules:
            top_items, top_totals = block.top(no_rules, CONTEXT)
            items = torch.cat([top_items, items], 1)
            totals = torch.cat([top_totals, totals], 1)
        parts = block.parts_at(items.clamp(min=0)).div_(block.scales[:, :, None])
        scores = torch.stack([totals.where(items >= 0, 0), *parts], 2)
        found.append((items, scores, block.scales.T, *lists))
    joined = found[0] if len(found) == 1 else map(torch.cat, zip(*found, strict=True))
    items, scores, scales, best, totals = joined
    return Candidates(users, items, scores, scales), (best, totals)
