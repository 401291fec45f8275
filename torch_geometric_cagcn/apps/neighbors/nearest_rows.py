"""Each row's nearest other rows, at a cost that grows with the rows and no faster.

A result is a square matrix with a few positive entries in each row.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.sparse_products import top_of_product
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import top_products
from torch_geometric_cagcn.progress import progress_bar

_ROWS_PER_BATCH = 2**13
_PATHS = 5e8  # The most two-step paths that a sparse search should follow.
_MIN_ROWS_PER_COLUMN = 100
_ROWS_PER_CELL = 2**14


def largest_of_product(
    first: Matrix, second: Matrix, count: int, progress: bool = False
) -> Matrix:
    """Each row's ``count`` largest entries off the diagonal."""
    size, parts = first.pattern.num_rows, []
    every_row = torch.arange(size, device=first.value.device)
    with progress_bar("Neighbours", size, progress, unit="row") as bar:
        for rows in every_row.split(_ROWS_PER_BATCH):
            own = _diagonal(rows, size)
            lists = top_of_product(first.select(rows), second, min(count, size), own)
            parts.append(_entries(*lists))
            bar.update(len(rows))
    return _stacked(parts, size)


def nearest_sparse_rows(rows: Matrix, count: int, progress: bool = False) -> Matrix:
    """By inner product. In a large matrix, a common column leads only to the rows in
    which it weighs most.
    """
    limit = max(int(_PATHS / max(len(rows.value), 1)), _MIN_ROWS_PER_COLUMN)
    return largest_of_product(rows, largest_entries(rows.T, limit), count, progress)


def nearest_dense_rows(rows: Tensor, count: int, progress: bool = False) -> Matrix:
    """By inner product. Many rows are cut into cells, and searched within each."""
    size, parts, order = len(rows), [], []
    with progress_bar("Neighbours", size, progress, unit="row") as bar:
        for cell in _cells(rows, torch.arange(size, device=rows.device)):
            own = _diagonal(torch.arange(len(cell), device=rows.device), len(cell))
            places, values = top_products(rows[cell], rows[cell], count, own)
            parts.append(_entries(cell[places], values))
            order.append(cell)
            bar.update(len(cell))
    return _stacked(parts, size).select(torch.cat(order).argsort())


def with_unit_sums(matrix: Matrix) -> Matrix:
    """Each row divided by its sum."""
    pattern = matrix.pattern
    sums = matrix.value.new_zeros(pattern.num_rows)
    sums.index_add_(0, pattern.row, matrix.value)
    return Matrix(pattern, matrix.value / sums[pattern.row])


def _cells(rows: Tensor, members: Tensor) -> Iterator[Tensor]:
    """Halves the members along their widest direction, until few are left."""
    if len(members) <= _ROWS_PER_CELL:
        yield members.sort().values
        return
    sample = rows[members[:: len(members) // 2048 + 1]]
    widest = torch.linalg.svd(sample - sample.mean(0), full_matrices=False).Vh[0]
    for half in members[(rows[members] @ widest).argsort(stable=True)].chunk(2):
        yield from _cells(rows, half)


def largest_entries(matrix: Matrix, limit: int) -> Matrix:
    """Keeps the ``limit`` largest entries of each row."""
    pattern = matrix.pattern
    if not len(pattern.col) or pattern.degree.max() <= limit:
        return matrix
    row = pattern.row
    # By row, and within a row by descending value.
    order = matrix.value.argsort(descending=True, stable=True)
    order = order[row[order].argsort(stable=True)]
    is_kept = torch.empty_like(row, dtype=torch.bool)
    is_kept[order] = (
        torch.arange(len(row), device=row.device) < pattern.ptr[row] + limit
    )
    return Matrix(pattern.where(is_kept), matrix.value[is_kept])


def _diagonal(rows: Tensor, size: int) -> Csr:
    return Csr(torch.arange(len(rows) + 1, device=rows.device), rows.int(), size)


def _entries(columns: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of padded lists: each one's number of positive entries, and those by column."""
    columns, order = columns.sort()
    values = values.gather(1, order)
    is_kept = values > 0
    return is_kept.sum(1), columns[is_kept].int(), values[is_kept]


def _stacked(parts: list[tuple[Tensor, Tensor, Tensor]], size: int) -> Matrix:
    counts, columns, values = map(torch.cat, zip(*parts, strict=True))
    return Matrix(Csr(pointers(counts), columns, size), values)
