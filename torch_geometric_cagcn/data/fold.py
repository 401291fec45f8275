"""A past to learn from and a future to score on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.pairs import is_among
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


@dataclass(frozen=True, eq=False)
class Fold:
    """``future`` may have further users and items, after those of ``past``.

    If the fold renumbers them, ``origin`` has each user's and each item's position
    in the log that it was cut from. ``removed`` has the pairs that were taken out of
    the past to make their items cold; they are neither targets nor negatives.
    """

    past: Log
    future: Log
    origin: tuple[Tensor, Tensor] | None = None
    removed: Csr | None = None

    def without_later_nodes(self) -> "Fold":
        """Renumbers the fold, so that its past lacks the later users and items."""
        past, future = self.past, self.future
        present = past.pairs.degree > 0, past.popularity() > 0
        users, items = (each.argsort(descending=True, stable=True) for each in present)
        positions = users.argsort(), items.argsort()
        size = int(present[0].sum()), int(present[1].sum())
        return Fold(
            past.renumbered(*positions, size),
            future.renumbered(*positions, future.size),
            (users, items),
        )

    def of_users(self, users: Tensor) -> "Fold":
        """Keeps only these users' rows in the future."""
        future = self.future
        is_kept = torch.zeros(future.size[0], dtype=torch.bool)
        is_kept[users] = True
        is_kept = future.per_row(is_kept[future.pairs.row])
        return replace(self, future=future.where(is_kept))

    def with_cold_items(self, share: float, seed: int) -> "Fold":
        """Removes random items from the past, so that about a ``share`` of the targets
        have no row there.
        """
        past, targets = self.past, self.future.wanted.pairs.col
        is_cold = past.widened(*self.future.size).popularity()[targets] == 0
        missing = share - float(is_cold.float().mean())
        draws = torch.rand(past.size[1], generator=torch.Generator().manual_seed(seed))
        is_removed = draws[past.pairs.col] < missing
        if not is_removed.any() or is_removed.float().mean() > 3 * share:
            return self
        warm = past.where(past.per_row(~is_removed))
        return replace(self, past=warm, removed=past.pairs.where(is_removed))

    @property
    def past_origin(self) -> tuple[Tensor, Tensor] | None:
        if self.origin is None:
            return None
        num_users, num_items = self.past.size
        return self.origin[0][:num_users], self.origin[1][:num_items]

    @cached_property
    def is_repeat(self) -> Tensor:
        """For each wanted pair of the future, whether it was seen in the past."""
        earlier = Log(self.past.seen).widened(*self.future.size).keys
        return torch.from_numpy(is_among(self.future.wanted.keys, earlier))

    @cached_property
    def has_past(self) -> Tensor:
        """For each user of the future, whether they had a like."""
        return self.past.liked.widened(*self.future.size).pairs.degree > 0

    def targets(self, repeats: bool) -> Csr:
        """The pairs to find: all that are wanted in the future, or only new ones."""
        return self.future.wanted.pairs if repeats else self._new_pairs

    @cached_property
    def _new_pairs(self) -> Csr:
        wanted = self.future.wanted.pairs
        return wanted.where(~self.is_repeat) if self.is_repeat.any() else wanted

    def scored_users(self, repeats: bool) -> Tensor:
        """The users who have a past and a target."""
        return (self.has_past & (self.targets(repeats).degree > 0)).nonzero()[:, 0]

    def to_data(self) -> "HeteroData":
        data = Log(self.past.seen).widened(*self.future.size).to_data()
        data[USER_TO_ITEM].edge_label_index = self.future.wanted.edge_index
        return data
