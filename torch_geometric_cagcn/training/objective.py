"""What a training step minimises: its batches, and their gradients.

:meth:`Objective.loss` is the definition, in plain autograd. ``gradient`` computes the
same by hand, in reused buffers, for a model whose only parameter is its table.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from torch import Generator, Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.ops.backend import empty
from torch_geometric_cagcn.ops.layer_sum import LayerSum
from torch_geometric_cagcn.training.settings import TrainSettings

# Completes sums over features, for a table that holds only some of the columns.
Combine = Callable[[Tensor], Tensor]


class Objective(ABC):
    def __init__(
        self,
        model: CAGCN,
        data: HeteroData,
        settings: TrainSettings,
        combine: Combine = lambda sums: sums,
    ) -> None:
        self.model, self.data, self.settings = model, data, settings
        self.combine = combine
        self.table = model.embedding.weight.detach()
        self.seen = model.joint_graph(data).seen

    @abstractmethod
    def batches(self, generator: Generator) -> Sequence[Any]:
        """The batches of one epoch."""

    @abstractmethod
    def loss(self, batch: Any) -> Tensor: ...

    @abstractmethod
    def gradient(self, batch: Any) -> tuple[Tensor, Tensor]:
        """The loss, and its gradient for the table, which lasts until the next call."""

    @cached_property
    def layers(self) -> LayerSum:
        return LayerSum(
            self.model.fused_matrix(self.data), self.model.alpha, self.table
        )

    @cached_property
    def scratch(self) -> Tensor:
        return empty(self.table, *self.table.shape)
