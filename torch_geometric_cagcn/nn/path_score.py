import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import check_number, check_real
from torch_geometric_cagcn.nn.fusion_options import FusionOptions
from torch_geometric_cagcn.nn.joint_graph import JointGraph
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma
from torch_geometric_cagcn.ops.paths import Paths, popularity_boost
from torch_geometric_cagcn.ops.topk import ListRequest
from torch_geometric_cagcn.utils.cache import TensorCache
from torch_geometric_cagcn.utils.relations import (
    EdgeType,
    checked_relation,
    interaction_type,
)


class PathScore(FusionOptions, torch.nn.Module):
    r"""A recommender that needs no training. It follows the fused weights
    :math:`\mathbf{W}` of :class:`CAGCNConv` from a user's items to their other users,
    and on to those users' items:

    .. math::
        P_{ij} = \sum_{v} W_{iv} \, d_v^{\,a} \, W_{vj}, \qquad
        \hat{y}_{uj} = d_j^{\,p} \sum_{i \in \mathcal{N}(u)}
        \left( \mathbf{P} - \frac{c}{\lambda} \mathbf{P}^2 \right)_{ij}

    where :math:`\lambda` is the largest eigenvalue of :math:`\mathbf{P}`.

    Args:
        gamma (float or torch.Tensor, optional): As in :class:`CAGCN`.
            (default: :obj:`1.0`)
        fusion (str or callable, optional): As in :class:`CAGCN`.
            (default: :obj:`"sum"`)
        popularity (float, optional): The power :math:`p` of the item's degree.
            (default: :obj:`0.0`)
        edge_type ((str, str, str), optional): As in :class:`CAGCN`.
            (default: :obj:`None`)
        activity (float, optional): The power :math:`a` of the other user's degree.
            (default: :obj:`0.0`)
        sharpen (float, optional): The share :math:`c` of a second round of paths
            that is taken off, which favours what is specific to the user's own
            items. Any but 0 makes ranking a few times slower. (default: :obj:`0.0`)
        normalize (bool, optional): If :obj:`False`, the weights are taken as final, as
            :class:`CIRGate` or :class:`CAGCNNorm` gives them. (default: :obj:`True`)
    """

    def __init__(
        self,
        gamma: Gamma = 1.0,
        fusion: Fusion = "sum",
        popularity: float = 0.0,
        edge_type: EdgeType | None = None,
        activity: float = 0.0,
        sharpen: float = 0.0,
        normalize: bool = True,
    ) -> None:
        super().__init__()
        self._set_fusion(gamma, fusion, normalize)
        check_real("popularity", popularity)
        check_real("activity", activity)
        check_number("sharpen", sharpen)
        self.popularity, self.activity, self.sharpen = popularity, activity, sharpen
        self.edge_type, self.normalize = edge_type, normalize
        self._graphs = TensorCache()

    @torch.no_grad()
    def recommend(
        self,
        data: HeteroData,
        src_index: Tensor | None = None,
        dst_index: Tensor | None = None,
        k: int = 20,
        exclude_seen: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """As :meth:`CAGCN.recommend`."""
        edge_type = interaction_type(data, self.edge_type)
        # The paths use one pattern for both directions, so those have to match.
        relation = checked_relation(data, edge_type)
        graph = JointGraph(data, edge_type, relation.size, self._graphs)
        seen = Csr.from_edges(relation.edge_index, relation.size)[0]
        request = ListRequest(seen, src_index, dst_index, k, exclude_seen)
        if self.normalize:
            weight = graph.fused_weights(self.gamma, self.fusion, torch.float32)
        else:
            weight = graph.final_weights().float()
        paths = Paths.along(seen, graph.prepared.matrix(weight).value, self.activity)
        paths = paths.sharpened(self.sharpen)
        paths = paths.scaled(popularity_boost(seen, self.popularity))
        return request.by_histories(paths.from_items, like=weight)
