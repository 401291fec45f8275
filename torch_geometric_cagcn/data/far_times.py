"""Finding outlying times, such as the year 9999, while allowing for pauses."""

import time as clock

import numpy as np

from torch_geometric_cagcn.errors import InputError

YEAR = 365 * 86_400
EPOCH_SECONDS = 6e8, 2.5e9  # 1989 to 2049.
_MIN_RESUMED_ROWS = 10


def is_few(count: int | np.integer, total: int | np.integer) -> bool:
    """Whether this many bad cells are isolated errors, rather than systematic ones."""
    return bool(count <= max(3, total / 20) and 2 * count <= total)


def next_year() -> float:
    """The time a year from now, beyond any real row even if its clock is off."""
    return clock.time() + YEAR


def units_per_second(time: float) -> float | None:
    """If ``time`` counts from 1970: 1 for seconds, 1,000 for milliseconds, ..."""
    for units in 1, 1e3, 1e6, 1e9:
        if EPOCH_SECONDS[0] < time / units < EPOCH_SECONDS[1]:
            return units
    return None


def check_few(time: np.ndarray, is_far: np.ndarray, problem: str) -> None:
    """Raises if the outliers are many. A zero means "unknown", and is not counted."""
    count, total = np.count_nonzero(time[is_far]), np.count_nonzero(~np.isnan(time))
    if not is_few(count, total):
        raise InputError(
            f"{problem}, as are {count:,} of {total:,} times. They are in another "
            "unit, such as milliseconds beside seconds, or misdated; write all times "
            "in one unit, and leave unknown ones empty"
        )


def find_outliers(time: np.ndarray, are_dates: bool) -> np.ndarray:
    """Marks the times that cannot belong to the same log as the others."""
    known = time[np.isfinite(time)]
    known.sort()
    if len(known) < 2:
        return np.isinf(time)
    middle = known[(len(known) - 1) // 2]
    year, latest = _calendar(middle, are_dates)
    if year is None:
        usual = known[: known.searchsorted(latest)]
        low, high = usual[len(usual) // 20], usual[-1 - len(usual) // 20]
        pause = 10 * (high - low) if high > low else np.inf
    else:
        pause = 0.98 * year
    starts = np.flatnonzero(np.diff(known) > pause) + 1  # Each after a long pause.
    first, end = _in_one_unit(known, starts, latest)
    for start in starts[(first < starts) & (starts < end)][::-1]:
        if not _is_stray(known[first:start], known[start:end]):
            break
        end = start
    return (time < known[first]) | (time > known[end - 1])


def _calendar(typical: float, are_dates: bool) -> tuple[float | None, float]:
    """The length of a year in the times' unit, and the time a year from now."""
    latest = next_year()
    if are_dates:
        return YEAR, latest
    if units := units_per_second(typical):
        return YEAR * units, latest * units
    for year in 1e2, 1e4, 1e8, 1e10:  # As 202405, 20240508, and with a clock.
        if 1970 < typical / year < 2100:
            return 1.5 * year, (1971 + latest / YEAR) * year
    # No calendar. Among small counters of steps or days, a Unix time is a mistake.
    return None, EPOCH_SECONDS[0] if typical < 1e6 else np.inf


def _in_one_unit(
    known: np.ndarray, starts: np.ndarray, latest: float
) -> tuple[int, int]:
    """The start and end in ``known`` of the times that share a unit.

    It leaves out those that jump past ``latest``, and those far smaller than the rest.
    """
    usual_steps = (known[starts - 1] - known[0]) / starts
    is_jump = known[starts] - known[starts - 1] > 10 * usual_steps
    jumps = starts[is_jump & (known[starts] > latest) & (known[0] <= latest)]
    end = int(jumps[0]) if len(jumps) else len(known)
    middle = known[(end - 1) // 2]
    tiny, small = known.searchsorted([middle / 50, middle / 4])
    if middle > EPOCH_SECONDS[0] and tiny == small:
        return int(tiny), end
    return 0, end


def _is_stray(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the times ``after`` a pause are errors. A log that really resumes has
    many rows, or rows at about its old rate.
    """
    total = len(before) + len(after)
    if not is_few(len(after), total) or len(after) > total / 10:
        return False
    span = before[-1] - before[0]
    step = span / max(np.count_nonzero(np.diff(before)), 1)
    if after[0] - before[-1] < 10 * step:
        return False
    if len(after) < _MIN_RESUMED_ROWS or after[0] == after[-1]:
        return True
    return bool((after[-1] - after[0]) / len(after) > 15 * span / len(before))
