"""Each user's best items, in bounded memory.

The ``top_`` functions return items and scores of shape ``[rows, k]``, best first.
Row ``r`` of ``hidden`` lists the items to leave out, and places that cannot be filled
hold ``-1`` and ``-inf``. Among equal scores the lower item comes first.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.errors import check_integer
from torch_geometric_cagcn.kernels.cpu import products as dense
from torch_geometric_cagcn.kernels.cpu import topk as kernels
from torch_geometric_cagcn.ops.backend import (
    block_size,
    chunks,
    launch,
    without_autocast,
)
from torch_geometric_cagcn.ops.csr import Csr, check_index
from torch_geometric_cagcn.ops.dispatch import Operation

BLOCK_SCORES = 2**23  # The most scores that a CPU has in memory at a time.
_MIN_ROWS_TO_PACK = 64  # For fewer, rearranging the items costs more than it saves.
_FEW_ROWS = 4
_ROWS_PER_CHUNK = 128


class ListRequest:
    """The arguments of :meth:`CAGCN.recommend`. ``seen`` holds each user's items."""

    def __init__(
        self,
        seen: Csr,
        src_index: Tensor | None = None,
        dst_index: Tensor | None = None,
        k: int = 20,
        exclude_seen: bool = True,
    ) -> None:
        check_integer("k", k)
        self.k, self.exclude_seen, self.history = k, exclude_seen, seen
        self.users: Tensor | slice = slice(None)
        self.items: Tensor | None = None
        device = seen.col.device
        if src_index is not None:
            self.users = _as_index("src_index", src_index, seen.num_rows, device)
            self.history = seen.select(self.users)[0]
        if dst_index is not None:
            self.items = _as_index(
                "dst_index", dst_index, seen.num_cols, device
            ).unique()

    def by_embeddings(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.history if self.exclude_seen else None
        # Under autocast, a model may give each side in another type.
        dtype = torch.promote_types(users.dtype, items.dtype)
        users, items = users[self.users].to(dtype), items.to(dtype)
        return top_products(users, items, self.k, hidden, self.items)

    def by_histories(
        self, score: Callable[[Csr, Tensor], Tensor], like: Tensor
    ) -> tuple[Tensor, Tensor]:
        """``score`` fills a tensor with all items' scores for a block of histories."""
        num_items, lists = self.history.num_cols, []
        blocks = row_blocks(self.history.num_rows, num_items, like.device)
        scratch = like.new_empty(len(blocks[0]), num_items)
        for rows in blocks:
            history = self.history.select(rows)[0]
            scores = score(history, scratch[: len(rows)])
            hidden = history if self.exclude_seen else None
            lists.append(top_scores(scores, self.k, hidden, self.items))
        best_items, best_scores = zip(*lists, strict=True)
        return torch.cat(best_items), torch.cat(best_scores)


@Operation
def top_scores(
    scores: Tensor, k: int, hidden: Csr | None = None, items: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Ranks a matrix of scores; only the sorted columns ``items``, if given."""
    best_item, best = empty_lists(scores, k)
    scores = scores.nan_to_num(-torch.inf, torch.inf, -torch.inf)
    if hidden is not None:
        scores[hidden.row, hidden.col] = -torch.inf
    if items is not None:
        scores = scores[:, items]
    found, columns = _stable_top(scores, min(k, scores.size(1)))
    best[:, : found.size(1)] = found
    best_item[:, : found.size(1)] = columns if items is None else items[columns]
    return best_item.masked_fill_(best == -torch.inf, -1), best


@top_scores.compiled
def _top_scores_cpu(
    scores: Tensor, k: int, hidden: Csr | None = None, items: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    scores = scores if items is None else scores[:, items]
    best_item, best = empty_lists(scores, k)
    rules = kernel_rules(len(scores), scores.size(1), hidden, items)
    launch(kernels.top_scores, chunks(len(scores), 8), scores, *rules, best, best_item)
    return best_item, best


@Operation
def top_products(
    x: Tensor, y: Tensor, k: int, hidden: Csr | None = None, items: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Ranks ``x @ y.T``; only the sorted rows ``items`` of ``y``, if given."""
    best_item, best = empty_lists(x, k)
    for rows in row_blocks(len(x), len(y), x.device):
        seen = None if hidden is None else hidden.select(rows)[0]
        best_item[rows], best[rows] = top_scores(products(x[rows], y), k, seen, items)
    return best_item, best


@top_products.compiled
def _top_products_cpu(
    x: Tensor, y: Tensor, k: int, hidden: Csr | None = None, items: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    if len(x) < _MIN_ROWS_TO_PACK:
        return top_products.portable(x, y, k, hidden, items)
    best_item, best = empty_lists(x, k)
    y = y if items is None else y[items]
    arguments = (x, _tiles(y), *kernel_rules(len(x), len(y), hidden, items))
    spans = chunks(len(x), _ROWS_PER_CHUNK)
    launch(kernels.top_products, spans, *arguments, best, best_item)
    return best_item, best


@Operation
def products(x: Tensor, y: Tensor, out: Tensor | None = None) -> Tensor:
    """``x @ y.T``, outside of autograd."""
    with without_autocast(x.device):
        return torch.mm(x, y.T, out=out)


@products.compiled
def _products_cpu(x: Tensor, y: Tensor, out: Tensor | None = None) -> Tensor:
    if len(x) > _FEW_ROWS:
        return products.portable(x, y, out)
    out = x.new_empty(len(x), len(y)) if out is None else out
    launch(dense.products, chunks(len(y), 4096), x, y, out)
    return out


def row_blocks(num_rows: int, num_cols: int, device: torch.device) -> list[Tensor]:
    """Consecutive blocks of rows, whose scores fit in one block."""
    size = max(block_size(device, BLOCK_SCORES, 24) // max(num_cols, 1), 1)
    size = 2 ** (size.bit_length() - 1)  # A power of 2 fills whole vectors.
    rows = torch.arange(num_rows, device=device)
    return [rows] if num_rows <= size else list(rows.split(size))


def _stable_top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """``scores.topk(k)``, where the lower column wins a tie, as in the kernels."""
    found, columns = scores.topk(min(k + 1, scores.size(1)))
    if 0 < k < scores.size(1):  # Rows with a tie at the cut are selected again.
        cut = found[:, k]
        rows = ((found[:, k - 1] == cut) & (cut > -torch.inf)).nonzero().flatten()
        tied, cut = scores[rows], cut[rows, None]
        # Columns above the cut come first, and then those at the cut, lowest first.
        order = torch.arange(tied.size(1), 0, -1, dtype=torch.int32, device=cut.device)
        order = (order * (tied == cut)).masked_fill_(tied > cut, len(order) + 1)
        columns[rows, :k] = order.topk(k).indices
    columns = columns[:, :k].sort().values
    found, order = scores.gather(1, columns).sort(descending=True, stable=True)
    return found, columns.gather(1, order)


def empty_lists(like: Tensor, k: int) -> tuple[Tensor, Tensor]:
    shape = (len(like), k)
    return like.new_full(shape, -1, dtype=torch.long), like.new_full(shape, -torch.inf)


def kernel_rules(
    num_rows: int, num_cols: int, hidden: Csr | None, items: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The columns to choose from, and the pointers and columns of the hidden ones."""
    labels = _all_columns(num_cols) if items is None else items.long()
    if hidden is None:
        return labels, labels.new_zeros(num_rows + 1), labels[:0].int()
    return labels, hidden.ptr, hidden.col


@lru_cache(maxsize=1)
def _all_columns(num_cols: int) -> Tensor:
    # `torch.arange` would leave torch's threads spinning on the cores that we need.
    return torch.from_numpy(np.arange(num_cols, dtype=np.int64))


def _tiles(y: Tensor) -> Tensor:
    padding = y.new_full((-len(y) % kernels.TILE, y.size(1)), torch.nan)
    tiles = torch.cat([y, padding]).view(-1, kernels.TILE, y.size(1))
    return tiles.transpose(1, 2).reshape(-1, kernels.TILE)


def _as_index(name: str, index: Tensor, size: int, device: torch.device) -> Tensor:
    index = torch.as_tensor(index, device=device).reshape(-1)
    if len(index):
        check_index(name, index, size)
    return index.long()
