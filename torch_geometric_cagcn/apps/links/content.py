"""Node features, prepared for cosine similarity. They do not depend on the edges."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Generator, Tensor
from torch.nn.functional import normalize

from torch_geometric_cagcn.apps.links.embeddings import subspace_iteration
from torch_geometric_cagcn.apps.neighbors.nearest_rows import (
    from_scipy,
    nearest_dense_rows,
    nearest_sparse_rows,
    normalize_rows,
    to_scipy,
)
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.spmm import Matrix

COSINES = ("cosine", "reduced_cosine", "near_alike_cosine", "far_alike_cosine")
_MAX_WIDTH, _SVD_ROUNDS = 128, 3
_NUM_SIMILAR, _MIN_WEIGHT = 10, 1e-12
_MAX_DENSITY = 0.5  # Sparser features count as words, unless one is negative.
_PAIRS_PER_BLOCK = 2**16


class Attributes(NamedTuple):
    """A row of features for each of some nodes."""

    nodes: Tensor
    rows: sparse.csr_array


@dataclass(frozen=True, eq=False)
class Content:
    """The rows of ``vectors`` and of ``words`` have length 1, or are 0."""

    vectors: Tensor  # The words, and the other features, each in up to 128 columns.
    similar: Matrix  # Each node's most similar nodes, with weights that add up to 1.
    words: Matrix | None = None  # The TF-IDF rows, if they were reduced.

    @classmethod
    def of(cls, attributes: Iterable[Attributes], num_nodes: int) -> Self:
        """Word counts get TF-IDF weights, and other features are standardised. Each of
        a node's ``attributes`` has columns of its own, and counts as much as the
        others.
        """
        counts, numbers = [], []
        for nodes, rows in attributes:
            if rows.nnz < _MAX_DENSITY * np.prod(rows.shape) and rows.min() >= 0:
                entries = np.ones(len(nodes)), (nodes.numpy(), np.arange(len(nodes)))
                placed = sparse.csr_array(entries, shape=(num_nodes, len(nodes)))
                counts.append(placed @ _tf_idf(rows))
            else:
                table = torch.zeros(num_nodes, rows.shape[1], dtype=torch.float32)
                numbers.append(table.index_copy_(0, nodes, _standardised(rows)))

        words, parts = None, []
        if counts:
            rows = _tf_idf(sparse.hstack(counts, format="csr"), use_idf=False)
            words = from_scipy(rows) if rows.shape[1] > _MAX_WIDTH else None
            parts.append(
                _reduce(words) if words else torch.from_numpy(rows.toarray()).float()
            )
        if numbers:
            table = torch.cat(numbers, dim=1)
            parts.append(
                _reduce(table) if table.size(1) > _MAX_WIDTH else normalize(table)
            )
        vectors = normalize(torch.cat(parts, dim=1))

        if words is None or numbers:
            nearest = nearest_dense_rows(vectors, _NUM_SIMILAR)
        else:
            nearest = nearest_sparse_rows(words, _NUM_SIMILAR)
        weight = nearest.value.square().clamp(min=_MIN_WEIGHT)
        return cls(vectors, normalize_rows(Matrix(nearest.pattern, weight)), words)

    def cosines(self, pairs: Tensor) -> Tensor:
        """The columns :data:`COSINES`, with a row for each pair."""
        blocks, tables = [], (self.vectors, *self._smoothed)
        for first, second in pairs.split(_PAIRS_PER_BLOCK, dim=1):
            cosines = [(table[first] * table[second]).sum(1) for table in tables]
            exact = cosines[0]
            if self.words is not None:
                left, right = self.words.select(first), self.words.select(second)
                exact = torch.from_numpy((to_scipy(left) * to_scipy(right)).sum(1))
            blocks.append(torch.stack([exact, *cosines], dim=1))
        return torch.cat(blocks)

    @cached_property
    def _smoothed(self) -> list[Tensor]:
        """The vectors after one and after three steps over the similar nodes."""
        near = normalize(self.vectors + 2 * self.similar.matmul(self.vectors))
        far = normalize(self.similar.matmul(self.similar.matmul(near)))
        return [normalize(each - each.mean(0)) for each in (near, far)]


def checked_attributes(x: Any, first: int, num_nodes: int) -> Attributes:
    """The ``x`` of the nodes from ``first`` on. A row of NaN is left out, since that is
    what ``to_homogeneous`` gives a type without features.
    """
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
    is_nan = sparse.csr_array(
        (np.isnan(rows.data), rows.indices, rows.indptr), rows.shape
    )
    known = np.flatnonzero(is_nan.sum(1) < rows.shape[1])
    rows = rows[known]
    if not (len(known) and np.isfinite(rows.data).all()):
        raise InputError("'x' holds NaN or infinity; fill those in, or delete 'x'")
    return Attributes(first + torch.from_numpy(known), rows)


def _tf_idf(rows: sparse.csr_array, use_idf: bool = True) -> sparse.csr_array:
    """In double precision, which holds the square of any single."""
    # scikit-learn is slow to import, and only a fit on words needs it.
    from sklearn.feature_extraction.text import TfidfTransformer

    transformer = TfidfTransformer(use_idf=use_idf)
    return sparse.csr_array(transformer.fit_transform(rows.astype(np.float64)))


def _standardised(rows: sparse.csr_array) -> Tensor:
    """Rows of length 1. Far outliers are clipped, or they would flatten the others."""
    x = torch.from_numpy(rows.toarray()).float()
    rank = min(len(x) // 100 + 2, len(x))
    low, high = x.kthvalue(rank, 0).values, x.kthvalue(len(x) + 1 - rank, 0).values
    margin = (10 * (high - low)).where(high > low, torch.inf)
    x.clamp_(low - margin, high + margin)
    largest = x.abs().amax(0)
    std, mean = torch.std_mean(x.div_(largest.where(largest > 0, 1)), 0, correction=0)
    return normalize(x.sub_(mean).div_(std.where(std > 0, 1)))


def _reduce(x: Matrix | Tensor) -> Tensor:
    """Projects the rows on their leading singular vectors, and normalises them."""
    width = x.pattern.num_cols if isinstance(x, Matrix) else x.size(1)
    shape, generator = (width, _MAX_WIDTH), Generator().manual_seed(0)
    basis = subspace_iteration(lambda y: x.T @ (x @ y), shape, _SVD_ROUNDS, generator)
    return normalize(x @ basis)
