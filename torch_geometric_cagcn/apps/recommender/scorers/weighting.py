"""How much each item of a history counts in the first stage."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.data.log import Log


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
