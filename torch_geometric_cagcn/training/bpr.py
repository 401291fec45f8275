"""Bayesian Personalized Ranking, with one uniform negative for each pair."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.nn import CAGCN, bpr_loss
from torch_geometric_cagcn.ops import NegativeSampler, rows
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.training.objective import Objective


class Bpr(Objective):
    """A batch is ``[3, size]``: the table rows of users, positives and negatives."""

    used_methods = ("forward", "get_embedding", "recommendation_loss")
    avoid: Tensor | None = None  # Further pairs that are never drawn as negatives.

    @on_host()
    def batches(self, generator: Generator) -> Sequence[Tensor]:
        users, pos = self._pairs
        neg = self._sampler(users, generator)
        order = torch.randperm(len(users), generator=generator).to(users.device)
        order = order[neg[order] >= 0]  # A user with every item has no negative.
        triples = torch.stack([users, pos, neg]).index_select(1, order)
        triples[1:] += self.size[0]
        batches = triples.split(self.settings.batch_size, dim=1) if len(order) else ()
        return [batch.contiguous() for batch in batches]

    def samples(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        pos, neg = batch[1:] - self.size[0]
        return torch.stack([batch[0], pos]), neg

    def built_in_loss(self, batch: Tensor) -> Tensor:
        users, items = batch[0], (batch[1:] - self.size[0]).flatten()
        model, l2 = self.model, self.settings.l2
        if isinstance(model, CAGCN):
            pos, neg = model(self.data, torch.stack([users.repeat(2), items])).chunk(2)
            return model.recommendation_loss(pos, neg, users, items, l2)
        # Another module has no known table, so its final embeddings are penalised.
        ends = torch.cat(self.embeddings()).index_select(0, batch.flatten())
        user, pos, neg = ends.chunk(3)
        loss = bpr_loss((user * pos).sum(dim=1), (user * neg).sum(dim=1))
        return loss + l2 / 2 * ends.square().sum() / len(users)

    def gradient(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        batch = batch.contiguous()
        needed, triples = rows.needed_rows(self.table, batch)
        z = self.layers.forward(self.table, needed)
        gaps = self.cluster.sum(rows.score_gaps(z, triples))
        grad_gaps = (-gaps).sigmoid_().div_(-len(gaps))
        grad = rows.score_gaps_backward(z, triples, grad_gaps, self.scratch[: len(z)])
        grad = self.layers.backward(grad, needed)
        scale = self.settings.l2 / len(gaps)
        penalty = rows.add_penalty(grad, self.table, batch.view(-1), scale)
        return bpr_loss(gaps, 0.0) + self.cluster.sum(penalty), grad

    @cached_property
    def _pairs(self) -> Tensor:
        return self.seen.edge_index

    @cached_property
    def _sampler(self) -> NegativeSampler:
        pairs = self._pairs
        if self.avoid is not None:
            pairs = torch.cat([pairs, self.avoid.to(pairs.device)], dim=1)
        return NegativeSampler(pairs, self.size)
