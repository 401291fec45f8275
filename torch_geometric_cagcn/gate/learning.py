"""Training the gate: batches of held-out edges, their loss, and the optimiser."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Generator, Tensor
from torch.func import functional_call

from torch_geometric_cagcn.gate.inputs import Edges
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.ops.backend import without_autocast
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.indexing import sum_by
from torch_geometric_cagcn.utils.optimize import linear_decay, minimize, whitening_of

Factors = Callable[[Tensor], Tensor]  # The network, as a function of its inputs.

_CALIBRATION_RATE, _BETAS = 0.1, (0.7, 0.95)
_MIN_EIGENVALUE = 0.01
_MIN_SAMPLED_ITEMS, _SAMPLED_SHARE = 2000, 0.02
# Added to a target's probability. Without it, most of the gradient goes to targets that
# are far down the list, and whose place changes no metric.
PROBABILITY_FLOOR = 1e-3


@dataclass(frozen=True, eq=False)
class Batch:
    """Some users, their held-out items, and sampled negatives."""

    users: Tensor
    history: Csr  # The users by all items.
    items: Tensor  # Every target, and a sample of the others.
    # [items, users]: 1 over an item's sampling probability, or 0 if it is seen.
    importance_weight: Tensor
    targets: Csr  # The users by `items`.
    target_weight: Tensor  # Of each target. Each user's add up to 1.

    @classmethod
    def draw(
        cls,
        edges: Edges,
        held_out: Csr,
        users: Tensor,
        size: int,
        popularity_power: float,
        generator: Generator,
    ) -> Self:
        """Samples ``size`` of the ``users``, and negatives. Popular items are sampled
        more often, since they are the harder negatives.

        A target is weighted by its item's degree to ``popularity_power``, since future
        interactions favour popular items more than randomly held-out edges do.
        """
        seen, device, num_items = edges.pairs, users.device, edges.pairs.num_cols
        order = torch.randperm(len(users), generator=generator, device="cpu")
        users = users[order[:size].to(device)]
        history, targets = seen.select(users)[0], held_out.select(users)[0]

        degree = seen.transposed[0].degree.float() + 1
        popularity = degree.pow(0.75)
        num_samples = max(_MIN_SAMPLED_ITEMS, _SAMPLED_SHARE * num_items)
        inclusion = (popularity * num_samples / popularity.sum()).clamp(max=1)
        if num_items <= 2 * num_samples:
            inclusion.fill_(1)
        inclusion[targets.col] = 1
        draws = torch.rand(
            num_items, generator=generator, dtype=torch.float32, device="cpu"
        )
        is_sampled = draws.to(device) < inclusion
        items, place = is_sampled.nonzero()[:, 0], is_sampled.cumsum(0) - 1

        importance_weight = (1 / inclusion[items])[:, None].repeat(1, len(users))
        hidden = edges.hidden.select(users)[0]
        hidden = hidden.where(is_sampled[hidden.col])
        importance_weight[place[hidden.col], hidden.row] = 0
        target_weight = degree[targets.col].pow(popularity_power)
        user_total = sum_by(targets.row, target_weight, len(users))
        target_weight /= user_total[targets.row]
        targets = Csr(targets.ptr, place[targets.col].int(), len(items))
        return cls(users, history, items, importance_weight, targets, target_weight)

    def mean(self, values: Tensor) -> Tensor:
        """Estimates each user's mean of ``[items, users]`` over their unseen items."""
        return (values * self.importance_weight).sum(0) / self.importance_weight.sum(0)

    def loss(self, logits: Tensor) -> Tensor:
        """Sampled softmax over the unseen items. All users have equal weight."""
        user, target = self.targets.row, self.targets.col.long()
        log_total = (logits + self.importance_weight.log()).logsumexp(0)
        probability = (logits[target, user] - log_total[user]).exp()
        nll = -(probability + PROBABILITY_FLOOR).log()
        return (nll * self.target_weight).sum() / len(self.users)


def users_with_both(seen: Csr, held_out: Csr) -> Tensor:
    """The users who have both a seen and a held-out item."""
    return ((seen.degree > 0) & (held_out.degree > 0)).nonzero()[:, 0]


def train_gate(
    network: GateNetwork,
    inputs: Tensor,
    loss_at: Callable[[Factors, int], Tensor],
    calibration: list[Tensor],
    steps: int,
    rate: float,
    progress: bool,
) -> None:
    """Runs Adam on the network, and on the ``calibration`` that turns scores into
    logits. No other tensor gets a gradient.

    The ``inputs`` are strongly correlated, and a few steps would not untangle them. So
    the weights are learned on whitened inputs, and the whitening is then folded in.
    """
    whitening, inverse = whitening_of(network.standardised(inputs), _MIN_EIGENVALUE)

    def folded() -> dict[str, Tensor]:
        names = "hidden_weight", "skip_weight"
        return {name: network.get_parameter(name) @ whitening for name in names}

    def loss(step: int) -> Tensor:
        return loss_at(partial(functional_call, network, folded()), step)

    groups: list[dict[str, Any]] = [
        {"params": network.requires_grad_().parameters(), "lr": rate},
        {
            "params": [each.requires_grad_() for each in calibration],
            "lr": _CALIBRATION_RATE,
        },
    ]
    optimizer = torch.optim.Adam(groups, betas=_BETAS)
    schedule = [min(2 * share, 1) for share in linear_decay(steps)]
    with without_autocast(inputs.device):
        network.skip_weight.copy_(network.skip_weight @ inverse)
        minimize(loss, optimizer, schedule, "Fitting the gate", progress)
        network.requires_grad_(False).load_state_dict(folded(), strict=False)
