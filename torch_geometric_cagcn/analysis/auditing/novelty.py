"""What ``novelty`` does to a model's lists: exposure gained, and accuracy paid."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.analysis.auditing.exposure import TAIL, tiers_of
from torch_geometric_cagcn.analysis.auditing.groups import sample_of
from torch_geometric_cagcn.analysis.auditing.lists import UNKNOWN, CleanLists, padded
from torch_geometric_cagcn.analysis.auditing.sources import entries_of_table
from torch_geometric_cagcn.analysis.auditing.statistics import ratio_estimate
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data import (
    Interactions,
    match_ids,
    read_interactions,
    read_ranked_lists,
)
from torch_geometric_cagcn.errors import InputError, check_integer
from torch_geometric_cagcn.metrics.ranking import RankingMetrics, find_hits
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.novelty import favour_novel, novelty_depth

NOVELTIES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.5, 2)
MAX_RECALL_LOSS = 0.03
_MAX_ENTRIES = 10**7  # Beyond these, the curve is that of a sample of users.

NOVELTY_COLUMNS = (
    *("novelty", "users", "tail_share", "recall", "ndcg"),
    *("recall_change", "recall_change_ci_low", "recall_change_ci_high"),
)


def novelty_curve(
    lists: CleanLists, truth: GroundTruth, half: np.ndarray, k: int
) -> pd.DataFrame:
    """A row for each novelty and group of users; none if no list goes beyond ``k``."""
    depth = min(novelty_depth(k), int(lists.hits.length.max()))
    if depth <= k:
        return pd.DataFrame(columns=NOVELTY_COLUMNS)
    rows = sample_of(len(half), max(_MAX_ENTRIES // depth, 1))
    users, half = lists.hits.users[rows], half[rows]
    groups = {"all": np.ones(len(half), bool)}
    if half.min() < half.max():
        groups |= {"light": half == 0, "heavy": half == 1}
    # Unknown items take part as one more item, which nobody had in training.
    unknown = truth.num_items
    candidates = lists.as_matrix(rows, depth, unknown)
    popularity = torch.nn.functional.pad(truth.popularity, (0, 1))
    is_tail = torch.from_numpy(tiers_of(truth.popularity.numpy()) == TAIL)

    table = []
    first_recall = None
    for novelty in NOVELTIES:
        best = favour_novel(candidates, popularity, novelty, k)[0]
        best[best == unknown] = UNKNOWN
        metrics = RankingMetrics(find_hits(best, users, truth), truth, [k]).per_user
        recall, ndcg = metrics[f"recall@{k}"].numpy(), metrics[f"ndcg@{k}"].numpy()
        first_recall = recall if first_recall is None else first_recall
        slots, in_tail = (best >= 0).numpy(), is_tail[best].numpy()
        for name, chosen in groups.items():
            tail_share = (in_tail & slots)[chosen].sum() / max(slots[chosen].sum(), 1)
            means = tail_share, recall[chosen].mean(), ndcg[chosen].mean()
            change = ratio_estimate(
                (recall - first_recall)[chosen], first_recall[chosen]
            )
            table.append((novelty, name, *means, change.value, change.low, change.high))
    return pd.DataFrame(table, columns=NOVELTY_COLUMNS)


def suggest_novelty(curve: pd.DataFrame, tail_demand: float) -> float | None:
    """The first to give the tail its share of demand, or the last within the cost."""
    chosen, reached = None, None
    for row in curve[curve["users"] == "all"].itertuples():
        if row.recall_change < -MAX_RECALL_LOSS:
            break
        if reached is None or row.tail_share > reached:
            chosen, reached = float(row.novelty), row.tail_share
        if reached >= tail_demand:
            break
    return chosen or None


def reorder(recs: Any, train: Any, novelty: float, k: int = 20) -> pd.DataFrame:
    """Moves lists toward less popular items, by :func:`ops.favour_novel`.

    Returns the columns ``user``, ``item``, ``rank`` and ``score``.

    Args:
        recs (path or DataFrame): Lists as :func:`audit` takes them. Each one's best
            200 items, or ``10 * k`` if that is more, are the candidates.
        train (path, DataFrame or Interactions): What gives the items' popularity.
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
    is_first = ~pd.DataFrame({"u": entries.user, "i": entries.item}).duplicated()
    length = np.bincount(entries.user[is_first], minlength=len(user_ids))
    depth = min(novelty_depth(k), length.max())
    lists = padded(entries.item[is_first], np.cumsum(length) - length, length, depth)
    items, scores = (t.numpy() for t in favour_novel(lists, popularity, novelty, k))
    row, place = np.nonzero(items >= 0)
    return pd.DataFrame(
        {
            "user": user_ids[row],
            "item": item_ids[items[row, place]],
            "rank": place + 1,
            "score": scores[row, place],
        }
    )
