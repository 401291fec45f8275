"""The state of a training run, as plain data."""

import math
from dataclasses import dataclass, field
from operator import index
from typing import Any, Self

from torch import Tensor

History = list[dict[str, float]]

_GROUPS = ("weights", "optimizer", "best_weights")


@dataclass
class TrainState:
    """All that a run needs to resume. Each epoch seeds its own random numbers.

    ``weights`` has the names of the model's ``state_dict``, and shares its memory
    during a run. ``optimizer`` has names such as ``"embedding.weight/exp_avg"``.
    """

    weights: dict[str, Tensor]
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    steps: int = 0
    best_epoch: int = 0
    history: History = field(default_factory=list)

    @property
    def epoch(self) -> int:
        return len(self.history)

    def keep_if_best(self, metric: str) -> None:
        """Copies the weights if the latest epoch beats the best one so far."""
        best, latest = self.history[self.best_epoch - 1], self.history[-1]
        if not self.best_epoch or latest[metric] > best.get(metric, -math.inf):
            self.best_weights = copy_of(self.weights)
            self.best_epoch = self.epoch

    def tensors(self) -> dict[str, Tensor]:
        """Every tensor, under a name such as ``"weights/embedding.weight"``."""
        return {
            f"{group}/{name}": tensor
            for group in _GROUPS
            for name, tensor in getattr(self, group).items()
        }

    def metadata(self) -> dict[str, Any]:
        """Everything else, ready for JSON."""
        return {key: getattr(self, key) for key in ("steps", "best_epoch", "history")}

    @classmethod
    def restore(cls, metadata: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        """The inverse of :meth:`metadata` and :meth:`tensors`.

        Raises ``KeyError``, ``TypeError`` or ``ValueError`` if they are malformed.
        """
        groups: dict[str, Any] = {group: {} for group in _GROUPS}
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            groups[group][name] = tensor
        history = [dict(record) for record in metadata["history"]]
        for record in history:
            is_numeric = all(isinstance(v, int | float) for v in record.values())
            if not (is_numeric and record.keys() >= {"epoch", "seconds"}):
                raise ValueError("an epoch's record is malformed")
        steps, best_epoch = index(metadata["steps"]), index(metadata["best_epoch"])
        if not (0 <= steps < 2**63 and 0 <= best_epoch <= len(history)):
            raise ValueError("the step count or the best epoch is out of range")
        return cls(**groups, steps=steps, best_epoch=best_epoch, history=history)


def copy_of(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in tensors.items()}
