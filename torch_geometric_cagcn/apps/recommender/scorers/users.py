"""The users whom a model is asked about, and the weights of their items."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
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

    whole: Log  # With any dislikes.
    row: Tensor
    is_stored: Tensor
    weight: Tensor | None = None

    def __len__(self) -> int:
        return len(self.row)

    @property
    def log(self) -> Log:
        """The users' positive interactions."""
        return self.whole.liked

    def hidden(self, exclude_seen: bool) -> Csr | None:
        """What a list leaves out. A disliked item is never listed."""
        pairs = self.whole.seen if exclude_seen else self.whole.disliked
        if pairs is self.log.pairs:
            return self.history
        return None if pairs is None else pairs.to(self.row.device)

    @cached_property
    def history(self) -> Csr:
        """Each one's liked items, on the device of ``row``."""
        return self.log.pairs.to(self.row.device)

    def select(self, positions: Tensor) -> "Users":
        """The users at sorted ``positions``."""
        if len(positions) == len(self):
            return self
        log = self.whole.select(positions.cpu())
        return Users(log, self.row[positions], self.is_stored[positions])

    def weighted(self, per_item: Tensor) -> Tensor:
        """A value for each item of ``history``, times its weight."""
        return per_item if self.weight is None else per_item * self.weight


@dataclass(frozen=True, eq=False)
class Weighting:
    """An item counts half for each ``recency`` items that follow it, times its strength
    to the power ``strength``. That includes the ``event_weights`` of its kinds of
    event.
    """

    recency: float | None = None
    strength: float | None = None
    event_weights: np.ndarray | None = None

    def __call__(self, users: Users) -> Users:
        log, weight = users.log, None
        if self.recency is not None and log.time is not None:
            weight = log.recency_weights(self.recency)
        if self.strength and log.feedback is not None:
            strength = torch.from_numpy(log.strengths)
            if (event_weight := row_weights(log, self.event_weights)) is not None:
                strength = strength * log.per_pair(event_weight, "max")
            strength = strength.pow(self.strength)
            weight = strength if weight is None else weight * strength
        if weight is None:
            return users
        return replace(users, weight=weight.to(users.row.device))


def row_weights(log: Log, event_weights: np.ndarray | None) -> Tensor | None:
    """A kind of event that is new to the model counts as its commonest."""
    if event_weights is None or (event := log.event) is None:
        return None
    return torch.from_numpy(
        event_weights[np.where(event < len(event_weights), event, 0)]
    )
