"""Keeping a model's training rows out of its test."""

import warnings

import numpy as np

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.time_span import TimeSpan
from torch_geometric_cagcn.errors import InputError

_ADVICE = "test on rows that the model has not learned, such as a day before its update"
_ENOUGH_ROWS = 30


class NothingToScoreError(InputError):
    """The rows are new, but none is a target. A nightly job can carry on."""


def unlearned_test(learned: Log, test: Interactions, repeats: bool) -> Log:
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


def without_learned_rows(learned: Interactions, test: Interactions) -> Interactions:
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
        warnings.warn(
            f"{is_learned.sum():,} of the {len(users):,} test rows are in the training "
            "data too, with the same time, and are not scored",
            stacklevel=5,
        )
    return is_learned


def _report_known_pairs(is_known: np.ndarray, are_later: bool) -> None:
    if is_known.all():
        error = NothingToScoreError if are_later else InputError
        raise error(f"Every test pair is in the training data too; {_ADVICE}")
    if is_known.any():
        warnings.warn(
            f"{is_known.sum():,} of the {len(is_known):,} test pairs are in the "
            f"training data too, and are not scored; pass {argument('repeats')} to "
            "score those that a user came back to",
            stacklevel=5,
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
