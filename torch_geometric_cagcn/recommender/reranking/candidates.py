"""The first stage's best items, with what each scorer made of them."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from torch_geometric_cagcn.recommender.rules import Rules
from torch_geometric_cagcn.recommender.users import Users

if TYPE_CHECKING:
    from torch_geometric_cagcn.recommender.model import Model

# Features are relative to a user's best items under no rule, so that no rule changes an
# item's score. Every row of candidates starts with these.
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


def candidate_count(model: "Model") -> int:
    return max(min(model.settings.num_candidates, model.graph.num_cols), CONTEXT)


def propose(
    model: "Model", users: Users, count: int, depth: int, rules: Rules
) -> tuple[Candidates, Tensor, Tensor]:
    """Candidates that end with the first stage's ``count`` best, and its lists of
    ``depth``, which is no less.
    """
    plain = Rules(exclude_seen=not model.settings.repeats)
    is_plain = not rules.is_restricted and rules.exclude_seen == plain.exclude_seen
    found = []
    for block, own in model.blocks(users, rules):
        lists = block.top(own, depth)
        items, totals = (each[:, :count] for each in lists)
        if not is_plain:
            context = block.top(plain, CONTEXT)
            items, totals = (
                torch.cat(both, 1)
                for both in zip(context, (items, totals), strict=True)
            )
        parts = block.parts_at(items.clamp(min=0)).div_(block.scales[:, :, None])
        scores = torch.stack([totals.where(items >= 0, 0), *parts], 2)
        found.append((items, scores, block.scales.T, *lists))
    joined = found[0] if len(found) == 1 else map(torch.cat, zip(*found, strict=True))
    items, values, scales, best, totals = joined
    return Candidates(users, items, values, scales), best, totals
