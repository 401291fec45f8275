"""Adam for one embedding table."""

import math

import torch
from torch import Tensor

from torch_geometric_cagcn.kernels import adam as kernels
from torch_geometric_cagcn.ops.backend import chunks, is_compiled, launch

_BETAS, _EPS = (0.9, 0.999), 1e-8  # The defaults of `torch.optim.Adam`.
_NUMBERS_PER_CHUNK = 2**17


def adam_update(
    weight: Tensor, grad: Tensor, mean: Tensor, square: Tensor, step: int, lr: float
) -> None:
    """Makes update number ``step``, from 1, to the weights and moments in place."""
    step_size = lr / (1 - _BETAS[0] ** step)
    square_scale = 1 / math.sqrt(1 - _BETAS[1] ** step)
    mean_rate, square_rate = 1 - _BETAS[0], 1 - _BETAS[1]
    if is_compiled(weight):
        constants = [step_size, mean_rate, square_rate, square_scale, _EPS]
        flat = [tensor.view(-1) for tensor in (weight, grad, mean, square)]
        spans = chunks(weight.numel(), _NUMBERS_PER_CHUNK)
        launch(kernels.adam, spans, *flat, weight.new_tensor(constants))
        return
    with torch.no_grad():
        mean.lerp_(grad, mean_rate)
        square.mul_(_BETAS[1]).addcmul_(grad, grad, value=square_rate)
        weight.addcdiv_(
            mean, square.sqrt().mul_(square_scale).add_(_EPS), value=-step_size
        )
