"""What a list may hold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.scorers.base import Lists
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import top_scores


@dataclass(frozen=True, eq=False)
class Rules:
    """``items`` are sorted, and ``None`` stands for all.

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

    def blocking(self, pairs: Csr | None) -> "Rules":
        """With further items to leave out, in a row for each user."""
        if pairs is None or not len(pairs.col):
            return self
        return replace(self, blocked=union(self.blocked, pairs))

    def hidden(self, users: Users) -> Csr | None:
        own = users.hidden(self.exclude_seen)
        return self.blocked if own is None else union(self.blocked, own)

    def top(self, scores: Tensor, users: Users, k: int) -> Lists:
        """Ranks a row of scores for each user."""
        if self.allowed is not None and self.is_limited is not None:
            pairs, given = (self.allowed.row, self.allowed.col), scores
            scores = scores.masked_fill(self.is_limited[:, None], -torch.inf)
            scores[pairs] = given[pairs]
        return top_scores(scores, k, self.hidden(users), self.items)


def _rows(matrix: Csr, positions: Tensor) -> Csr:
    return matrix.select(positions.to(matrix.ptr.device))[0]


def union(first: Csr | None, second: Csr) -> Csr:
    if first is None:
        return second
    edges = [each.edge_index for each in (first, second)]
    return Csr.from_edges(torch.cat(edges, 1), (second.num_rows, second.num_cols))[0]
