"""What a list may hold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import top_scores
from torch_geometric_cagcn.recommender.scorers.base import Lists
from torch_geometric_cagcn.recommender.users import Users


@dataclass(frozen=True, eq=False)
class Rules:
    """``items`` rise, and ``None`` stands for all.

    ``blocked`` and ``allowed`` have a row for each user. The latter binds only those
    who are marked in ``is_limited``.
    """

    items: Tensor | None = None
    exclude_seen: bool = True
    blocked: Csr | None = None
    allowed: Csr | None = None
    is_limited: Tensor | None = None

    @property
    def is_restricted(self) -> bool:
        return any(
            rule is not None for rule in (self.items, self.blocked, self.allowed)
        )

    def select(self, positions: Tensor) -> "Rules":
        """The rules of the users at ``positions``."""
        rules = self
        if self.blocked is not None:
            rules = replace(rules, blocked=_rows(self.blocked, positions))
        if self.allowed is not None and self.is_limited is not None:
            is_limited = self.is_limited[positions.to(self.is_limited.device)]
            allowed = _rows(self.allowed, positions)
            rules = replace(rules, allowed=allowed, is_limited=is_limited)
        return rules

    def hidden(self, users: Users) -> Csr | None:
        if self.blocked is None or not self.exclude_seen:
            return users.history if self.exclude_seen else self.blocked
        both = [
            torch.stack([each.row, each.col]) for each in (users.history, self.blocked)
        ]
        return Csr.from_edges(torch.cat(both, 1), (len(users), self.blocked.num_cols))[
            0
        ]

    def top(self, scores: Tensor, users: Users, k: int) -> Lists:
        """Ranks a row of scores for each user."""
        if self.allowed is not None and self.is_limited is not None:
            pairs, given = (self.allowed.row, self.allowed.col), scores
            scores = scores.masked_fill(self.is_limited[:, None], -torch.inf)
            scores[pairs] = given[pairs]
        return top_scores(scores, k, self.hidden(users), self.items)


def _rows(matrix: Csr, positions: Tensor) -> Csr:
    return matrix.select(positions.to(matrix.ptr.device))[0]


def capped(lists: Lists, category: Tensor, cap: int) -> Lists:
    """Drops the items that follow ``cap`` of their category; -1 is no category."""
    items, scores = lists
    kinds, order = category[items].sort(dim=1, stable=True)
    earlier = torch.arange(items.size(1)) - torch.searchsorted(kinds, kinds)
    is_over = (earlier >= cap) & (kinds >= 0)
    is_dropped = torch.empty_like(is_over).scatter_(1, order, is_over) | (items < 0)
    order = is_dropped.argsort(dim=1, stable=True)
    return (
        items.masked_fill(is_dropped, -1).gather(1, order),
        scores.masked_fill(is_dropped, -torch.inf).gather(1, order),
    )
