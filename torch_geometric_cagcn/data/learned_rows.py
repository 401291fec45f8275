"""Keeping what a model has learned out of its test."""

import warnings
from dataclasses import replace

import numpy as np

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import Interactions, extend_ids, from_rows
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.log_reading import log_of, rows_in_order
from torch_geometric_cagcn.data.pairs import pair_keys
from torch_geometric_cagcn.data.time_span import TimeSpan
from torch_geometric_cagcn.data.understanding import understood
from torch_geometric_cagcn.errors import InputError

_CURE = "test on rows that the model has not learned, such as a day before its update"
_ENOUGH_ROWS = 30


class NothingToScoreError(InputError):
    """The rows are new, but none is a target. To a nightly job that is a quiet day."""


def unlearned_test(learned: Log, test: Interactions, repeats: bool) -> Log:
    """The pairs of ``test`` to score on. Its ids begin with those of ``learned``."""
    size = (test.num_users, test.num_items)
    test = understood(test, learned.meaning, True)
    if repeats:
        (users, items), time = rows_in_order(test)
        is_new = ~_find_learned(learned.widened(*size), users, items, time)
        signals = test.signals and test.signals.take(is_new)
        future = Log.of(users[is_new], items[is_new], size, None, signals)
        future = future.without_repeats()
    else:
        future = log_of(test, test.signals is not None, False).without_times(False)
    if not future.wanted.num_rows:
        raise NothingToScoreError(
            "No test row is a like that the model is to predict, since it reads "
            + learned.meaning.describe()
        )
    if not repeats:  # Then no seen pair is a target.
        seen = Log(learned.seen).widened(*size)
        is_later = False
        if test.time is not None and learned.time is not None:
            is_later = not learned.is_row_order and bool(
                (test.time > learned.now).all()
            )
        _report_known_pairs(seen.holds(*future.wanted.edge_index.numpy()), is_later)
    return future


def without_learned_rows(learned: Interactions, test: Interactions) -> Interactions:
    """Where repeats count, a test pair may be a learned pair, but not a learned row."""
    user_ids, as_user = extend_ids(learned.user_ids, test.user_ids)
    item_ids, as_item = extend_ids(learned.item_ids, test.item_ids)
    log = log_of(learned, True, True).widened(len(user_ids), len(item_ids))
    (users, items), time = rows_in_order(test)
    is_new = ~_find_learned(log, as_user[users], as_item[items], time)
    if time is None or is_new.all():
        return test
    keys = pair_keys(users[is_new], items[is_new], test.num_items)
    rest = from_rows(test.user_ids, test.item_ids, keys, time[is_new])
    return replace(rest, summary=test.summary)


def _find_learned(
    learned: Log, users: np.ndarray, items: np.ndarray, time: np.ndarray | None
) -> np.ndarray:
    """Marks the rows that the log has at the same time. Refuses a test that has no
    others, or whose others seem to be learned too.
    """
    is_known = learned.holds(users, items)
    is_learned = np.zeros(len(users), bool)
    is_later = np.zeros(len(users), bool)
    if time is not None and learned.time is not None and not learned.is_row_order:
        time = np.where(TimeSpan(learned).is_other_unit(time), np.nan, time)
        is_learned = learned.holds(users, items, time)
        pair = learned.find(users[is_known], items[is_known])
        is_later[is_known] = time[is_known] > learned.last_time.numpy()[pair]
    if is_learned.all():
        raise InputError(f"Every test row is in the training data too; {_CURE}")
    _check_doubtful((is_known & ~is_later)[~is_learned], learned)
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
        raise error(f"Every test pair is in the training data too; {_CURE}")
    if is_known.any():
        warnings.warn(
            f"{is_known.sum():,} of the {len(is_known):,} test pairs are in the "
            f"training data too, and are not scored; pass {argument('repeats')} to "
            "score those that a user came back to",
            stacklevel=5,
        )


def _check_doubtful(is_doubtful: np.ndarray, learned: Log) -> None:
    """Refuses a test with more known pairs than repeats can explain.

    ``is_doubtful`` marks the rows whose times do not tell a repeat from a learned row.
    """
    limit = 0.9
    if len(is_doubtful) < _ENOUGH_ROWS:
        limit = 1.0
    elif learned.row_ptr is not None:
        # Good and Turing's estimate of how often a further row is a new pair.
        new_share = int((learned.count == 1).sum()) / learned.num_rows
        limit = 1 - new_share * 2 / 3
    if is_doubtful.mean() >= limit:
        raise InputError(
            f"{is_doubtful.mean():.0%} of the test rows have a pair that the model has "
            "learned, and no later time. That is too many for repeats; "
            f"{_CURE}, or give the times of both"
        )
