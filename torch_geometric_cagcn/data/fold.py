"""A past to learn from and a future to score on."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.pairs import is_among
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.relations import USER_TO_ITEM

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


@dataclass(frozen=True, eq=False)
class Fold:
    """``future`` may have further users and items, after those of ``past``.

    If the fold numbers them anew, ``origin`` has each user's and each item's position
    in the log that it was cut from.
    """

    past: Log
    future: Log
    origin: tuple[Tensor, Tensor] | None = None

    def without_later_nodes(self) -> "Fold":
        """The same fold, whose past does not even know of later users and items."""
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

    @property
    def past_origin(self) -> tuple[Tensor, Tensor] | None:
        if self.origin is None:
            return None
        num_users, num_items = self.past.size
        return self.origin[0][:num_users], self.origin[1][:num_items]

    @cached_property
    def is_repeat(self) -> Tensor:
        """For each pair of the future, whether the past has it too."""
        earlier = self.past.widened(*self.future.size).keys
        return torch.from_numpy(is_among(self.future.keys, earlier))

    @cached_property
    def has_past(self) -> Tensor:
        """For each user of the future."""
        return self.past.widened(*self.future.size).pairs.degree > 0

    def targets(self, repeats: bool) -> Csr:
        """The pairs to find: all of the future's, or only the new ones."""
        return self.future.pairs if repeats else self._new_pairs

    @cached_property
    def _new_pairs(self) -> Csr:
        if not self.is_repeat.any():
            return self.future.pairs
        return self.future.where(self.future.per_row(~self.is_repeat)).pairs

    def scored_users(self, repeats: bool) -> Tensor:
        """Those who have a past and a target."""
        return (self.has_past & (self.targets(repeats).degree > 0)).nonzero()[:, 0]

    def to_data(self) -> "HeteroData":
        data = self.past.widened(*self.future.size).to_data()
        data[USER_TO_ITEM].edge_label_index = self.future.edge_index
        return data
