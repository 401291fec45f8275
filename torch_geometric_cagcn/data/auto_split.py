"""Choosing a split by time where the times allow it."""

import logging

import numpy as np

from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.log_reading import log_of
from torch_geometric_cagcn.data.splitting import split_rows_by_time

logger = logging.getLogger(__name__)

FUTURE_SHARE = 0.1
_MIN_RETURNING_USERS = 50  # Or a quarter of all users, if that is fewer.
_MOSTLY = 0.95


def suitable_kind(
    train: Interactions,
    held_out: Interactions | None,
    num_val: float,
    test_size: float | None,
    repeats: bool,
) -> str:
    """By time where the times allow it, or the way that ``held_out`` was cut."""
    if train.time is None:
        return "random"
    log = log_of(train, True, repeats)
    if train.time.dtype.kind == "f" and np.isnan(train.time).mean() > 1 - _MOSTLY:
        return _at_random("many rows have no time")
    if log.time is None or log.start == log.now:
        return _at_random("all times are equal")
    if held_out is not None:
        if held_out.time is None or not np.isfinite(held_out.time).any():
            return _at_random("the held-out file has no times")
        kind = _evident_kind(log, log_of(held_out, True, False))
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
