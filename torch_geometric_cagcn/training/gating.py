"""Fitting a gate to a trained table, on pairs that the table has not seen."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Generator, Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.training import TrainSettings
from torch_geometric_cagcn.errors import warn
from torch_geometric_cagcn.gate.inputs import INPUTS, Edges
from torch_geometric_cagcn.gate.learning import Batch, train_gate, users_with_both
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.training.validation import Validator, lists_of_module
from torch_geometric_cagcn.transforms import CIRGate
from torch_geometric_cagcn.utils.modules import in_mode
from torch_geometric_cagcn.utils.relations import interaction_type
from torch_geometric_cagcn.utils.stores import edges_of

STEPS = 100
_USERS_PER_STEP = 512
_BOUND = 1.5  # Factors stay near 1, since the table was trained without the gate.
_CHECKED_SHARE = 0.25
_MIN_USERS = 20


@torch.no_grad()
def fit_gate(
    gate: CIRGate,
    model: CAGCN,
    data: HeteroData,
    held_out: Csr,
    settings: TrainSettings,
    progress: bool = False,
) -> dict[str, Any]:
    """Fits ``gate`` on most users' ``held_out`` pairs, and checks it on the others'.

    Returns that check. The model is left as it was, without a gate.
    """
    edges = edges_of(data[interaction_type(data, model.edge_type)])
    seen = Csr.from_edges(edges, (model.num_users, model.num_items))[0]
    targets = held_out.to(edges.device)
    users = users_with_both(seen, targets)
    if len(users) < _MIN_USERS:
        warn(
            f"The gate is left out, since only {len(users)} users have validation "
            f"pairs to fit it on; raise {argument('num_val')}, or use more data"
        )
        return {"kept": False, "users": 0}
    generator = Generator().manual_seed(gate.seed)
    order = torch.randperm(len(users), generator=generator)
    count = math.ceil(_CHECKED_SHARE * len(users))
    check_users, train_users = users[order.to(users.device)].tensor_split([count])
    validator = Validator(
        held_out, settings.k, settings.max_val_users, settings.seed, check_users.cpu()
    )
    recommend = partial(lists_of_module, model, data, settings.k)
    before = validator(recommend)

    gate.network = GateNetwork(len(INPUTS[gate.features]))
    gate.network.start(Edges(seen).inputs(gate.features, progress), _BOUND, generator)
    gate.homogeneous = torch.tensor(False, device=edges.device)
    draw = partial(Batch.draw, seen, targets, train_users, _USERS_PER_STEP, generator)
    model.cir_gate = gate
    try:
        _train(gate.network, model, data, draw, progress)
        after = validator(recommend)
    finally:
        model.cir_gate = None
    return {
        "kept": sum(after.values()) > sum(before.values()),
        "users": len(validator),
        "without": before,
        "with": after,
    }


def embedding_loss(
    users: Tensor, items: Tensor, log_scale: Tensor, batch: Batch
) -> Tensor:
    """The batch's loss, on standardised scores, since their scale changes no rank."""
    scores = items[batch.items].float() @ users[batch.users].float().T
    centred = scores - batch.mean(scores)
    std = (batch.mean(centred.square()) + 1e-20).sqrt()
    return batch.loss(log_scale.exp() * centred / std)


def _train(
    network: GateNetwork,
    model: CAGCN,
    data: HeteroData,
    draw: Callable[[], Batch],
    progress: bool,
) -> None:
    log_scale = network.mean.new_tensor(math.log(2.5))

    def loss_at(step: int) -> Tensor:
        return embedding_loss(*model.get_embedding(data), log_scale, draw())

    with in_mode(model, training=False):
        train_gate(loss_at, network, [log_scale], STEPS, progress)
