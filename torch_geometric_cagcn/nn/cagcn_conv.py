from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch_geometric.nn.conv import MessagePassing
from torch_geometric.typing import Adj, OptPairTensor, OptTensor, Size

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.nn import traceable
from torch_geometric_cagcn.nn.fusion_options import FusionOptions
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma, ignores_cir, widened
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.utils import fast_path
from torch_geometric_cagcn.utils.cache import TensorCache
from torch_geometric_cagcn.utils.fast_path import can_use_spmm, has_hooks, overrides
from torch_geometric_cagcn.utils.prepared import PreparedGraph
from torch_geometric_cagcn.utils.stores import is_sparse, unpack, with_values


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
        self._first_graph, self._recent_graphs = TensorCache(), TensorCache()

    def reset_parameters(self) -> None:
        r"""Resets all learnable parameters of the module, and forgets cached graphs."""
        super().reset_parameters()
        self._reset_fusion()
        self._first_graph.clear()
        self._recent_graphs.clear()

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
        if traceable.is_active() and not is_sparse(edge_index):
            return self._traced_forward(x, edge_index, edge_weight, size)
        return self._eager_forward(x, edge_index, edge_weight, size)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1) * x_j

    def is_plain(self) -> bool:
        """Whether calling the layer on a matrix equals multiplying by :meth:`matrix`.

        :meta private:
        """
        return (
            can_use_spmm(self, CAGCNConv)
            and self.node_dim in (0, -2)
            and not has_hooks(self)
            and not any(overrides(self, CAGCNConv, n) for n in ("__call__", "forward"))
        )

    def matrix(
        self, x: Any, edge_index: Adj, edge_weight: OptTensor, size: Size = None
    ) -> Matrix:
        """The sparse matrix of final weights, as targets by sources.

        :meta private:
        """
        graph, cir, cir_key = self._prepare(x, edge_index, edge_weight, size)
        dtype = self._source_dtype(x, edge_index, graph.size)
        key = [self.normalize, self.gamma, self.fusion, dtype, cir_key]
        return graph.from_weights(
            key, lambda: graph.matrix(self._fuse(graph, cir, dtype))
        )

    @torch.compiler.disable
    def _eager_forward(
        self, x: Any, edge_index: Adj, edge_weight: OptTensor, size: Size
    ) -> Tensor:
        if can_use_spmm(self, CAGCNConv):  # No hook or override would be skipped.
            matrix = self.matrix(x, edge_index, edge_weight, size)
            source = self._split(x, edge_index)[0]
            return self._along_nodes(source, lambda flat: matrix @ flat)
        graph, cir, _ = self._prepare(x, edge_index, edge_weight, size)
        dtype = self._source_dtype(x, edge_index, graph.size)
        weight = self._fuse(graph, cir, dtype).to(dtype)
        return self._pass_messages(x, edge_index, graph.edge_index, weight, graph.size)

    def _traced_forward(
        self, x: Any, edge_index: Tensor, edge_weight: OptTensor, size: Size
    ) -> Tensor:
        edges, weight, size = self._unpack(x, edge_index, edge_weight, size)
        dtype = self._source_dtype(x, edge_index, size)
        if self.normalize:
            options = self.gamma, self.fusion, dtype, not isinstance(x, Tensor)
            weight = traceable.fused_weights(edges, weight, size, *options)
        weight = weight.to(dtype)
        if not (torch.compiler.is_compiling() and can_use_spmm(self, CAGCNConv)):
            return self._pass_messages(x, edge_index, edges, weight, size)
        return self._along_nodes(
            self._split(x, edge_index)[0],
            lambda flat: traceable.propagate(flat, edges, weight, size[1], False),
        )

    def _prepare(
        self, x: Any, edge_index: Adj, edge_weight: OptTensor, size: Size
    ) -> tuple[PreparedGraph, Tensor, object]:
        """The graph, its raw CIR, and the cache key of that CIR."""

        def prepare() -> tuple[PreparedGraph, Tensor]:
            edges, weight, shape = self._unpack(x, edge_index, edge_weight, size)
            graph = PreparedGraph.of(edges, shape)
            self._recent_graphs.get([graph], lambda: None)  # Keeps it for later calls.
            needs_cir = self.normalize and not ignores_cir(self.gamma, self.fusion)
            cir = graph.raw_cir(
                weight,
                needs_cir,
                is_bipartite=not isinstance(x, Tensor),
                from_matrix=is_sparse(edge_index),
                quiet=self._has_warned,
            )
            if needs_cir and weight is None:
                self._has_warned = True
            return graph, cir

        if self.cached and not getattr(edge_weight, "requires_grad", False):
            return self._first_graph.get([], lambda: (*prepare(), object()))
        graph, cir = prepare()
        return graph, cir, cir

    def _fuse(self, graph: PreparedGraph, cir: Tensor, dtype: torch.dtype) -> Tensor:
        if not self.normalize:
            return widened(cir, dtype)
        graph.check_cir(cir)
        return graph.fuse(widened(cir, dtype), self.gamma, self.fusion)

    def _unpack(
        self, x: Any, edge_index: Adj, edge_weight: OptTensor, size: Size
    ) -> tuple[Tensor, Any, tuple[int, int]]:
        """The edges from source to target, their weights if any, and the size."""
        edges, weight, stored = unpack(edge_index, edge_weight)
        if weight is None and not self.normalize:
            raise InputError(
                "'normalize=False' needs final weights; pass those of 'cagcn_norm'"
            )
        given = size or (None, None)
        if self._is_flipped(edge_index):
            edges, stored, given = edges.flip(0), stored[::-1], given[::-1]
        source, target = self._split(x, edge_index)
        if target is not None:
            count = target.size(self.node_dim)
            if given[1] not in (None, count):
                raise InputError(
                    f"'x' has {count} target nodes, but 'size' gives {given[1]}"
                )
            given = given[0], count

        def num_nodes(side: int) -> int:
            known = stored[side] if given[side] is None else given[side]
            return source.size(self.node_dim) if known is None else known

        return edges, weight, (num_nodes(0), num_nodes(1))

    def _is_flipped(self, edge_index: Adj) -> bool:
        """A sparse matrix leads from ``x[0]`` to ``x[1]`` in either flow."""
        return self.flow == "target_to_source" and not is_sparse(edge_index)

    def _split(self, x: Any, edge_index: Adj) -> OptPairTensor:
        """The source features, and the target features of a bipartite graph."""
        if isinstance(x, Tensor):
            return x, None
        source, target = x[::-1] if self._is_flipped(edge_index) else x
        if source is None:
            raise InputError(f"'x' lacks the source features under flow={self.flow!r}")
        return source, target

    def _source_dtype(
        self, x: Any, edge_index: Adj, size: tuple[int, int]
    ) -> torch.dtype:
        """Checks the source features, and returns their dtype."""
        x = self._split(x, edge_index)[0]
        if not x.is_floating_point():
            raise InputError(f"'x' must hold floating-point features (got {x.dtype})")
        if x.size(self.node_dim) != size[0]:
            raise InputError(
                f"'x' has {x.size(self.node_dim)} source nodes, but the graph has "
                f"{size[0]}"
            )
        return x.dtype

    def _pass_messages(
        self, x: Any, given: Adj, edges: Tensor, weight: Tensor, size: tuple[int, int]
    ) -> Tensor:
        """Calls ``propagate``, with the graph in the form that PyG expects."""
        edges = edges.long()
        if self.fuse and is_sparse(given) and not self.explain:
            adj_t = with_values(given, edges, weight)
            return self.propagate(adj_t, x=x, edge_weight=weight, size=size)
        propagate = self.propagate
        if self.flow == "target_to_source":
            edges, size = edges.flip(0), size[::-1]
            if not isinstance(x, Tensor):
                x = x[::-1] if is_sparse(given) else x
                # PyG's generated `propagate` takes `x_j` from `x[0]` in either flow.
                if not fast_path.has_own_propagate(type(self)):
                    propagate = partial(MessagePassing.propagate, self)
        return propagate(edges, x=x, edge_weight=weight, size=size)

    def _along_nodes(self, x: Tensor, product: Callable[[Tensor], Tensor]) -> Tensor:
        if x.dim() == 2 and self.node_dim in (0, -2):
            return product(x)
        x = x.movedim(self.node_dim, 0)
        out = product(x.reshape(x.size(0), x.shape[1:].numel()))
        return out.view(out.size(0), *x.shape[1:]).movedim(0, self.node_dim)

    def __prepare_scriptable__(self) -> NoReturn:
        raise NotImplementedError(
            "'CAGCNConv' does not support TorchScript; use 'torch.jit.trace' or "
            "'torch.compile'"
        )

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}({self._describe_fusion()})"
