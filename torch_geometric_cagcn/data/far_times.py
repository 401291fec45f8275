"""Telling mistaken times, such as the year 9999, from a log's pauses and slow start."""

import time as clock

import numpy as np

YEAR = 365 * 86_400
EPOCH_SECONDS = 6e8, 2.5e9  # 1989 to 2049.
MIN_RESUMED_ROWS = 10


def is_few(count: int, total: int) -> bool:
    """Whether so many faulty cells are slips, rather than how the data is written."""
    return count <= max(3, total / 20) and 2 * count <= total


def find_far_times(time: np.ndarray, are_dates: bool) -> np.ndarray:
    """Which times cannot belong to the same log as the others."""
    known = np.sort(time[~np.isnan(time)])
    if len(known) < 2:
        return np.zeros(len(time), bool)
    middle = known[(len(known) - 1) // 2]
    year, latest = _calendar(middle, are_dates)
    if year is None:
        low, high = np.quantile(known, [0.05, 0.95], method="nearest")
        pause = 10 * (high - low) or np.inf
    else:
        pause = 0.98 * year
        known = _without_other_units(known, middle, pause, latest)
    # Stretches of the log, last first, each after a long pause.
    for start in np.flatnonzero(np.diff(known) > pause)[::-1] + 1:
        if not _is_stray(known[:start], known[start:]):
            break
        known = known[:start]
    return (time < known[0]) | (time > known[-1])


def _calendar(typical: float, are_dates: bool) -> tuple[float | None, float]:
    """The length of a year in the times' unit, and the time a year from now."""
    next_year = clock.time() + YEAR
    if are_dates:
        return YEAR, next_year
    for unit in 1, 1e3, 1e6, 1e9:
        if EPOCH_SECONDS[0] < typical / unit < EPOCH_SECONDS[1]:
            return YEAR * unit, next_year * unit
    for year in 1e2, 1e4, 1e8, 1e10:  # As 202405, 20240508, and with a clock.
        if 1970 < typical / year < 2100:
            return 1.5 * year, (1971 + next_year / YEAR) * year
    return None, np.inf


def _without_other_units(
    known: np.ndarray, middle: float, pause: float, latest: float
) -> np.ndarray:
    """Cuts off what leaps into the future, or lies at a fraction of the others."""
    leaps = np.flatnonzero((np.diff(known) > pause) & (known[1:] > latest))
    if len(leaps) and known[0] <= latest:
        known = known[: leaps[0] + 1]
    tiny, small = np.searchsorted(known, [middle / 50, middle / 4])
    if EPOCH_SECONDS[0] < middle <= known[-1] and tiny == small:
        known = known[tiny:]
    return known


def _is_stray(before: np.ndarray, after: np.ndarray) -> bool:
    """A log that resumes after a pause has many rows, or rows at about its old pace."""
    if not is_few(len(after), len(before) + len(after)) or len(before) < 9 * len(after):
        return False
    span = before[-1] - before[0]
    step = span / max(np.count_nonzero(np.diff(before)), 1)
    if after[0] - before[-1] < 10 * step:
        return False
    if len(after) < MIN_RESUMED_ROWS or after[0] == after[-1]:
        return True
    return bool((after[-1] - after[0]) / len(after) > 15 * span / len(before))
