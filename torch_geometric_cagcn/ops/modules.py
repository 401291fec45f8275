"""Questions about a ``torch.nn.Module``, and switching its mode for a while."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.nn import Module
from torch.nn.modules import module as torch_module

_HOOKS = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")


def overrides(module: Any, base: type, name: str) -> bool:
    """Whether a subclass, or the object itself, replaces a method of ``base``."""
    own = getattr(type(module), name, None)
    return name in module.__dict__ or own is not getattr(base, name)


def has_hooks(module: Module) -> bool:
    """Whether calling ``module`` runs a hook, its own or a global one."""
    return any(
        getattr(module, f"_{kind}") or getattr(torch_module, f"_global_{kind}")
        for kind in _HOOKS
    )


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
