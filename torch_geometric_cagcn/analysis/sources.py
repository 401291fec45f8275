"""From a file, a frame, a tensor or a trained model to the entries of its lists."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.analysis.lists import UNKNOWN, Entries
from torch_geometric_cagcn.data import match_ids, read_ranked_lists
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.ranking import DEPTH_FACTOR, checked_lists
from torch_geometric_cagcn.metrics.truth import Truth


@dataclass(frozen=True)
class NamedSplit:
    """What lists are scored against. ``graph`` is there only if the caller made it."""

    truth: Truth
    user_ids: pd.Index
    item_ids: pd.Index
    graph: HeteroData | None = None


def entries_of(source: Any, split: NamedSplit, k: int) -> Entries:
    depth = min(DEPTH_FACTOR * k, split.truth.num_items)
    # Passed only where it is not the default, which a user's own model need not take.
    rules = {} if split.truth.exclude_seen else {"exclude_seen": False}
    if isinstance(source, str | os.PathLike | pd.DataFrame):
        return _from_table(read_ranked_lists(source), split)
    if hasattr(source, "recommend") and hasattr(source, "user_ids"):
        table = source.recommend(k=depth, **rules)
        return _from_table(read_ranked_lists(table), split)
    if not (isinstance(source, Tensor | np.ndarray) or hasattr(source, "recommend")):
        raise InputError(
            "expected a file, a data frame, a tensor of lists or a trained model "
            f"(got {type(source).__name__!r})"
        )
    if split.graph is None:
        raise InputError(
            "tensors and 'CAGCN' models know positions in a graph, not the ids of a "
            "file; pass that graph to 'audit_split'"
        )
    if hasattr(source, "recommend"):
        source, _ = source.recommend(split.graph, k=depth, **rules)
    lists = checked_lists(source, None, split.truth)[0].numpy()
    is_filled = lists >= 0
    return Entries(np.repeat(np.arange(len(lists)), is_filled.sum(1)), lists[is_filled])


def _from_table(table: pd.DataFrame, split: NamedSplit) -> Entries:
    user, unknown_users = _positions(table["user"], split.user_ids)
    item, _ = _positions(table["item"], split.item_ids)
    if "rank" in table and not table["rank"].isna().all():
        rank = table["rank"].to_numpy()
    elif "score" in table:
        rank = -table["score"].to_numpy()
    else:
        rank = np.full(len(table), np.nan)
    order = _order(user, rank)[np.count_nonzero(user == UNKNOWN) :]
    return Entries(user[order], item[order], unknown_users, int(np.isnan(rank).sum()))


def _order(user: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """By user and then by rank, with NaN last and ties in the order of the rows."""
    order = np.argsort(user, kind="stable")
    grouped, ranked = user[order], rank[order]
    is_sorted = (ranked[1:] >= ranked[:-1]) | (grouped[1:] != grouped[:-1])
    # Most files list each user's items in order, so the slower two-key sort is rare.
    return (
        order if is_sorted[grouped[1:] != UNKNOWN].all() else np.lexsort((rank, user))
    )


def _positions(column: pd.Series, known: pd.Index) -> tuple[np.ndarray, int]:
    """The position of each entry's id, and the number of ids that have none."""
    listed = column.cat.categories
    positions = match_ids(known, listed).astype(np.int32)
    is_unknown = positions == UNKNOWN
    if is_unknown.all():
        raise InputError(
            f"no {column.name} id matches. The lists have {_some(listed)}; the "
            f"training and test data have {_some(known)}. Write the lists with the "
            "data's own ids, and check which column is which"
        )
    return positions[column.cat.codes.to_numpy()], int(is_unknown.sum())


def _some(ids: pd.Index) -> str:
    return ", ".join(repr(str(name)) for name in ids[:4]) or "none"
