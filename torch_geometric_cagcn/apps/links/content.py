"""Nodes' features, made fit for cosines. No edge plays a part in that."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from torch_geometric_cagcn.apps.neighbors.nearest_rows import (
    nearest_dense_rows,
    nearest_sparse_rows,
    with_unit_sums,
)
from torch_geometric_cagcn.apps.neighbors.scipy_matrices import as_matrix, as_scipy
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.spmm import Matrix

WIDTH = 128
NUM_SIMILAR = 10
COSINES = ("cosine", "reduced_cosine", "near_alike_cosine", "far_alike_cosine")
_SPARSE_SHARE = 0.5  # Features that are mostly 0, and never negative, count as words.
_POWER_STEPS = 2
_PAIRS_PER_BLOCK = 2**16
_LEAST_WEIGHT = 1e-12


@dataclass(frozen=True, eq=False)
class Content:
    """Rows of length 1, or 0. ``vectors`` is at most :data:`WIDTH` wide.

    ``words`` has the whole rows, where they are sparse and wider than that. ``alike``
    has each node's nearest by content, with weights that add up to 1.
    """

    vectors: Tensor
    alike: Matrix
    words: Matrix | None = None

    @classmethod
    def of(cls, x: Any, num_nodes: int) -> Self:
        """Words get TF-IDF weights, and other columns are standardised."""
        rows = _checked(x, num_nodes)
        is_words = rows.nnz < _SPARSE_SHARE * np.prod(rows.shape) and rows.min() >= 0
        if not is_words:
            dense = torch.from_numpy(rows.toarray())
            spread, mean = torch.std_mean(dense, 0, correction=0)
            dense = normalize(dense.sub_(mean).div_(spread.where(spread > 0, 1)))
            return cls._of(
                dense if dense.size(1) <= WIDTH else _reduced(dense, dense.T)
            )

        frequency = np.bincount(rows.indices, minlength=rows.shape[1])
        rows.data *= np.log((1 + num_nodes) / (1 + frequency))[rows.indices] + 1
        lengths = np.sqrt(rows.power(2).sum(1))
        rows.data /= np.repeat(lengths, np.diff(rows.indptr))
        if rows.shape[1] <= WIDTH:
            return cls._of(torch.from_numpy(rows.toarray()))
        words = as_matrix(rows)
        return cls._of(_reduced(words, words.T), words)

    @classmethod
    def _of(cls, vectors: Tensor, words: Matrix | None = None) -> Self:
        if words is None:
            nearest = nearest_dense_rows(vectors, NUM_SIMILAR)
        else:
            nearest = nearest_sparse_rows(words, NUM_SIMILAR)
        squares = nearest.value.square().clamp(min=_LEAST_WEIGHT)
        return cls(vectors, with_unit_sums(Matrix(nearest.pattern, squares)), words)

    def cosines(self, pairs: Tensor) -> Tensor:
        """A row of :data:`COSINES` for each pair."""
        found, tables = [], (self.vectors, *self._smoothed)
        for first, second in pairs.split(_PAIRS_PER_BLOCK, dim=1):
            of_tables = [(table[first] * table[second]).sum(1) for table in tables]
            of_words = of_tables[0]
            if self.words is not None:
                of_first = as_scipy(self.words.select(first))
                products = of_first * as_scipy(self.words.select(second))
                of_words = torch.from_numpy(products.sum(1))
            found.append(torch.stack([of_words, *of_tables], dim=1))
        return torch.cat(found)

    @cached_property
    def _smoothed(self) -> list[Tensor]:
        """The vectors after one step to the nodes alike, and after three."""
        near = normalize(self.vectors + 2 * self.alike.matmul(self.vectors))
        far = normalize(self.alike.matmul(self.alike.matmul(near)))
        return [normalize(each - each.mean(0)) for each in (near, far)]


def _checked(x: Any, num_nodes: int) -> sparse.csr_array:
    if not isinstance(x, Tensor) or x.dim() not in (1, 2) or len(x) != num_nodes:
        got = list(x.shape) if isinstance(x, Tensor) else type(x).__name__
        raise InputError(
            f"'x' must be a tensor with a row for each of the {num_nodes:,} nodes (got "
            f"{got}); to do without it, delete it"
        )
    x = x.detach().cpu().float()
    if x.layout == torch.strided:
        rows = sparse.csr_array(x.reshape(num_nodes, -1).numpy())
    else:
        coo = x.to_sparse_coo().coalesce()
        entries = coo.values().numpy(), tuple(coo.indices().numpy())
        rows = sparse.csr_array(entries, shape=tuple(x.shape))
        rows.eliminate_zeros()
    if not np.isfinite(rows.data).all():
        raise InputError("'x' holds NaN or infinity; fill those in, or delete 'x'")
    return rows


def _reduced(rows: Matrix | Tensor, columns: Matrix | Tensor) -> Tensor:
    """Projects the rows on approximate singular vectors, from subspace iteration."""
    width = rows.pattern.num_cols if isinstance(rows, Matrix) else rows.size(1)
    generator = torch.Generator().manual_seed(0)
    basis = torch.randn(width, WIDTH, generator=generator, dtype=torch.float32)
    for _ in range(_POWER_STEPS + 1):
        basis = torch.linalg.qr(columns @ (rows @ basis)).Q.contiguous()
    return normalize(rows @ basis)
