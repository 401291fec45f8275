"""Whether a layer's message passing may be replaced by one sparse product."""

from typing import Any

import torch
from torch_geometric.nn.aggr import SumAggregation
from torch_geometric.nn.conv import MessagePassing

from torch_geometric_cagcn.ops.hooks import has_message_hooks
from torch_geometric_cagcn.ops.modules import overrides


def sums_messages(conv: MessagePassing, base: type) -> bool:
    """Whether ``conv`` just sums the messages of ``base``: no override, hook or
    explainer takes part.
    """
    is_watched = conv.explain or has_message_hooks(conv)
    is_overridden = (
        overrides(conv, base, "message")
        or overrides(conv, base, "aggregate")
        or overrides(conv, base, "update")
        or conv.fuse  # A subclass has a `message_and_aggregate`.
        or _has_own_propagate(type(conv))
        or (not torch.compiler.is_compiling() and _has_own_propagate(conv))
    )
    is_sum = type(conv.aggr_module) is SumAggregation
    return is_sum and not (is_watched or is_overridden)


@torch.compiler.assume_constant_result
def _has_own_propagate(owner: Any) -> bool:
    """PyG generates a ``propagate`` for each subclass, so only the module tells."""
    home = getattr(owner.propagate, "__module__", "")
    return not (home == MessagePassing.__module__ or home.endswith("_propagate"))
