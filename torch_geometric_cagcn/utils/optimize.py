"""The optimiser loop of the small networks: the gate and the rankers."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

from torch_geometric_cagcn.ops.backend import without_autocast
from torch_geometric_cagcn.progress import progress_bar


def linear_decay(steps: int) -> list[float]:
    return [1 - step / steps for step in range(steps)]


def whitening_of(x: Tensor, min_eigenvalue: float) -> tuple[Tensor, Tensor]:
    """The matrix that decorrelates the columns of ``x``, and its inverse."""
    with without_autocast(x.device):
        covariance = torch.atleast_2d(x.T.cov(correction=0)).cpu().double()
    values, vectors = torch.linalg.eigh(covariance)
    scale = values.clamp(min=min_eigenvalue).rsqrt()
    whitening, inverse = vectors * scale @ vectors.T, vectors / scale @ vectors.T
    return whitening.float().to(x.device), inverse.float().to(x.device)


@torch.enable_grad()
def minimize(
    loss_at: Callable[[int], Tensor],
    optimizer: Optimizer,
    schedule: Sequence[float],
    label: str,
    progress: bool,
) -> None:
    """Takes one step for each entry of ``schedule``, which scales the learning rates.
    Only the optimiser's parameters get gradients.
    """
    rates = [group["lr"] for group in optimizer.param_groups]
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    optimizer.zero_grad()
    with progress_bar(label, len(schedule), progress) as bar:
        for step, scale in enumerate(schedule):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = scale * rate
            loss_at(step).backward(inputs=parameters)
            optimizer.step()
            optimizer.zero_grad()
            bar.update()
