"""A stack of equal layers and the weighted sum of their outputs, as one operation."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from torch_geometric_cagcn.ops.layer_sum import layer_sum
from torch_geometric_cagcn.utils import traceable
from torch_geometric_cagcn.utils.cache import TensorCache, same
from torch_geometric_cagcn.utils.fusion_options import is_cacheable

_OPTIONS = ("normalize", "cached", "gamma", "fusion", "flow")
_ALPHAS = TensorCache(capacity=4)


def share_one_matrix(convs: Any) -> bool:
    """Whether these are ``CAGCNConv`` layers that all multiply by the same matrix, and
    do nothing else.
    """
    return all(
        hasattr(conv, "is_plain")
        and conv.is_plain()
        and all(same(getattr(conv, name), getattr(convs[0], name)) for name in _OPTIONS)
        for conv in convs
    )


def fused_layer_sum(
    convs: Any,
    alpha: Sequence[float] | Tensor,
    x: Tensor,
    edge_index: Any,
    edge_weight: Tensor | None,
) -> Tensor | None:
    """The sum of ``x`` and each layer's output, weighted by ``alpha``, without the
    layers' copies. ``None`` if they have to be called one by one.
    """
    if traceable.is_active() or len(convs) == 0 or len(alpha) != len(convs) + 1:
        return None
    if not (isinstance(edge_index, Tensor) and share_one_matrix(convs)):
        return None
    inputs: list[Any] = [alpha, edge_index, edge_weight]
    if not all(is_cacheable(conv.fusion, conv.gamma, *inputs) for conv in convs):
        return None
    # Every cached layer has to see this graph, in case it is called alone later.
    callers = convs if convs[0].cached else [convs[0]]
    matrix, *_ = [conv.matrix(x, edge_index, edge_weight) for conv in callers]
    if isinstance(alpha, Tensor):
        alpha = _ALPHAS.get([alpha], alpha.tolist)  # Read from the device only once.
    return layer_sum(matrix, [float(weight) for weight in alpha], x)
