"""Cutting a log into its validation fold and its test fold."""

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.labels import TEST, TRAIN, VAL, label_rows
from torch_geometric_cagcn.data.log import Log


def split(
    log: Log, kind: str, val: float, test: float, seed: int, repeats: bool = False
) -> tuple[Fold, Fold | None]:
    """The validation fold, and the test fold unless its share is 0.

    Pairs are cut by their first time. With ``repeats`` the rows are cut, so that a
    pair can be both seen and held out. With target events, only their rows are cut.
    """
    if log.meaning.targets:
        part = _labels_by_targets(log, kind, val, test, seed, repeats)
    else:
        part = _labels(log, kind, val, test, seed, repeats)
        if not repeats and kind != "random" and log.row_ptr is not None:
            part = _with_later_rows(log, part, by_user=kind != "time")
    is_train, is_val, is_test = (part.eq(int(label)) for label in (TRAIN, VAL, TEST))
    val_fold = Fold(log.where(is_train), log.where(is_val))
    if not test:
        return val_fold, None
    return val_fold, Fold(log.where(~is_test), log.where(is_test))


def split_rows_by_time(
    log: Log, source: Interactions, val: float, test: float
) -> tuple[Fold, Fold | None]:
    """As :func:`split` by time, but the shares are those of the rows of ``source``."""
    assert source.row_time is not None
    times = source.row_time[~np.isnan(source.row_time)]
    end_of_training = percentile(times, max(1 - test - val, 0))
    if not test:
        return _fold_at(log, end_of_training), None
    test_fold = _fold_at(log, percentile(times, 1 - test))
    return _fold_at(test_fold.past, end_of_training), test_fold


def latest_share(log: Log, share: float) -> Fold:
    """The fold whose future is that share of the rows."""
    assert log.time is not None
    return _fold_at(log, percentile(log.time.numpy(), 1 - share))


def percentile(times: np.ndarray, share: float) -> float:
    """The ``share`` quantile, rounded up to one of the times."""
    return float(np.quantile(times, round(share, 12), method="inverted_cdf"))


def _labels(
    log: Log, kind: str, val: float, test: float, seed: int, repeats: bool
) -> Tensor:
    """Each row's label."""
    users, time = log.pairs.row, log.time
    if repeats:
        users = log.per_row(users)
    elif time is not None:
        time = log.first_time
    if kind == "last":
        val, test = int(val > 0), int(test > 0)
    times = None if time is None else time.numpy()
    part = torch.from_numpy(label_rows(users.numpy(), times, kind, val, test, seed))
    return part if repeats else log.per_row(part)


def _labels_by_targets(
    log: Log, kind: str, val: float, test: float, seed: int, repeats: bool
) -> Tensor:
    is_target = log.is_target_row
    part = torch.full((log.num_rows,), int(TRAIN), dtype=torch.int8)
    own = _labels(log.where(is_target), kind, val, test, seed, repeats)
    part[is_target] = own.to(part)
    if kind != "random":
        return _with_later_rows(log, part, by_user=kind != "time")
    # Without an order, any other event of a pair may have followed from its target.
    of_pair = log.per_row(log.per_pair(part.float(), "max")).to(part)
    return part.where(is_target, of_pair)


def _fold_at(log: Log, time: float) -> Fold:
    """Rows at ``time`` itself belong to the past."""
    assert log.time is not None
    return Fold(log.where(log.time <= time), log.where(log.time > time))


def _with_later_rows(log: Log, part: Tensor, by_user: bool) -> Tensor:
    """Moves the rows that were not cut, such as those that repeat an early pair, to the
    part in whose time they fall.
    """
    if log.time is None:
        return part
    # A split of the whole log is handled as if all rows were those of user 0.
    users = log.per_row(log.pairs.row)
    owner = users if by_user else torch.zeros_like(users)
    moved = part.clone()
    for label in VAL, TEST:
        is_in = part == label
        start = log.time.new_full((log.size[0],), torch.inf)
        start.scatter_reduce_(0, owner[is_in], log.time[is_in], "amin")
        moved[log.time >= start[owner]] = int(label)
    return moved
