"""Spectral node embeddings, which capture the block structure of a dense graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.nn import CAGCNConv
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import top_products
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.utils.link_graph import LinkGraph

RANKS = (8, 16, 32, 64, 96, 128, 192, 256)
_OVERSAMPLES, _ROUNDS = 24, 5
_DEGREE_POWER = -0.25  # Half of GCN's, so that the blocks of hubs still count most.
_PAIRS_PER_BLOCK = 2**13


def subspace_iteration(
    multiply: Callable[[Tensor], Tensor],
    shape: tuple[int, int],
    rounds: int,
    generator: Generator,
    progress: bool = False,
) -> Tensor:
    """An orthonormal basis of that ``shape``, which approximately spans the leading
    eigenvectors of the symmetric matrix that ``multiply`` applies.
    """
    basis = torch.randn(shape, generator=generator, dtype=torch.float32)
    with progress_bar("Embeddings", rounds, progress) as bar:
        for _ in range(rounds):
            basis = torch.linalg.qr(multiply(basis)).Q.contiguous()
            bar.update()
    return basis


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The adjacency matrix is about ``table @ diag(values) @ table.T``."""

    NAME: ClassVar = "eigenvectors"
    COLUMNS: ClassVar = tuple(f"embedding_{rank}" for rank in RANKS)

    table: Tensor
    values: Tensor  # The eigenvalues, by descending magnitude.

    @classmethod
    def of(cls, edges: LinkGraph, generator: Generator, progress: bool) -> Self:
        """From the leading eigenvectors of the degree-normalised adjacency matrix."""
        graph = edges.undirected
        edge_index = graph.edge_index
        scale = graph.degree.clamp(min=1).float().pow(_DEGREE_POWER)
        weight = scale[edge_index[0]] * scale[edge_index[1]]
        conv = CAGCNConv(normalize=False, cached=True)

        def propagate(x: Tensor) -> Tensor:
            return conv(x, edge_index, weight)

        shape = graph.num_rows, RANKS[-1] + _OVERSAMPLES
        basis = subspace_iteration(
            lambda x: propagate(propagate(x)), shape, _ROUNDS, generator, progress
        )
        values, rotation = torch.linalg.eigh(basis.T @ propagate(basis))
        leading = values.abs().argsort(descending=True)[: RANKS[-1]]
        return cls(basis @ rotation[:, leading] / scale[:, None], values[leading])

    def on(self, edges: LinkGraph) -> Self:
        return self.of(edges, Generator().manual_seed(0), progress=False)

    def features(self, pairs: Tensor) -> Tensor:
        """Each pair's entry in the approximation of each rank."""
        last = torch.tensor(RANKS).clamp(max=len(self.values)) - 1
        found = []
        for first, second in pairs.flatten(1).split(_PAIRS_PER_BLOCK, dim=1):
            terms = self.table[first] * self.table[second] * self.values
            found.append(terms.cumsum(1)[:, last])
        return torch.cat(found).view(*pairs.shape[1:], len(RANKS))

    def top(self, sources: Tensor, k: int, hidden: Csr, nodes: Tensor | None) -> Tensor:
        return top_products(
            self.table[sources] * self.values, self.table, k, hidden, nodes
        )[0]
