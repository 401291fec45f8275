"""Propagation as registered operators, which ``torch.compile`` takes whole."""

from collections import deque
from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.layout import Layout
from torch_geometric_cagcn.ops.spmm import pair_products

# An operator has no object to keep its layout alive between calls.
_recent: deque[Layout] = deque(maxlen=2)


def _layout(edge_index: Tensor, num_sources: int, num_targets: int) -> Layout:
    layout = Layout.of(edge_index, (num_sources, num_targets))
    if layout not in _recent:
        _recent.append(layout)
    return layout


@torch.library.custom_op("cagcn::share", mutates_args=())
def share(
    edge_index: Tensor, like: Tensor, num_sources: int, num_targets: int
) -> Tensor:
    """1 over the number of copies of each edge, in the shape and type of ``like``."""
    shares = _layout(edge_index, num_sources, num_targets).share
    return like.new_ones(like.shape) if shares is None else shares.to(like, copy=True)


@torch.library.custom_op("cagcn::propagate", mutates_args=())
def propagate(
    x: Tensor, edge_index: Tensor, weight: Tensor, num_out: int, transposed: bool
) -> Tensor:
    """Sums ``x`` along the weighted edges or, if ``transposed``, against them."""
    if transposed:
        return _layout(edge_index, num_out, len(x)).matrix(weight).T.matmul(x)
    return _layout(edge_index, len(x), num_out).matrix(weight).matmul(x)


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


share.register_fake(lambda edge_index, like, *_: like.new_empty(like.shape))
propagate.register_fake(lambda x, _, __, num_out, ___: x.new_empty(num_out, x.size(1)))
propagate.register_autograd(_backward, setup_context=_save)
_edge_products.register_fake(lambda source, _, edges: source.new_empty(edges.size(1)))
