"""Initial weights, and loading a saved state into a model and its optimiser."""

import math

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import Module
from torch.optim import Optimizer

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.training.state import TrainState
from torch_geometric_cagcn.utils.modules import device_of, seeded

_ROWS_PER_DRAW = 2**16
# Fused optimisers read these as arrays with their parameter's size and strides.
_SHAPED_LIKE_PARAMETER = ("exp_avg", "exp_avg_sq", "_buffer")


def derived_seed(*entropy: int) -> int:
    """A seed that is independent of those derived from other numbers."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


@torch.no_grad()
def reset_weights(model: Module, seed: int, width: int | None, columns: slice) -> None:
    """Calls every ``reset_parameters``, children first, but keeps frozen weights.

    The table of a :class:`CAGCN` gets the ``columns`` of a table of the given
    ``width``, which is the same on any device and for any number of processes.
    """
    frozen = [(p, p.clone()) for p in model.parameters() if not p.requires_grad]
    reset_method = getattr(getattr(model, "reset_parameters", None), "__func__", None)
    draws_table = reset_method is CAGCN.reset_parameters
    skipped = [model, model.embedding] if draws_table else []

    def reset_module(module: Module) -> None:
        learns = [parameter.requires_grad for parameter in module.parameters()]
        is_frozen = bool(learns) and not any(learns)  # Its buffers are kept too.
        if not (is_frozen or module in skipped):
            getattr(module, "reset_parameters", lambda: None)()

    with seeded(seed, device_of(model)):
        model.apply(reset_module)
    if isinstance(model, CAGCN) and draws_table:
        with seeded(seed, device_of(model)):
            model._reset_fusion()
        _draw_table(model.embedding.weight, seed, width, columns)
    for parameter, value in frozen:
        parameter.copy_(value)


@on_host()
def _draw_table(table: Tensor, seed: int, width: int | None, columns: slice) -> None:
    generator = Generator().manual_seed(derived_seed(seed, 0))
    width = width or table.size(1)
    bound = math.sqrt(6 / (len(table) + width))  # Xavier-uniform.
    for rows in table.split(_ROWS_PER_DRAW):
        draws = torch.empty(len(rows), width)
        rows.copy_(draws.uniform_(-bound, bound, generator=generator)[:, columns])


def weights_of(model: Module) -> dict[str, Tensor]:
    """The tensors of the ``state_dict``, which share the model's memory."""
    return {k: v for k, v in model.state_dict().items() if isinstance(v, Tensor)}


def load_weights(model: Module, weights: dict[str, Tensor]) -> None:
    for name, tensor in weights_of(model).items():
        tensor.copy_(weights[name])


def optimizer_tensors(model: Module, optimizer: Optimizer, steps: int) -> dict:
    """The optimiser's state by name, without step counts that equal ``steps``."""
    return {
        f"{name}/{key}": torch.as_tensor(value)
        for name, parameter in model.named_parameters()
        for key, value in optimizer.state.get(parameter, {}).items()
        if isinstance(value, Tensor | int | float)
        and not (key == "step" and value == steps)
    }


def _check_state(model: Module, state: TrainState) -> None:
    """Raises an error if a saved ``state`` does not fit the model."""
    own = weights_of(model)
    for weights in (state.weights, state.best_weights or own):
        for name in own.keys() | weights.keys():
            _check_fit(name, weights.get(name), own.get(name))
    parameters = dict(model.named_parameters())
    for path, tensor in state.optimizer.items():
        name, _, key = path.rpartition("/")
        if name not in parameters or key.endswith(_SHAPED_LIKE_PARAMETER):
            _check_fit(path, tensor, parameters.get(name))


def load_state(model: Module, optimizer: Optimizer, state: TrainState) -> None:
    """Copies ``state`` into the model and the optimiser, if it fits them."""
    _check_state(model, state)
    parameters = dict(model.named_parameters())
    saved: dict[Tensor, dict] = {}
    for path, tensor in state.optimizer.items():
        name, _, key = path.rpartition("/")
        if key.endswith(_SHAPED_LIKE_PARAMETER):
            tensor = torch.empty_like(parameters[name]).copy_(tensor)
        saved.setdefault(parameters[name], {"step": state.steps})[key] = tensor
    if isinstance(optimizer, torch.optim.Adam):
        for entry in saved.values():
            if not entry.keys() >= {"exp_avg", "exp_avg_sq"}:
                raise InputError("The saved state lacks one of Adam's two moments")

    load_weights(model, state.weights)
    ordered = [p for group in optimizer.param_groups for p in group["params"]]
    entries = {place: saved[p] for place, p in enumerate(ordered) if p in saved}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": entries})
    state.weights = weights_of(model)
    state.optimizer = optimizer_tensors(model, optimizer, state.steps)


def _check_fit(name: str, saved: Tensor | None, own: Tensor | None) -> None:
    found, expected = (
        "missing" if tensor is None else f"{tensor.dtype} {list(tensor.shape)}"
        for tensor in (saved, own)
    )
    if found != expected:
        raise InputError(
            f"The saved state does not fit the model: {name!r} is {found} there, and "
            f"{expected} in the model"
        )
