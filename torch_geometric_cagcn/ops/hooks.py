"""Whether a user has set hooks, which a fast path would skip.

torch and PyG have no public way to ask, so this module alone reads their private
tables. A table that a later release renames counts as holding a hook, which sends the
caller down its slow path.
"""

from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.nn.modules import module as torch_module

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
