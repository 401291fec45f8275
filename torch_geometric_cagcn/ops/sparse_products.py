"""Parts of a product of two sparse matrices, without storing all of it.

No value may be negative, unless all scores are asked for.
"""

from torch import Tensor

from torch_geometric_cagcn.kernels import sparse_products as kernels
from torch_geometric_cagcn.ops.backend import chunks, is_compiled, launch
from torch_geometric_cagcn.ops.cir import spgemm
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import (
    empty_lists,
    kernel_rules,
    row_blocks,
    top_scores,
)

_ROWS_PER_CHUNK = 16


def dense_product(first: Matrix, second: Matrix, out: Tensor | None = None) -> Tensor:
    num_rows, width = first.pattern.num_rows, second.pattern.num_cols
    out = first.value.new_empty(num_rows, width) if out is None else out
    if is_compiled(out):
        spans = chunks(num_rows, _ROWS_PER_CHUNK)
        launch(kernels.fill, spans, (*first.arrays, *second.arrays), out)
        return out
    middle = first.pattern.col.long()
    sums, starts = out.zero_().view(-1), first.pattern.row * width
    for entries in spgemm.blocks(pointers(second.pattern.degree[middle])):
        paths = second.select(middle[entries])
        entry = paths.pattern.row + entries.start
        keys = starts[entry] + paths.pattern.col
        sums.index_add_(0, keys, first.value[entry] * paths.value)
    return out


def top_of_product(
    first: Matrix,
    second: Matrix,
    k: int,
    hidden: Csr | None = None,
    items: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """As :func:`top_scores` ranks it."""
    num_rows, num_cols = first.pattern.num_rows, second.pattern.num_cols
    best_item, best = empty_lists(first.value.new_empty(num_rows, 0), k)
    if is_compiled(best):
        rules = kernel_rules(num_rows, num_cols, hidden, items)
        arguments = (*first.arrays, *second.arrays), num_cols, *rules, best, best_item
        launch(kernels.select, chunks(num_rows, _ROWS_PER_CHUNK), *arguments)
        return best_item, best
    for rows in row_blocks(num_rows, num_cols, best.device):
        seen = None if hidden is None else hidden.select(rows)[0]
        scores = dense_product(first.select(rows), second)
        best_item[rows], best[rows] = top_scores(scores, k, seen, items)
    return best_item, best


def product_at(first: Matrix, second: Matrix, columns: Tensor) -> Tensor:
    """Each row's values at that row of ``columns``."""
    weights = first.value[:, None]
    return weighted_products_at(first.pattern, weights, [second], columns)[..., 0]


def weighted_products_at(
    pattern: Csr, weights: Tensor, seconds: list[Matrix], columns: Tensor
) -> Tensor:
    """The same in a last dimension: for each of ``seconds``, with each column of
    ``weights`` as the values of ``pattern``. A column of -1 gets any value.
    """
    num_cols, columns = seconds[0].pattern.num_cols, columns.clamp(min=0)
    out = seconds[0].value.new_empty(*columns.shape, len(seconds), weights.size(1))
    if is_compiled(out):
        first, arrays = (pattern.ptr, pattern.col, weights), [m.arrays for m in seconds]
        spans = chunks(len(out), _ROWS_PER_CHUNK)
        launch(kernels.gather, spans, first, tuple(arrays), num_cols, columns, out)
        return out.flatten(2)
    for rows in row_blocks(len(out), num_cols, out.device):
        for place, weight in enumerate(weights.T):
            own = Matrix(pattern, weight).select(rows)
            for table, second in enumerate(seconds):
                scores = dense_product(own, second)
                out[rows, :, table, place] = scores.gather(1, columns[rows])
    return out.flatten(2)


def similarities_at(
    pattern: Csr, weights: Tensor, rows: Matrix, columns: Tensor
) -> Tensor:
    """:func:`weighted_products_at` with ``rows @ rows.T``, which is never formed."""
    width, columns = rows.pattern.num_cols, columns.clamp(min=0)
    out = rows.value.new_empty(*columns.shape, weights.size(1))
    if is_compiled(out):
        first, spans = (
            (pattern.ptr, pattern.col, weights),
            chunks(len(out), _ROWS_PER_CHUNK),
        )
        launch(kernels.compare, spans, first, rows.arrays, width, columns, out)
        return out
    for block in row_blocks(len(out), max(width, rows.pattern.num_rows), out.device):
        for place, weight in enumerate(weights.T):
            sums = dense_product(Matrix(pattern, weight).select(block), rows)
            found = rows.matmul(sums.T.contiguous()).T
            out[block, :, place] = found.gather(1, columns[block])
    return out
