"""Scoring a model on held-out pairs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.chance import discount, ideal_dcg
from torch_geometric_cagcn.metrics.truth import check_range
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.keys import first_hits
from torch_geometric_cagcn.ops.request import ListRequest
from torch_geometric_cagcn.utils.modules import in_mode
from torch_geometric_cagcn.utils.relations import interaction_type
from torch_geometric_cagcn.utils.stores import edges_of, size_of

Scores = dict[str, float]
# From users to their ranked items, a row for each, padded with -1.
Recommend = Callable[[Tensor], Tensor]


def sample_users(users: Tensor, count: int, seed: int) -> Tensor:
    """At most ``count`` of them, in their own order."""
    order = torch.randperm(len(users), generator=torch.Generator().manual_seed(seed))
    return users[order[:count].sort().values.to(users.device)]


class Validator:
    """Recall and NDCG on one fixed sample of the users who have targets.

    Args:
        targets: The items that each user's list should hold.
        k: The cut-off.
        max_users: The size of the sample.
        seed: Decides the sample.
        users: Whom to sample from. (default: all who have a target)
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
        own = targets.select(self.users)[0]
        self._num_items, self._degree = own.num_cols, own.degree.double()
        self._keys = own.row * own.num_cols + own.col
        self._ideal_dcg = ideal_dcg(self._degree.clamp(max=k))

    def __len__(self) -> int:
        return len(self.users)

    def __call__(self, recommend: Recommend) -> Scores:
        """The means, under ``"recall@k"`` and ``"ndcg@k"``."""
        per_user = self.per_user(recommend)
        return {name: float(values.mean()) for name, values in per_user.items()}

    def per_user(self, recommend: Recommend) -> dict[str, Tensor]:
        """The same for each of :attr:`users`."""
        lists = recommend(self.users)[:, : self.k].cpu()
        if len(lists) != len(self):
            raise InputError(f"Got {len(lists)} lists for {len(self)} users")
        check_range("The listed items", lists, -1, self._num_items)
        first_keys = torch.arange(len(self))[:, None] * self._num_items
        keys = (first_keys + lists).contiguous()
        row, place = first_hits(self._keys, keys, lists >= 0)
        hits = row.bincount(minlength=len(self))
        dcg = torch.zeros_like(self._degree).index_add_(0, row, discount(place))
        return {
            f"recall@{self.k}": hits / self._degree,
            f"ndcg@{self.k}": dcg / self._ideal_dcg,
        }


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
