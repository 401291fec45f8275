"""From raw CIR to propagation weights."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.inits import reset
from torch_geometric.typing import Adj, SparseTensor

from torch_geometric_cagcn.nn.inputs import (
    check_ratios,
    check_weight_shape,
    is_sparse,
    unpack,
    warn_of_default_weights,
)
from torch_geometric_cagcn.ops.cir import cir
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma, check_fusion_options, fuse
from torch_geometric_cagcn.ops.layout import Layout
from torch_geometric_cagcn.ops.mirror import check_undirected


def cagcn_norm(
    edge_index: Adj,
    edge_weight: Tensor | None = None,
    num_nodes: int | tuple[int, int] | None = None,
    gamma: Gamma = 1.0,
    fusion: Fusion = "sum",
) -> Any:
    r"""Turns raw CIR into the weights of :class:`CAGCNConv`, as
    :func:`~torch_geometric.nn.conv.gcn_conv.gcn_norm` does for GCN.

    Fuse once over the whole graph and pass the result to a layer with
    :obj:`normalize=False` to train on sampled subgraphs, whose own degrees are wrong.

    Args:
        edge_index (torch.Tensor or SparseTensor): The edges, or a sparse
            :obj:`adj_t` whose values are CIR.
        edge_weight (torch.Tensor, optional): Raw CIR. If there is none, the default
            CIR is computed, with a warning. (default: :obj:`None`)
        num_nodes (int or (int, int), optional): The number of nodes, or those of the
            sources and the targets of a bipartite graph. (default: as the edges imply)
        gamma (float or torch.Tensor, optional): As in :class:`CAGCNConv`.
            (default: :obj:`1.0`)
        fusion (str or callable, optional): As in :class:`CAGCNConv`.
            (default: :obj:`"sum"`)

    Returns:
        :obj:`(edge_index, edge_weight)`, or for a sparse input a matrix of its kind.
    """
    check_fusion_options(gamma, fusion)
    edges, phi, stated = unpack(edge_index, edge_weight)
    if isinstance(num_nodes, tuple | list):
        size, is_bipartite = (num_nodes[0], num_nodes[1]), True
    else:
        if num_nodes is None:
            num_nodes = int(edges.max()) + 1 if edges.numel() else 0
        size = (stated[0] or num_nodes, stated[1] or num_nodes)
        is_bipartite = size[0] != size[1]

    layout = Layout.of(edges, size)
    if phi is None:
        warn_of_default_weights()
        phi = default_ratios(layout, is_bipartite)
    check_weight_shape(phi, edges)
    weight = fused_weights(layout, phi, gamma, fusion)
    if not is_sparse(edge_index):
        return edge_index, weight
    if isinstance(edge_index, SparseTensor):
        return edge_index.set_value(weight, layout="coo")
    adj_t = torch.sparse_coo_tensor(
        edges.flip(0), weight, size[::-1], is_coalesced=True, check_invariants=False
    )
    return adj_t.to_sparse(layout=edge_index.layout)


def fused_weights(layout: Layout, phi: Tensor, gamma: Gamma, fusion: Fusion) -> Tensor:
    check_ratios(phi)
    if not phi.is_floating_point():
        phi = phi.to(torch.get_default_dtype())
    return fuse(layout.edge_index, phi, layout.share, layout.size, gamma, fusion)


def default_ratios(layout: Layout, is_bipartite: bool) -> Tensor:
    if not is_bipartite:
        check_undirected(layout.edge_index, layout.size)
    return cir(layout.edge_index, layout.size).forward


def ignores_ratios(gamma: Gamma, fusion: Fusion) -> bool:
    """Whether the weights are LightGCN's, whatever CIR is."""
    return not isinstance(gamma, Tensor) and gamma == 0 and fusion == "sum"


def is_fixed(weight: Tensor | None, gamma: Gamma, fusion: Fusion) -> bool:
    """Whether fused weights can be kept: no gradient and no outside code shape them."""
    tensors = [part for part in (weight, gamma) if isinstance(part, Tensor)]
    learns = torch.is_grad_enabled() and any(part.requires_grad for part in tensors)
    return isinstance(fusion, str) and not learns


def register_options(module: Any, gamma: Gamma, fusion: Fusion) -> None:
    """Sets ``gamma`` and ``fusion``, so that they train and move with the module."""
    check_fusion_options(gamma, fusion)
    if isinstance(gamma, Tensor) and not isinstance(gamma, torch.nn.Parameter):
        module.register_buffer("gamma", gamma)
    else:
        module.gamma = gamma
    module.fusion = fusion
    module._first_gamma = gamma.detach().clone() if isinstance(gamma, Tensor) else None


def reset_options(module: Any) -> None:
    """Returns a learned ``gamma`` to the value it was given, and resets ``fusion``."""
    if module._first_gamma is not None and getattr(
        module.gamma, "requires_grad", False
    ):
        module.gamma.detach().copy_(module._first_gamma)
    reset(module.fusion)


def describe(gamma: Gamma, fusion: Fusion) -> str:
    shown = f"Tensor{list(gamma.shape)}" if isinstance(gamma, Tensor) else gamma
    return f"gamma={shown}, fusion={getattr(fusion, '__name__', fusion)!r}"
