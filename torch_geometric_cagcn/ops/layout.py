"""An ``edge_index`` prepared for propagation, once for all who use it."""

from weakref import ref

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.backend import as_precise
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index
from torch_geometric_cagcn.ops.spmm import Matrix

# The layers of a model share a layout for as long as one of them holds it.
_live: set[ref["Layout"]] = set()


class Layout:
    """The distinct pairs of a graph, as a matrix of targets by sources."""

    def __init__(self, edge_index: Tensor, size: tuple[int, int]) -> None:
        check_edge_index(edge_index, size)
        self.edge_index, self.size = edge_index, size
        self.pattern, self.slot = Csr.from_edges(edge_index.flip(0), size[::-1])
        self.share: Tensor | None = None
        if len(self.pattern.col) < len(self.slot):
            self.share = 1 / as_precise(self.slot.bincount())[self.slot]

    @classmethod
    def of(cls, edge_index: Tensor, size: tuple[int, int]) -> "Layout":
        """A layout in use whose graph has the same contents, or else a new one."""
        for reference in list(_live):
            known = reference()
            if known and known.size == size and same(known.edge_index, edge_index):
                return known
        with torch.inference_mode(False):  # It may be used for training later.
            layout = cls(edge_index.clone(), size)
        _live.add(ref(layout, _live.discard))
        return layout

    def matrix(self, weight: Tensor) -> Matrix:
        """The matrix with these edge weights; those of a pair's copies add up."""
        value = weight.new_zeros(len(self.pattern.col)).index_add(0, self.slot, weight)
        return Matrix(self.pattern, value)


def same(a: object, b: object) -> bool:
    """Equality, by type, device and contents for tensors."""
    if a is b:
        return True
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a.dtype == b.dtype and a.device == b.device and torch.equal(a, b)
    return type(a) is type(b) and a == b
