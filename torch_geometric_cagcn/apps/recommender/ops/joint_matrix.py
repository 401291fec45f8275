"""The propagation matrix over users and then items, built in little memory."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.backend import chunks_by_work
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.fusion import fuse


@dataclass(frozen=True, eq=False)
class SymmetricCsr(Csr):
    """The pattern ``[[0, block], [block.T, 0]]``, which is its own transpose."""

    block: Csr

    @classmethod
    def joining(cls, block: Csr) -> Self:
        back, count = block.transposed[0], len(block.col)
        ptr = torch.cat([block.ptr, back.ptr[1:] + count])
        col = torch.cat([block.col, back.col])
        col[:count] += block.num_rows
        return cls(ptr, col, block.num_rows + block.num_cols, block)

    @property
    def transposed(self) -> tuple[Csr, Tensor]:
        order = self.block.transposed[1]
        count = len(order)
        mirror = order.new_empty(2 * count)
        mirror[order] = torch.arange(count, 2 * count, device=order.device)
        mirror[count:] = order
        return self, mirror


_ENTRIES_PER_BLOCK = 2**18


def fuse_rows(
    targets: Csr,
    phi: Tensor,
    source_degree: Tensor,
    gamma: float,
    fusion: str,
    out: Tensor,
) -> None:
    """Fills ``out`` with :func:`fuse` for a matrix of targets by sources. It takes a
    block of rows at a time, which bounds the temporary memory.
    """
    for first, last in chunks_by_work(targets.ptr, _ENTRIES_PER_BLOCK).tolist():
        ptr = targets.ptr[first : last + 1]
        entries = slice(int(ptr[0]), int(ptr[-1]))
        block = Csr(ptr - ptr[0], targets.col[entries], targets.num_cols)
        ends, size = (block.col, block.row), (block.num_cols, block.num_rows)
        out[entries] = fuse(
            ends, phi[entries], None, size, gamma, fusion, source_degree
        )
