"""The users whom a model is asked about."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.ops.csr import Csr


@dataclass(frozen=True, eq=False)
class Users:
    """Their histories, and where the model keeps them.

    ``row`` is each one's position among the model's users, or -1 for a new user.
    ``is_stored`` marks those whose history is just what the model has of them.
    ``weight`` says how much each item of ``history`` counts; by default all count 1.
    """

    log: Log
    row: Tensor
    is_stored: Tensor
    weight: Tensor | None = None

    def __len__(self) -> int:
        return len(self.row)

    @cached_property
    def history(self) -> Csr:
        """Each one's items, on the device of ``row``."""
        return self.log.pairs.to(self.row.device)

    def select(self, positions: Tensor) -> "Users":
        """The users at rising ``positions``."""
        if len(positions) == len(self):
            return self
        log = self.log.select(positions.cpu())
        return Users(log, self.row[positions], self.is_stored[positions])

    def by_recency(self, half_life: float | None) -> "Users":
        """With an item's weight halved by every ``half_life`` items that follow it."""
        if half_life is None or self.log.time is None:
            return self
        weight = torch.exp2(-self.log.later_items / half_life)
        return replace(self, weight=weight.to(self.row.device))

    def weighted(self, per_item: Tensor) -> Tensor:
        """A value for each item of ``history``, times its weight."""
        return per_item if self.weight is None else per_item * self.weight
