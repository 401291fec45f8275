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
from torch_geometric_cagcn.ops.csr import Csr, SymmetricCsr
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma, check_gamma_size, fuse
from torch_geometric_cagcn.ops.mirror import edges_of, find_mirror
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.relations import EdgeType, interaction_type, reverse_types


class JointGraph:
    """Both directions of the interactions, with users numbered first and then items.

    ``seen`` holds each user's items. Values for either direction follow its order.
    """

    def __init__(self, data: HeteroData, edge_type: EdgeType, size: tuple[int, int]):
        self.seen, slot = Csr.from_edges(edges_of(data[edge_type]), size)
        reverse, position = find_mirror(data, edge_type)
        if reverse is None:
            raise InputError(
                f"{edge_type} has no reverse relation, so nothing would reach the "
                "users; apply 'T.ToUndirected()' before 'AddCIRWeights'"
            )
        self.size, self.relations = size, (edge_type, reverse)
        self._edge_of_pair = [self._an_edge(each) for each in (slot, slot[position])]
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

    def matrix(
        self, data: HeteroData, gamma: Gamma, fusion: Fusion, dtype: torch.dtype
    ) -> Matrix:
        """The fused weights, from the ``edge_weight`` of both relations."""
        is_plain = norm.ignores_ratios(gamma, fusion)
        weights = [
            None if is_plain else data[r].get("edge_weight") for r in self.relations
        ]

        def build() -> Matrix:
            ones = torch.ones(1, device=self.seen.col.device).expand(len(self.seen.col))
            into_items, into_users = (ones, ones) if is_plain else self._ratios(data)
            return self._fuse(into_users.to(dtype), into_items.to(dtype), gamma, fusion)

        if all(norm.is_fixed(weight, gamma, fusion) for weight in weights):
            return self._matrices.get([*weights, gamma, fusion, dtype], build)
        return build()

    def _fuse(
        self, into_users: Tensor, into_items: Tensor, gamma: Gamma, fusion: Fusion
    ) -> Matrix:
        check_gamma_size(gamma, sum(self.size))
        is_per_node = isinstance(gamma, Tensor) and gamma.numel() > 1
        gammas = gamma.split(self.size) if is_per_node else (gamma, gamma)  # type: ignore[union-attr]
        ends = self.seen.row.int(), self.seen.col
        user_rows = fuse(
            ends[::-1], into_users, None, self.size[::-1], gammas[0], fusion
        )
        item_rows = fuse(ends, into_items, None, self.size, gammas[1], fusion)
        value = torch.cat([user_rows, item_rows[self.seen.transposed[1]]])
        return Matrix(self._pattern, value)

    def _ratios(self, data: HeteroData) -> tuple[Tensor, Tensor]:
        stores = [data[relation] for relation in self.relations]
        given = [store for store in stores if "edge_weight" in store]
        if not given:
            return self._default_ratios
        if len(given) == 1:
            raise InputError(
                f"Only one of {self.relations} has an 'edge_weight'; apply "
                "'AddCIRWeights' to both"
            )
        for store in stores:
            inputs.check_weight_shape(store.edge_weight, store.edge_index)
            inputs.check_ratios(store.edge_weight)
        forward, backward = (
            store.edge_weight[edge]
            for store, edge in zip(stores, self._edge_of_pair, strict=True)
        )
        if forward.equal(backward) and (forward != forward[:1]).any():
            warnings.warn(
                "Both directions carry the same weights, which CIR does not give. "
                "'AddCIRWeights' has to come after 'ToUndirected' and after "
                "'RandomLinkSplit', or held-out edges leak into training",
                stacklevel=2,
            )
        return forward, backward

    def _an_edge(self, slot: Tensor) -> Tensor | slice:
        """For each pair one of its edges, given each edge's pair."""
        edges = torch.arange(len(slot), device=slot.device)
        if slot.equal(edges):
            return slice(None)
        return slot.new_empty(len(self.seen.col)).scatter_(0, slot, edges)

    @cached_property
    def _pattern(self) -> SymmetricCsr:
        return SymmetricCsr.joining(self.seen)

    @cached_property
    def _default_ratios(self) -> tuple[Tensor, Tensor]:
        inputs.warn_of_default_weights()
        pairs = torch.stack([self.seen.row, self.seen.col])
        forward, backward, _ = cir(pairs, self.size, backward=True)
        assert backward is not None
        return forward, backward
