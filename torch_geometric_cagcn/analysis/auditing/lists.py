"""Making lists fit to be scored, and counting what was wrong with them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from torch_geometric_cagcn.data.pairs import is_among, pair_keys
from torch_geometric_cagcn.metrics.ranking import Hits
from torch_geometric_cagcn.metrics.truth import GroundTruth

UNKNOWN = -1
_ENTRIES_PER_BLOCK = 2**21


@dataclass(frozen=True)
class Entries:
    """All lists end to end: users ascending, and each user's items best first.

    Unlike a padded matrix, this costs nothing extra if one list is very long.
    """

    user: np.ndarray
    item: np.ndarray
    unknown_users: int = 0
    unranked: int = 0


@dataclass(frozen=True)
class CleanLists:
    """The lists of ``hits.users``; ``item`` holds them end to end."""

    hits: Hits
    item: np.ndarray
    counts: dict[str, int]

    def of_users(self, is_chosen: np.ndarray) -> "CleanLists":
        """``is_chosen`` has an entry for each list. The counts stay those of all."""
        if is_chosen.all():
            return self
        hits = self.hits
        chosen = torch.from_numpy(is_chosen)
        new_row = chosen.cumsum(0) - 1
        is_kept = chosen[hits.row]
        kept = Hits(
            users=hits.users[chosen],
            length=hits.length[chosen],
            row=new_row[hits.row[is_kept]],
            place=hits.place[is_kept],
            item=hits.item[is_kept],
        )
        item = self.item[is_chosen.repeat(hits.length.numpy())]
        return CleanLists(kept, item, self.counts)

    def as_matrix(self, rows: np.ndarray, depth: int, unknown: int) -> Tensor:
        """Some of the lists, padded with -1, with ``unknown`` for unknown items."""
        length = self.hits.length.numpy()
        item = np.where(self.item == UNKNOWN, unknown, self.item)
        return padded(item, (np.cumsum(length) - length)[rows], length[rows], depth)

    def slots(self, k: int, num_items: int) -> sparse.csr_array:
        """Which known items are in the top ``k`` of each list."""
        length = self.hits.length.numpy()
        is_slot = (_places(length) < k) & (self.item != UNKNOWN)
        row = np.repeat(np.arange(len(length), dtype=np.int32), length)[is_slot]
        entries = np.ones(len(row), np.float32), (row, self.item[is_slot])
        return sparse.csr_array(entries, (len(length), num_items))


def entries_of_lists(lists: Tensor) -> Entries:
    """From a row for each user, padded with -1."""
    items = lists.cpu().numpy()
    is_filled = items >= 0
    return Entries(np.repeat(np.arange(len(items)), is_filled.sum(1)), items[is_filled])


def padded(
    item: np.ndarray, start: np.ndarray, length: np.ndarray, depth: int
) -> Tensor:
    place = np.arange(depth)
    found = item.take(start[:, None] + place, mode="clip")
    return torch.from_numpy(np.where(place < length[:, None], found, -1)).long()


def clean_lists(entries: Entries, truth: GroundTruth, k: int) -> CleanLists:
    """Removes repeats, and the seen items that the chance levels assume to be hidden.

    An unknown item keeps its place: it was shown to the user, and it is no hit.
    """
    is_tested = truth.test_degree.numpy() > 0
    has_list = is_tested & (np.bincount(entries.user, minlength=truth.num_users) > 0)
    # In blocks of whole lists, since each entry takes many temporary bytes.
    cuts = np.unique(entries.user.searchsorted(entries.user[::_ENTRIES_PER_BLOCK]))[1:]
    blocks = zip(
        np.split(entries.user, cuts), np.split(entries.item, cuts), strict=True
    )
    length = np.zeros(truth.num_users, np.int64)
    faults = Counter[str]()
    found = [_clean_block(*block, truth, length, faults) for block in blocks]
    item, hit_user, hit_place, hit_item = map(np.concatenate, zip(*found, strict=True))
    row = (np.cumsum(has_list) - 1)[hit_user]
    hits = np.flatnonzero(has_list), length[has_list], row, hit_place, hit_item
    full_length = np.minimum(k, truth.num_candidates.numpy())
    return CleanLists(
        Hits(*(torch.from_numpy(array).long() for array in hits)),
        item,
        {
            "scored_users": int(has_list.sum()),
            "missing_users": int((is_tested & ~has_list).sum()),
            "unknown_users": entries.unknown_users,
            "unknown_items": faults["unknown_items"],
            "unranked": entries.unranked,
            "repeats": faults["repeats"],
            "seen_items": faults["seen_items"],
            "short_lists": int((has_list & (length < full_length)).sum()),
        },
    )


def _clean_block(
    user: np.ndarray,
    item: np.ndarray,
    truth: GroundTruth,
    length: np.ndarray,
    faults: Counter[str],
) -> tuple[np.ndarray, ...]:
    """The kept items, and each hit's user, place and item. It adds to the lists'
    ``length`` and to ``faults``.
    """
    is_scored = truth.test_degree.numpy()[user] > 0
    user, item = user[is_scored], item[is_scored]
    is_known = item != UNKNOWN
    keys = np.where(is_known, pair_keys(user, item, truth.num_items), UNKNOWN)
    is_repeat = _repeats(keys) & is_known
    is_seen = is_among(keys, truth.seen_keys.numpy()) & ~is_repeat & truth.exclude_seen
    faults["unknown_items"] += int((~is_known).sum())
    faults["repeats"] += int(is_repeat.sum())
    faults["seen_items"] += int(is_seen.sum())

    is_kept = ~(is_repeat | is_seen)
    user, item = user[is_kept], item[is_kept]
    own_length = np.bincount(user, minlength=len(length))
    length += own_length
    is_hit = is_among(keys[is_kept], truth.keys.numpy())
    return item, user[is_hit], _places(own_length)[is_hit], item[is_hit]


def _places(length: np.ndarray) -> np.ndarray:
    """Each entry's place in its list, for lists that lie end to end."""
    return np.arange(length.sum()) - np.repeat(np.cumsum(length) - length, length)


def _repeats(keys: np.ndarray) -> np.ndarray:
    """Marks all but the first of equal keys. Only duplicated keys are hashed."""
    ordered = np.sort(keys)
    is_repeat = is_among(keys, ordered[1:][ordered[1:] == ordered[:-1]])
    is_repeat[is_repeat.copy()] = pd.Series(keys[is_repeat]).duplicated()
    return is_repeat
