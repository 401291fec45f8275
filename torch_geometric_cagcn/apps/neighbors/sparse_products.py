"""Parts of a product of two sparse matrices, without storing all of it."""

from torch import Tensor

from torch_geometric_cagcn.apps.neighbors import kernels
from torch_geometric_cagcn.ops.backend import chunks, launch
from torch_geometric_cagcn.ops.cir import spgemm
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.dispatch import Operation
from torch_geometric_cagcn.ops.indexing import add_at
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import (
    empty_lists,
    kernel_rules,
    row_blocks,
    top_scores,
)

_ROWS_PER_CHUNK = 16


def dense_product(first: Matrix, second: Matrix, out: Tensor | None = None) -> Tensor:
    """``first @ second`` as a dense matrix."""
    shape = first.pattern.num_rows, second.pattern.num_cols
    out = first.value.new_empty(shape) if out is None else out
    _dense_product(out, first, second)
    return out


def top_of_product(
    first: Matrix,
    second: Matrix,
    k: int,
    hidden: Csr | None = None,
    items: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """:func:`top_scores` of ``first @ second``. No value may be negative."""
    best_item, best = empty_lists(first.value.new_empty(first.pattern.num_rows, 0), k)
    _top_of_product(best, best_item, first, second, hidden, items)
    return best_item, best


def product_at(first: Matrix, second: Matrix, columns: Tensor) -> Tensor:
    """``(first @ second).gather(1, columns)``."""
    weights = first.value[:, None]
    return weighted_products_at(first.pattern, weights, [second], columns)[..., 0]


def weighted_products_at(
    pattern: Csr, weights: Tensor, seconds: list[Matrix], columns: Tensor
) -> Tensor:
    """:func:`product_at` for each of ``seconds`` and each column of ``weights``, which
    holds values for ``pattern``. The results are stacked in a last dimension, and are
    undefined where ``columns`` is -1.
    """
    out = seconds[0].value.new_empty(*columns.shape, len(seconds), weights.size(1))
    _weighted_products_at(out, pattern, weights, seconds, columns.clamp(min=0))
    return out.flatten(2)


def similarities_at(
    pattern: Csr, weights: Tensor, rows: Matrix, columns: Tensor
) -> Tensor:
    """:func:`weighted_products_at` with ``rows @ rows.T``, which is never formed."""
    out = rows.value.new_empty(*columns.shape, weights.size(1))
    _similarities_at(out, pattern, weights, rows, columns.clamp(min=0))
    return out


@Operation
def _dense_product(out: Tensor, first: Matrix, second: Matrix) -> None:
    middle = first.pattern.col.long()
    sums, starts = out.zero_().view(-1), first.pattern.row * out.size(1)
    for entries in spgemm.blocks(pointers(second.pattern.degree[middle])):
        paths = second.select(middle[entries])
        entry = paths.pattern.row + entries.start
        keys = starts[entry] + paths.pattern.col
        add_at(sums, keys, first.value[entry] * paths.value)


@_dense_product.compiled
def _dense_product_cpu(out: Tensor, first: Matrix, second: Matrix) -> None:
    spans = chunks(len(out), _ROWS_PER_CHUNK)
    launch(kernels.dense_product, spans, (*first.arrays, *second.arrays), out)


@Operation
def _top_of_product(
    best: Tensor,
    best_item: Tensor,
    first: Matrix,
    second: Matrix,
    hidden: Csr | None,
    items: Tensor | None,
) -> None:
    for rows in row_blocks(len(best), second.pattern.num_cols, best.device):
        seen = None if hidden is None else hidden.select(rows)[0]
        scores = dense_product(first.select(rows), second)
        best_item[rows], best[rows] = top_scores(scores, best.size(1), seen, items)


@_top_of_product.compiled
def _top_of_product_cpu(
    best: Tensor,
    best_item: Tensor,
    first: Matrix,
    second: Matrix,
    hidden: Csr | None,
    items: Tensor | None,
) -> None:
    width, spans = second.pattern.num_cols, chunks(len(best), _ROWS_PER_CHUNK)
    rules = kernel_rules(len(best), width, hidden, items)
    arrays = *first.arrays, *second.arrays
    launch(kernels.top_of_product, spans, arrays, width, *rules, best, best_item)


@Operation
def _weighted_products_at(
    out: Tensor, pattern: Csr, weights: Tensor, seconds: list[Matrix], columns: Tensor
) -> None:
    for rows in row_blocks(len(out), seconds[0].pattern.num_cols, out.device):
        for place, weight in enumerate(weights.T):
            first = Matrix(pattern, weight).select(rows)
            for table, second in enumerate(seconds):
                scores = dense_product(first, second)
                out[rows, :, table, place] = scores.gather(1, columns[rows])


@_weighted_products_at.compiled
def _weighted_products_at_cpu(
    out: Tensor, pattern: Csr, weights: Tensor, seconds: list[Matrix], columns: Tensor
) -> None:
    first, arrays = (pattern.ptr, pattern.col, weights), [m.arrays for m in seconds]
    width, spans = seconds[0].pattern.num_cols, chunks(len(out), _ROWS_PER_CHUNK)
    launch(
        kernels.weighted_products_at, spans, first, tuple(arrays), width, columns, out
    )


@Operation
def _similarities_at(
    out: Tensor, pattern: Csr, weights: Tensor, rows: Matrix, columns: Tensor
) -> None:
    widest = max(rows.pattern.num_cols, rows.pattern.num_rows)
    for block in row_blocks(len(out), widest, out.device):
        for place, weight in enumerate(weights.T):
            sums = dense_product(Matrix(pattern, weight).select(block), rows)
            found = rows.matmul(sums.T.contiguous()).T
            out[block, :, place] = found.gather(1, columns[block])


@_similarities_at.compiled
def _similarities_at_cpu(
    out: Tensor, pattern: Csr, weights: Tensor, rows: Matrix, columns: Tensor
) -> None:
    first, width = (pattern.ptr, pattern.col, weights), rows.pattern.num_cols
    spans = chunks(len(out), _ROWS_PER_CHUNK)
    launch(kernels.similarities_at, spans, first, rows.arrays, width, columns, out)
