from typing import Any

from torch import Tensor
from torch.nn import ModuleList
from torch_geometric.nn import LightGCN
from torch_geometric.typing import Adj, OptTensor

from torch_geometric_cagcn.nn.cagcn_conv import CAGCNConv
from torch_geometric_cagcn.nn.stack import fused_layer_sum
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma


class LightCAGCN(LightGCN):
    r"""PyG's :class:`~torch_geometric.nn.models.LightGCN` over :class:`CAGCNConv`, with
    the same arguments, methods and :obj:`state_dict`.

    Pass the weights of :class:`AddCIRWeights` as :obj:`edge_weight`. With
    :obj:`gamma=0` it equals LightGCN on a simple unweighted graph.

    Args:
        num_nodes (int): The number of nodes in the graph.
        embedding_dim (int): The width of the embeddings.
        num_layers (int): The number of layers.
        alpha (float or torch.Tensor, optional): The weights of layers 0 to
            :obj:`num_layers`. (default: their mean)
        gamma (float or torch.Tensor, optional): As in :class:`CAGCNConv`. All layers
            share it. (default: :obj:`1.0`)
        fusion (str or callable, optional): As in :class:`CAGCNConv`. All layers share
            it. (default: :obj:`"sum"`)
        **kwargs (optional): Additional arguments of :class:`CAGCNConv`.
    """

    def __init__(
        self,
        num_nodes: int,
        embedding_dim: int,
        num_layers: int,
        alpha: float | Tensor | None = None,
        gamma: Gamma = 1.0,
        fusion: Fusion = "sum",
        **kwargs: Any,
    ) -> None:
        super().__init__(num_nodes, embedding_dim, num_layers, alpha)
        self.convs = ModuleList(
            CAGCNConv(gamma, fusion, **kwargs) for _ in range(num_layers)
        )

    def get_embedding(self, edge_index: Adj, edge_weight: OptTensor = None) -> Tensor:
        """The final embeddings of all nodes."""
        x, convs = self.embedding.weight, self.convs
        out = None
        if len(convs) == self.num_layers:
            out = fused_layer_sum(convs, self.alpha, x, edge_index, edge_weight)
        return super().get_embedding(edge_index, edge_weight) if out is None else out
