"""Whether a fast path would skip a user's hook or override.

torch and PyG have no public way to ask for hooks, so this module alone reads their
private tables. A table that a later release renames counts as holding a hook, which
sends the caller down its slow path.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules import module as torch_module
from torch_geometric.nn.aggr import SumAggregation
from torch_geometric.nn.conv import MessagePassing

_MODULE_TABLES = (
    "_forward_pre_hooks",
    "_forward_hooks",
    "_backward_pre_hooks",
    "_backward_hooks",
)
_GLOBAL_TABLES = tuple(f"_global{name}" for name in _MODULE_TABLES)
_MESSAGE_TABLES = (
    "_propagate_forward_pre_hooks",
    "_propagate_forward_hooks",
    "_message_forward_pre_hooks",
    "_message_forward_hooks",
    "_aggregate_forward_pre_hooks",
    "_aggregate_forward_hooks",
)
_TENSOR_TABLES = ("_backward_hooks", "_post_accumulate_grad_hooks")


def can_use_spmm(conv: MessagePassing, base: type) -> bool:
    """Whether ``conv`` just sums the messages of ``base``: no override, hook or
    explainer takes part.
    """
    is_observed = conv.explain or has_message_hooks(conv)
    is_overridden = (
        overrides(conv, base, "message")
        or overrides(conv, base, "aggregate")
        or overrides(conv, base, "update")
        or conv.fuse  # A subclass has a `message_and_aggregate`.
        or has_own_propagate(type(conv))
        or (not torch.compiler.is_compiling() and has_own_propagate(conv))
    )
    is_sum = type(conv.aggr_module) is SumAggregation
    return is_sum and not (is_observed or is_overridden)


def overrides(module: Any, base: type, name: str) -> bool:
    """Whether a subclass, or the object itself, replaces a method of ``base``."""
    own = getattr(type(module), name, None)
    return name in module.__dict__ or own is not getattr(base, name)


def has_hooks(module: Module) -> bool:
    """Whether calling ``module`` runs a hook, its own or a global one."""
    has_own = _may_hold_hooks(module, _MODULE_TABLES)
    return has_own or _may_hold_hooks(torch_module, _GLOBAL_TABLES)


def has_message_hooks(conv: Any) -> bool:
    """Whether a ``MessagePassing`` layer runs a hook while it propagates."""
    has_own = _may_hold_hooks(conv, _MESSAGE_TABLES)
    return has_own or _may_hold_hooks(conv.aggr_module, _MODULE_TABLES)


def has_gradient_hooks(tensor: Tensor) -> bool:
    return _may_hold_hooks(tensor, _TENSOR_TABLES)


def _may_hold_hooks(owner: Any, tables: tuple[str, ...]) -> bool:
    return any(not hasattr(owner, name) or getattr(owner, name) for name in tables)


@torch.compiler.assume_constant_result
def has_own_propagate(owner: Any) -> bool:
    """PyG generates a ``propagate`` for each subclass, so this goes by its module.

    Do not import it by name: torch 2.5 stores the result as a global of that name in
    the module that it compiles.
    """
    home = getattr(owner.propagate, "__module__", "")
    return not (home == MessagePassing.__module__ or home.endswith("_propagate"))
