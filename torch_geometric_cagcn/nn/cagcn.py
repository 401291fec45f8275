from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import InputError, check_integer, check_number
from torch_geometric_cagcn.nn import norm
from torch_geometric_cagcn.nn.joint_graph import JointGraph
from torch_geometric_cagcn.nn.losses import bpr_loss
from torch_geometric_cagcn.nn.memo import Memo
from torch_geometric_cagcn.nn.ranker import Ranker, Users
from torch_geometric_cagcn.ops.csr import check_edge_index
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma
from torch_geometric_cagcn.ops.mirror import edges_of
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.relations import EdgeType, interaction_type


class CAGCN(torch.nn.Module):
    r"""The recommender from the `"Collaboration-Aware Graph Convolutional Network for
    Recommender Systems" <https://doi.org/10.1145/3543507.3583229>`_ paper, with the
    methods of :class:`~torch_geometric.nn.models.LightGCN`.

    A node's embedding is :math:`\sum_l \alpha_l \mathbf{x}^{(l)}` over the layers of
    :class:`CAGCNConv`, and a score is an inner product. :obj:`gamma=0` gives LightGCN,
    and :obj:`num_layers=0` matrix factorisation.

    The methods take a :class:`~torch_geometric.data.HeteroData` with a user-item
    relation and its reverse, weighted by :class:`AddCIRWeights`. Users and items are
    each numbered from 0.

    Args:
        num_users (int): The number of users.
        num_items (int): The number of items.
        embedding_dim (int, optional): The width of the embeddings. (default: :obj:`64`)
        num_layers (int, optional): The number of layers. (default: :obj:`3`)
        gamma (float or torch.Tensor, optional): As in :class:`CAGCNConv`. A vector
            has the users' values and then the items'. (default: :obj:`1.0`)
        fusion (str or callable, optional): As in :class:`CAGCNConv`.
            (default: :obj:`"sum"`)
        alpha (list, optional): The weights of layers 0 to :obj:`num_layers`.
            (default: their mean)
        edge_type ((str, str, str), optional): The relation from users to items, if
            the graph has several. (default: :obj:`None`)
    """

    gamma: Gamma
    fusion: Fusion

    def __init__(
        self,
        num_users: int,
        num_items: int,
        embedding_dim: int = 64,
        num_layers: int = 3,
        gamma: Gamma = 1.0,
        fusion: Fusion = "sum",
        alpha: Sequence[float] | Tensor | None = None,
        edge_type: EdgeType | None = None,
    ) -> None:
        super().__init__()
        check_integer("num_users", num_users)
        check_integer("num_items", num_items)
        check_integer("embedding_dim", embedding_dim)
        check_integer("num_layers", num_layers, minimum=0)
        norm.register_options(self, gamma, fusion)
        if alpha is None:
            alpha = [1 / (num_layers + 1)] * (num_layers + 1)
        if torch.as_tensor(alpha).shape != (num_layers + 1,):
            raise InputError(
                f"'alpha' must list {num_layers + 1} weights, one for layer 0 and one "
                f"for each further layer (got {alpha})"
            )
        self.num_users, self.num_items = int(num_users), int(num_items)
        self.embedding_dim, self.num_layers = embedding_dim, num_layers
        self.alpha = [float(weight) for weight in alpha]
        self.edge_type = edge_type
        self.embedding = torch.nn.Embedding(num_users + num_items, embedding_dim)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Resets all learnable parameters of the module."""
        torch.nn.init.xavier_uniform_(self.embedding.weight)
        norm.reset_options(self)
        self.graphs = Memo()

    @torch.compiler.disable
    def get_embedding(self, data: HeteroData) -> tuple[Tensor, Tensor]:
        """The final embeddings of the users, and those of the items."""
        x: Tensor = self.embedding.weight
        out = x * self.alpha[0]
        if self.num_layers:
            matrix = self.fused_matrix(data)
            for alpha in self.alpha[1:]:
                x = matrix @ x
                out = out.add(x, alpha=alpha)
        users, items = out.split([self.num_users, self.num_items])
        return users, items

    def forward(
        self, data: HeteroData, edge_label_index: Tensor | None = None
    ) -> Tensor:
        """Scores user-item pairs: by default the relation's :obj:`edge_label_index`
        or, if it has none, its edges.
        """
        pairs = self._pairs(data, edge_label_index)
        users, items = self.get_embedding(data)
        ends = users.index_select(0, pairs[0]), items.index_select(0, pairs[1])
        return torch.linalg.vecdot(*ends)

    def predict_link(
        self,
        data: HeteroData,
        edge_label_index: Tensor | None = None,
        prob: bool = False,
    ) -> Tensor:
        """Whether each pair is a link or, with :obj:`prob`, how likely that is."""
        probability = self(data, edge_label_index).sigmoid()
        return probability if prob else probability.round()

    @torch.no_grad()
    def recommend(
        self,
        data: HeteroData,
        src_index: Tensor | None = None,
        dst_index: Tensor | None = None,
        k: int = 20,
        exclude_seen: bool = True,
    ) -> tuple[Tensor, Tensor]:
        r"""Each user's best items and their scores, both of shape :obj:`[users, k]`.

        Places that no item can fill hold :obj:`-1` and :obj:`-inf`.

        Args:
            data (HeteroData): The graph.
            src_index (torch.Tensor, optional): The users. (default: all)
            dst_index (torch.Tensor, optional): The items to choose from. (default: all)
            k (int, optional): The length of the lists. (default: :obj:`20`)
            exclude_seen (bool, optional): Whether to hide the items that a user has
                an edge to. (default: :obj:`True`)
        """
        users, items = self.get_embedding(data)
        ranker = Ranker(Users(self.joint_graph(data).seen, users), items)
        return ranker.recommend(src_index, dst_index, k, exclude_seen)

    def link_pred_loss(self, pred: Tensor, edge_label: Tensor) -> Tensor:
        """The mean binary cross entropy of the scores :obj:`pred`."""
        return binary_cross_entropy_with_logits(pred, edge_label.to(pred.dtype))

    def recommendation_loss(
        self,
        pos_edge_rank: Tensor,
        neg_edge_rank: Tensor,
        src_index: Tensor | None = None,
        dst_index: Tensor | None = None,
        l2: float = 1e-4,
    ) -> Tensor:
        r"""The BPR loss, plus :obj:`l2 / 2` times the squared norms of the batch's
        layer-0 rows, per pair. PyG's :obj:`lambda_reg` is :obj:`l2 / 2`.

        Args:
            pos_edge_rank (torch.Tensor): The scores of observed pairs.
            neg_edge_rank (torch.Tensor): The scores of the same users' sampled items.
            src_index (torch.Tensor, optional): The users to penalise; repeats count.
            dst_index (torch.Tensor, optional): The items to penalise, observed and
                sampled; repeats count. With neither index there is no penalty.
            l2 (float, optional): The weight of the penalty. (default: :obj:`1e-4`)
        """
        check_number("l2", l2)
        loss = bpr_loss(pos_edge_rank, neg_edge_rank)
        for index, offset in ((src_index, 0), (dst_index, self.num_users)):
            if index is not None:
                squares = self.embedding(index + offset).square().sum()
                loss = loss + l2 / 2 * squares / pos_edge_rank.numel()
        return loss

    def joint_graph(self, data: HeteroData) -> JointGraph:
        """:meta private:"""
        size = (self.num_users, self.num_items)
        return JointGraph.of(data, self.edge_type, size, self.graphs)

    def fused_matrix(self, data: HeteroData) -> Matrix:
        """:meta private:"""
        dtype = self.embedding.weight.dtype
        return self.joint_graph(data).matrix(data, self.gamma, self.fusion, dtype)

    @torch.compiler.disable
    def _pairs(self, data: HeteroData, pairs: Tensor | None) -> Tensor:
        if pairs is None:
            store = data[interaction_type(data, self.edge_type)]
            pairs = store.get("edge_label_index", edges_of(store))
        check_edge_index(pairs, (self.num_users, self.num_items))
        return pairs

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}({self.num_users}, {self.num_items}, "
            f"embedding_dim={self.embedding_dim}, num_layers={self.num_layers}, "
            f"{norm.describe(self.gamma, self.fusion)})"
        )
