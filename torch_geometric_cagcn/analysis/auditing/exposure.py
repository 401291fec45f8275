"""How often items are recommended, by popularity, and how ``novelty`` changes that."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from torch_geometric_cagcn.analysis.auditing.lists import (
    UNKNOWN,
    CleanLists,
    entries_of_table,
    is_repeat,
    pad_lists,
)
from torch_geometric_cagcn.analysis.auditing.statistics import ratio_estimate, subsample
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data import (
    Interactions,
    match_ids,
    read_interactions,
    read_ranked_lists,
)
from torch_geometric_cagcn.data.pairs import pair_keys
from torch_geometric_cagcn.errors import InputError, check_integer
from torch_geometric_cagcn.metrics.ranking import RankingMetrics, find_hits
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.novelty import favour_novel, novelty_depth

MAX_RECALL_LOSS = 0.03  # What a suggested novelty may cost.
_TIERS = ("tail", "middle", "head")
_TIER_STARTS = (0.8, 0.99)  # As shares of the items, from the least popular.
_NOVELTIES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.5, 2)
_MAX_ENTRIES = 10**7  # Beyond these, the novelty curve uses a sample of the users.
_CURVE_COLUMNS = (
    *("novelty", "users", "tail_share", "recall", "ndcg"),
    *("recall_change", "recall_change_ci_low", "recall_change_ci_high"),
)


class Exposure(NamedTuple):
    """Two binary matrices of users by items."""

    listed: sparse.csr_array  # The top k of the lists.
    tested: sparse.csr_array  # The test pairs.

    @staticmethod
    def of(
        lists: CleanLists, truth: GroundTruth, users: np.ndarray, k: int
    ) -> "Exposure":
        top = lists.top(users, k)
        row, place = np.nonzero(top >= 0)
        listed = _binary_matrix(row, top[row, place], (len(users), truth.num_items))
        size = truth.num_users, truth.num_items
        return Exposure(listed, _binary_matrix(truth.user, truth.item, size)[users])

    def shares(self, group: np.ndarray) -> pd.DataFrame:
        """Each item group's share of both matrices, with intervals over the users."""
        size = len(group), int(group.max()) + 1
        members = _binary_matrix(np.arange(len(group)), group, size)
        columns: dict[str, list[float]] = {}
        for name, pairs in ("list_share", self.listed), ("test_share", self.tested):
            counts = (pairs @ members).toarray()
            totals = counts.sum(axis=1)
            shares = [ratio_estimate(part, totals) for part in counts.T]
            columns[name] = [share.value for share in shares]
            columns[f"{name}_ci_low"] = [max(share.low, 0) for share in shares]
            columns[f"{name}_ci_high"] = [min(share.high, 1) for share in shares]
        return pd.DataFrame(columns)

    def by_tier(self, popularity: np.ndarray) -> pd.DataFrame:
        """The :meth:`shares` of the tail, the middle and the head."""
        tier = tiers_of(popularity)
        items = np.bincount(tier, minlength=len(_TIERS))
        sizes = {"tier": _TIERS, "items": items, "item_share": items / len(tier)}
        return pd.DataFrame(sizes).join(self.shares(tier))[items > 0]


def _binary_matrix(row: Any, col: Any, size: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(row), np.int32), (row, col)), size)


def tiers_of(popularity: np.ndarray) -> np.ndarray:
    """0 for the tail, 1 for the middle and 2 for the head. Ties share a tier."""
    values, counts = np.unique(popularity, return_counts=True)
    below = np.cumsum(counts)[:-1] / len(popularity)
    if len(below) == 0:
        return np.zeros_like(popularity)
    starts = [values[1 + np.abs(below - share).argmin()] for share in _TIER_STARTS]
    return np.searchsorted(starts, popularity, side="right")


def gini(counts: np.ndarray) -> float:
    weight = 2 * np.arange(1, len(counts) + 1) - len(counts) - 1
    return float(weight @ np.sort(counts) / max(len(counts) * counts.sum(), 1))


def novelty_curve(
    lists: CleanLists, truth: GroundTruth, half: pd.Series, k: int
) -> pd.DataFrame:
    """A row for each novelty and group of users; none if no list is longer than ``k``.

    ``half`` is 0 for each light user and 1 for each heavy one.
    """
    depth = min(novelty_depth(k), np.diff(lists.ptr)[half.index].max())
    if depth <= k:
        return pd.DataFrame(columns=_CURVE_COLUMNS)
    half = half.iloc[subsample(len(half), max(_MAX_ENTRIES // depth, 1))]
    users, is_heavy = torch.tensor(half.index.to_numpy()), half.to_numpy() == 1
    groups = {"all": np.ones_like(is_heavy)}
    if half.nunique() == 2:
        groups |= {"light": ~is_heavy, "heavy": is_heavy}
    # Unknown items are ranked as one more item, with a popularity of 0.
    unknown = truth.num_items
    candidates = torch.from_numpy(lists.top(users.numpy(), depth, unknown))
    popularity = torch.nn.functional.pad(truth.popularity, (0, 1))
    is_tail = tiers_of(truth.popularity.numpy()) == 0

    rows = []
    for novelty in _NOVELTIES:
        best = favour_novel(candidates, popularity, novelty, k)[0]
        best[best == unknown] = UNKNOWN
        metrics = RankingMetrics(find_hits(best, users, truth), truth, [k]).per_user
        recall, ndcg = metrics[f"recall@{k}"].numpy(), metrics[f"ndcg@{k}"].numpy()
        if novelty == 0:
            before = recall
        for name, in_group in groups.items():
            items = best.numpy()[in_group]
            items = items[items >= 0]
            tail_share = is_tail[items].sum() / max(len(items), 1)
            means = tail_share, recall[in_group].mean(), ndcg[in_group].mean()
            change = ratio_estimate((recall - before)[in_group], before[in_group])
            rows.append((novelty, name, *means, change.value, change.low, change.high))
    return pd.DataFrame(rows, columns=_CURVE_COLUMNS)


def suggest_novelty(curve: pd.DataFrame, tail_test_share: float) -> float | None:
    """The lowest novelty at which the tail reaches its share of the test pairs, or else
    the best one that loses at most ``MAX_RECALL_LOSS``.
    """
    novelty, tail_share = 0.0, -1.0
    for row in curve[curve["users"] == "all"].itertuples():
        if row.recall_change < -MAX_RECALL_LOSS or tail_share >= tail_test_share:
            break
        if row.tail_share > tail_share:
            novelty, tail_share = float(row.novelty), row.tail_share
    return novelty or None


def reorder(recs: Any, train: Any, novelty: float, k: int = 20) -> pd.DataFrame:
    """Moves lists toward less popular items, by :func:`ops.favour_novel`.

    Returns the columns ``user``, ``item``, ``rank`` and ``score``.

    Args:
        recs (path or DataFrame): Lists as :func:`audit` takes them. Each one's best
            200 items, or ``10 * k`` if that is more, are the candidates.
        train (path, DataFrame or Interactions): The data to count popularity in.
        novelty (float): 0 keeps the order. An audit suggests a value.
        k (int): The length of the new lists. (default: ``20``)
    """
    check_integer("k", k)
    seen = train if isinstance(train, Interactions) else read_interactions(train)
    table = read_ranked_lists(recs)
    user_ids, item_ids = table["user"].cat.categories, table["item"].cat.categories
    position = match_ids(seen.item_ids, item_ids)
    if (position < 0).all():
        raise InputError(
            f"No item of {argument('recs')} is in {argument('train')}: the first has "
            f"ids such as {item_ids[:3].tolist()}, the second "
            f"{seen.item_ids[:3].tolist()}"
        )
    counts = np.bincount(seen.edge_index[1], minlength=seen.num_items)
    popularity = torch.from_numpy(np.where(position < 0, 0, counts[position]))

    entries = entries_of_table(table, user_ids, item_ids)
    is_first = ~is_repeat(pair_keys(entries.user, entries.item, len(item_ids)))
    ptr = entries.user[is_first].searchsorted(np.arange(len(user_ids) + 1))
    lists = pad_lists(entries.item[is_first], ptr[:-1], ptr[1:], novelty_depth(k))
    reordered = favour_novel(torch.from_numpy(lists), popularity, novelty, k)
    items, scores = (tensor.numpy() for tensor in reordered)
    row, place = np.nonzero(items >= 0)
    return pd.DataFrame(
        {
            "user": user_ids[row],
            "item": item_ids[items[row, place]],
            "rank": place + 1,
            "score": scores[row, place],
        }
    )
