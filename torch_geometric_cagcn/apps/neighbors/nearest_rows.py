"""k-nearest-neighbour graphs of a matrix's rows, in time linear in their number.

A graph is a square sparse matrix with up to ``k`` positive entries in each row, and
none on the diagonal.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.cells import spherical_kmeans
from torch_geometric_cagcn.apps.neighbors.sparse_products import top_of_product
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.indexing import add_at
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import top_products
from torch_geometric_cagcn.progress import progress_bar

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ROWS_PER_BATCH = 2**13
_MAX_PATHS = 5e8  # The two-step paths that a sparse search may follow.
_MIN_ROWS_PER_COLUMN = 100
_MAX_EXACT_ROWS = 2**14


def nearest_dense_rows(x: Tensor, k: int, progress: bool = False) -> Matrix:
    """The graph of the largest inner products. A large matrix is clustered first, and
    each row is compared only with those of its cluster.
    """
    groups = [torch.arange(len(x), device=x.device)]
    if len(x) > _MAX_EXACT_ROWS:
        cluster = spherical_kmeans(x, 2 * len(x) // _MAX_EXACT_ROWS)
        sizes = cluster.unique(return_counts=True)[1].tolist()
        groups = [
            part
            for members in cluster.argsort(stable=True).split(sizes)
            for part in members.chunk(len(members) // _MAX_EXACT_ROWS + 1)
        ]
    columns = torch.empty(len(x), k, dtype=torch.int32, device=x.device)
    values = x.new_empty(len(x), k)
    with progress_bar("Neighbours", len(x), progress, unit="row") as bar:
        for rows in groups:
            diagonal = _diagonal(torch.arange(len(rows), device=x.device), len(rows))
            found, best = top_products(x[rows], x[rows], k, diagonal)
            columns[rows], values[rows] = _sort_by_column(rows[found], best)
            bar.update(len(rows))
    return _positive_entries(columns, values, slice(None), len(x))


def nearest_sparse_rows(x: Matrix, k: int, progress: bool = False) -> Matrix:
    """The graph of the largest inner products. In a large matrix, a frequent column
    counts only for the rows in which it is largest.
    """
    limit = max(int(_MAX_PATHS / max(len(x.value), 1)), _MIN_ROWS_PER_COLUMN)
    return largest_of_product(x, largest_entries(x.T, limit), k, progress)


def largest_of_product(
    first: Matrix, second: Matrix, k: int, progress: bool = False
) -> Matrix:
    """The graph of the largest entries of ``first @ second``."""
    # Most rows of a large catalogue lead nowhere.
    pattern = first.pattern
    rows = pattern.where(second.pattern.degree[pattern.col] > 0).degree.nonzero()[:, 0]
    lists = neighbor_lists(first, second, rows, k, progress, diagonal=False)
    return _positive_entries(*lists, rows, pattern.num_rows)


def nearest_in(graph: Matrix, k: int) -> Matrix:
    """The graph of each row's ``k`` largest entries."""
    size = graph.pattern.num_rows
    rows = torch.arange(size, device=graph.value.device)
    identity = Matrix(_diagonal(rows, size), graph.value.new_ones(size))
    return largest_of_product(identity, graph, k)


def neighbor_lists(
    first: Matrix,
    second: Matrix,
    rows: Tensor,
    k: int,
    progress: bool = False,
    diagonal: bool = True,
) -> tuple[Tensor, Tensor]:
    """The ``int32`` columns and the values of the ``k`` largest entries in some
    ``rows`` of ``first @ second``, sorted by column.
    """
    size = second.pattern.num_cols
    values = first.value.new_empty(len(rows), min(k, size))
    columns = torch.empty_like(values, dtype=torch.int32)
    with progress_bar("Neighbours", len(rows), progress, unit="row") as bar:
        for start in range(0, len(rows), _ROWS_PER_BATCH):
            batch = slice(start, start + _ROWS_PER_BATCH)
            hidden = None if diagonal else _diagonal(rows[batch], size)
            top = top_of_product(
                first.select(rows[batch]), second, min(k, size), hidden
            )
            columns[batch], values[batch] = _sort_by_column(*top)
            bar.update(len(rows[batch]))
    return columns, values


def largest_entries(matrix: Matrix, k: int) -> Matrix:
    """Keeps the ``k`` largest entries of each row."""
    if not len(matrix.value) or matrix.pattern.degree.max() <= k:
        return matrix
    is_kept = ranks_in_rows(matrix) < k
    return Matrix(matrix.pattern.where(is_kept), matrix.value[is_kept])


def ranks_in_rows(matrix: Matrix) -> Tensor:
    """Each entry's rank in its row, where the largest has 0."""
    row = matrix.pattern.row
    order = matrix.value.argsort(descending=True, stable=True)
    order = order[row[order].argsort(stable=True)]
    ranks = torch.empty_like(row)
    ranks[order] = torch.arange(len(row), device=row.device) - matrix.pattern.ptr[row]
    return ranks


def normalize_rows(matrix: Matrix) -> Matrix:
    """Divides each row by its sum."""
    pattern = matrix.pattern
    sums = matrix.value.new_zeros(pattern.num_rows)
    add_at(sums, pattern.row, matrix.value)
    return Matrix(pattern, matrix.value / sums[pattern.row])


def from_scipy(matrix: "csr_array") -> Matrix:
    """Converts to single precision, and sorts the indices of ``matrix`` in place."""
    matrix.sort_indices()
    ptr, col = torch.from_numpy(matrix.indptr), torch.from_numpy(matrix.indices)
    pattern = Csr(ptr.long(), col.int(), matrix.shape[1])
    return Matrix(pattern, torch.from_numpy(matrix.data).float())


def to_scipy(matrix: Matrix) -> "csr_array":
    from scipy.sparse import csr_array  # Slow to import, and serving does not need it.

    ptr, col, value = (each.numpy() for each in matrix.arrays)
    return csr_array((value, col, ptr), (len(ptr) - 1, matrix.pattern.num_cols))


def _diagonal(rows: Tensor, size: int) -> Csr:
    """These ``rows`` of the identity matrix."""
    return Csr(torch.arange(len(rows) + 1, device=rows.device), rows.int(), size)


def _sort_by_column(columns: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    columns, order = columns.sort()
    return columns.int(), values.gather(1, order)


def _positive_entries(
    columns: Tensor, values: Tensor, rows: Tensor | slice, size: int
) -> Matrix:
    """The square matrix with these lists in its ``rows``. Their padding is ``-inf``, so
    it drops out.
    """
    is_kept = values > 0
    degree = columns.new_zeros(size, dtype=torch.long)
    degree[rows] = is_kept.sum(1)
    return Matrix(Csr(pointers(degree), columns[is_kept], size), values[is_kept])
