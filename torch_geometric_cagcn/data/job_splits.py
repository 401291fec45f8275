"""Choosing the split of a fit, and keeping its training rows out of its test."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.feedback import Meaning
from torch_geometric_cagcn.data.fold import (
    KINDS,
    Fold,
    latest_share,
    split_log,
    split_rows_by_time,
)
from torch_geometric_cagcn.data.interactions import Interactions, align
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.pairs import is_among, sort_order
from torch_geometric_cagcn.data.times import TimeSpan, is_few
from torch_geometric_cagcn.errors import InputError, check_choice, check_number, warn
from torch_geometric_cagcn.ops.csr import Csr

logger = logging.getLogger(__name__)

SPLITS = ("auto", *KINDS)
_MANY_REPEATS = 0.1
COLD_SHARE = 0.1
FUTURE_SHARE = 0.1
_MIN_RETURNING_USERS = 50  # Or a quarter of all users, if that is fewer.
_NEARLY_ALL = 0.95
_ADVICE = "test on rows that the model has not learned, such as a day before its update"
_ENOUGH_ROWS = 30


@dataclass(frozen=True)
class Splits:
    """Under the published protocol, ``val`` is ``test``."""

    kind: str  # One of `KINDS`.
    val: Fold
    final: Log  # What the saved model learns.
    test: Fold | None = None
    repeats: bool = False
    left_out: Csr | None = None  # What a test file's lists hide, as served ones do.
    has_cold_items: bool = False  # Whether a ranker's folds simulate cold items.

    @property
    def known(self) -> Log:
        """What the tested model learns."""
        return self.final if self.test is None else self.test.past

    @property
    def test_is_slice(self) -> bool:
        """Whether the test rows were cut from the training data, and so are learned
        at the end.
        """
        return self.final is not self.known

    def extra_folds(self, share: float, seed: int) -> Iterator[Fold]:
        """More folds like ``val``: other draws with the seeds after ``seed``, or ever
        earlier cuts. Their ``origin`` is in the past of ``val``.
        """
        log = self.known if self.kind == "random" else self.val.past
        for next_seed in itertools.count(seed + 1):
            fold = self._cut(log, share, next_seed)
            if fold is None:
                return
            renumbered = fold if self.val.origin is None else fold.without_later_nodes()
            if self.has_cold_items:
                renumbered = renumbered.with_cold_items(COLD_SHARE, next_seed)
            yield renumbered
            if self.kind != "random":
                log = fold.past

    def cold_weight(self) -> float | None:
        """The odds that a validation target is cold, over those that a ranker is shown.

        Only a split by time can show the demand for items that are new.
        """
        if self.kind != "time":
            return None
        fold = self.val
        targets = fold.targets(self.repeats).select(fold.scored_users(self.repeats))[0]
        is_warm = fold.past.widened(*fold.future.size).popularity()[targets.col] > 0
        odds = (int((~is_warm).sum()) + 1) / (int(is_warm.sum()) + 1)
        return min(odds * (1 - COLD_SHARE) / COLD_SHARE, 1.0)

    def with_cold_items(self, seed: int) -> "Splits":
        val = self.val.with_cold_items(COLD_SHARE, seed)
        return replace(self, val=val, has_cold_items=True)

    def _cut(self, log: Log, share: float, seed: int) -> Fold | None:
        if self.kind == "random":
            log = log.without_times(self.repeats)
        if self.kind == "time":
            fold = latest_share(log, share)
        elif self.kind == "random" or (log.later_items > 0).any():
            fold, _ = split_log(log, self.kind, share, 0.0, seed, self.repeats)
        else:  # No user has a second basket.
            return None
        return fold if len(fold.scored_users(self.repeats)) else None


def make_splits(
    train: Interactions,
    val: Interactions | None = None,
    test: Interactions | None = None,
    split: str = "auto",
    test_size: float | None = None,
    *,
    num_val: float = 0.1,
    seed: int = 0,
    repeats: bool = False,
    protocol: str = "clean",
    keep_numbering: bool = False,
) -> tuple[Splits, Interactions, Interactions]:
    """The folds, the ids that the model knows, and those of the test fold.

    Without ``keep_numbering``, the past of a split by time has no later user or item.
    """
    check_choice("split", split, SPLITS)
    check_number("test_size", test_size or 0)
    if test is None and val is not None and test_size != 0:
        raise InputError(
            f"With {argument('val')}, pass {argument('test')} too, or a "
            f"{argument('test_size')} of 0"
        )
    meaning = Meaning.of(train)
    if protocol == "published":
        return _published_splits(train, val, test, meaning, repeats)
    if split == "last" and train.row_time is None:
        logger.warning("There are no times, so each user's rows count in their order")
        train = _in_order_from_end(train)
    if val is not None:
        train, val = align(train, val)
    tested_ids = train
    if test is not None:
        tested_ids, test = align(train, test)
    kind, final = split, Log.from_rows(train, meaning, split != "random", repeats)
    if split == "auto":
        held_out = test if val is None else val
        kind = _choose_kind(train, final, held_out, num_val, test_size, repeats)
    elif split != "random" and val is None:
        _check_times(train)
    if test is not None:
        test_size = 0.0
    elif test_size is None:
        test_size = FUTURE_SHARE if split == "auto" and kind == "time" else 0.2
    log = final.without_times(repeats) if kind == "random" else final

    test_fold: Fold | None = None
    if val is not None:
        val_fold, final = _given_validation(log, final, val, repeats)
        if val_fold.past.time is None:
            kind = "random"
    elif kind == "time" and (split == "auto" or repeats):
        val_fold, test_fold = split_rows_by_time(log, train, num_val, test_size)
    else:
        val_fold, test_fold = split_log(log, kind, num_val, test_size, seed, repeats)
    if kind == "time" and not keep_numbering:
        val_fold = val_fold.without_later_nodes()
        if test_fold is not None:
            test_fold = test_fold.without_later_nodes()

    if test is not None:
        learned = final
        if split == "random" and val is None and repeats:
            learned = Log.from_rows(train, meaning)  # Times identify the shared rows.
        test_fold = Fold(final, held_out_log(learned, test, repeats))
    elif test_fold is not None and not len(test_fold.targets(repeats).col):
        raise InputError(
            f"The interactions ({train.num_edges:,}) are too few to hold out a test "
            "slice, since each user keeps one to train on; add data, or pass a "
            f"{argument('test_size')} of 0"
        )
    elif test_fold is not None and test_fold.origin is not None:
        users, items = (positions.numpy() for positions in test_fold.origin)
        tested_ids = train.replace(
            user_ids=train.user_ids[users], item_ids=train.item_ids[items]
        )
    if not repeats:
        _warn_of_repeats(train)
    return Splits(kind, val_fold, final, test_fold, repeats), train, tested_ids


def _choose_kind(
    train: Interactions,
    log: Log,
    held_out: Interactions | None,
    num_val: float,
    test_size: float | None,
    repeats: bool,
) -> str:
    """By time where the times allow it, or the way that ``held_out`` was cut."""
    if train.row_time is None:
        return "random"
    if np.isnan(train.row_time).mean() > 1 - _NEARLY_ALL:
        return _at_random("many rows have no time")
    if log.time is None or log.start == log.now:
        return _at_random("all times are equal")
    if held_out is not None:
        if held_out.row_time is None or not np.isfinite(held_out.row_time).any():
            return _at_random("the held-out file has no times")
        kind = _infer_kind(log.widened(*held_out.size), Log.from_rows(held_out))
        if kind == "random":
            return _at_random("the held-out rows are not later than the others")
        if kind != "time":
            return kind
        test_size = 0.0
    elif test_size is None:
        test_size = FUTURE_SHARE
    if num_val + test_size >= 1:
        return "random"  # The random split then reports the bad shares.
    folds = split_rows_by_time(log, train, num_val, test_size)
    needed = max(min(_MIN_RETURNING_USERS, train.num_users // 4), 1)
    for fold, share in zip(folds, (num_val, test_size), strict=True):
        if fold is None or not share:
            continue
        count = len(fold.scored_users(repeats))
        if count >= needed:
            continue
        # Other events help to predict a target only if their order is kept.
        if held_out is not None or log.meaning.targets:
            return "order"
        return _at_random(f"only {count} users of the latest rows had come before")
    return "time"


def _infer_kind(log: Log, held_out: Log) -> str:
    """The kind of split that gave these two sets."""
    time, users = held_out.last_time, held_out.pairs.row
    if (time >= log.now).float().mean() >= _NEARLY_ALL:
        return "time"
    is_known = log.pairs.degree[users] > 0
    is_later = (time >= log.user_last_time[users])[is_known]
    if is_later.float().mean() < _NEARLY_ALL:
        return "random"
    is_last = (time == held_out.user_last_time[users]).float().mean() >= _NEARLY_ALL
    return "last" if is_last else "order"


def _at_random(reason: str) -> str:
    logger.warning("Splitting at random, and not by time: %s", reason)
    return "random"


def _check_times(rows: Interactions) -> None:
    """Allows a few rows without a time, which count as the oldest."""
    if rows.row_time is None:
        raise InputError(
            "A split by time needs times; name their column with "
            f"{argument('time_column')}, or split at random"
        )
    if not is_few(missing := np.isnan(rows.row_time).sum(), rows.num_rows):
        raise InputError(
            f"{missing:,} interactions have no time; remove them, or split at random"
        )


def _in_order_from_end(rows: Interactions) -> Interactions:
    """A row's time becomes its place among its user's, of which the last has 0."""
    order = sort_order(rows.user)
    last_place = np.bincount(rows.user).cumsum() - 1  # Of each user, in that order.
    time = np.empty(rows.num_rows)
    time[order] = np.arange(rows.num_rows) - last_place[rows.user[order]]
    return rows.replace(time=time, is_row_order=True)


def _published_splits(
    train: Interactions,
    val: Interactions | None,
    test: Interactions | None,
    meaning: Meaning,
    repeats: bool,
) -> tuple[Splits, Interactions, Interactions]:
    if test is None:
        raise InputError(
            f"The published protocol needs a test file; pass {argument('test')}"
        )
    if val is not None:
        warn(
            f"The published protocol validates on the test data, so {argument('val')} "
            "is unused"
        )
    train, test = align(train, test)
    future = held_out_log(
        Log.from_rows(train, meaning, repeats, repeats), test, repeats
    )
    fold = Fold(Log.from_rows(train, meaning, False, repeats), future)
    return Splits("random", fold, fold.past, fold, repeats), train, train


def _given_validation(
    log: Log, final: Log, val: Interactions, repeats: bool
) -> tuple[Fold, Log]:
    """The validation fold, and all rows together."""
    if final.is_row_order:  # Its rows follow those of the training file.
        val = val.replace(time=final.times_for(val.num_rows, val.row_time))
    later = Log.from_rows(
        val, final.meaning, final.time is not None, repeats, is_held_out=True
    )
    if later.time is None:
        log, final = log.without_times(repeats), final.without_times(repeats)
    # The training file may hold the validation rows too.
    is_shared = torch.from_numpy(is_among(log.keys, later.keys))
    is_held_out = log.per_row(is_shared)
    if log.time is not None and not log.is_row_order:
        place = torch.from_numpy(later.keys.searchsorted(log.keys))
        place[~is_shared] = 0  # Any valid position, since these rows stay anyway.
        is_held_out = is_held_out & (log.time >= log.per_row(later.first_time[place]))
    elif repeats:  # Without times, a shared pair counts as a repeat.
        is_held_out = torch.zeros_like(is_held_out)
    else:
        is_held_out = is_held_out & log.is_target_row
    if is_held_out.all():
        raise InputError(
            "Every training row is in the validation data too; leave out "
            f"{argument('val')}, or pass only a part of the rows"
        )
    return Fold(log.where(~is_held_out), later), final.joined(later)


def _warn_of_repeats(train: Interactions) -> None:
    share = 1 - train.num_edges / train.num_rows
    if share >= _MANY_REPEATS and len(train.event_kinds) <= 1:
        warn(
            f"{share:.0%} of the rows repeat a user's earlier item, and such items "
            f"are never recommended or scored; pass {argument('repeats')} if they "
            "should be"
        )


class NothingToScoreError(InputError):
    """The rows are new, but none is a target. A nightly job can carry on."""


def held_out_log(learned: Log, test: Interactions, repeats: bool) -> Log:
    """The pairs of ``test`` to score on. Its ids begin with those of ``learned``."""
    if repeats:
        test = test.take(~_find_learned(learned, test))
    is_timed = bool(learned.meaning.columns)  # Then a pair's latest row may decide.
    future = Log.from_rows(test, learned.meaning, is_timed, False, is_held_out=True)
    future = future.without_times(repeats=False)
    if not future.wanted.num_rows:
        raise NothingToScoreError(
            "No test row is a like that the model is to predict, since it reads "
            + learned.meaning.describe()
        )
    if not repeats:  # Then no seen pair is a target.
        seen, time = Log(learned.seen).widened(*test.size), test.row_time
        is_later = False
        if time is not None and learned.time is not None:
            is_later = not learned.is_row_order and bool((time > learned.now).all())
        _report_known_pairs(seen.holds(*future.wanted.edge_index.numpy()), is_later)
    return future


def without_training_rows(learned: Interactions, test: Interactions) -> Interactions:
    """Where repeats count, a test pair may be a learned pair, but not a learned row."""
    aligned = test.in_ids(learned.user_ids, learned.item_ids)
    return test.take(~_find_learned(Log.from_rows(learned), aligned))


def _find_learned(learned: Log, test: Interactions) -> np.ndarray:
    """Marks the rows that the log has at the same time. Refuses a test that has no
    others, or whose others seem to be learned too.
    """
    learned, users, items = learned.widened(*test.size), test.user, test.item
    time = None if test.is_row_order else test.row_time
    is_known = learned.holds(users, items)
    is_learned = np.zeros(len(users), bool)
    is_later = np.zeros(len(users), bool)
    if time is not None and learned.time is not None and not learned.is_row_order:
        time = np.where(TimeSpan(learned).is_other_unit(time), np.nan, time)
        is_learned = learned.holds(users, items, time)
        pair = learned.find(users[is_known], items[is_known])
        is_later[is_known] = time[is_known] > learned.last_time.numpy()[pair]
    if is_learned.all():
        raise InputError(f"Every test row is in the training data too; {_ADVICE}")
    _check_overlap((is_known & ~is_later)[~is_learned], learned)
    if is_learned.any():
        warn(
            f"{is_learned.sum():,} of the {len(users):,} test rows are in the training "
            "data too, with the same time, and are not scored"
        )
    return is_learned


def _report_known_pairs(is_known: np.ndarray, are_later: bool) -> None:
    if is_known.all():
        error = NothingToScoreError if are_later else InputError
        raise error(f"Every test pair is in the training data too; {_ADVICE}")
    if is_known.any():
        warn(
            f"{is_known.sum():,} of the {len(is_known):,} test pairs are in the "
            f"training data too, and are not scored; pass {argument('repeats')} to "
            "score those that a user came back to"
        )


def _check_overlap(is_ambiguous: np.ndarray, learned: Log) -> None:
    """Refuses a test with more known pairs than repeats can explain.

    ``is_ambiguous`` marks the rows that, by their times, can be repeats or learned.
    """
    limit = 0.9
    if len(is_ambiguous) < _ENOUGH_ROWS:
        limit = 1.0
    elif learned.row_ptr is not None:
        # Good and Turing's estimate of how often a further row is a new pair.
        new_share = int((learned.count == 1).sum()) / learned.num_rows
        limit = 1 - new_share * 2 / 3
    if is_ambiguous.mean() >= limit:
        raise InputError(
            f"{is_ambiguous.mean():.0%} of the test rows have a pair that the model "
            "has learned, and no later time. That is too many for repeats; "
            f"{_ADVICE}, or give the times of both"
        )
