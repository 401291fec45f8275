"""The second stage in service: a ranker orders the first stage's best items."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.ranker.network import Ranker
from torch_geometric_cagcn.apps.recommender.blend import Blend
from torch_geometric_cagcn.apps.recommender.features.candidates import propose
from torch_geometric_cagcn.apps.recommender.features.extractor import Extractor
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.base import Lists
from torch_geometric_cagcn.apps.recommender.scorers.users import Users


@dataclass(frozen=True, eq=False)
class SecondStage:
    ranker: Ranker
    extractor: Extractor
    num_candidates: int
    repeats: bool
    item_offset: Tensor | None = None  # Added to the ranker's scores.

    def top_k(self, blend: Blend, users: Users, k: int, rules: Rules) -> Lists:
        """The candidates in the ranker's order, then the first stage's next items."""
        count = self.num_candidates
        candidates, (items, first) = propose(
            blend, users, count, max(k, count), rules, self.repeats
        )
        best, scores = self.order(items[:, :count], *self.extractor(candidates))
        if k <= count:
            return best[:, :k], scores[:, :k]
        below = first[:, count:] - first[:, count - 1, None] + scores[:, -1:]
        below = below.masked_fill(items[:, count:] < 0, -torch.inf)
        return torch.cat([best, items[:, count:]], 1), torch.cat([scores, below], 1)

    def order(self, items: Tensor, features: Tensor, context: Tensor) -> Lists:
        """``items`` are the last of the candidates that ``features`` describe."""
        scores = self.ranker.predict(features, context)[:, -items.size(1) :]
        if self.item_offset is not None:
            scores = scores + self.item_offset[items]
        scores = scores.masked_fill(items < 0, -torch.inf)
        scores, order = scores.sort(dim=1, descending=True, stable=True)
        return items.gather(1, order), scores
