"""Ranked lists as flat arrays, and their cleaning before they are scored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.data import match_ids
from torch_geometric_cagcn.data.pairs import is_among, pair_keys
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.ranking import Hits
from torch_geometric_cagcn.metrics.truth import GroundTruth

UNKNOWN = -1  # The position of an id that the data lack.
_ENTRIES_PER_BLOCK = 2**21
# The status of an entry. Those from `_REPEAT` on are removed from their lists.
_MISS, _HIT, _UNKNOWN_ITEM, _REPEAT, _SEEN, _NOT_TESTED = range(6)

# What each count of `CleanLists` means, and how the audit handles it.
LIST_FAULTS = {
    "missing_users": "Test users without a list (left out)",
    "unknown_users": "Unknown users (their lists ignored)",
    "unknown_items": "Entries with an unknown item (scored as misses)",
    "unranked": "Entries without a rank or score (placed last, in the order given)",
    "repeats": "Repeated entries (removed; later ones moved up)",
    "seen_items": "Items seen in training (removed; later ones moved up)",
    "short_lists": "Lists shorter than the cut-off (empty places scored as misses)",
}


@dataclass(frozen=True)
class Entries:
    """All lists concatenated, sorted by user and then by rank.

    Unlike a padded matrix, this costs nothing extra if one list is very long.
    """

    user: np.ndarray
    item: np.ndarray
    unknown_users: int = 0
    unranked: int = 0


def entries_of_lists(lists: Tensor) -> Entries:
    """Converts a matrix with a row for each user, padded with -1."""
    items = lists.cpu().numpy()
    is_filled = items >= 0
    return Entries(np.repeat(np.arange(len(items)), is_filled.sum(1)), items[is_filled])


def entries_of_table(
    table: pd.DataFrame, user_ids: pd.Index, item_ids: pd.Index
) -> Entries:
    """Converts the result of :func:`read_ranked_lists`."""
    users = positions_of("user", table["user"].cat.categories, user_ids)
    items = positions_of("item", table["item"].cat.categories, item_ids)
    user, item = users[table["user"].cat.codes], items[table["item"].cat.codes]
    if "rank" in table and not table["rank"].isna().all():
        rank = table["rank"].to_numpy()
    elif "score" in table:
        rank = -table["score"].to_numpy()
    else:
        rank = np.full(len(table), np.nan)
    order = _sort_by_user_and_rank(user, rank)[np.count_nonzero(user == UNKNOWN) :]
    num_unknown, num_unranked = int((users == UNKNOWN).sum()), int(np.isnan(rank).sum())
    return Entries(user[order], item[order], num_unknown, num_unranked)


def _sort_by_user_and_rank(user: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """A stable ``argsort``, with NaN ranks last."""
    order = np.argsort(user, kind="stable")
    grouped, ranked = user[order], rank[order]
    is_sorted = (ranked[1:] >= ranked[:-1]) | (grouped[1:] != grouped[:-1])
    # Most files list each user's items in order, so the slower two-key sort is rare.
    if is_sorted[grouped[1:] != UNKNOWN].all():
        return order
    return np.lexsort((rank, user))


def positions_of(role: str, ids: pd.Index, known: pd.Index) -> np.ndarray:
    """The position of each of ``ids`` in ``known``. At least one must be there."""
    positions = match_ids(known, ids).astype(np.int32)
    if (positions == UNKNOWN).all():
        theirs, ours = (
            ", ".join(repr(str(name)) for name in each[:4]) or "none"
            for each in (ids, known)
        )
        raise InputError(
            f"no {role} id matches. The lists have {theirs}; the training and test "
            f"data have {ours}. Write the lists with the data's own ids, and check "
            "which column is which"
        )
    return positions


@dataclass(frozen=True)
class CleanLists:
    """The lists of the test users. That of ``u`` is ``item[ptr[u] : ptr[u + 1]]``."""

    ptr: np.ndarray
    item: np.ndarray
    hits: Hits
    counts: dict[str, int]

    def top(self, users: np.ndarray, k: int, unknown: int = -1) -> np.ndarray:
        """:func:`pad_lists` for ``users``, with unknown items as ``unknown``."""
        start, stop = self.ptr[users], self.ptr[users + 1]
        top = pad_lists(self.item, start, stop, k)
        is_entry = np.arange(top.shape[1]) < (stop - start)[:, None]
        top[is_entry & (top == UNKNOWN)] = unknown
        return top


def pad_lists(
    item: np.ndarray, start: np.ndarray, stop: np.ndarray, k: int
) -> np.ndarray:
    """At most ``k`` entries of each ``item[start:stop]``, as rows padded with -1."""
    index = start[:, None] + np.arange(min(k, (stop - start).max()))
    return np.where(index < stop[:, None], item.take(index, mode="clip"), np.int64(-1))


def describe_faults(counts: dict[str, int]) -> list[str]:
    """A sentence for each kind of fault that the counts of ``CleanLists`` show."""
    return [f"{text}: {counts[n]:,}." for n, text in LIST_FAULTS.items() if counts[n]]


def clean_lists(entries: Entries, truth: GroundTruth, k: int) -> CleanLists:
    """Removes repeated items, and the seen items that the chance levels leave out.

    An unknown item keeps its place: it was shown to the user, and it is no hit.
    """
    # In blocks of whole lists, since classifying an entry takes many temporary bytes.
    cuts = np.unique(entries.user.searchsorted(entries.user[::_ENTRIES_PER_BLOCK]))[1:]
    blocks = np.split(entries.user, cuts), np.split(entries.item, cuts)
    status = np.concatenate(
        [_classify(user, item, truth) for user, item in zip(*blocks, strict=True)]
    )
    is_kept = status < _REPEAT
    item = entries.item[is_kept]
    all_users = np.arange(truth.num_users + 1, dtype=entries.user.dtype)
    ptr = entries.user[is_kept].searchsorted(all_users)

    length, is_tested = np.diff(ptr), truth.test_degree.numpy() > 0
    is_scored = is_tested & (np.diff(entries.user.searchsorted(all_users)) > 0)
    users = np.flatnonzero(is_scored)
    hit = np.flatnonzero(status[is_kept] == _HIT)
    row = ptr[users].searchsorted(hit, side="right") - 1
    hits = users, length[users], row, hit - ptr[users][row], item[hit]
    is_short = length < np.minimum(k, truth.num_candidates.numpy())
    counts = {
        "scored_users": len(users),
        "missing_users": int(is_tested.sum()) - len(users),
        "unknown_users": entries.unknown_users,
        "unknown_items": int((status == _UNKNOWN_ITEM).sum()),
        "unranked": entries.unranked,
        "repeats": int((status == _REPEAT).sum()),
        "seen_items": int((status == _SEEN).sum()),
        "short_lists": int(is_short[users].sum()),
    }
    return CleanLists(ptr, item, Hits(*(torch.tensor(x).long() for x in hits)), counts)


def _classify(user: np.ndarray, item: np.ndarray, truth: GroundTruth) -> np.ndarray:
    """The status of each entry."""
    is_tested = truth.test_degree.numpy()[user] > 0
    user, item = user[is_tested], item[is_tested]
    keys = np.where(item == UNKNOWN, UNKNOWN, pair_keys(user, item, truth.num_items))
    conditions = {  # The first that holds decides.
        _UNKNOWN_ITEM: item == UNKNOWN,
        _REPEAT: is_repeat(keys),
        _SEEN: is_among(keys, truth.seen_keys.numpy()) & truth.exclude_seen,
        _HIT: is_among(keys, truth.keys.numpy()),
    }
    status = np.full(len(is_tested), _NOT_TESTED, np.int8)
    status[is_tested] = np.select([*conditions.values()], [*conditions], _MISS)
    return status


def is_repeat(keys: np.ndarray) -> np.ndarray:
    """``pd.Series(keys).duplicated()``, but hashing only the keys that occur twice."""
    ordered = np.sort(keys)
    found = is_among(keys, ordered[1:][ordered[1:] == ordered[:-1]])
    found[found.copy()] = pd.Series(keys[found]).duplicated()
    return found
