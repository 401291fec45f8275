"""From what the user gave to the folds of a job."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn import data
from torch_geometric_cagcn.data import Interactions, align
from torch_geometric_cagcn.data.far_times import is_few
from torch_geometric_cagcn.data.learned_rows import unlearned_test
from torch_geometric_cagcn.data.log import Log, rows_in_order
from torch_geometric_cagcn.data.pairs import is_among
from torch_geometric_cagcn.data.split_base import TEST, TRAIN, VAL, Pairs, Split
from torch_geometric_cagcn.errors import InputError, check_choice, check_number
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.recommender.auto_split import (
    FUTURE_SHARE,
    divide_rows_by_time,
    suitable_kind,
)
from torch_geometric_cagcn.recommender.folds import Fold, latest_share
from torch_geometric_cagcn.recommender.tuning.settings import Settings

SPLITS = ("auto", "random", "time", "last", "order")
_MANY_REPEATS = 0.1


@dataclass(frozen=True)
class Splits:
    """Under the published protocol, ``val`` is ``test``."""

    kind: str  # One of `SPLITS` but "auto"; "order" holds out each user's last share.
    val: Fold
    final: Log  # What the saved model learns.
    test: Fold | None = None
    left_out: Csr | None = None  # What a test file's lists hide, as served ones do.

    def further_folds(self, settings: Settings) -> Iterator[Fold]:
        """More folds like ``val``: other draws, or ever earlier cuts. Their ``origin``
        is in the past of ``val``.
        """
        known = self.final if self.test is None else self.test.past
        fold = replace(self.val, origin=None)
        while True:
            settings = replace(settings, seed=settings.seed + 1)
            if self.kind == "time":
                fold = latest_share(fold.past, settings.num_val)
            elif self.kind == "random":
                log = known.without_times(settings.repeats)
                fold = _divide(log, self.kind, settings, 0.0)[0]
            elif (fold.past.later_items > 0).any():
                fold = _divide(fold.past, self.kind, settings, 0.0)[0]
            else:
                return
            if not len(fold.scored_users(settings.repeats)):
                return
            yield fold.without_later_nodes() if self.val.origin else fold


def make_splits(
    train: Interactions,
    val: Interactions | None,
    test: Interactions | None,
    split: str,
    test_size: float | None,
    settings: Settings,
    keep_numbering: bool = False,
    as_in_version_1: bool = False,
) -> tuple[Splits, Interactions, Interactions]:
    """The folds, the ids that the model knows, and those of the test fold.

    Without ``keep_numbering``, the past of a split by time has no later user or item.
    Version 1 knew only each pair's first row, and cut baskets in two.
    """
    if as_in_version_1:
        train = replace(train, row_edge=None, row_time=None)
        val = val and replace(val, row_edge=None, row_time=None)
    check_choice("split", split, SPLITS)
    check_number("test_size", test_size or 0)
    if test is None and val is not None and test_size != 0:
        raise InputError("With 'val', pass 'test' too, or a 'test_size' of 0")
    if settings.protocol == "published":
        if test is None:
            raise InputError("The published protocol needs a test file; pass 'test'")
        if val is not None:
            warnings.warn(
                "The published protocol validates on the test data, so 'val' is unused",
                stacklevel=4,
            )
        train, test = align(train, test)
        learned = Log.read(train, settings.repeats, settings.repeats)
        future = unlearned_test(learned, test, settings.repeats)
        fold = Fold(Log.read(train, False, settings.repeats), future)
        return Splits("random", fold, fold.past, fold), train, train

    if val is not None:
        train, val = align(train, val)
    named, aligned = (train, None) if test is None else align(train, test)
    kind = split
    if split == "auto":
        held_out = (train, val) if val is not None else (named, aligned)
        kind = suitable_kind(*held_out, test_size, settings)
    elif split != "random" and val is None:
        _check_times(train)
    if test_size is None:
        test_size = FUTURE_SHARE if split == "auto" and kind == "time" else 0.2
    test_size = test_size if test is None else 0.0
    final = Log.read(train, split != "random", settings.repeats)
    log = final if kind != "random" else final.without_times(settings.repeats)

    held: Fold | None = None
    if val is not None:
        tuned, final = _given_validation(log, final, val, settings.repeats)
        kind = kind if tuned.past.time is not None else "random"
    elif kind == "time" and (split == "auto" or settings.repeats):
        tuned, held = divide_rows_by_time(train, log, settings.num_val, test_size)
    else:
        tuned, held = _divide(log, kind, settings, test_size, as_in_version_1)
    if kind == "time" and not (keep_numbering or as_in_version_1):
        tuned, held = tuned.without_later_nodes(), held and held.without_later_nodes()

    if aligned is not None:
        learned = final
        if split == "random" and val is None and settings.repeats:
            learned = Log.read(train, True, True)  # Times tell which rows it shares.
        held = Fold(final, unlearned_test(learned, aligned, settings.repeats))
    elif held is not None and not len(held.targets(settings.repeats).col):
        raise InputError(
            f"The interactions ({train.num_edges:,}) are too few to hold out a test "
            "slice, since each user keeps one to train on; add data, or pass a "
            "'test_size' of 0"
        )
    elif held is not None and held.origin is not None:
        users, items = (positions.numpy() for positions in held.origin)
        named = replace(train, user_ids=train.user_ids[users])
        named = replace(named, item_ids=train.item_ids[items])
    if not settings.repeats:
        _warn_of_repeats(train)
    return Splits(kind, tuned, final, held), train, named


def _divide(
    log: Log, kind: str, settings: Settings, test_size: float, cut_baskets: bool = False
) -> tuple[Fold, Fold | None]:
    """Cuts the pairs, or with repeats the rows, by that kind's PyG transform."""
    num_val, seed = settings.num_val, settings.seed
    if kind == "random":
        transform: Split = data.RandomUserSplit(num_val, test_size, seed)
    elif kind == "time":
        transform = data.TemporalSplit(num_val, test_size)
    elif kind == "order":
        transform = data.LeaveLastOutSplit(float(num_val), float(test_size), seed)
    else:
        transform = data.LeaveLastOutSplit(int(num_val > 0), int(test_size > 0), seed)
    keys, time = torch.from_numpy(log.keys), log.time
    if settings.repeats:
        keys = log.per_row(keys)
    elif time is not None:
        time = log.first_time
    if cut_baskets and time is not None and kind != "time":  # Ties fall at random.
        order = torch.from_numpy(np.random.default_rng(seed).permutation(len(time)))
        time = order[time[order].argsort(stable=True)].argsort().double()
    pairs = Pairs(keys.numpy(), None if time is None else time.numpy(), *log.size)
    part = torch.from_numpy(transform.divide(pairs)[1])
    if not settings.repeats:
        part = _with_later_repeats(log, log.per_row(part), by_user=kind != "time")
    is_train, is_val, is_test = (part.eq(int(label)) for label in (TRAIN, VAL, TEST))
    val = Fold(log.where(is_train), log.where(is_val))
    if not test_size:
        return val, None
    return val, Fold(log.where(~is_test), log.where(is_test))


def _with_later_repeats(log: Log, part: Tensor, by_user: bool) -> Tensor:
    """Moves the rows that repeat an early pair to the part in whose time they fall."""
    if log.time is None or log.row_ptr is None:
        return part
    owner = log.per_row(log.pairs.row) * by_user
    moved = part.clone()
    for label in VAL, TEST:
        is_in = part == label
        start = log.time.new_full((log.size[0],), torch.inf)
        start.scatter_reduce_(0, owner[is_in], log.time[is_in], "amin")
        moved[log.time >= start[owner]] = int(label)
    return moved


def _given_validation(
    log: Log, final: Log, val: Interactions, repeats: bool
) -> tuple[Fold, Log]:
    """The validation fold, and all rows together."""
    later = Log.read(val, final.time is not None, repeats)
    if final.is_row_order:  # Its rows follow those of the training file.
        (users, items), time = rows_in_order(val)
        time = final.times_for_new_rows(len(users), time)
        later = Log.of(users, items, final.size, time)
    if later.time is None:
        log, final = log.without_times(repeats), final.without_times(repeats)
    # The training file may hold the validation rows too.
    is_shared = torch.from_numpy(is_among(log.keys, later.keys))
    is_held_out = log.per_row(is_shared)
    if log.time is None or log.is_row_order:
        is_held_out = is_held_out & (not repeats)
    else:
        place = torch.from_numpy(later.keys.searchsorted(log.keys)) * is_shared
        is_held_out = is_held_out & (log.time >= log.per_row(later.first_time[place]))
    if is_held_out.all():
        raise InputError(
            "Every training row is in the validation data too; leave out 'val', or "
            "pass only a part of the rows"
        )
    return Fold(log.where(~is_held_out), later), Log.joined(final, later)


def _check_times(train: Interactions) -> None:
    if train.time is None:
        raise InputError(
            "A split by time needs times; name their column with 'time_column', or "
            "split at random"
        )
    missing = np.isnan(train.time).sum()
    if not is_few(missing, train.num_edges):
        raise InputError(
            f"{missing:,} interactions have no time; remove them, or split at random"
        )


def _warn_of_repeats(train: Interactions) -> None:
    if train.count is None:
        return
    rows = int(train.count.sum())
    if (share := 1 - train.num_edges / rows) >= _MANY_REPEATS:
        warnings.warn(
            f"{share:.0%} of the rows repeat a user's earlier item, and such items are "
            "never recommended or scored; pass 'repeats' if they should be",
            stacklevel=4,
        )
