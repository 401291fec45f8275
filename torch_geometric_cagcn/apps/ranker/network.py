"""The ranker: an ensemble of small networks over named features."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Generator, Tensor
from torch.nn import Module, Parameter
from torch.nn.functional import silu

from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.ops.backend import block_size

MAX_INPUT = 6.0  # In standard deviations; outliers are clipped to it.
_ROWS_PER_PASS = 2**12  # Few enough for the hidden layers to stay in the cache.


class Ranker(Module):
    r"""Scores lists of candidates. Each member of the ensemble is an MLP with two
    hidden layers and a skip connection from the first feature. Before training, it
    ranks by that feature.

    Args:
        feature_names (list[str]): The features of each candidate.
        context_names (list[str], optional): The features of a whole list.
        num_members (int, optional): The size of the ensemble. (default: :obj:`1`)
        hidden (list[int], optional): The widths of the two layers.
            (default: :obj:`(64, 32)`)
    """

    feature_shift: Tensor
    feature_scale: Tensor
    context_shift: Tensor
    context_scale: Tensor

    def __init__(
        self,
        feature_names: Sequence[str],
        context_names: Sequence[str] = (),
        num_members: int = 1,
        hidden: Sequence[int] = (64, 32),
    ) -> None:
        super().__init__()
        self.feature_names, self.context_names = [*feature_names], [*context_names]
        first, second = hidden
        self.hidden = first, second
        for kind, names in ("feature", feature_names), ("context", context_names):
            self.register_buffer(f"{kind}_shift", torch.zeros(len(names)).float())
            self.register_buffer(f"{kind}_scale", torch.ones(len(names)).float())

        def zeros(rows: int, columns: int) -> Parameter:
            return Parameter(torch.zeros(num_members, rows, columns).float())

        self.feature_weight = zeros(len(feature_names), first)
        self.context_weight = zeros(len(context_names), first)
        self.first_bias = zeros(1, first)
        self.second_weight = zeros(first, second)
        self.second_bias = zeros(1, second)
        self.output_weight = zeros(second, 1)
        self.skip_weight = zeros(1, 1)

    @property
    def num_members(self) -> int:
        return len(self.skip_weight)

    @torch.no_grad()
    def reset_parameters(self, generator: Generator | None = None) -> None:
        for parameter in self.parameters():
            parameter.zero_()
        for weight in self.feature_weight, self.context_weight, self.second_weight:
            bound = 1 / math.sqrt(max(weight.size(1), 1))
            drawn = torch.empty(weight.shape, dtype=torch.float32)
            weight.copy_(drawn.uniform_(-bound, bound, generator=generator))
        self.skip_weight.fill_(0.5)

    def fit_scaler(self, features: Tensor, context: Tensor) -> None:
        """Standardises the inputs as in this sample. Constant ones are set to 0."""
        self.feature_shift, self.feature_scale = _shift_and_scale(
            features.flatten(0, 1)
        )
        if self.context_names:
            self.context_shift, self.context_scale = _shift_and_scale(context)

    def standardised(self, features: Tensor) -> Tensor:
        return (features - self.feature_shift).mul_(self.feature_scale)

    def member(self, index: int) -> Self:
        """Returns a ranker with only that member."""
        single = copy.deepcopy(self)
        for name, parameter in self.named_parameters():
            weight = parameter[index : index + 1]
            setattr(single, name, Parameter(weight, requires_grad=False))
        return single

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        """From ``[lists, candidates, features]`` and ``[lists, context]``, each
        member's scores as ``[members, lists, candidates]``.
        """
        x = self.standardised(features)
        context = (context - self.context_shift).mul_(self.context_scale)
        skip = x[..., 0] * self.skip_weight
        x = x.clamp(-MAX_INPUT, MAX_INPUT).flatten(0, 1)
        context.clamp_(-MAX_INPUT, MAX_INPUT)
        bias = context @ self.context_weight + self.first_bias
        hidden = torch.bmm(x.expand(self.num_members, -1, -1), self.feature_weight)
        hidden = hidden.view(*skip.shape, self.hidden[0]) + bias[:, :, None]
        # Training through ReLU's kink blows up rounding errors, so that several
        # processes would train another ranker than one. A smooth unit does not.
        hidden = silu(hidden).flatten(1, 2)
        hidden = silu(torch.baddbmm(self.second_bias, hidden, self.second_weight))
        return skip + (hidden @ self.output_weight).view_as(skip)

    @torch.no_grad()
    def predict(self, features: Tensor, context: Tensor) -> Tensor:
        """The members' mean scores, as ``[lists, candidates]``."""
        rows = block_size(features.device, _ROWS_PER_PASS, 4096)
        size = max(rows // features.size(1), 1)
        if len(features) <= size:
            return self(features, context).mean(0)
        parts = zip(features.split(size), context.split(size), strict=True)
        return torch.cat([self(*part).mean(0) for part in parts])


def _shift_and_scale(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the inverse standard deviation of each column."""
    std = values.float().std(0, correction=0)
    return values.float().mean(0), 1 / std.where(std > 1e-4, torch.inf)


def saved_ranker(
    state: SavedState,
    feature_names: Sequence[str],
    context_names: Sequence[str],
    hidden: Sequence[int],
) -> Ranker:
    """Loads a ranker, and checks the shapes of its tensors."""
    first, second = hidden
    members = len(state.floats("second_weight", None, first, second))
    if not members:
        raise ValueError("its ranker has no network")
    ranker = Ranker(feature_names, context_names, members, (first, second))
    state.load_into(ranker)
    return ranker
