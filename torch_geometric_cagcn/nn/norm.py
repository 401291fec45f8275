"""From raw CIR to propagation weights."""

from typing import Any

from torch import Tensor
from torch_geometric.typing import Adj

from torch_geometric_cagcn.ops.fusion import (
    Fusion,
    Gamma,
    check_fusion_options,
    ignores_cir,
)
from torch_geometric_cagcn.utils.prepared import PreparedGraph
from torch_geometric_cagcn.utils.stores import is_sparse, unpack, with_values


def cagcn_norm(
    edge_index: Adj,
    edge_weight: Tensor | None = None,
    num_nodes: int | tuple[int, int] | None = None,
    gamma: Gamma = 1.0,
    fusion: Fusion = "sum",
) -> Any:
    r"""Turns raw CIR into the weights of :class:`CAGCNConv`, as
    :func:`~torch_geometric.nn.conv.gcn_conv.gcn_norm` does for GCN.

    A layer with :obj:`normalize=False` takes the result.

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
    edges, phi, stored = unpack(edge_index, edge_weight)
    if isinstance(num_nodes, tuple | list):
        size = num_nodes[0], num_nodes[1]
    else:
        if num_nodes is None:
            num_nodes = int(edges.max()) + 1 if edges.numel() else 0
        size = stored[0] or num_nodes, stored[1] or num_nodes

    graph = PreparedGraph.of(edges, size)
    phi = graph.raw_cir(
        phi,
        needs_cir=not ignores_cir(gamma, fusion),
        is_bipartite=isinstance(num_nodes, tuple | list),
        from_matrix=is_sparse(edge_index),
    )
    graph.check_cir(phi)
    weight = graph.fuse(phi, gamma, fusion)
    if is_sparse(edge_index):
        return with_values(edge_index, edges, weight)
    return edge_index, weight
