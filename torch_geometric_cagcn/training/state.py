"""Where a training run stands."""

from dataclasses import dataclass, field

from torch import Tensor

History = list[dict[str, float]]


@dataclass
class TrainState:
    """All that a run needs to go on. Each epoch seeds its own generator."""

    weights: list[Tensor]
    means: list[Tensor]  # Adam's two moments, for each of the weights.
    squares: list[Tensor]
    best_weights: list[Tensor] = field(default_factory=list)
    steps: int = 0
    best_epoch: int = 0
    history: History = field(default_factory=list)

    @property
    def epoch(self) -> int:
        return len(self.history)
