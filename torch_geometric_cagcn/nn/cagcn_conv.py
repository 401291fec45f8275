from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch_geometric.nn.conv import MessagePassing
from torch_geometric.typing import Adj, OptPairTensor, OptTensor, Size

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma, widened
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.utils import adjacency, traceable
from torch_geometric_cagcn.utils.adjacency import LayerCall
from torch_geometric_cagcn.utils.cache import TensorCache
from torch_geometric_cagcn.utils.fast_path import can_use_spmm, has_hooks, overrides
from torch_geometric_cagcn.utils.fusion_options import (
    FusionOptions,
    ignores_cir,
    is_cacheable,
)
from torch_geometric_cagcn.utils.prepared import PreparedGraph
from torch_geometric_cagcn.utils.stores import is_sparse, with_values


class CAGCNConv(FusionOptions, MessagePassing):
    r"""The collaboration-aware graph convolution from the `"Collaboration-Aware Graph
    Convolutional Network for Recommender Systems" <https://doi.org/10.1145/3543507.3583229>`_
    paper. It takes the place of :class:`~torch_geometric.nn.conv.LGConv`.

    .. math::
        \mathbf{x}^{\prime}_u = \sum_{j \in \mathcal{N}(u)} g \left( \gamma_u
        \frac{\phi_u(j)}{\sum_k \phi_u(k)}, \frac{1}{\sqrt{d_u d_j}} \right)
        \mathbf{x}_j

    Here :math:`\phi` is the :obj:`edge_weight` from :class:`AddCIRWeights`.

    Args:
        gamma (float or torch.Tensor, optional): The weight of the CIR term: a number,
            or one for each target node. A :class:`torch.nn.Parameter` is learned.
            (default: :obj:`1.0`)
        fusion (str or callable, optional): :obj:`"sum"` adds the two terms (CAGCN*).
            :obj:`"replace"` shares out each node's total symmetric weight by the CIR
            term (CAGCN). A function or a module is :math:`g` itself, and gets two
            vectors with a value for each edge. (default: :obj:`"sum"`)
        normalize (bool, optional): If :obj:`False`, the weights are taken as final, as
            :func:`cagcn_norm` gives them. (default: :obj:`True`)
        cached (bool, optional): If :obj:`True`, the first graph is used for all later
            calls that are not compiled or traced. Otherwise its preparation is reused
            only for a graph with the same contents. (default: :obj:`False`)
        **kwargs (optional): Additional arguments of
            :class:`torch_geometric.nn.conv.MessagePassing`.

    Shapes:
        - **input:** node features :math:`(*, |\mathcal{V}|, F)`, or a pair of them if
          bipartite; edge indices :math:`(2, |\mathcal{E}|)`; edge weights
          :math:`(|\mathcal{E}|)`
        - **output:** node features :math:`(*, |\mathcal{V}_t|, F)`
    """

    def __init__(
        self,
        gamma: Gamma = 1.0,
        fusion: Fusion = "sum",
        normalize: bool = True,
        cached: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("aggr", "add")
        super().__init__(**kwargs)
        self._set_fusion(gamma, fusion, normalize)
        self.normalize, self.cached = normalize, cached
        self._has_warned = False
        self._clear_cache()

    def reset_parameters(self) -> None:
        r"""Resets all learnable parameters of the module, and forgets cached graphs."""
        super().reset_parameters()
        self._reset_fusion()
        self._clear_cache()

    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: Adj,
        edge_weight: OptTensor = None,
        size: Size = None,
    ) -> Tensor:
        r"""Runs the layer. :obj:`edge_weight` is the raw CIR of each edge, unless
        :obj:`edge_index` is a sparse matrix that has it as its values.
        """
        # propagate_type: (x: Tensor, edge_weight: Tensor)
        call = LayerCall(x, edge_index, edge_weight, size, self.node_dim, self.flow)
        if traceable.is_active() and not is_sparse(edge_index):
            return self._traced_forward(call)
        return self._eager_forward(call)

    @torch.compiler.disable
    def _eager_forward(self, call: LayerCall) -> Tensor:
        graph, cir, cir_key = self._cached_graph(call)
        x = call.source_features(graph.size)
        if can_use_spmm(self, CAGCNConv):  # No hook or override would be skipped.
            matrix = self._matrix(graph, cir, cir_key, x)
            return self._along_nodes(x, lambda flat: matrix @ flat)
        weight = self._final_weights(graph, cir, x).to(x.dtype)
        return self._pass_messages(call, graph.edge_index, weight, graph.size)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1) * x_j

    def is_plain(self) -> bool:
        """Whether calling the layer on a table equals multiplying by :meth:`matrix`.

        :meta private:
        """
        return (
            can_use_spmm(self, CAGCNConv)
            and self.node_dim in (0, -2)
            and not has_hooks(self)
            and not any(overrides(self, CAGCNConv, n) for n in ("__call__", "forward"))
        )

    def matrix(self, x: Tensor, edge_index: Adj, edge_weight: OptTensor) -> Matrix:
        """:meta private:"""
        call = LayerCall(x, edge_index, edge_weight, None, self.node_dim, self.flow)
        graph, cir, cir_key = self._cached_graph(call)
        return self._matrix(graph, cir, cir_key, call.source_features(graph.size))

    def _matrix(
        self, graph: PreparedGraph, cir: Tensor, cir_key: object, x: Tensor
    ) -> Matrix:
        def build() -> Matrix:
            return graph.matrix(self._final_weights(graph, cir, x))

        if not is_cacheable(self.fusion, self.gamma, cir):
            return build()
        key = [self.normalize, self.gamma, self.fusion, x.dtype, cir_key]
        return graph.cache.get(key, build)

    def _cached_graph(self, call: LayerCall) -> tuple[PreparedGraph, Tensor, object]:
        """The graph, its CIR, and the cache key of that CIR."""
        if self.cached and not getattr(call.weight, "requires_grad", False):
            return self._first_graph.get([], lambda: (*self._prepare(call), object()))
        graph, cir = self._prepare(call)
        return graph, cir, cir

    def _final_weights(self, graph: PreparedGraph, cir: Tensor, x: Tensor) -> Tensor:
        weight = widened(cir, x.dtype)
        return graph.fuse(weight, self.gamma, self.fusion) if self.normalize else weight

    def _traced_forward(self, call: LayerCall) -> Tensor:
        edges, weight, size = self._graph(call)
        x, options = call.source_features(size), (self.gamma, self.fusion)
        if weight is None:
            is_bipartite = call.is_bipartite or bool(size[0] != size[1])
            weight = traceable.default_cir(edges, size, is_bipartite, *options)
        if self.normalize:
            weight = widened(weight, x.dtype)
            weight = traceable.fused_weights(edges, weight, size, *options)
        weight = weight.to(x.dtype)
        if not (torch.compiler.is_compiling() and can_use_spmm(self, CAGCNConv)):
            return self._pass_messages(call, edges, weight, size)
        return self._along_nodes(
            x, lambda flat: traceable.propagate(flat, edges, weight, size[1], False)
        )

    def _pass_messages(
        self, call: LayerCall, edges: Tensor, weight: Tensor, size: tuple[int, int]
    ) -> Tensor:
        edges = edges.long()
        if self.fuse and is_sparse(call.adjacency) and not self.explain:
            adj_t = with_values(call.adjacency, edges, weight)
            return self.propagate(adj_t, x=call.x, edge_weight=weight, size=size)
        if self.flow == "target_to_source":
            edges, size = edges.flip(0), size[::-1]
        x = call.x
        # A sparse matrix leads from `x[0]` to `x[1]` in either flow.
        is_against_flow = self.flow == "target_to_source" and not call.is_flipped
        if call.is_bipartite and is_against_flow:
            x = x[::-1]
        return self.propagate(edges, x=x, edge_weight=weight, size=size)

    def _graph(self, call: LayerCall) -> tuple[Tensor, OptTensor, tuple[int, int]]:
        edges, weight, size = call.graph()
        if weight is None and not self.normalize:
            raise InputError(
                "'normalize=False' needs final weights; pass those of 'cagcn_norm'"
            )
        return edges, weight, size

    def _prepare(self, call: LayerCall) -> tuple[PreparedGraph, Tensor]:
        edges, weight, size = self._graph(call)
        graph = PreparedGraph.of(edges, size)
        self._recent_graphs.get([graph], lambda: None)  # Keeps it for the next call.
        needs_cir = self.normalize and not ignores_cir(self.gamma, self.fusion)
        if needs_cir and is_sparse(call.adjacency):
            adjacency.warn_if_unweighted(weight)
        if weight is not None:
            return graph, weight
        is_bipartite = call.is_bipartite or size[0] != size[1]
        weight = graph.default_cir(is_bipartite, "jc" if needs_cir else "uniform")
        if needs_cir and not self._has_warned:
            self._has_warned = True
            adjacency.warn_of_default_weights()
        return graph, weight

    def _along_nodes(self, x: Tensor, product: Callable[[Tensor], Tensor]) -> Tensor:
        if x.dim() == 2 and self.node_dim in (0, -2):
            return product(x)
        x = x.movedim(self.node_dim, 0)
        out = product(x.reshape(x.size(0), x.shape[1:].numel()))
        return out.view(out.size(0), *x.shape[1:]).movedim(0, self.node_dim)

    def _clear_cache(self) -> None:
        self._first_graph, self._recent_graphs = TensorCache(), TensorCache()

    def __prepare_scriptable__(self) -> NoReturn:
        raise NotImplementedError(
            "'CAGCNConv' does not support TorchScript; use 'torch.jit.trace' or "
            "'torch.compile'"
        )

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}({self._describe_fusion()})"
