"""The sampled softmax over cosines, in a few large steps an epoch.

A step takes a fraction of the users with all their items, so the graph is propagated
only a few times an epoch. A user's weight in the loss, and an item's sampling weight,
are the square roots of their degrees, so that hubs do not dominate.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from torch_geometric_cagcn.nn import sampled_softmax_loss
from torch_geometric_cagcn.ops.backend import block_size, empty, on_host
from torch_geometric_cagcn.ops.rows import add_rows
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.training.objective import Objective

_LOGITS_PER_BLOCK = 2**20  # Fits the CPU's cache.
_EPS = 1e-12


class UserBatch(NamedTuple):
    users: Tensor
    user_weight: Tensor  # Sums to 1.
    positives: Matrix  # Each user's weight, shared equally among their items.
    positives_t: Matrix  # Its transpose.
    negatives: Tensor


class Softmax(Objective):
    used_methods = ("get_embedding",)

    @on_host()
    def batches(self, generator: Generator) -> Sequence[UserBatch]:
        active, device = self.seen.degree.nonzero().flatten(), self.seen.col.device
        order = torch.randperm(len(active), generator=generator).to(device)
        batches = []
        for users in active[order].chunk(self.settings.steps_per_epoch):
            users = users.sort().values
            pattern = self.seen.select(users)[0]
            weight = pattern.degree.to(self.dtype).sqrt()
            weight /= weight.sum()
            positives = Matrix(pattern, (weight / pattern.degree)[pattern.row])
            draws = torch.rand(
                self.settings.num_negatives, generator=generator, dtype=torch.float64
            )
            totals = self._cumulative_weight
            negatives = torch.searchsorted(totals, draws * totals[-1], right=True)
            # From a copy, so that the order of the transpose's entries is not kept.
            positives_t = Matrix(replace(pattern), positives.value).T
            batches.append(
                UserBatch(users, weight, positives, positives_t, negatives.to(device))
            )
        return batches

    def samples(self, batch: UserBatch) -> tuple[Tensor, Tensor]:
        pattern = batch.positives.pattern
        pairs = torch.stack([batch.users[pattern.row], pattern.col.long()])
        return pairs, batch.negatives

    def built_in_loss(self, batch: UserBatch) -> Tensor:
        return sampled_softmax_loss(
            *self.embeddings(),
            *self.samples(batch),
            self.settings.temperature,
            batch.positives.value,
        )

    def gradient(self, batch: UserBatch) -> tuple[Tensor, Tensor]:
        z, grad = self.layers.forward(self.table), self.scratch
        squares = self.cluster.sum(torch.linalg.vector_norm(z, dim=1).square_())
        inverse_norm = squares.sqrt_().clamp_(min=_EPS).reciprocal_()[:, None]
        z.mul_(inverse_norm)

        split, temperature = self.size[0], self.settings.temperature
        users, items = z[batch.users], z[split:]
        user_grad = batch.positives.matmul(items, scale=-1 / temperature)
        grad[split:] = batch.positives_t.matmul(
            users, scale=-1 / temperature, out=grad[split:]
        )
        loss = self.cluster.sum(_row_products(users, user_grad).sum())
        term = self._log_sum_exp if self.cluster.size == 1 else self._over_ranks
        log_sums, negative_grad = term(
            users, items[batch.negatives] / temperature, batch.user_weight, user_grad
        )
        add_rows(grad[split:], batch.negatives, negative_grad, 1 / temperature)
        grad[:split].zero_().index_copy_(0, batch.users, user_grad)

        # Normalising removes the part of the gradient along each embedding.
        along = self.cluster.sum(_row_products(z, grad))
        grad.addcmul_(z, along[:, None], value=-1).mul_(inverse_norm)
        return loss + log_sums, self.layers.backward(grad)

    def _log_sum_exp(
        self, users: Tensor, negatives: Tensor, weight: Tensor, user_grad: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The weighted log-sum term and its gradient for ``negatives``. The gradient
        for ``users`` is added to ``user_grad``.
        """
        total, negative_grad = users.new_zeros(()), torch.zeros_like(negatives)
        size = max(block_size(users.device, _LOGITS_PER_BLOCK, 8) // len(negatives), 1)
        # One buffer for all blocks: fresh memory costs as much as the product.
        buffer = empty(users, min(size, len(users)), len(negatives))
        for rows, share, grad in zip(
            users.split(size), weight.split(size), user_grad.split(size), strict=True
        ):
            logits = torch.mm(rows, negatives.T, out=buffer[: len(rows)])
            largest = logits.amax(1, keepdim=True)
            sums = logits.sub_(largest).exp_().sum(1, keepdim=True)
            total += share @ (sums.log() + largest).flatten()
            logits.mul_(share[:, None] / sums)
            grad.addmm_(logits, negatives)
            negative_grad.addmm_(logits.T, rows)
        return total, negative_grad

    def _over_ranks(
        self, users: Tensor, negatives: Tensor, weight: Tensor, user_grad: Tensor
    ) -> tuple[Tensor, Tensor]:
        """:meth:`_log_sum_exp`, where each rank takes all columns of some users."""
        cluster, ranks = self.cluster, self.cluster.size
        num_users, own_width = users.shape
        # The ranks' parts must have one shape, and zeros change no inner product.
        width = math.ceil(int(cluster.sum(torch.tensor(own_width))) / ranks)
        extra_columns, extra_rows = width - own_width, -num_users % ranks
        users = pad(users, (0, extra_columns, 0, extra_rows)).view(ranks, -1, width)
        negatives = pad(negatives, (0, extra_columns)).expand(ranks, -1, -1)
        weight = pad(weight, (0, extra_rows)).view(ranks, -1)[cluster.rank]

        def to_rows(parts: Tensor) -> Tensor:
            return cluster.exchange(parts).transpose(0, 1).flatten(1)

        def to_columns(rows: Tensor) -> Tensor:
            parts = rows.view(-1, ranks, width).transpose(0, 1)
            return cluster.exchange(parts)[..., :own_width]

        rows = to_rows(users)
        rows_grad = rows.new_zeros(rows.shape)
        total, grad = self._log_sum_exp(
            rows, to_rows(negatives).contiguous(), weight, rows_grad
        )
        user_grad += to_columns(rows_grad).flatten(0, 1)[:num_users]
        return cluster.sum(total), to_columns(grad).sum(0)

    @cached_property
    def _cumulative_weight(self) -> Tensor:
        return self.seen.transposed[0].degree.cpu().double().sqrt().cumsum(0)


def _row_products(a: Tensor, b: Tensor) -> Tensor:
    return torch.einsum("nf,nf->n", a, b)
