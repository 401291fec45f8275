"""Training a ranker by a softmax over each list."""

from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from torch_geometric_cagcn.apps.ranker.network import Ranker
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.utils.optimize import linear_decay, minimize

_LEARNING_RATE, _LISTS_PER_STEP, _LISTS_FOR_MOMENTS = 8e-3, 128, 4096


class Examples(NamedTuple):
    """Lists of candidates, each with at least one target among them."""

    features: Tensor  # [lists, candidates, features]
    context: Tensor  # [lists, context]
    target: Tensor  # [lists, candidates]: a target's weight, or 0.
    offset: Tensor  # The logarithm of how many candidates a sampled one stands for.
    group: Tensor  # [lists]

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        width = max(part.target.size(1) for part in parts)
        parts = [part._padded(width) for part in parts]
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def _padded(self, width: int) -> "Examples":
        """Lists are shorter where there were fewer items. A pad is never chosen."""
        if not (missing := width - self.target.size(1)):
            return self
        return self._replace(
            features=pad(self.features, (0, 0, 0, missing)),
            target=pad(self.target, (0, missing)),
            offset=pad(self.offset, (0, missing), value=-torch.inf),
        )

    def select(self, rows: Tensor | slice) -> "Examples":
        return Examples(*(each[rows] for each in self))


def train_ranker(
    ranker: Ranker,
    examples: Examples,
    epochs: int,
    weight_decay: float,
    seed: int = 0,
    cluster: Cluster = ONE_PROCESS,
    progress: bool = False,
    reset: bool = True,
) -> None:
    """Member ``m`` learns nothing from the lists of group ``m``.

    Without ``reset``, the ranker continues from its weights, at half the rate.
    """
    generator, count = Generator().manual_seed(seed), len(examples.group)
    device = examples.group.device
    rate = _LEARNING_RATE if reset else _LEARNING_RATE / 2
    if reset:
        sample = examples.select(slice(None, None, count // _LISTS_FOR_MOMENTS + 1))
        ranker.to(device).reset_parameters(generator)
        ranker.standardize_like(sample.features, sample.context)
    # The first feature's weight has no decay, so decay draws toward its ranking.
    groups: list[dict[str, Any]] = [
        {"params": [p for p in ranker.parameters() if p is not ranker.skip_weight]},
        {"params": [ranker.skip_weight], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=weight_decay, fused=True)
    members = torch.arange(ranker.num_members, device=device)[:, None]
    size = min(_LISTS_PER_STEP, count // 32 + 1)
    steps = [
        cluster.share(rows).to(device)
        for _ in range(epochs)
        for rows in torch.randperm(count, generator=generator).split(size)
    ]

    def loss_at(step: int) -> Tensor:
        batch = examples.select(steps[step])
        logits = ranker(batch.features, batch.context) + batch.offset
        nll = -logits.log_softmax(2).where(batch.target > 0, 0)
        losses = (nll * batch.target).sum(2)
        return losses.where(batch.group != members, 0).sum() / size

    rates = linear_decay(rate, len(steps))
    minimize(loss_at, optimizer, rates, "Second stage", progress, cluster)
