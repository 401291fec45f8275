"""A stack of equal layers and the weighted sum of their outputs, as one operation."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from torch_geometric_cagcn.nn import traceable
from torch_geometric_cagcn.nn.cagcn_conv import CAGCNConv
from torch_geometric_cagcn.ops.layer_sum import layer_sum
from torch_geometric_cagcn.utils.cache import TensorCache, is_cacheable, same

_OPTIONS = ("normalize", "cached", "gamma", "fusion", "flow")
_ALPHAS = TensorCache(capacity=4)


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
    share_one_matrix = isinstance(edge_index, Tensor) and all(
        isinstance(conv, CAGCNConv)
        and conv.is_plain()
        and is_cacheable(conv.fusion, conv.gamma, alpha, edge_index, edge_weight)
        and all(same(getattr(conv, name), getattr(convs[0], name)) for name in _OPTIONS)
        for conv in convs
    )
    if not share_one_matrix:
        return None
    # Every cached layer has to see this graph, in case it is called alone later.
    callers = convs if convs[0].cached else [convs[0]]
    matrix, *_ = [conv.matrix(x, edge_index, edge_weight) for conv in callers]
    if isinstance(alpha, Tensor):
        alpha = _ALPHAS.get([alpha], alpha.tolist)  # Read from the device only once.
    return layer_sum(matrix, [float(weight) for weight in alpha], x)
