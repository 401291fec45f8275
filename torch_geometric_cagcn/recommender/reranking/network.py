"""A few small networks, side by side, that score candidates from their features."""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Generator, Tensor
from torch.nn.functional import silu

from torch_geometric_cagcn.recommender.reranking.features import Features

HIDDEN = 64, 32
_LARGEST_INPUT = 6.0  # In standard deviations, so that an odd candidate stays in range.


@dataclass(frozen=True, eq=False)
class Network:
    """Each member adds two hidden layers to a multiple of the first stage's score,
    which is the first feature. The first four tensors standardise the inputs; the
    others have the members as their first dimension.
    """

    candidate_shift: Tensor
    candidate_scale: Tensor
    user_shift: Tensor
    user_scale: Tensor
    candidate_weight: Tensor
    user_weight: Tensor
    first_bias: Tensor
    second_weight: Tensor
    second_bias: Tensor
    output_weight: Tensor
    skip_weight: Tensor

    @staticmethod
    def shapes(members: int, candidates: int, users: int) -> list[tuple[int, ...]]:
        """Of the fields, for these numbers of members and of features."""
        first, second = HIDDEN
        layers = [(candidates, first), (users, first), (1, first)]
        layers += [(first, second), (1, second), (second, 1), (1, 1)]
        scaling = [(candidates,), (candidates,), (users,), (users,)]
        return [*scaling, *((members, *shape) for shape in layers)]

    @classmethod
    def untrained(cls, sample: Features, members: int, generator: Generator) -> Self:
        """It ranks as the first stage does."""
        scaling = []
        for values in sample.candidates.flatten(0, 1).float(), sample.users:
            spread = values.std(0, correction=0)
            scaling += [values.mean(0), 1 / spread.where(spread > 1e-4, torch.inf)]
        shapes = cls.shapes(members, len(scaling[0]), len(scaling[2]))[4:]
        layers = [torch.zeros(shape, dtype=torch.float32) for shape in shapes]
        for weight in layers[0], layers[1], layers[3]:
            bound = 1 / math.sqrt(weight.size(1))
            weight.uniform_(-bound, bound, generator=generator)
        layers[-1] += 0.5
        return cls(*scaling, *(layer.to(sample.users.device) for layer in layers))

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def parameters(self) -> dict[str, Tensor]:
        return dict(list(self.tensors().items())[4:])

    def member(self, index: int) -> Self:
        own = {name: t[index : index + 1] for name, t in self.parameters().items()}
        return replace(self, **own)

    def __call__(self, features: Features) -> Tensor:
        """Each member's scores: ``[members, users, candidates]``."""
        x = (features.candidates - self.candidate_shift).mul_(self.candidate_scale)
        user = (features.users - self.user_shift).mul_(self.user_scale)
        num_users, width, _ = x.shape
        first_stage = x[..., 0] * self.skip_weight
        x = x.clamp(-_LARGEST_INPUT, _LARGEST_INPUT).flatten(0, 1)
        bias = user.clamp_(-_LARGEST_INPUT, _LARGEST_INPUT) @ self.user_weight
        members = len(bias)
        hidden = torch.bmm(x.expand(members, -1, -1), self.candidate_weight)
        hidden = hidden.view(members, num_users, width, HIDDEN[0])
        # Training through ReLU's kink blows up rounding errors, so that a cluster
        # would end with another ranker. A smooth unit does not.
        hidden = silu(hidden + (bias + self.first_bias)[:, :, None]).flatten(1, 2)
        hidden = silu(torch.baddbmm(self.second_bias, hidden, self.second_weight))
        return first_stage + (hidden @ self.output_weight).view_as(first_stage)
