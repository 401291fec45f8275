"""An ``edge_index`` prepared for propagation, once for all layers that use it."""

from weakref import ref

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.ops.backend import as_precise
from torch_geometric_cagcn.ops.cir import cir
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma, fuse
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.utils.cache import Snapshot, TensorCache
from torch_geometric_cagcn.utils.relations import check_undirected

_CACHED_RESULTS = 8  # Each layer of a deep model may weight the graph differently.

# Layers share a prepared graph for as long as one of them holds it.
_live: set[ref["PreparedGraph"]] = set()


class PreparedGraph:
    """The distinct pairs of a graph, as a sparse pattern of targets by sources.

    ``slot`` is each edge's position in the pattern. ``share`` is 1 over the number of
    copies of each edge, or ``None`` if no edge is repeated. ``cache`` holds weights and
    matrices that were computed for this graph.
    """

    def __init__(self, edges: Snapshot, size: tuple[int, int]) -> None:
        edge_index = edges.contents
        check_edge_index(edge_index, size)
        self._edges, self.edge_index, self.size = edges, edge_index, size
        self.pattern, self.slot = Csr.from_edges(edge_index.int().flip(0), size[::-1])
        self.share: Tensor | None = None
        if len(self.pattern.col) < len(self.slot):
            self.share = 1 / as_precise(self.slot.bincount())[self.slot]
        self.cache = TensorCache(_CACHED_RESULTS)

    @classmethod
    def of(
        cls, edge_index: Tensor, size: tuple[int, int], *, copy: bool = True
    ) -> "PreparedGraph":
        """A prepared graph in use that has the same contents, or else a new one.

        A caller that never edits ``edge_index`` afterwards can pass ``copy=False``.
        """
        graphs = [reference() for reference in list(_live)]
        for compare in Snapshot.matches_without_sync, Snapshot.is_equal:
            for known in graphs:
                if known and known.size == size and compare(known._edges, edge_index):
                    return known
        with torch.inference_mode(False):  # It may be used for training later.
            graph = cls(Snapshot(edge_index, copy), size)
        _live.add(ref(graph, _live.discard))
        return graph

    def raw_cir(
        self,
        weight: Tensor | None,
        needs_cir: bool,
        *,
        is_bipartite: bool = False,
        from_matrix: bool = False,
        quiet: bool = False,
    ) -> Tensor:
        """The given weights. Missing ones are the default CIR, with a warning, or all 1
        if the result does not depend on them.
        """
        if weight is not None:
            if needs_cir and from_matrix and len(weight) > 1 and (weight == 1).all():
                warn(
                    "All values of the sparse matrix are 1, as for an unweighted "
                    "graph; for CIR, apply 'AddCIRWeights'"
                )
            return weight

        def default() -> Tensor:
            if not needs_cir:
                return torch.ones(1, device=self.slot.device).expand_as(self.slot)
            if not is_bipartite and self.size[0] == self.size[1]:
                check_undirected(self.edge_index, self.size)
            return cir(self.edge_index, self.size).forward

        weight = self.cache.get(["default", needs_cir, is_bipartite], default)
        if needs_cir and not quiet:
            warn(
                "Got no edge weights, so CIR is computed with its defaults (L=1, "
                "metric='jc'). Weights from 'AddCIRWeights' take effect only if they "
                "are passed in"
            )
        return weight

    def fuse(
        self, ratios: Tensor, gamma: Gamma, fusion: Fusion, part: slice = slice(None)
    ) -> Tensor:
        """Each edge's final weight, given its raw CIR.

        ``part`` selects edges that share no source and no target with the others.
        """
        ratios = ratios[part]
        share = None if self.share is None else self.share[part]
        if len(ratios) and not 0 <= ratios.min() <= ratios.max() < torch.inf:
            raise InputError(
                "'edge_weight' must hold finite values of at least 0, as "
                "'AddCIRWeights' gives; for final weights, pass 'normalize=False'"
            )
        if not ratios.is_floating_point():
            ratios = ratios.to(torch.get_default_dtype())
        return fuse(self.edge_index[:, part], ratios, share, self.size, gamma, fusion)

    def matrix(self, weight: Tensor) -> Matrix:
        """The matrix with these edge weights; those of a pair's copies add up."""
        value = weight.new_zeros(len(self.pattern.col)).index_add_(0, self.slot, weight)
        return Matrix(self.pattern, value)
