"""A learned second stage in service."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import torch
from torch import Tensor

from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.recommender.reranking.candidates import (
    candidate_count,
    propose,
)
from torch_geometric_cagcn.recommender.reranking.features import FeatureMaker, Features
from torch_geometric_cagcn.recommender.reranking.network import Network
from torch_geometric_cagcn.recommender.rules import Rules
from torch_geometric_cagcn.recommender.scorers.base import Lists
from torch_geometric_cagcn.recommender.users import Users

if TYPE_CHECKING:
    from torch_geometric_cagcn.recommender.model import Model
    from torch_geometric_cagcn.recommender.model_file import Saved

_ROWS_PER_PASS = 2**12  # Few enough for the hidden layers to stay in the cache.


class Ranker(NamedTuple):
    """What a second stage has learned, apart from the first stage that taught it."""

    network: Network
    is_timed: bool

    def over(self, first_stage: "Model", cluster: Cluster = ONE_PROCESS) -> "Model":
        features = FeatureMaker.of(first_stage, self.is_timed, cluster)
        return replace(first_stage, reranker=Reranker(self.network, features))


@dataclass(frozen=True, eq=False)
class Reranker:
    network: Network
    features: FeatureMaker

    @property
    def ranker(self) -> Ranker:
        return Ranker(self.network, self.features.is_timed)

    def recommend(self, users: Users, k: int, rules: Rules) -> Lists:
        """The candidates in the ranker's order, then the first stage's next items."""
        model = self.features.first_stage
        count = candidate_count(model)
        candidates, items, first = propose(model, users, count, max(k, count), rules)
        scores = self.scores(self.features(candidates))[:, -count:]
        scores = scores.masked_fill(items[:, :count] < 0, -torch.inf)
        scores, order = scores.sort(dim=1, descending=True, stable=True)
        best = items.gather(1, order)
        if k <= count:
            return best[:, :k], scores[:, :k]
        below = first[:, count:] - first[:, count - 1, None] + scores[:, -1:]
        below = below.masked_fill(items[:, count:] < 0, -torch.inf)
        return torch.cat([best, items[:, count:]], 1), torch.cat([scores, below], 1)

    def scores(self, features: Features) -> Tensor:
        """The mean over the network's members."""
        size = max(_ROWS_PER_PASS // features.candidates.size(1), 1)
        size = size if features.users.is_cpu else 64 * size
        if len(features.users) <= size:
            return self.network(features).mean(0)
        parts = zip(*(each.split(size) for each in features), strict=True)
        return torch.cat([self.network(Features(*part)).mean(0) for part in parts])

    def tensors(self) -> dict[str, Tensor]:
        own = self.network.tensors() | {"items": self.features.item_table}
        return {f"ranker_{name}": tensor for name, tensor in own.items()}

    @classmethod
    def load(cls, saved: "Saved", first_stage: "Model", is_timed: bool) -> Self:
        if is_timed and saved.log.time is None:
            raise KeyError("row_time")
        members = len(saved("ranker_skip_weight", None, 1, 1))
        if not members:
            raise ValueError("its ranker has no network")
        widths = FeatureMaker.widths(first_stage, is_timed)
        shapes = Network.shapes(members, widths.candidates, widths.users)
        tensors = [
            saved(f"ranker_{field.name}", *shape)
            for field, shape in zip(fields(Network), shapes, strict=True)
        ]
        items = saved("ranker_items", saved.graph.num_cols, widths.items)
        return cls(Network(*tensors), FeatureMaker(first_stage, is_timed, items))
