"""Sparse matrices in compressed-row form."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.kernels.cpu import sorting
from torch_geometric_cagcn.ops.backend import call, empty
from torch_geometric_cagcn.ops.dispatch import Operation

MAX_NODES = 2**31 - 1
# A GPU gives each row to one thread, so everything would wait for the longest row.
_ENTRIES_PER_PIECE = 128


@dataclass(frozen=True, eq=False)
class Csr:
    """Row ``r`` holds the sorted ``int32`` columns ``col[ptr[r] : ptr[r + 1]]``."""

    ptr: Tensor
    col: Tensor
    num_cols: int

    @staticmethod
    def from_edges(edge_index: Tensor, size: tuple[int, int]) -> tuple["Csr", Tensor]:
        """The distinct pairs of ``edge_index``, and each edge's position among them."""
        check_edge_index(edge_index, size)
        row, col = edge_index.int()
        if _is_coalesced(row, col):
            ptr = pointers(row.bincount(minlength=size[0]))
            slot = torch.arange(len(col), device=col.device)
            return Csr(ptr, col.clone(), size[1]), slot
        return _compress(row, col, size)

    @property
    def num_rows(self) -> int:
        return self.ptr.numel() - 1

    @property
    def degree(self) -> Tensor:
        return self.ptr.diff()

    @property
    def row(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.degree, output_size=len(self.col))

    @property
    def edge_index(self) -> Tensor:
        return torch.stack([self.row, self.col.long()])

    @cached_property
    def transposed(self) -> tuple["Csr", Tensor]:
        """The transpose, and the position here of each of its entries."""
        return _transpose(self.col, self)

    @cached_property
    def offsets(self) -> Tensor:
        """``ptr`` in the type of ``col`` if it fits, or torch would widen ``col``."""
        return self.ptr.int() if len(self.col) <= MAX_NODES else self.ptr

    @cached_property
    def pieces(self) -> tuple["Csr", "Csr"]:
        """The pattern cut into short rows, and which of them make up each whole row."""
        ptr, col = self.ptr, self.col
        length = _ENTRIES_PER_PIECE
        cuts = torch.arange(0, len(col), length, device=ptr.device)
        bounds = torch.cat([ptr, cuts]).sort().values
        cuts_before = (ptr + length - 1) // length
        first = torch.arange(len(ptr), device=ptr.device) + cuts_before
        piece = torch.arange(len(bounds) - 1, device=ptr.device, dtype=torch.int32)
        return Csr(bounds, col, self.num_cols), Csr(first, piece, len(piece))

    def equal(self, other: "Csr") -> bool:
        return self.ptr.equal(other.ptr) and self.col.equal(other.col)

    def to(self, device: torch.device) -> "Csr":
        if self.ptr.device == device:
            return self
        return Csr(self.ptr.to(device), self.col.to(device), self.num_cols)

    def select(self, rows: Tensor) -> tuple["Csr", Tensor]:
        """The matrix of ``rows``, and the position here of each of its entries."""
        return _select_rows(self.col, self, rows)

    def widened(self, num_rows: int, num_cols: int) -> "Csr":
        """A copy that is padded with empty rows and columns."""
        further = self.ptr[-1:].expand(num_rows - self.num_rows)
        return Csr(torch.cat([self.ptr, further]), self.col, num_cols)

    def where(self, is_kept: Tensor) -> "Csr":
        """The matrix of some of the entries."""
        return Csr(pointers(is_kept)[self.ptr], self.col[is_kept], self.num_cols)


def pointers(counts: Tensor) -> Tensor:
    """The running sum of ``counts``, from 0."""
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])


@Operation
def _compress(row: Tensor, col: Tensor, size: tuple[int, int]) -> tuple[Csr, Tensor]:
    keys, slot = (row.long() * size[1] + col).unique(return_inverse=True)
    ptr = pointers((keys // size[1]).bincount(minlength=size[0]))
    return Csr(ptr, (keys % size[1]).int(), size[1]), slot


@_compress.compiled
def _compress_cpu(
    row: Tensor, col: Tensor, size: tuple[int, int]
) -> tuple[Csr, Tensor]:
    ptr = torch.empty(size[0] + 1, dtype=torch.long, device=col.device)
    slot = empty(ptr, len(col))
    columns = call(sorting.compress, row, col, size[1], ptr, slot)
    return Csr(ptr, torch.from_numpy(columns), size[1]), slot


@Operation
def _transpose(like: Tensor, graph: Csr) -> tuple[Csr, Tensor]:
    ptr = pointers(graph.col.bincount(minlength=graph.num_cols))
    order = graph.col.argsort(stable=True)
    return Csr(ptr, graph.row.int()[order], graph.num_rows), order


@_transpose.compiled
def _transpose_cpu(like: Tensor, graph: Csr) -> tuple[Csr, Tensor]:
    ptr, count = graph.ptr.new_empty(graph.num_cols + 1), len(graph.col)
    col, order = empty(graph.col, count), empty(ptr, count)
    call(sorting.transpose, graph.ptr, graph.col, ptr, col, order)
    return Csr(ptr, col, graph.num_rows), order


@Operation
def _select_rows(like: Tensor, graph: Csr, rows: Tensor) -> tuple[Csr, Tensor]:
    start = graph.ptr[rows]
    degree = graph.ptr[rows + 1] - start
    ptr = pointers(degree)
    entries = (start - ptr[:-1]).repeat_interleave(degree)
    entries += torch.arange(len(entries), device=entries.device)
    return Csr(ptr, graph.col[entries], graph.num_cols), entries


@_select_rows.compiled
def _select_rows_cpu(like: Tensor, graph: Csr, rows: Tensor) -> tuple[Csr, Tensor]:
    arrays = call(sorting.select_rows, graph.ptr, graph.col, rows.long())
    ptr, col, entries = map(torch.from_numpy, arrays)
    return Csr(ptr, col, graph.num_cols), entries


def _is_coalesced(row: Tensor, col: Tensor) -> bool:
    step = row.diff()
    return not len(step) or bool(step.min() >= 0 and step.maximum(col.diff()).min() > 0)


def match_edges(edges: Tensor, others: Tensor, size: tuple[int, int]) -> Tensor | None:
    """The position in ``edges`` of each of ``others``; ``None`` if the sets differ."""
    if torch.equal(edges, others):
        return torch.arange(edges.size(1), device=edges.device)
    if edges.size(1) + others.size(1) < max(size):  # Most nodes have no edge.
        for each in (edges, others):
            check_edge_index(each, size)
        nodes, both = torch.cat([edges, others], dim=1).unique(return_inverse=True)
        edges, others = both[:, : edges.size(1)], both[:, edges.size(1) :]
        size = (len(nodes), len(nodes))
    pairs, slot = Csr.from_edges(edges, size)
    other_pairs, other_slot = Csr.from_edges(others, size)
    if not pairs.equal(other_pairs):
        return None
    position = torch.arange(len(slot), device=slot.device)
    return torch.empty_like(slot).scatter_(0, slot, position)[other_slot]


def check_index(name: str, index: Tensor, size: int, *, padded: bool = False) -> None:
    """Requires integers from 0 to ``size - 1``, or -1 if ``padded``."""
    if index.dtype not in (torch.int32, torch.int64):
        raise InputError(f"'{name}' must hold int64 or int32 (got {index.dtype})")
    if index.numel() == 0:
        return
    first = -1 if padded else 0
    low, high = map(int, index.aminmax())
    if low < first or high >= size:
        raise InputError(
            f"'{name}' holds {low if low < first else high}, but there are {size} "
            f"nodes of that kind, so it must lie between {first} and {size - 1}; "
            "number nodes from 0, and give the true number of nodes"
        )


def check_pair_shape(name: str, pairs: Tensor) -> None:
    if not isinstance(pairs, Tensor) or pairs.shape[:-1] != (2,):
        got = list(pairs.shape) if isinstance(pairs, Tensor) else type(pairs).__name__
        raise InputError(f"'{name}' must have shape [2, num_edges] (got {got})")


def check_edge_index(
    edge_index: Tensor, size: tuple[int, int], name: str = "edge_index"
) -> None:
    """Kernels do not check bounds, so every graph passes through here first."""
    check_pair_shape(name, edge_index)
    if sum(size) > MAX_NODES:
        raise InputError(f"A graph can have {MAX_NODES:,} nodes (got {sum(size):,})")
    check_index(f"{name}[0]", edge_index[0], size[0])
    check_index(f"{name}[1]", edge_index[1], size[1])
