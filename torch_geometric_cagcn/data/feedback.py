"""What the signals of a pair's rows come to: a like or not, and how strong a one."""

from typing import Protocol

import numpy as np
from torch import Tensor

from torch_geometric_cagcn.data.signals import Signals, last_places

_WEAKEST_LIKE, _UNRATED_LIKE = 0.2, 0.6


class Rows(Protocol):
    """What is needed here of a ``Log``."""

    @property
    def signals(self) -> Signals | None: ...
    @property
    def time(self) -> Tensor | None: ...
    @property
    def starts(self) -> np.ndarray: ...
    @property
    def count(self) -> Tensor: ...
    @property
    def is_disliked(self) -> np.ndarray: ...
    @property
    def grades(self) -> np.ndarray: ...


def pair_values(log: Rows) -> np.ndarray:
    """Each pair's latest rating, or the sum of its amounts; NaN if it has none."""
    assert log.signals is not None
    if log.signals.meaning.scale == "ratings" and log.time is not None:
        return log.signals.latest_values(log.starts)
    return log.signals.totals(log.starts)


def find_dislikes(log: Rows) -> np.ndarray:
    """The pairs with a low value, or with a refund of the whole."""
    signals = log.signals
    assert signals is not None
    is_disliked = np.zeros(len(log.starts), bool)
    if signals.value is not None:
        is_disliked |= pair_values(log) <= signals.meaning.neutral
    if signals.meaning.scale == "amounts" and log.time is not None:
        # A return may be of a purchase from before the log began.
        is_disliked &= signals.latest_values(log.starts) <= signals.meaning.neutral
    if signals.event is not None and signals.meaning.is_undoing.any():
        is_disliked |= _find_refunded(log, signals, signals.event)
    return is_disliked


def _find_refunded(log: Rows, signals: Signals, event: np.ndarray) -> np.ndarray:
    starts = log.starts
    is_refund = signals.meaning.is_undoing[event]
    is_purchase = signals.meaning.is_renewing[event]
    refund, purchase = last_places(is_refund, starts), last_places(is_purchase, starts)
    is_refunded = refund >= 0
    if log.time is not None:
        time = log.time.numpy()
        is_refunded &= (purchase < 0) | (time[purchase] <= time[refund])
    if signals.meaning.scale == "amounts":
        size = np.abs(signals.known_values)  # NaN, if a refund does not say how many.
        returned = np.add.reduceat(np.where(is_refund, size, 0), starts)
        largest = np.fmax.reduceat(np.where(is_purchase, size, 0), starts)
        is_refunded &= ~(returned < largest)
    return is_refunded


def find_liked_rows(log: Rows) -> np.ndarray:
    """Marks the rows of pairs that are not disliked, except returns and refunds."""
    signals = log.signals
    assert signals is not None
    is_liked = np.repeat(~log.is_disliked, log.count.numpy())
    if signals.meaning.scale == "amounts":
        is_liked &= ~(signals.known_values <= signals.meaning.neutral)
    if signals.event is not None:
        is_liked &= ~signals.meaning.is_undoing[signals.event]
    return is_liked


def grades(log: Rows) -> np.ndarray:
    signals = log.signals
    if signals is None:
        return np.ones(len(log.starts), np.float32)
    grade = np.where(log.is_disliked, -1, 1).astype(np.float32)
    if (meaning := signals.meaning).scale == "ratings":
        span = max(meaning.best - meaning.neutral, 1e-6)
        rated = (pair_values(log) - meaning.neutral) / span
        likes = np.where(np.isnan(rated), _UNRATED_LIKE, rated).clip(_WEAKEST_LIKE, 1)
        dislikes = np.where(rated <= 0, rated.clip(-1, -_WEAKEST_LIKE), grade)
        grade = np.where(log.is_disliked, dislikes, likes).astype(np.float32)
    return grade


def strengths(log: Rows) -> np.ndarray:
    """Of a log of likes: each pair's grade, or the logarithm of its amounts."""
    if log.signals is None or log.signals.meaning.scale != "amounts":
        return log.grades
    return np.log2(1 + np.nan_to_num(pair_values(log), nan=1).clip(min=1e-3))


def event_counts(log: Rows, kind: int) -> np.ndarray:
    """Each pair's rows of one kind."""
    assert log.signals is not None and log.signals.event is not None
    return np.add.reduceat(log.signals.event == kind, log.starts, dtype=np.float32)


def event_worths(log: Rows) -> np.ndarray | None:
    """For each kind, the share of its pairs that also have a target event.

    Without targets, the rarest kind with at least 0.5% of the rows takes their place.
    """
    if log.signals is None or log.signals.event is None:
        return None
    meaning, event = log.signals.meaning, log.signals.event
    is_goal = meaning.is_target
    if not meaning.targets:
        rows = np.bincount(event, minlength=len(is_goal))
        rarest = np.where(rows >= 0.005 * len(event), rows, np.inf).argmin()
        is_goal = np.arange(len(is_goal)) == rarest
    has_goal = last_places(is_goal[event], log.starts) >= 0
    worths = np.ones(len(is_goal), np.float32)
    for kind in np.flatnonzero(~is_goal):
        has_kind = event_counts(log, int(kind)) > 0
        worths[kind] = (has_goal[has_kind].sum() + 0.5) / (has_kind.sum() + 1)
    return worths.clip(min=0.01)
