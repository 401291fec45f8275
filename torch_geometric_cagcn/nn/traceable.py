"""Propagation under ``torch.compile``, ``torch.func`` and ``torch.jit.trace``.

Those cannot follow the kernels or the caches. The compiler calls them as custom
operators; the other two get plain torch operations.
"""

from collections import deque
from functools import partial
from inspect import signature
from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.csr import check_edge_index
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma, fuse, ignores_cir, widened
from torch_geometric_cagcn.ops.spmm import pair_products
from torch_geometric_cagcn.utils.cache import is_cacheable
from torch_geometric_cagcn.utils.prepared import PreparedGraph

# An operator has no object to keep its prepared graph alive between calls.
_recent: deque[PreparedGraph] = deque(maxlen=2)
# A CUDA graph would replay an operator without its checks and its look-up of the graph.
_HAS_HOST_STATE: dict[str, Any] = {"mutates_args": ()}
_TAKES_TAGS = "tags" in signature(torch.library.custom_op).parameters
if _TAKES_TAGS and hasattr(torch.Tag, "cudagraph_unsafe"):
    _HAS_HOST_STATE["tags"] = (torch.Tag.cudagraph_unsafe,)


def is_active() -> bool:
    """Whether this call is being compiled, traced or transformed by ``torch.func``."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
    )


def fused_weights(
    edge_index: Tensor,
    ratios: Tensor | None,
    size: tuple[int, int],
    gamma: Gamma,
    fusion: Fusion,
    dtype: torch.dtype,
    is_bipartite: bool = False,
) -> Tensor:
    """:meth:`PreparedGraph.raw_cir`, and then :meth:`PreparedGraph.fuse`."""
    if ratios is None and ignores_cir(gamma, fusion):
        ratios = torch.ones_like(edge_index[0], dtype=torch.get_default_dtype())
    elif ratios is None:
        ratios = _default_cir(edge_index, *size, is_bipartite)
    ratios = widened(ratios, dtype)
    if not torch.compiler.is_compiling():
        pairs = edge_index[0].long() * size[1] + edge_index[1]
        _, pair, copies = pairs.unique(return_inverse=True, return_counts=True)
        share = copies[pair].to(ratios.dtype).reciprocal()
    elif is_cacheable(fusion, ratios) and not isinstance(gamma, Tensor):
        return _fixed_weights(edge_index, ratios.detach(), *size, float(gamma), fusion)
    else:
        share = _share(edge_index, ratios.detach(), *size)
    return fuse(edge_index, ratios, share, size, gamma, fusion)


def _prepared(edge_index: Tensor, num_sources: int, num_targets: int) -> PreparedGraph:
    graph = PreparedGraph.of(edge_index, (num_sources, num_targets))
    if graph not in _recent:
        _recent.append(graph)
    return graph


@torch.library.custom_op("cagcn::checked", **_HAS_HOST_STATE)
def checked(edge_index: Tensor, num_sources: int, num_targets: int) -> Tensor:
    """A copy of ``edge_index``, if it fits a graph of this size."""
    check_edge_index(edge_index, (num_sources, num_targets))
    return edge_index.clone(memory_format=torch.contiguous_format)


@torch.library.custom_op("cagcn::default_cir", **_HAS_HOST_STATE)
def _default_cir(
    edge_index: Tensor, num_sources: int, num_targets: int, is_bipartite: bool
) -> Tensor:
    graph = _prepared(edge_index, num_sources, num_targets)
    default = partial(graph.raw_cir, None, needs_cir=True, is_bipartite=is_bipartite)
    return graph.cache.get(["warned", is_bipartite], default).clone()


@torch.library.custom_op("cagcn::fixed_weights", **_HAS_HOST_STATE)
def _fixed_weights(
    edge_index: Tensor,
    ratios: Tensor,
    num_sources: int,
    num_targets: int,
    gamma: float,
    fusion: str,
) -> Tensor:
    graph = _prepared(edge_index, num_sources, num_targets)
    key = ["fused weights", gamma, fusion, ratios]

    def fuse_checked() -> Tensor:
        graph.check_cir(ratios)
        return graph.fuse(ratios, gamma, fusion)

    return graph.from_weights(key, fuse_checked).clone()


@torch.library.custom_op("cagcn::share", **_HAS_HOST_STATE)
def _share(
    edge_index: Tensor, like: Tensor, num_sources: int, num_targets: int
) -> Tensor:
    """1 over the number of copies of each edge, in the shape and type of ``like``."""
    shares = _prepared(edge_index, num_sources, num_targets).share
    return like.new_ones(like.shape) if shares is None else shares.to(like, copy=True)


@torch.library.custom_op("cagcn::propagate", **_HAS_HOST_STATE)
def propagate(
    x: Tensor, edge_index: Tensor, weight: Tensor, num_out: int, transposed: bool
) -> Tensor:
    """Sums ``x`` along the weighted edges or, if ``transposed``, against them."""
    size = (num_out, len(x)) if transposed else (len(x), num_out)
    graph = _prepared(edge_index, *size)
    matrix = graph.cache.get(["matrix", weight], lambda: graph.matrix(weight))
    return (matrix.T if transposed else matrix).matmul(x)


@torch.library.custom_op("cagcn::edge_products", mutates_args=())
def _edge_products(source: Tensor, target: Tensor, edge_index: Tensor) -> Tensor:
    return pair_products(source, edge_index[0], target, edge_index[1])


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.transposed = inputs[4]


def _backward(ctx: Any, grad: Tensor) -> tuple:
    x, edge_index, weight = ctx.saved_tensors
    grad_weight = None
    if ctx.needs_input_grad[2]:
        ends = (grad, x) if ctx.transposed else (x, grad)
        grad_weight = _edge_products(*ends, edge_index)
    grad_x = propagate(grad, edge_index, weight, x.size(0), not ctx.transposed)
    return grad_x, None, grad_weight, None, None


checked.register_fake(lambda edges, *_: edges.new_empty(edges.shape))
_default_cir.register_fake(
    lambda edges, *_: edges.new_empty(edges.size(1), dtype=torch.get_default_dtype())
)
_fixed_weights.register_fake(lambda edges, ratios, *_: ratios.new_empty(ratios.shape))
_share.register_fake(lambda edges, like, *_: like.new_empty(like.shape))
propagate.register_fake(lambda x, _, __, num_out, ___: x.new_empty(num_out, x.size(1)))
propagate.register_autograd(_backward, setup_context=_save)
_edge_products.register_fake(lambda source, _, edges: source.new_empty(edges.size(1)))
