from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor
from torch_geometric.nn.conv import MessagePassing
from torch_geometric.typing import Adj, OptPairTensor, OptTensor, Size

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.nn import inputs, norm
from torch_geometric_cagcn.nn.memo import Memo
from torch_geometric_cagcn.ops import traceable
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma, fuse
from torch_geometric_cagcn.ops.layout import Layout


class CAGCNConv(MessagePassing):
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
            calls. Otherwise its preparation is reused only for a graph with the same
            contents. (default: :obj:`False`)
        **kwargs (optional): Additional arguments of
            :class:`torch_geometric.nn.conv.MessagePassing`.

    Shapes:
        - **input:** node features :math:`(*, |\mathcal{V}|, F)`, or a pair of them if
          bipartite; edge indices :math:`(2, |\mathcal{E}|)`; edge weights
          :math:`(|\mathcal{E}|)`
        - **output:** node features :math:`(*, |\mathcal{V}_t|, F)`
    """

    gamma: Gamma
    fusion: Fusion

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
        norm.register_options(self, gamma, fusion)
        self.normalize, self.cached = normalize, cached
        self._has_warned = False
        self._forget_graphs()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        norm.reset_options(self)
        self._forget_graphs()

    def forward(
        self,
        x: Tensor | OptPairTensor,
        edge_index: Adj,
        edge_weight: OptTensor = None,
        size: Size = None,
    ) -> Tensor:
        # propagate_type: (x: Tensor, edge_weight: Tensor)
        call = inputs.Call(x, edge_index, edge_weight, size, self.node_dim, self.flow)
        is_traceable = edge_weight is not None and not inputs.is_sparse(edge_index)
        if torch.compiler.is_compiling() and is_traceable and self._is_plain_sum():
            return self._traced_forward(call)
        return self._eager_forward(call)

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1) * x_j

    @torch.compiler.disable
    def _eager_forward(self, call: inputs.Call) -> Tensor:
        is_frozen = self.cached and not getattr(call.weight, "requires_grad", False)
        if is_frozen:
            layout, raw = self._first_graph.get([], lambda: self._prepare(call))
        else:
            layout, raw = self._prepare(call)
        x = call.source_features(layout.size)

        def final_weights() -> Tensor:
            typed = raw.to(torch.promote_types(raw.dtype, x.dtype))
            if not self.normalize:
                return typed
            return norm.fused_weights(layout, typed, self.gamma, self.fusion)

        if not self._is_plain_sum():
            edges, size = layout.edge_index, layout.size
            if self.flow == "target_to_source":
                edges, size = edges.flip(0), size[::-1]
            return self.propagate(edges, x=x, edge_weight=final_weights(), size=size)
        if norm.is_fixed(raw, self.gamma, self.fusion):
            options = [self.normalize, self.gamma, self.fusion, x.dtype]
            key = [layout, None if is_frozen else raw, *options]
            matrix = self._matrices.get(key, lambda: layout.matrix(final_weights()))
        else:
            matrix = layout.matrix(final_weights())
        return self._along_nodes(x, matrix.__matmul__)

    def _traced_forward(self, call: inputs.Call) -> Tensor:
        edges, raw, size = call.graph()
        x = call.source_features(size)
        weight = cast(Tensor, raw).to(x.dtype)
        if self.normalize:
            share = traceable.share(edges, weight.detach(), *size)
            weight = fuse(edges, weight, share, size, self.gamma, self.fusion)
        return self._along_nodes(
            x, lambda flat: traceable.propagate(flat, edges, weight, size[1], False)
        )

    def _prepare(self, call: inputs.Call) -> tuple[Layout, Tensor]:
        edges, weight, size = call.graph()
        if weight is None and not self.normalize:
            raise InputError(
                "'normalize=False' needs final weights; pass those of 'cagcn_norm'"
            )
        layout = Layout.of(edges, size)

        def default_weight() -> OptTensor:
            if weight is not None:
                return None
            is_needed = not norm.ignores_ratios(self.gamma, self.fusion)
            if is_needed and not self._has_warned:
                self._has_warned = True
                inputs.warn_of_default_weights()
            is_bipartite = call.is_bipartite or size[0] != size[1]
            return norm.default_ratios(layout, is_bipartite)

        # Also what keeps the layout alive between calls.
        default = self._defaults.get([layout, weight is None], default_weight)
        return layout, default if weight is None else weight

    def _is_plain_sum(self) -> bool:
        """Whether one sparse product will do, since nothing looks at the messages."""
        hooks = (
            self._propagate_forward_pre_hooks or self._propagate_forward_hooks,
            self._message_forward_pre_hooks or self._message_forward_hooks,
            self._aggregate_forward_pre_hooks or self._aggregate_forward_hooks,
        )
        kind = type(self)
        is_ours = kind.message is CAGCNConv.message and kind.update is CAGCNConv.update
        is_watched = self.explain or hooks[0] or hooks[1] or hooks[2]
        return is_ours and self.aggr in ("add", "sum") and not is_watched

    def _along_nodes(self, x: Tensor, product: Callable[[Tensor], Tensor]) -> Tensor:
        if x.dim() == 2 and self.node_dim in (0, -2):
            return product(x)
        x = x.movedim(self.node_dim, 0)
        out = product(x.reshape(x.size(0), x.shape[1:].numel()))
        return out.view(out.size(0), *x.shape[1:]).movedim(0, self.node_dim)

    def _forget_graphs(self) -> None:
        self._first_graph, self._defaults, self._matrices = Memo(), Memo(), Memo()

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}({norm.describe(self.gamma, self.fusion)})"
