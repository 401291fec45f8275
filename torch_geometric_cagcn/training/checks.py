"""What a :class:`Trainer` requires of a model, and of the user's own functions."""

import inspect
from typing import Any

from torch.nn import Module

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.training import TrainSettings
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.nn import CAGCN, CAGCNConv
from torch_geometric_cagcn.transforms import CIRGate

_ARGUMENTS = {
    "loss": "model, data, edge_label_index, neg_index",
    "optimizer": "parameters",
    "callback": "model, record",
}


def check_model(model: Any, has_transform: bool) -> None:
    name = type(model).__name__
    if not (isinstance(model, Module) and hasattr(model, "get_embedding")):
        raise InputError(
            "'model' must be a torch module whose 'get_embedding(data)' returns "
            f"user and item embeddings (got {name!r})"
        )
    get_embedding: Any = model.get_embedding
    if "edge_index" in inspect.signature(get_embedding).parameters:
        raise InputError(
            f"{name!r} takes an 'edge_index', and 'Trainer' passes a 'HeteroData'; use "
            "'CAGCN', which is LightGCN at 'gamma=0'"
        )
    if isinstance(model, CAGCN) and not (model.normalize or has_transform):
        raise InputError(
            "A model with 'normalize=False' needs a 'transform' that ends in "
            "'CAGCNNorm'"
        )


def check_gate(gate: Any, model: Module, settings: TrainSettings) -> None:
    if not isinstance(gate, CIRGate):
        raise InputError(
            f"{argument('gate')} must be a 'CIRGate' (got {type(gate).__name__!r})"
        )
    layers = list(model.convs) if isinstance(model, CAGCN) else []
    if all(isinstance(conv, CAGCNConv) and conv.normalize for conv in layers):
        raise InputError(
            "A gate needs a 'CAGCN' with a layer that takes the model's weights; "
            "use one, or leave out 'gate'"
        )
    if any(getattr(conv, "cached", False) for conv in layers):
        raise InputError("A layer with 'cached=True' would ignore the gate; unset it")
    if not settings.num_val:
        raise InputError(
            f"A gate is fitted on validation data; raise {argument('num_val')}"
        )


def check_trainable(model: Module) -> None:
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError(
            "The model has no parameter to train; unfreeze one with 'requires_grad_()'"
        )


def check_functions(**functions: Any) -> None:
    for name, function in functions.items():
        if not (function is None or callable(function)):
            raise InputError(
                f"'{name}' must be a function of ({_ARGUMENTS[name]}) "
                f"(got {type(function).__name__!r})"
            )


def check_fits_cluster(num_processes: int, is_plain: bool) -> None:
    if num_processes > 1 and not is_plain:
        raise InputError(
            "Several processes can train only a plain 'CAGCN' with a built-in loss; "
            "train this model in one process"
        )
