"""Choosing a split by time where the times allow it."""

import logging

import numpy as np

from torch_geometric_cagcn.data import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.recommender.folds import Fold, fold_at, percentile
from torch_geometric_cagcn.recommender.tuning.settings import Settings

logger = logging.getLogger(__name__)

FUTURE_SHARE = 0.1
_MIN_RETURNING_USERS = 50  # Or a quarter of all users, if that is fewer.
_MOSTLY = 0.95


def suitable_kind(
    train: Interactions,
    held_out: Interactions | None,
    test_size: float | None,
    settings: Settings,
) -> str:
    """By time where the times allow it, or the way that ``held_out`` was cut."""
    if train.time is None:
        return "random"
    log, kind = Log.read(train, True, settings.repeats), "time"
    if train.time.dtype.kind == "f" and np.isnan(train.time).mean() > 1 - _MOSTLY:
        return _at_random("many rows have no time")
    if log.time is None or log.start == log.now:
        return _at_random("all times are equal")
    if held_out is not None:
        if held_out.time is None or not np.isfinite(held_out.time).any():
            return _at_random("the held-out file has no times")
        kind, test_size = _evident_kind(log, Log.read(held_out, True, False)), 0.0
        if kind == "random":
            return _at_random("the held-out rows are not later than the others")
    if kind != "time":
        return kind
    test_size = FUTURE_SHARE if test_size is None else test_size
    if settings.num_val + test_size >= 1:
        return "random"  # Which refuses such shares.
    folds = divide_rows_by_time(train, log, settings.num_val, test_size)
    needed = max(min(_MIN_RETURNING_USERS, train.num_users // 4), 1)
    for fold, share in zip(folds, (settings.num_val, test_size), strict=True):
        if fold and share and (n := len(fold.scored_users(settings.repeats))) < needed:
            if held_out is not None:
                return "order"
            return _at_random(f"only {n} users of the latest rows had come before")
    return "time"


def _evident_kind(log: Log, held_out: Log) -> str:
    time, users = held_out.last_time, held_out.pairs.row
    if (time >= log.now).float().mean() >= _MOSTLY:
        return "time"
    is_known = log.pairs.degree[users] > 0
    is_later = (time >= log.user_last_time[users])[is_known]
    if is_later.float().mean() < _MOSTLY:
        return "random"
    is_last = (time == held_out.user_last_time[users]).float().mean() >= _MOSTLY
    return "last" if is_last else "order"


def _at_random(reason: str) -> str:
    logger.warning("Splitting at random, and not by time: %s", reason)
    return "random"


def divide_rows_by_time(
    source: Interactions, log: Log, num_val: float, test_size: float
) -> tuple[Fold, Fold | None]:
    times = source.time if source.row_time is None else source.row_time
    assert times is not None
    times = times[times == times]
    test = fold_at(log, percentile(times, 1 - test_size)) if test_size else None
    end = percentile(times, max(1 - test_size - num_val, 0))
    return fold_at(test.past if test else log, end), test
