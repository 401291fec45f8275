"""The gate's network: from an edge's inputs to a factor for each direction."""

import math

import torch
from torch import Generator, Tensor
from torch.nn import Module, Parameter
from torch.nn.functional import linear, silu

from torch_geometric_cagcn.ops.backend import block_size, without_autocast

INTO_ITEMS, INTO_USERS = 0, 1  # The columns of the output.

_HIDDEN = 32
_MAX_INPUT = 6.0  # In standard deviations, to clip outliers.
_ROWS_PER_PASS = 2**13  # Few enough for the hidden layer to stay in the cache.


class GateNetwork(Module):
    """One hidden layer and a linear skip give a factor's logarithm, which stays within
    ``bound`` of ``offset``.
    """

    mean: Tensor
    spread: Tensor
    bound: Tensor
    offset: Tensor

    def __init__(self, num_inputs: int) -> None:
        super().__init__()

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, dtype=torch.float32)

        self.hidden_weight = Parameter(zeros(_HIDDEN, num_inputs))
        self.hidden_bias = Parameter(zeros(_HIDDEN))
        self.output_weight = Parameter(zeros(2, _HIDDEN))
        self.skip_weight = Parameter(zeros(2, num_inputs))
        self.register_buffer("mean", zeros(num_inputs))
        self.register_buffer("spread", zeros(num_inputs))
        self.register_buffer("bound", zeros())
        self.register_buffer("offset", zeros(2))
        self.requires_grad_(False)

    @property
    def is_fitted(self) -> bool:
        return bool(self.bound > 0)

    @torch.no_grad()
    def start(self, inputs: Tensor, bound: float, generator: Generator) -> None:
        """Initialises every factor to 1, and fits the scaling of the ``inputs``."""
        self.to(inputs.device, torch.float32)
        limit = 1 / math.sqrt(inputs.size(1))
        for weight in self.hidden_weight, self.hidden_bias:
            drawn = torch.empty(weight.shape, dtype=torch.float32, device="cpu")
            weight.copy_(drawn.uniform_(-limit, limit, generator=generator))
        for tensor in self.output_weight, self.skip_weight, self.offset:
            tensor.zero_()
        self.mean.copy_(inputs.mean(0))
        self.spread.copy_(inputs.std(0, correction=0).clamp(min=0.05))
        self.bound.fill_(bound)

    def forward(self, inputs: Tensor) -> Tensor:
        """The factors, as ``[edges, 2]``."""
        size = block_size(inputs.device, _ROWS_PER_PASS, 16 * _HIDDEN)
        with without_autocast(inputs.device):
            return torch.cat([self._factors(rows) for rows in inputs.split(size)])

    def standardised(self, inputs: Tensor) -> Tensor:
        x = (inputs.to(self.mean.dtype) - self.mean).div_(self.spread)
        return x.clamp_(-_MAX_INPUT, _MAX_INPUT)

    def _factors(self, inputs: Tensor) -> Tensor:
        x = self.standardised(inputs)
        hidden = silu(linear(x, self.hidden_weight, self.hidden_bias))
        unbounded = linear(hidden, self.output_weight) + linear(x, self.skip_weight)
        return (self.offset + self.bound * torch.tanh(unbounded / self.bound)).exp()
