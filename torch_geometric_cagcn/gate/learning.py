"""What the gate's two fits share: batches of held-out edges, their loss, the steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.ops.backend import without_autocast
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.utils.optimize import linear_decay, minimize

_LEARNING_RATE = 0.02
# Among a user's targets, each counts as its item's degree to this power. What users do
# next favours popular items more than edges held out at random do.
_POPULARITY_POWER = 0.5
_MIN_SAMPLED_ITEMS, _SAMPLED_SHARE = 2000, 0.02
# Added to a target's probability. Without it, most of the gradient goes to targets that
# are far down the list, and whose place changes no metric.
PROBABILITY_FLOOR = 1e-3


@dataclass(frozen=True, eq=False)
class Batch:
    """Some users, and the items among which each has to find their held-out ones."""

    users: Tensor
    history: Csr  # The users by all items.
    items: Tensor  # Every target, and a sample of the others.
    # [items, users]: 1 over an item's chance, or 0 if it is seen.
    importance_weight: Tensor
    targets: Csr  # The users by `items`.
    target_weight: Tensor  # Of each target. Each user's add up to 1.

    @classmethod
    def draw(
        cls,
        seen: Csr,
        held_out: Csr,
        users: Tensor,
        size: int,
        generator: Generator,
        homogeneous: bool = False,
    ) -> Self:
        """Takes ``size`` of the ``users``. Popular items are the likelier negatives,
        and so are likelier to be sampled.
        """
        device, num_items = users.device, seen.num_cols
        order = torch.randperm(len(users), generator=generator)
        users = users[order[:size].to(device)]
        history, targets = seen.select(users)[0], held_out.select(users)[0]

        degree = seen.transposed[0].degree.float() + 1
        popularity = degree.pow(0.75)
        wanted = max(_MIN_SAMPLED_ITEMS, _SAMPLED_SHARE * num_items)
        chance = (popularity * wanted / popularity.sum()).clamp(max=1)
        if num_items <= 2 * wanted:
            chance.fill_(1)
        chance[targets.col] = 1
        draws = torch.rand(num_items, generator=generator, dtype=torch.float32)
        is_sampled = draws.to(device) < chance
        items, place = is_sampled.nonzero()[:, 0], is_sampled.cumsum(0) - 1

        importance_weight = (1 / chance[items])[:, None].repeat(1, len(users))
        hidden_from, hidden = history.row, history.col.long()
        if homogeneous:  # No node is its own target.
            hidden = torch.cat([hidden, users])
            positions = torch.arange(len(users), device=device)
            hidden_from = torch.cat([hidden_from, positions])
        is_there = is_sampled[hidden]
        importance_weight[place[hidden[is_there]], hidden_from[is_there]] = 0
        target_weight = degree[targets.col].pow(_POPULARITY_POWER)
        user_total = target_weight.new_zeros(len(users)).index_add_(
            0, targets.row, target_weight
        )
        target_weight /= user_total[targets.row]
        targets = Csr(targets.ptr, place[targets.col].int(), len(items))
        return cls(users, history, items, importance_weight, targets, target_weight)

    def mean(self, values: Tensor) -> Tensor:
        """Estimates each user's mean of ``[items, users]`` over their unseen items."""
        return (values * self.importance_weight).sum(0) / self.importance_weight.sum(0)

    def loss(self, logits: Tensor) -> Tensor:
        """Sampled softmax over the unseen items. As in Recall, users weigh alike."""
        user, target = self.targets.row, self.targets.col.long()
        log_total = (logits + self.importance_weight.log()).logsumexp(0)
        probability = (logits[target, user] - log_total[user]).exp()
        nll = -(probability + PROBABILITY_FLOOR).log()
        return (nll * self.target_weight).sum() / len(self.users)


def users_with_both(seen: Csr, held_out: Csr) -> Tensor:
    return ((seen.degree > 0) & (held_out.degree > 0)).nonzero()[:, 0]


def train_gate(
    loss_at: Callable[[int], Tensor],
    network: GateNetwork,
    calibration: list[Tensor],
    steps: int,
    progress: bool,
) -> None:
    """Adam on the network, and on the numbers that turn scores into logits. No other
    tensor gets a gradient.
    """
    learned = [*network.parameters(), *calibration]
    optimizer = torch.optim.Adam(learned, _LEARNING_RATE)
    # The rate falls to 0 over the second half.
    rates = [min(_LEARNING_RATE, r) for r in linear_decay(2 * _LEARNING_RATE, steps)]
    try:
        for tensor in learned:
            tensor.requires_grad_(True)
        with without_autocast(network.mean.device):
            minimize(loss_at, optimizer, rates, "Fitting the gate", progress)
    finally:
        network.requires_grad_(False)
