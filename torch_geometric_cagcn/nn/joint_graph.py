"""A user-item ``HeteroData`` as the homogeneous graph that the layers take."""

from functools import partial

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.nn import traceable
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index, check_index
from torch_geometric_cagcn.ops.fusion import (
    Fusion,
    Gamma,
    check_gamma_size,
    ignores_cir,
    widened,
)
from torch_geometric_cagcn.utils.cache import TensorCache
from torch_geometric_cagcn.utils.prepared import PreparedGraph
from torch_geometric_cagcn.utils.relations import (
    EdgeType,
    checked_relation,
    reverse_types,
)
from torch_geometric_cagcn.utils.stores import check_weight_shape, weighted_edges_of


def sampled_rows(
    data: HeteroData, edge_type: EdgeType, size: tuple[int, int]
) -> tuple[Tensor | None, tuple[int, int]]:
    """The rows of a sampled batch's nodes in a table of ``size`` users and items, and
    the batch's own size. A whole graph has all rows, given as ``None``.
    """
    users, items = (
        data[kind].get("n_id") if kind in data.node_types else None
        for kind in edge_type[::2]
    )
    if users is None and items is None:
        return None, size
    if users is None or items is None:
        raise InputError(f"Only one of {edge_type[::2]} has an 'n_id'; give it to both")
    if not traceable.is_active():
        check_index("n_id", users, size[0])
        check_index("n_id", items, size[1])
    return torch.cat([users, items + size[0]]), (users.size(0), items.size(0))


class JointGraph:
    """Both directions of the interactions, with users numbered first and then items.

    The edges into items come first, and each relation keeps its own order. ``cache``
    keeps the preparation for the next call with the same edges.
    """

    def __init__(
        self,
        data: HeteroData,
        edge_type: EdgeType,
        size: tuple[int, int],
        cache: TensorCache,
    ) -> None:
        self.data, self.size = data, size
        self.joint_size = sum(size), sum(size)
        self.relations = edge_type, _reverse_type(data, edge_type)
        self.is_sampled = "e_id" in data[edge_type]
        forward, backward = (weighted_edges_of(data[key]) for key in self.relations)
        self._edges = forward[0], backward[0]
        self._weights = forward[1], backward[1]
        if traceable.is_active():
            self.edge_index = self._joined(
                traceable.checked(self._edges[0], *size),
                traceable.checked(self._edges[1], size[1], size[0]),
            )
        else:
            self.prepared = cache.get([size, *self._edges], self._prepare)
            self.edge_index = self.prepared.edge_index

    def given_weights(self) -> Tensor | None:
        """The weights of both relations, or ``None`` if neither has any."""
        forward, backward = self._weights
        if forward is None and backward is None:
            return None
        if forward is None or backward is None:
            raise InputError(
                f"Only one of {self.relations} has an 'edge_weight'; apply "
                "'AddCIRWeights' to both"
            )
        check_weight_shape(forward, self._edges[0])
        check_weight_shape(backward, self._edges[1])
        return torch.cat([forward, backward])

    def final_weights(self) -> Tensor:
        """The given weights, for a model that takes them as they are."""
        if traceable.is_active():
            weight = self.given_weights()
        else:  # The same tensor each time, so that the layers' caches recognise it.
            key = ["given weights", *self._weights]
            weight = self.prepared.from_weights(key, self.given_weights)
        if weight is None:
            raise InputError(
                "'normalize=False' needs final weights; apply 'AddCIRWeights' and then "
                "'CAGCNNorm', or a fitted 'CIRGate'"
            )
        return weight

    def fused_weights(self, gamma: Gamma, fusion: Fusion, dtype: torch.dtype) -> Tensor:
        """Each edge's final weight."""
        check_gamma_size(gamma, self.joint_size[1])
        needs_cir = not ignores_cir(gamma, fusion)
        if traceable.is_active():
            ratios = self.given_weights() if needs_cir else None
            graph = self.edge_index, ratios, self.joint_size
            return traceable.fused_weights(*graph, gamma, fusion, dtype).to(dtype)

        def build() -> Tensor:
            ratios = widened(self._raw_cir(needs_cir), dtype)
            # One direction at a time, which halves the temporary memory.
            middle = self._edges[0].size(1)
            parts = slice(middle), slice(middle, None)
            fuse = partial(self.prepared.fuse, ratios, gamma, fusion)
            return torch.cat([fuse(part).to(dtype) for part in parts])

        if self.is_sampled:
            warn(
                "A sampled batch has other degrees than the whole graph, so its "
                "weights are approximate. Apply 'CAGCNNorm' to the whole graph, give "
                "the loader 'transform=ScaleSampledEdges(data)', and the model "
                "'normalize=False'"
            )
        given = self._weights if needs_cir else ()
        key = ["joint weights", self.size, gamma, fusion, dtype, *given]
        return self.prepared.from_weights(key, build)

    def _joined(self, forward: Tensor, backward: Tensor) -> Tensor:
        edges, middle = torch.cat([forward, backward], dim=1).long(), forward.size(1)
        edges[1, :middle] += self.size[0]
        edges[0, middle:] += self.size[0]
        return edges

    def _prepare(self) -> PreparedGraph:
        forward, backward = self._edges
        check_edge_index(forward, self.size)
        check_edge_index(backward, self.size[::-1])
        if forward.size(1) < backward.size(1) and not self.is_sampled:
            self._warn_if_held_out_edges_remain()
        edges = self._joined(forward, backward)
        return PreparedGraph.of(edges, self.joint_size, copy=False)

    def _raw_cir(self, needs_cir: bool) -> Tensor:
        graph, ratios = self.prepared, self.given_weights() if needs_cir else None
        if ratios is not None:
            graph.check_cir(ratios, [w for w in self._weights if w is not None])
            from_matrix = "edge_weight" not in self.data[self.relations[0]]
            return graph.raw_cir(ratios, needs_cir, from_matrix=from_matrix)

        def default() -> Tensor:
            if needs_cir:  # Its error for a one-way edge names the two relations.
                checked_relation(self.data, self.relations[0])
            return graph.raw_cir(None, needs_cir)

        return graph.cache.get(["joint default", needs_cir], default)

    def _warn_if_held_out_edges_remain(self) -> None:
        forward, mirrored = self._edges[0], self._edges[1].flip(0)
        num_forward, num_backward, num_both = (
            len(Csr.from_edges(edges, self.size)[0].col)
            for edges in (forward, mirrored, torch.cat([forward, mirrored], dim=1))
        )
        if num_forward < num_backward == num_both:
            warn(
                f"{self.relations[1]} holds every pair of {self.relations[0]}, and "
                "more. If those are held-out edges, they leak into training; pass that "
                "relation to 'RandomLinkSplit' as 'rev_edge_types'"
            )


def _reverse_type(data: HeteroData, edge_type: EdgeType) -> EdgeType:
    found = reverse_types(data, edge_type)
    reverse = found[0] if len(found) == 1 else checked_relation(data, edge_type).reverse
    if reverse is None:
        raise InputError(
            f"{edge_type} has no reverse relation, so nothing would reach the "
            "users; apply 'T.ToUndirected()' before 'AddCIRWeights'"
        )
    return reverse
