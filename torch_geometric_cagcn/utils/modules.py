"""Helpers for a module's training mode and its ``state_dict``."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torch.nn import Module


@contextmanager
def in_mode(model: Any, *, training: bool) -> Iterator[None]:
    """Puts a module in training or evaluation mode, and restores each submodule."""
    modules = list(model.modules()) if isinstance(model, Module) else []
    before = [module.training for module in modules]
    # In a model that is already training, a part left in evaluation mode stays so.
    if modules and not (training and model.training):
        model.train(training)
    try:
        yield
    finally:
        for module, flag in zip(modules, before, strict=True):
            module.training = flag


def sub_state_dict(prefix: str, state_dict: dict[str, Tensor]) -> dict[str, Tensor]:
    """The entries whose names start with ``prefix``, without it."""
    return {
        name.removeprefix(prefix): value
        for name, value in state_dict.items()
        if name.startswith(prefix)
    }
