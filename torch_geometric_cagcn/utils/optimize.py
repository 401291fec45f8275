"""The optimiser loop of the small networks: the gate and the rankers."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.progress import progress_bar


def linear_decay(rate: float, steps: int) -> list[float]:
    return [rate * (1 - step / steps) for step in range(steps)]


@torch.enable_grad()
def minimize(
    loss_at: Callable[[int], Tensor],
    optimizer: Optimizer,
    rates: Sequence[float],
    label: str,
    progress: bool,
    cluster: Cluster = ONE_PROCESS,
) -> None:
    """Takes one step at each of the learning ``rates``. Only the optimiser's parameters
    get gradients, which the ranks of a ``cluster`` add up.
    """
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    optimizer.zero_grad()
    with progress_bar(label, len(rates), progress) as bar:
        for step, rate in enumerate(rates):
            for group in optimizer.param_groups:
                group["lr"] = rate
            loss_at(step).backward(inputs=parameters)
            cluster.add_up([p.grad for p in parameters if p.grad is not None])
            optimizer.step()
            optimizer.zero_grad()
            bar.update()
