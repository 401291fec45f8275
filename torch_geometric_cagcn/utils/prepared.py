"""An ``edge_index`` prepared for propagation, once for all layers that use it."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from weakref import ref

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.ops.backend import as_precise, supports_async_assert
from torch_geometric_cagcn.ops.cir import cir
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma, fuse
from torch_geometric_cagcn.ops.indexing import sum_by
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.utils.cache import Snapshot, TensorCache, Version, same
from torch_geometric_cagcn.utils.relations import check_undirected

T = TypeVar("T")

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
        of_sources = self.pattern.col.bincount(minlength=size[0])
        self._degrees = of_sources.int(), self.pattern.degree.int()
        self.cache = TensorCache(_CACHED_RESULTS)
        self._checked: deque[Version] = deque(maxlen=_CACHED_RESULTS)
        self._cir_by_pair: Tensor | None = None  # The latest that was checked.

    @classmethod
    def of(
        cls, edge_index: Tensor, size: tuple[int, int], *, copy: bool = True
    ) -> "PreparedGraph":
        """A prepared graph in use that has the same contents, or else a new one.

        A caller that never edits ``edge_index`` afterwards can pass ``copy=False``.
        """
        graphs = _live_graphs()
        for compare in Snapshot.matches_without_sync, Snapshot.is_equal:
            for known in graphs:
                if known.size == size and compare(known._edges, edge_index):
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

    def from_weights(self, key: Sequence[Any], build: Callable[[], T]) -> T:
        """What ``build`` computes from the weights in ``key``, cached if that is safe.

        On an accelerator, comparing weights would sync the device, and their version
        misses edits such as ``all_reduce``. So there it is computed on every call.
        """
        if any(
            isinstance(each, Tensor) and supports_async_assert(each) for each in key
        ):
            return build()
        return self.cache.get(key, build)

    def check_cir(self, ratios: Tensor, parts: Sequence[Tensor] = ()) -> None:
        """Checks raw CIR. On an accelerator it does so once for each version of it, or
        of the ``parts`` that it was joined from.
        """
        parts = parts or [ratios]
        if all(any(known.matches(part) for known in self._checked) for part in parts):
            return
        if len(ratios) and not 0 <= ratios.min() <= ratios.max() < torch.inf:
            raise InputError(
                "'edge_weight' must hold finite values of at least 0, as "
                "'AddCIRWeights' gives; for final weights, pass 'normalize=False'"
            )
        if not ratios.requires_grad and self._equals_reverse(ratios):
            warn(
                "Both directions carry the same weights, which CIR does not give. "
                "'AddCIRWeights' has to come after 'ToUndirected' and after "
                "'RandomLinkSplit', or held-out edges leak into training"
            )
        self._checked.extend(map(Version, parts))

    def fuse(
        self, ratios: Tensor, gamma: Gamma, fusion: Fusion, part: slice = slice(None)
    ) -> Tensor:
        """Each edge's final weight, given its raw CIR.

        ``part`` selects edges that share no source and no target with the others.
        """
        ratios = ratios[part]
        share = None if self.share is None else self.share[part]
        if not ratios.is_floating_point():
            ratios = ratios.to(torch.get_default_dtype())
        edges = self.edge_index[:, part]
        return fuse(edges, ratios, share, self.size, gamma, fusion, *self._degrees)

    def matrix(self, weight: Tensor) -> Matrix:
        """The matrix with these edge weights; those of a pair's copies add up."""
        if self.share is None:
            return Matrix(self.pattern, self._by_pair(weight))
        return Matrix(self.pattern, sum_by(self.slot, weight, len(self.pattern.col)))

    def _by_pair(self, values: Tensor) -> Tensor:
        return values.new_empty(len(self.pattern.col)).scatter_(0, self.slot, values)

    def _equals_reverse(self, ratios: Tensor) -> bool:
        """Whether each edge has the weight of its reverse, in this graph or in another
        that is in use. CIR has that only where degrees or a node's weights are equal.
        """
        if not len(ratios) or ratios.min() == ratios.max():
            return False
        pattern, by_pair = self.pattern, self._by_pair(ratios)
        self._cir_by_pair = by_pair
        for other in _live_graphs():
            theirs = other._cir_by_pair
            if theirs is None or other.size != self.size[::-1]:
                continue
            if len(theirs) != len(by_pair) or theirs.device != by_pair.device:
                continue
            transposed, order = pattern.transposed
            if same(theirs, by_pair[order]) and transposed.equal(other.pattern):
                row, (of_sources, of_targets) = pattern.row, self._degrees
                varies = (by_pair != by_pair[pattern.ptr[row]]).any()
                return bool(
                    varies and (of_sources[pattern.col] != of_targets[row]).any()
                )
        return False


def _live_graphs() -> list[PreparedGraph]:
    return [graph for reference in list(_live) if (graph := reference())]
