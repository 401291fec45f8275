"""Scoring a model on held-out pairs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.ranking import first_hits, per_user_metrics
from torch_geometric_cagcn.ops.csr import Csr, check_index
from torch_geometric_cagcn.ops.topk import ListRequest
from torch_geometric_cagcn.utils.modules import in_mode
from torch_geometric_cagcn.utils.relations import interaction_type
from torch_geometric_cagcn.utils.stores import edges_of, size_of

Scores = dict[str, float]
# From users to their ranked items, a row for each, padded with -1.
Recommend = Callable[[Tensor], Tensor]


def sample_users(users: Tensor, count: int, seed: int) -> Tensor:
    """A random sample of at most ``count`` users, in their original order."""
    order = torch.randperm(len(users), generator=torch.Generator().manual_seed(seed))
    return users[order[:count].sort().values.to(users.device)]


class Validator:
    """Recall and NDCG on one fixed sample of the users who have targets.

    Args:
        targets: The items that each user's list should hold.
        k: The cut-off.
        max_users: The size of the sample.
        seed: The seed of the sample.
        users: The users to sample from. (default: all who have a target)
    """

    def __init__(
        self,
        targets: Csr,
        k: int,
        max_users: int,
        seed: int,
        users: Tensor | None = None,
    ) -> None:
        if users is None:
            users = targets.degree.nonzero()[:, 0]
        self.k, self.users = k, sample_users(users, max_users, seed)
        sample = targets.select(self.users)[0]
        self._num_items, self._degree = sample.num_cols, sample.degree.double()
        self._keys = sample.row * sample.num_cols + sample.col

    def __len__(self) -> int:
        return len(self.users)

    def __call__(self, recommend: Recommend) -> Scores:
        """The means, under ``"recall@k"`` and ``"ndcg@k"``."""
        per_user = self.per_user(recommend)
        return {name: float(values.mean()) for name, values in per_user.items()}

    def per_user(self, recommend: Recommend) -> dict[str, Tensor]:
        """The same metrics for each of :attr:`users`."""
        lists = recommend(self.users)[:, : self.k].cpu()
        if len(lists) != len(self):
            raise InputError(f"Got {len(lists)} lists for {len(self)} users")
        check_index("lists", lists, self._num_items, padded=True)
        first_keys = torch.arange(len(self))[:, None] * self._num_items
        keys = (first_keys + lists).contiguous()
        row, place = first_hits(self._keys, keys, lists >= 0)
        metrics = per_user_metrics(row, place, self._degree, [self.k])
        return {name: metrics[name] for name in (f"recall@{self.k}", f"ndcg@{self.k}")}


@torch.no_grad()
def lists_of_module(model: Any, data: HeteroData, k: int, users: Tensor) -> Tensor:
    """The lists of a model in evaluation mode: by its own ``recommend`` if it has one,
    and otherwise by the inner products of its ``get_embedding``.
    """
    edge_type = interaction_type(data, getattr(model, "edge_type", None))
    edges, size = edges_of(data[edge_type]), size_of(data, edge_type)
    options: dict[str, Any] = {
        "src_index": users.to(edges.device),
        "k": min(k, size[1]),
    }
    with in_mode(model, training=False):
        if hasattr(model, "recommend"):
            return model.recommend(data, **options)[0]
        user_table, item_table = model.get_embedding(data)
    seen = Csr.from_edges(edges, (len(user_table), len(item_table)))[0]
    return ListRequest(seen, **options).by_embeddings(user_table, item_table)[0]
