"""Trains a ranker with a listwise softmax loss."""

from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor
from torch.func import functional_call
from torch.nn.functional import pad

from torch_geometric_cagcn.apps.ranker.network import MAX_INPUT, Ranker
from torch_geometric_cagcn.utils.optimize import linear_decay, minimize, whitening_of

_LEARNING_RATE, _LISTS_PER_STEP, _LISTS_FOR_SCALER = 0.02, 128, 2048
_MIN_EIGENVALUE, _EIGENVALUE_TIMES_LISTS = 0.05, 500


class Examples(NamedTuple):
    """Lists of candidates, each with at least one target among them."""

    features: Tensor  # [lists, candidates, features]
    context: Tensor  # [lists, context]
    target: Tensor  # [lists, candidates]: a target's weight, or 0.
    offset: Tensor  # [lists, candidates]: the logarithm of the importance weight.
    group: Tensor  # [lists]: the fold of the cross-validation.

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        width = max(part.target.size(1) for part in parts)
        parts = [part._padded(width) for part in parts]
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def _padded(self, width: int) -> "Examples":
        """Pads the lists to ``width``, with candidates of probability 0."""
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
    progress: bool = False,
    reset: bool = True,
) -> None:
    """Member ``m`` is not trained on group ``m``, so it can be validated on that.

    Without ``reset``, the ranker continues from its weights, at half the learning rate.
    The features are strongly correlated, so their weights are learned on whitened
    ones, which takes a third of the epochs.
    """
    generator, count = Generator().manual_seed(seed), len(examples.group)
    device = examples.group.device
    rate = _LEARNING_RATE if reset else _LEARNING_RATE / 2
    sample = examples.select(slice(None, None, count // _LISTS_FOR_SCALER + 1))
    if reset:
        ranker.to(device).reset_parameters(generator)
        ranker.fit_scaler(sample.features, sample.context)
    inputs = (
        ranker.standardised(sample.features).flatten(0, 1).clamp_(-MAX_INPUT, MAX_INPUT)
    )
    # With few lists, directions of low variance are noise, so amplify them less.
    floor = max(_MIN_EIGENVALUE, _EIGENVALUE_TIMES_LISTS / count)
    whitening, inverse = whitening_of(inputs, floor)
    weight = ranker.feature_weight
    if not reset:
        weight.data = inverse @ weight.data
    # The skip weight does not decay, so decay pulls toward the first feature's ranking.
    groups: list[dict[str, Any]] = [
        {"params": [p for p in ranker.parameters() if p is not ranker.skip_weight]},
        {"params": [ranker.skip_weight], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, rate, weight_decay=weight_decay, fused=True)
    members = torch.arange(ranker.num_members, device=device)[:, None]
    batch_size = min(_LISTS_PER_STEP, count // 32 + 1)
    batches = [
        rows.to(device)
        for _ in range(epochs)
        for rows in torch.randperm(count, generator=generator).split(batch_size)
    ]

    def loss_at(step: int) -> Tensor:
        batch = examples.select(batches[step])
        folded = {"feature_weight": whitening @ weight}
        logits = functional_call(ranker, folded, batch[:2]) + batch.offset
        nll = -logits.log_softmax(2).where(batch.target > 0, 0)
        losses = (nll * batch.target).sum(2)
        return losses.where(batch.group != members, 0).sum() / batch_size

    schedule = linear_decay(len(batches))
    minimize(loss_at, optimizer, schedule, "Second stage", progress)
    weight.data = whitening @ weight.data
