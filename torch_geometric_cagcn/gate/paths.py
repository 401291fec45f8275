"""Fitting the gate so that paths along its weights lead to held-out edges."""

import math
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.gate.inputs import DEGREE_INPUTS, Edges
from torch_geometric_cagcn.gate.learning import (
    Batch,
    Factors,
    train_gate,
    users_with_both,
)
from torch_geometric_cagcn.gate.network import INTO_ITEMS, INTO_USERS, GateNetwork
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.indexing import take
from torch_geometric_cagcn.ops.paths import Paths
from torch_geometric_cagcn.ops.spmm import Matrix

STEPS = 100
_USERS_PER_STEP = 128
_LEARNING_RATE = 0.015
_POPULARITY_POWER = 0.5
_HELD_OUT_SHARE = 0.12
_MAX_FOLDS, _EDGES_OF_ALL_FOLDS = 16, 750_000
_BOUND = 12.0
# Weights into users start at the degrees' power -0.3, so that popular items count.
_INITIAL_POWER = 0.2


@dataclass(frozen=True, eq=False)
class Fold:
    """A graph with some edges held out. Its inputs are computed without them."""

    edges: Edges
    inputs: Tensor
    degree_weights: Tensor
    held_out: Csr
    users: Tensor

    def scores(self, network: Factors, batch: Batch) -> tuple[Tensor, Tensor]:
        """The weighted paths from the batch's histories: those of one step, as
        ``[all users, batch]``, and those of two, as ``[items, batch]``.
        """
        history = batch.history
        own_items, position = history.col.unique(return_inverse=True)
        start = self.inputs.new_zeros(len(own_items), history.num_rows)
        start[position, history.row] = 1
        into_items, into_users = self._weights(network, own_items.long(), batch.items)
        first = into_items.T @ start
        return first, into_users @ first

    def _weights(
        self, network: Factors, starts: Tensor, ends: Tensor
    ) -> tuple[Matrix, Matrix]:
        """The edges into the items ``starts``, and those out of the items ``ends``, as
        items by users. No other edge goes through the network.
        """
        by_item, order = self.edges.pairs.transposed
        of_starts, first = by_item.select(starts)
        of_ends, second = by_item.select(ends)
        first = order[first]
        if self.edges.homogeneous:  # The pattern is its own transpose.
            back = INTO_ITEMS
        else:
            back = INTO_USERS
            second = order[second]
        is_used = torch.zeros_like(order, dtype=torch.bool)
        is_used[first] = is_used[second] = True
        used, place = is_used.nonzero()[:, 0], is_used.cumsum(0) - 1
        weights = network(self.inputs.index_select(0, used))
        weights = weights * self.degree_weights.index_select(0, used)[:, None]
        return (
            Matrix(of_starts, take(weights[:, INTO_ITEMS], place[first])),
            Matrix(of_ends, take(weights[:, back], place[second])),
        )


@dataclass(frozen=True, eq=False)
class PathLoss:
    """A softmax loss over the logits ``power * log(score / mean score + floor)``.

    In a homogeneous graph, a share of the common neighbours is added to the score.
    """

    log_power: Tensor
    log_floor: Tensor
    log_share: Tensor

    def __call__(self, network: Factors, fold: Fold, batch: Batch) -> Tensor:
        first, scores = fold.scores(network, batch)
        if fold.edges.homogeneous:
            scores = scores + self.log_share.exp() * first[batch.items]
        mean = batch.mean(scores)
        relative = scores / mean.where(mean > 0, 1)
        logits = self.log_power.exp() * (relative + self.log_floor.exp()).log()
        return batch.loss(logits)


def fit_to_paths(
    network: GateNetwork,
    edges: Edges,
    features: str,
    seed: int,
    progress: bool,
    effort: float = 1.0,
) -> None:
    """Initialises ``network``, and trains it on folds of ``edges``. With less
    ``effort``, it takes fewer and larger steps, on fewer folds.
    """
    generator = Generator().manual_seed(seed)
    folds = _folds(edges, features, effort, generator, progress)
    steps, size = math.ceil(effort * STEPS), round(_USERS_PER_STEP / effort**0.5)
    rate = _LEARNING_RATE / effort**0.75
    network.start(folds[0].inputs, _BOUND, generator)
    if not edges.homogeneous:
        for column in map(DEGREE_INPUTS.index, ("user_degree", "item_degree")):
            weight = _INITIAL_POWER * network.spread[column]
            network.skip_weight[INTO_USERS, column] = weight
    power, floor, share = 3, 0.1, 1
    calibration = [network.mean.new_tensor(math.log(x)) for x in (power, floor, share)]
    loss = PathLoss(*calibration)

    def loss_at(factors: Factors, step: int) -> Tensor:
        fold, sizes = folds[step % len(folds)], (size, _POPULARITY_POWER)
        batch = Batch.draw(fold.edges, fold.held_out, fold.users, *sizes, generator)
        return loss(factors, fold, batch)

    train_gate(network, folds[0].inputs, loss_at, calibration, steps, rate, progress)
    # A ranking loss leaves the scale free, so match the total of the degree weights.
    weights = folds[0].degree_weights
    gated = (network(folds[0].inputs) * weights[:, None]).sum(0)
    network.offset.copy_((weights.sum() / gated).log())


def gated_paths(network: GateNetwork, edges: Edges) -> Paths:
    """The paths along the weights of a gate on CIR, in a bipartite graph."""
    weights = network(edges.inputs("cir")) * edges.degree_weights()[:, None]
    to_users = weights[edges.pairs.transposed[1], INTO_ITEMS]
    return Paths.over(edges.pairs, to_users, weights[:, INTO_USERS].contiguous())


def _folds(
    edges: Edges, features: str, effort: float, generator: Generator, progress: bool
) -> list[Fold]:
    """Draws random folds. A small graph gets many, to limit overfitting."""
    pairs, folds = edges.pairs, []
    count = int(effort * _EDGES_OF_ALL_FOLDS) // max(len(pairs.col), 1)
    for _ in range(min(max(count, 1), _MAX_FOLDS)):
        is_held_out = _draw_held_out(edges, generator)
        rest, held_out = edges.where(~is_held_out), pairs.where(is_held_out)
        users = users_with_both(rest.pairs, held_out)
        if len(users):
            inputs = rest.inputs(features, progress)
            folds.append(Fold(rest, inputs, rest.degree_weights(), held_out, users))
    if not folds:
        raise InputError(
            f"The graph's {len(pairs.col):,} edges are too few to fit a gate, which "
            "needs nodes with several edges each; use 'AddCIRWeights'"
        )
    return folds


def _draw_held_out(edges: Edges, generator: Generator) -> Tensor:
    pairs = edges.pairs
    draws = torch.rand(
        len(pairs.col), generator=generator, dtype=torch.float32, device="cpu"
    )
    is_drawn = draws.to(pairs.col.device) < _HELD_OUT_SHARE
    if not edges.homogeneous:
        return is_drawn
    is_drawn &= pairs.row < pairs.col  # One draw for both directions, and no self-loop.
    return is_drawn | is_drawn[pairs.transposed[1]]
