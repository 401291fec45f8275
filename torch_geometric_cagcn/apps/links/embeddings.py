"""Spectral node embeddings, which see the blocks of a dense graph."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.nn import CAGCNConv
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.progress import progress_bar

RANKS = (8, 16, 32, 64, 96, 128, 192, 256)
COLUMNS = tuple(f"embedding_{rank}" for rank in RANKS)
_SPARE_COLUMNS, _ROUNDS = 24, 5
_DEGREE_POWER = -0.25  # Half of the usual: the blocks of hubs should still count most.
_PAIRS_PER_BLOCK = 2**13


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The adjacency matrix is about ``table @ diag(values) @ table.T``."""

    table: Tensor
    values: Tensor  # By descending size. A negative one joins unlike nodes.

    @classmethod
    def of(cls, graph: Csr, generator: Generator, progress: bool) -> Self:
        """Propagates a random table until it spans the leading eigenvectors."""
        edge_index = torch.stack([graph.row, graph.col.long()])
        scale = graph.degree.clamp(min=1).float().pow(_DEGREE_POWER)
        weight = scale[edge_index[0]] * scale[edge_index[1]]
        conv = CAGCNConv(normalize=False, cached=True)

        def propagate(x: Tensor) -> Tensor:
            return conv(x, edge_index, weight)

        shape = graph.num_rows, RANKS[-1] + _SPARE_COLUMNS
        basis = torch.randn(shape, generator=generator, dtype=torch.float32)
        with progress_bar("Embeddings", _ROUNDS, progress) as bar:
            for _ in range(_ROUNDS):
                basis = torch.linalg.qr(propagate(propagate(basis))).Q.contiguous()
                bar.update()
        values, rotation = torch.linalg.eigh(basis.T @ propagate(basis))
        leading = values.abs().argsort(descending=True)[: RANKS[-1]]
        return cls(basis @ rotation[:, leading] / scale[:, None], values[leading])

    def features(self, pairs: Tensor) -> Tensor:
        """Each pair's entry in the approximation of each rank."""
        last = torch.tensor(RANKS).clamp(max=len(self.values)) - 1
        found = []
        for first, second in pairs.flatten(1).split(_PAIRS_PER_BLOCK, dim=1):
            terms = self.table[first] * self.table[second] * self.values
            found.append(terms.cumsum(1)[:, last])
        return torch.cat(found).view(*pairs.shape[1:], len(RANKS))
