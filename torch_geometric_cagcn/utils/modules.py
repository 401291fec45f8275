"""A module's device, training mode, random numbers and its ``state_dict``."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import get_ident
from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn import Module, ModuleList
from torch.nn.modules.module import register_module_forward_pre_hook


def device_of(model: Module) -> torch.device:
    return next(model.parameters()).device


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch's global generators for the CPU and the device, and restores them."""
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if accelerators:
            state = Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield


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


def modules_of(function: Callable[..., Any], *args: Any) -> ModuleList:
    """The modules that ``function`` is, belongs to or calls. To find them, it is called
    once, with each of them in evaluation mode.
    """
    found, thread = ModuleList(), get_ident()
    with ExitStack() as stack:

        def add(module: Any, *_: Any) -> None:
            if isinstance(module, Module) and get_ident() == thread:
                found.append(module)
                stack.enter_context(in_mode(module, training=False))

        add(getattr(function, "__self__", function))
        stack.enter_context(register_module_forward_pre_hook(add))
        function(*args)
    return found


def sub_state_dict(prefix: str, state_dict: dict[str, Tensor]) -> dict[str, Tensor]:
    """The entries whose names start with ``prefix``, without it."""
    return {
        name.removeprefix(prefix): value
        for name, value in state_dict.items()
        if name.startswith(prefix)
    }
