"""Scoring a model on a fixed sample of users."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.ranking import first_hits, per_user_metrics
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.ops.csr import Csr, check_index
from torch_geometric_cagcn.ops.keys import entry_keys

Scores = dict[str, float]
# From users to their ranked items, a row for each, padded with -1.
Recommend = Callable[[Tensor], Tensor]


@on_host()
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
        self._keys = entry_keys(sample)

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
        first_keys = torch.arange(len(self), device="cpu")[:, None] * self._num_items
        keys = (first_keys + lists).contiguous()
        row, place = first_hits(self._keys, keys, lists >= 0)
        metrics = per_user_metrics(row, place, self._degree, [self.k])
        return {name: metrics[name] for name in (f"recall@{self.k}", f"ndcg@{self.k}")}
