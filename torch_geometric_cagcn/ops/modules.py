"""Questions about a ``torch.nn.Module``, and switching its mode for a while."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.nn import Module


def overrides(module: Any, base: type, name: str) -> bool:
    """Whether a subclass, or the object itself, replaces a method of ``base``."""
    own = getattr(type(module), name, None)
    return name in module.__dict__ or own is not getattr(base, name)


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
