"""Fitting the gate through a trained model, on pairs that the model has not seen."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.gate.graph import GateGraph
from torch_geometric_cagcn.gate.learning import (
    Batch,
    Factors,
    train_gate,
    users_with_both,
)
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.metrics.validation import Validator
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.indexing import take
from torch_geometric_cagcn.ops.topk import top_products
from torch_geometric_cagcn.utils.modules import in_mode, modules_of, seeded

Model = Callable[[Any], Any]  # From a graph to embeddings.
Embeddings = tuple[Tensor, Tensor]  # Of the users, and of the items.

# Each step goes through the user's model, so they are few and large.
STEPS = 30
_USERS_PER_STEP = 1024
_LEARNING_RATE = 0.03
_FIRST_SCALE = 2.5
_BOUND = 6.0
_POPULARITY_POWER = 0.25
_CHECKED_SHARE, _MIN_USERS, _MAX_CHECKED_USERS = 0.25, 20, 10_000

_IGNORES_WEIGHTS = (
    "The model's embeddings do not follow the graph's 'edge_weight', so a gate would "
    "have no effect. Pass the weights of the graph that it is given to a layer that "
    "takes them, without 'cached=True', 'detach' or 'no_grad'"
)


class FrozenModel:
    """The user's model, as a function from the gate's factors to the embeddings.

    It runs in evaluation mode and with fixed random numbers, so only the factors change
    its result. Creating one checks that they do.
    """

    def __init__(self, model: Model, graph: GateGraph) -> None:
        if not callable(model):
            raise InputError(
                "'model' must be a function from a graph to its embeddings "
                f"(got {type(model).__name__!r})"
            )
        self.model, self.graph = model, graph
        self.device = graph.edges.pairs.col.device
        ones = torch.ones(len(graph.edges.pairs.col), 2, device=self.device)
        with seeded(0, self.device), torch.no_grad():
            self.modules = modules_of(model, graph.multiplied(ones))
            self.without_gate = self(ones)
            other = self(ones + torch.rand_like(ones))
        if not all(each.isfinite().all() for each in self.without_gate):
            raise InputError("The model's embeddings hold NaN or inf; train it again")
        if all(map(torch.equal, other, self.without_gate)):
            raise InputError(_IGNORES_WEIGHTS)

    def __call__(self, factors: Tensor) -> Embeddings:
        with in_mode(self.modules, training=False), seeded(0, self.device):
            out = self.model(self.graph.multiplied(factors))
        users, items = (each.float() for each in _embeddings(out, self.graph))
        if factors.requires_grad and not (users.requires_grad or items.requires_grad):
            raise InputError(_IGNORES_WEIGHTS)
        return users, items


def fit_to_model(
    network: GateNetwork,
    model: FrozenModel,
    features: str,
    k: int,
    seed: int,
    progress: bool,
) -> dict[str, Any]:
    """Trains ``network`` on most users' held-out pairs, and checks it on the others'.

    Returns that check. If it fails, every factor is 1.
    """
    edges, held_out = model.graph.edges, model.graph.held_out()
    generator = Generator().manual_seed(seed)
    inputs = edges.inputs(features, progress)
    network.start(inputs, _BOUND, generator)
    users = users_with_both(edges.pairs, held_out)
    if len(users) < _MIN_USERS:
        warn(
            f"The gate is left out, since only {len(users)} users have held-out pairs "
            "to fit it on; hold out more, or use more data"
        )
        return {"kept": False, "users": 0}
    order = torch.randperm(len(users), generator=generator, device="cpu")
    count = math.ceil(_CHECKED_SHARE * len(users))
    check_users, train_users = users[order.to(users.device)].tensor_split([count])

    log_scale = inputs.new_tensor(math.log(_FIRST_SCALE))

    def loss_at(factors: Factors, step: int) -> Tensor:
        sizes = _USERS_PER_STEP, _POPULARITY_POWER
        batch = Batch.draw(edges, held_out, train_users, *sizes, generator)
        return embedding_loss(*model(factors(inputs)), log_scale, batch)

    train_gate(network, inputs, loss_at, [log_scale], STEPS, _LEARNING_RATE, progress)

    targets = held_out.to(torch.device("cpu"))
    validator = Validator(targets, k, _MAX_CHECKED_USERS, seed, check_users.cpu())
    before, after = (
        validator(partial(_lists, embeddings, edges.hidden, k))
        for embeddings in (model.without_gate, model(network(inputs)))
    )
    is_kept = _is_better(before, after)
    if not is_kept:
        warn(
            "The gate is left out, and changes no weight, since it did not improve "
            f"the top {k} of held-out users; see 'check'"
        )
        network.start(inputs, _BOUND, generator)
    return {"kept": is_kept, "users": len(validator), "without": before, "with": after}


def embedding_loss(
    users: Tensor, items: Tensor, log_scale: Tensor, batch: Batch
) -> Tensor:
    """The batch's loss, on standardised scores, since their scale changes no rank."""
    scores = take(items, batch.items) @ take(users, batch.users).T
    centred = scores - batch.mean(scores)
    std = (batch.mean(centred.square()) + 1e-20).sqrt()
    return batch.loss(log_scale.exp() * centred / std)


def _is_better(before: dict[str, float], after: dict[str, float]) -> bool:
    return sum(after.values()) > sum(before.values())


def _lists(embeddings: Embeddings, hidden: Csr, k: int, users: Tensor) -> Tensor:
    users = users.to(hidden.col.device)
    return top_products(
        embeddings[0][users], embeddings[1], k, hidden.select(users)[0]
    )[0]


def _embeddings(out: Any, graph: GateGraph) -> Embeddings:
    """Takes one table, a pair of them, or a dictionary by type of node."""
    key, pairs = graph.directions[0].key, graph.edges.pairs
    tables = list(out) if isinstance(out, tuple | list) else [out]
    if isinstance(out, Mapping) and key is not None:
        tables = [out.get(key[0]), out.get(key[2])]
    shapes = [
        list(t.shape) if isinstance(t, Tensor) else type(t).__name__ for t in tables
    ]

    if all(isinstance(each, Tensor) and each.dim() == 2 for each in tables):
        sizes = [len(each) for each in tables]
        if sizes == [pairs.num_rows, pairs.num_cols]:
            return tables[0], tables[1]
        if graph.users is not None and graph.items is not None:
            # Without a `node_type`, nodes that have no edge may be on either side.
            if sum(sizes) == graph.data.num_nodes:
                users_first = graph.users[0] < graph.items[0]
                table = torch.cat(tables if users_first else tables[::-1])
                return take(table, graph.users), take(table, graph.items)
        elif (key is None or key[0] == key[2]) and sizes == [pairs.num_rows]:
            return tables[0], tables[0]

    expected = f"one table with a row for each of the {graph.data.num_nodes} nodes"
    if key is not None:
        expected = (
            f"the tables of the {pairs.num_rows} {key[0]!r} and the {pairs.num_cols} "
            f"{key[2]!r} nodes, as a pair or a dictionary"
        )
    raise InputError(f"'model' must return {expected} (got {shapes})")
