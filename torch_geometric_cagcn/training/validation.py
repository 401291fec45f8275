"""Scoring a model on held-out edges."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.modules import in_mode
from torch_geometric_cagcn.ops.request import ListRequest
from torch_geometric_cagcn.ops.stores import edges_of, size_of
from torch_geometric_cagcn.relations import EdgeType, interaction_type
from torch_geometric_cagcn.training.settings import TrainSettings

Scores = dict[str, float]


def sample_users(users: Tensor, count: int, seed: int) -> Tensor:
    """At most ``count`` of them, in their own order."""
    order = torch.randperm(len(users), generator=torch.Generator().manual_seed(seed))
    return users[order[:count].sort().values.to(users.device)]


class Validation:
    """Recall and NDCG on one fixed sample of the users who have held-out items."""

    def __init__(
        self,
        split: HeteroData,
        settings: TrainSettings,
        edge_type: EdgeType | None = None,
    ) -> None:
        self.split, self.k = split, settings.k
        self.edge_type = interaction_type(split, edge_type)
        users = split[self.edge_type].edge_label_index[0].unique()
        self.users = sample_users(users, settings.max_val_users, settings.seed)

    def __bool__(self) -> bool:
        return len(self.users) > 0

    def __call__(self, recommend: Callable[..., tuple[Tensor, Tensor]]) -> Scores:
        depth = min(self.k, size_of(self.split, self.edge_type)[1])
        lists = recommend(src_index=self.users, k=depth)[0].to(self.users.device)
        means = ranking_metrics(
            lists, self.split, self.k, src_index=self.users, edge_type=self.edge_type
        ).mean()
        return {name: means[name] for name in (f"recall@{self.k}", f"ndcg@{self.k}")}


@torch.no_grad()
def recommend_with(
    model: Any, data: HeteroData, **options: Any
) -> tuple[Tensor, Tensor]:
    """The lists of a model in evaluation mode: by its own ``recommend`` if it has one,
    and otherwise by the inner products of its ``get_embedding``.
    """
    with in_mode(model, training=False):
        if hasattr(model, "recommend"):
            return model.recommend(data, **options)
        users, items = model.get_embedding(data)
    store = data[interaction_type(data, getattr(model, "edge_type", None))]
    seen = Csr.from_edges(edges_of(store), (len(users), len(items)))[0]
    return ListRequest(seen, **options).by_embeddings(users, items)
