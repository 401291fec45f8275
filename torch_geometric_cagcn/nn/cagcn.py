import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import HeteroData
from torch_geometric.nn.inits import reset

from torch_geometric_cagcn.errors import InputError, check_integer, check_number
from torch_geometric_cagcn.gate.joint import joint_factors
from torch_geometric_cagcn.gate.model import Model
from torch_geometric_cagcn.nn import traceable
from torch_geometric_cagcn.nn.cagcn_conv import CAGCNConv
from torch_geometric_cagcn.nn.fusion_options import FusionOptions
from torch_geometric_cagcn.nn.joint_graph import JointGraph, sampled_rows
from torch_geometric_cagcn.nn.losses import bpr_loss
from torch_geometric_cagcn.nn.stack import fused_layer_sum
from torch_geometric_cagcn.ops.backend import supports_async_assert
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index, check_pair_shape
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma, check_gamma_size
from torch_geometric_cagcn.ops.indexing import take
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import ListRequest
from torch_geometric_cagcn.transforms import CIRGate
from torch_geometric_cagcn.utils.cache import TensorCache
from torch_geometric_cagcn.utils.labels import labelled_pairs
from torch_geometric_cagcn.utils.modules import in_mode, sub_state_dict
from torch_geometric_cagcn.utils.prepared import PreparedGraph
from torch_geometric_cagcn.utils.relations import EdgeType, interaction_type
from torch_geometric_cagcn.utils.stores import edges_of, weighted_edges_of


class CAGCN(FusionOptions, torch.nn.Module):
    r"""The recommender from the `"Collaboration-Aware Graph Convolutional Network for
    Recommender Systems" <https://doi.org/10.1145/3543507.3583229>`_ paper, with the
    methods of :class:`~torch_geometric.nn.models.LightGCN`.

    A node's embedding is :math:`\sum_l \alpha_l \mathbf{x}^{(l)}` over the layers of
    :class:`CAGCNConv`, and a score is an inner product. :obj:`gamma=0` gives LightGCN,
    and :obj:`num_layers=0` matrix factorisation.

    The methods take a :class:`~torch_geometric.data.HeteroData` with a user-item
    relation and its reverse, weighted by :class:`AddCIRWeights`. Users and items are
    each numbered from 0. In a batch from a loader, :obj:`n_id` selects the embeddings,
    and all pairs and results are in the batch's own numbering.

    The layers are in :obj:`convs`. They see one graph, with the users before the items
    and the edges into items first. The model fuses the weights once for all of them;
    a :class:`CAGCNConv` put there with :obj:`normalize=True` gets raw CIR instead, and
    applies its own :obj:`gamma` and :obj:`fusion`.

    :obj:`cir_gate` is :obj:`None`, or a :class:`CIRGate` that :class:`Trainer` has
    fitted to the table. Its factors multiply the model's weights, and it is part of the
    :obj:`state_dict`.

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
        normalize (bool, optional): If :obj:`False`, the weights are taken as final, as
            :class:`CAGCNNorm` gives them. Use that for sampled batches.
            (default: :obj:`True`)
    """

    _trial_factors: Tensor | None = None  # While a gate is being fitted.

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
        normalize: bool = True,
    ) -> None:
        super().__init__()
        check_integer("num_users", num_users)
        check_integer("num_items", num_items)
        check_integer("embedding_dim", embedding_dim)
        check_integer("num_layers", num_layers, minimum=0)
        self._set_fusion(gamma, fusion, normalize)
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
        self.edge_type, self.normalize = edge_type, normalize
        self.embedding = torch.nn.Embedding(num_users + num_items, embedding_dim)
        self.convs = torch.nn.ModuleList(
            CAGCNConv(normalize=False) for _ in range(num_layers)
        )
        self.cir_gate: CIRGate | None = None
        self._graphs = TensorCache()
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Resets all learnable parameters of the module."""
        torch.nn.init.xavier_uniform_(self.embedding.weight)
        self._reset_fusion()
        for conv in self.convs:
            reset(conv)
        self.cir_gate = None  # It was fitted to the old table.
        self._graphs.clear()

    def get_embedding(self, data: HeteroData) -> tuple[Tensor, Tensor]:
        """The final embeddings of the users, and those of the items."""
        edge_type, rows, size = self._nodes(data)
        x: Tensor = self.embedding.weight if rows is None else self.embedding(rows)
        if len(self.convs):
            graph = JointGraph(data, edge_type, size, self._graphs)
            out = self._propagate(x, graph, self._final_weights(graph, rows))
        else:
            out = x * self.alpha[0]
        users, items = out.split(list(size))
        return users, items

    def forward(
        self, data: HeteroData, edge_label_index: Tensor | None = None
    ) -> Tensor:
        """Scores user-item pairs: by default the relation's :obj:`edge_label_index`
        or, if it has none, its edges. After :obj:`split_labels=True`, they are the
        positive pairs and then the negative ones.
        """
        pairs = self._pairs(data, edge_label_index)
        users, items = self.get_embedding(data)
        # Autocast would narrow `vecdot`, and small gradients with it.
        products = take(users, pairs[0]) * take(items, pairs[1])
        return products.sum(dim=-1)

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
        edge_type, _, size = self._nodes(data)
        seen = Csr.from_edges(edges_of(data[edge_type]), size)[0]
        request = ListRequest(seen, src_index, dst_index, k, exclude_seen)
        return request.by_embeddings(*self.get_embedding(data))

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
            src_index (torch.Tensor, optional): The users to penalise, by their number
                in the whole graph; repeats count.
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

    def for_gate(self, data: HeteroData) -> tuple[HeteroData, Model]:
        """The arguments of :meth:`CIRGate.fit`. The model fuses its own weights, so the
        gate gets a graph of ones, and what it writes there multiplies the fused ones.

        :meta private:
        """
        edge_type, _, size = self._nodes(data)
        ones = copy.copy(data)
        relations = JointGraph(data, edge_type, size, self._graphs).relations
        for key in relations:
            count = edges_of(data[key]).size(1)
            ones[key].edge_weight = self.embedding.weight.new_ones(count)

        def embed(gated: HeteroData) -> tuple[Tensor, Tensor]:
            self._trial_factors = torch.cat(
                [gated[key].edge_weight for key in relations]
            )
            try:
                with in_mode(self, training=False):
                    return self.get_embedding(data)
            finally:
                self._trial_factors = None

        return ones, embed

    def fused_matrix(self, data: HeteroData) -> Matrix:
        """The sparse matrix that each unmodified layer multiplies by.

        :meta private:
        """
        edge_type, rows, size = self._nodes(data)
        # Without a cache, only the matrix stays in memory.
        graph = JointGraph(data, edge_type, size, TensorCache(capacity=0))
        return graph.prepared.matrix(self._final_weights(graph, rows))

    def _nodes(
        self, data: HeteroData
    ) -> tuple[EdgeType, Tensor | None, tuple[int, int]]:
        edge_type = interaction_type(data, self.edge_type)
        rows, size = sampled_rows(data, edge_type, (self.num_users, self.num_items))
        return edge_type, rows, size

    def _propagate(self, x: Tensor, graph: JointGraph, fused: Tensor) -> Tensor:
        # A layer that fuses its own weights gets the raw CIR.
        takes_raw = [isinstance(c, CAGCNConv) and c.normalize for c in self.convs]
        weights = [graph.given_weights() if raw else fused for raw in takes_raw]
        out = fused_layer_sum(self.convs, self.alpha, x, graph.edge_index, weights[0])
        if out is None:
            out = x * self.alpha[0]
            layers = zip(self.convs, weights, self.alpha[1:], strict=True)
            for conv, weight, alpha in layers:
                x = conv(x, graph.edge_index, weight)
                out = out.add(x, alpha=alpha)
        return out

    def _final_weights(self, graph: JointGraph, rows: Tensor | None) -> Tensor:
        gamma, dtype = self.gamma, self.embedding.weight.dtype
        if self.normalize:
            if rows is not None and isinstance(gamma, Tensor) and gamma.numel() > 1:
                check_gamma_size(gamma, self.num_users + self.num_items)
                gamma = gamma[rows]
            weight = graph.fused_weights(gamma, self.fusion, dtype)
        else:
            weight = graph.final_weights().to(dtype)
        if self._trial_factors is not None:
            return weight * self._trial_factors
        if self.cir_gate is None:
            return weight
        return weight * self._gate_factors(self.cir_gate, graph).to(dtype)

    @torch.compiler.disable
    def _gate_factors(self, gate: CIRGate, graph: JointGraph) -> Tensor:
        if graph.is_sampled or traceable.is_active():
            raise InputError(
                "A gate takes CIR from the whole graph, so a model with one can be "
                "neither traced nor run on sampled batches; set its 'cir_gate' to None"
            )
        prepared = PreparedGraph.of(graph.edge_index, graph.joint_size)
        return joint_factors(gate.network, gate.features, prepared, graph.size[0])

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any
    ) -> None:
        # A new model has no gate yet, to take the saved one's weights.
        saved = sub_state_dict(f"{prefix}cir_gate.", state_dict)
        if saved and self.cir_gate is None:
            device = self.embedding.weight.device
            self.cir_gate = (
                CIRGate.from_state_dict(saved).to(device).requires_grad_(False)
            )
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _pairs(self, data: HeteroData, pairs: Tensor | None) -> Tensor:
        edge_type, _, size = self._nodes(data)
        if pairs is None:
            pairs = labelled_pairs(data[edge_type])
        if pairs is None:
            pairs = weighted_edges_of(data[edge_type])[0]
        if traceable.is_active():
            return traceable.checked(pairs, *size)
        check_pair_shape("edge_label_index", pairs)
        is_step = self.training and torch.is_grad_enabled()
        if is_step and supports_async_assert(pairs) and pairs.dtype == torch.int64:
            # A training step must not sync the device.
            fits = (pairs >= 0).all(0) & (pairs[0] < size[0]) & (pairs[1] < size[1])
            message = f"A pair lies outside the {size[0]} by {size[1]} nodes"
            torch._assert_async(fits.all(), message)
        else:
            check_edge_index(pairs, size, "edge_label_index")
        return pairs

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}({self.num_users}, {self.num_items}, "
            f"embedding_dim={self.embedding_dim}, num_layers={self.num_layers}, "
            f"{self._describe_fusion()})"
        )
