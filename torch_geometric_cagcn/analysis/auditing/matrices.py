"""From a matrix of scores, or a pair of embedding tables, to lists."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from torch_geometric_cagcn.analysis.auditing.lists import UNKNOWN, Entries
from torch_geometric_cagcn.analysis.auditing.references import hidden_matrix
from torch_geometric_cagcn.analysis.auditing.tables import positions_of
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import row_blocks, top_products, top_scores

Dense: TypeAlias = Tensor | np.ndarray | pd.DataFrame

_PAIRS_PER_CALL = 2**17
_MAX_SCORED_PAIRS = 10**9


class MatrixRanker:
    """Ranks for the tested users. Frames go by their labels, and arrays by position."""

    def __init__(
        self, truth: GroundTruth, user_ids: pd.Index, item_ids: pd.Index, depth: int
    ) -> None:
        self._truth, self._depth = truth, depth
        self._ids = {"user": user_ids, "item": item_ids}

    def by_scores(self, scores: Dense) -> Entries:
        user, item = self._axis("user", scores, 0), self._axis("item", scores, 1)
        values = scores.to_numpy() if isinstance(scores, pd.DataFrame) else scores
        rows, hidden = self._rows_to_rank(user, item)
        lists = []
        for block in row_blocks(len(rows), len(item), torch.device("cpu")):
            part = _as_tensor(values[rows[block.numpy()]])
            part = part.to(torch.promote_types(part.dtype, torch.float32))
            lists.append(top_scores(part, self._depth, hidden.select(block)[0])[0])
        return _entries(torch.cat(lists), user, rows, item)

    def by_embeddings(self, users: Dense, items: Dense) -> Entries:
        user, item = self._axis("user", users, 0), self._axis("item", items, 0)
        x, y = _as_tensor(users).float(), _as_tensor(items).float()
        if x.size(1) != y.size(1):
            raise InputError(
                f"the user embeddings are {x.size(1)} wide and the item embeddings "
                f"{y.size(1)}; pass two tables of one width"
            )
        if not (x.isfinite().all() and y.isfinite().all()):
            raise InputError(
                "the embeddings hold NaN or infinity; did training diverge?"
            )
        rows, hidden = self._rows_to_rank(user, item)
        return _entries(
            top_products(x[rows], y, self._depth, hidden)[0], user, rows, item
        )

    def by_function(self, score: Callable[[Tensor], Tensor]) -> Entries:
        """``score`` gets each tested user with every item, as ``[2, pairs]``."""
        user, item = (np.arange(len(ids)) for ids in self._ids.values())
        rows, hidden = self._rows_to_rank(user, item)
        if len(rows) * len(item) > _MAX_SCORED_PAIRS:
            raise InputError(
                f"a function would have to score {len(rows):,} nodes against "
                f"{len(item):,}; keep a sample of the test edges, or pass embeddings"
            )
        size = max(_PAIRS_PER_CALL // len(item), 1)
        lists = []
        for block in torch.arange(len(rows)).split(size):
            users = torch.from_numpy(rows)[block]
            scores = score(torch.cartesian_prod(users, torch.from_numpy(item)).T)
            scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
            own = hidden.select(block)[0]
            lists.append(top_scores(scores.view(len(block), -1), self._depth, own)[0])
        return _entries(torch.cat(lists), user, rows, item)

    def by_stored_scores(self, scores: Any) -> Entries:
        """A sparse matrix lists just the items that it stores a score for."""
        self._check_shape("user", scores, 0)
        self._check_shape("item", scores, 1)
        if isinstance(scores, Tensor):
            stored = scores.detach().cpu().to_sparse_coo().coalesce()
            scores = sparse.coo_array((stored.values(), stored.indices()), scores.shape)
        stored = scores.tocsr().tocoo()
        order = np.lexsort((-stored.data.astype(np.float64), stored.row))
        order = order[~np.isnan(stored.data[order])]
        return Entries(stored.row[order], stored.col[order])

    def _axis(self, role: str, table: Any, axis: int) -> np.ndarray:
        """The position in the split of each row, or each column, of ``table``."""
        known = self._ids[role]
        if isinstance(table, pd.DataFrame):
            found = positions_of(role, table.axes[axis], known)
            if pd.Index(found[found != UNKNOWN]).has_duplicates:
                raise InputError(f"a {role} has several rows or columns; give each one")
            return found
        self._check_shape(role, table, axis)
        return np.arange(len(known))

    def _check_shape(self, role: str, table: Any, axis: int) -> None:
        known = self._ids[role]
        if len(table.shape) != 2 or table.shape[axis] != len(known):
            raise InputError(
                f"expected a {('row', 'column')[axis]} for each of the {len(known):,} "
                f"{role}s (got the shape {list(table.shape)}); floats are read as "
                "scores or embeddings, and lists must be integers"
            )

    def _rows_to_rank(
        self, user: np.ndarray, item: np.ndarray
    ) -> tuple[np.ndarray, Csr]:
        """The rows of tested users, by rising user, and the columns that each hides."""
        truth = self._truth
        rows = np.flatnonzero((user != UNKNOWN) & (truth.test_degree.numpy()[user] > 0))
        rows = rows[user[rows].argsort()]
        hidden = hidden_matrix(truth).select(torch.from_numpy(user[rows]).long())[0]
        column = np.full(truth.num_items, UNKNOWN)
        column[item[item != UNKNOWN]] = np.flatnonzero(item != UNKNOWN)
        pairs = torch.stack([hidden.row, torch.from_numpy(column)[hidden.col]])
        pairs = pairs[:, pairs[1] != UNKNOWN]
        return rows, Csr.from_edges(pairs, (len(rows), len(item)))[0]


def _as_tensor(table: Dense) -> Tensor:
    if isinstance(table, Tensor):
        return table.detach().cpu().contiguous()
    values = np.asarray(table)
    if values.dtype.kind not in "iuf":
        raise InputError(
            "scores and embeddings must be numbers, with the ids as the index"
        )
    return torch.from_numpy(np.array(values, order="C"))


def _entries(
    best: Tensor, user: np.ndarray, rows: np.ndarray, item: np.ndarray
) -> Entries:
    is_filled = (best >= 0).numpy()
    return Entries(
        np.repeat(user[rows], is_filled.sum(1)),
        item[best.numpy()[is_filled]],
        unknown_users=int((user == UNKNOWN).sum()),
    )
