"""A user-item ``HeteroData`` as the one graph that the models propagate over."""

import warnings
from functools import cached_property

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.nn import inputs, norm
from torch_geometric_cagcn.nn.memo import Memo
from torch_geometric_cagcn.ops.cir import cir
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma
from torch_geometric_cagcn.ops.layout import Layout
from torch_geometric_cagcn.ops.mirror import edges_of, find_mirror
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.relations import EdgeType, interaction_type, reverse_types


class JointGraph:
    """Both directions of the interactions, with users numbered first and then items."""

    def __init__(self, data: HeteroData, edge_type: EdgeType, size: tuple[int, int]):
        edge_index = edges_of(data[edge_type])
        check_edge_index(edge_index, size)
        reverse, position = find_mirror(data, edge_type)
        if reverse is None:
            raise InputError(
                f"{edge_type} has no reverse relation, so nothing would reach the "
                "users; apply 'T.ToUndirected()' before 'AddCIRWeights'"
            )
        self.size, self.relations = size, (edge_type, reverse)
        offset = edge_index.new_tensor([[0], [size[0]]])
        both = [edge_index + offset, edges_of(data[reverse]) + offset.flip(0)]
        self.layout = Layout(torch.cat(both, dim=1), (sum(size), sum(size)))
        self._num_forward, self._position = edge_index.size(1), position
        self._matrices = Memo()

    @classmethod
    def of(
        cls,
        data: HeteroData,
        edge_type: EdgeType | None,
        size: tuple[int, int],
        memo: Memo,
    ) -> "JointGraph":
        """The graph of ``data``, from ``memo`` if its edges have not changed."""
        forward = interaction_type(data, edge_type)
        relations = [forward, *reverse_types(data, forward)]
        key = [relations, size, *(edges_of(data[relation]) for relation in relations)]
        return memo.get(key, lambda: cls(data, forward, size))

    @cached_property
    def seen(self) -> Csr:
        """Each user's items."""
        pattern, (num_users, num_items) = self.layout.pattern, self.size
        ptr = pattern.ptr[: num_users + 1]
        return Csr(ptr, pattern.col[: int(ptr[-1])] - num_users, num_items)

    def matrix(
        self, data: HeteroData, gamma: Gamma, fusion: Fusion, dtype: torch.dtype
    ) -> Matrix:
        """The fused weights, from the ``edge_weight`` of both relations."""
        weights = [data[relation].get("edge_weight") for relation in self.relations]
        if norm.ignores_ratios(gamma, fusion):
            weights = [None, None]

        def build() -> Matrix:
            phi = self._ratios(
                *weights, is_needed=not norm.ignores_ratios(gamma, fusion)
            )
            fused = norm.fused_weights(self.layout, phi.to(dtype), gamma, fusion)
            return self.layout.matrix(fused)

        if all(norm.is_fixed(weight, gamma, fusion) for weight in weights):
            return self._matrices.get([*weights, gamma, fusion, dtype], build)
        return build()

    def _ratios(
        self, forward: Tensor | None, backward: Tensor | None, is_needed: bool
    ) -> Tensor:
        edge_index, split = self.layout.edge_index, self._num_forward
        if not is_needed:
            return torch.ones(edge_index.size(1), device=edge_index.device)
        if forward is None and backward is None:
            return self._default_ratios
        if forward is None or backward is None:
            raise InputError(
                f"Only one of {self.relations} has an 'edge_weight'; apply "
                "'AddCIRWeights' to both"
            )
        inputs.check_weight_shape(forward, edge_index[:, :split])
        inputs.check_weight_shape(backward, edge_index[:, split:])
        if forward[self._position].equal(backward) and (forward != forward[:1]).any():
            warnings.warn(
                "Both directions carry the same weights, which CIR does not give. "
                "'AddCIRWeights' has to come after 'ToUndirected' and after "
                "'RandomLinkSplit', or held-out edges leak into training",
                stacklevel=2,
            )
        return torch.cat([forward, backward])

    @cached_property
    def _default_ratios(self) -> Tensor:
        inputs.warn_of_default_weights()
        return cir(self.layout.edge_index, self.layout.size).forward
