"""Finding outlying times, such as the year 9999, in a log and in later rows.

A model's last time counts as "now", so one far ahead would make all others look old.
"""

import time as clock
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from torch_geometric_cagcn.arguments import argument_with
from torch_geometric_cagcn.data.profile import (
    EMPTY_PROFILE,
    UNITS_PER_SECOND,
    ReadingProfile,
)
from torch_geometric_cagcn.errors import InputError, warn

if TYPE_CHECKING:  # The readers need no torch.
    from torch_geometric_cagcn.data.log import Log

_DAY = 86_400
_YEAR = 365 * _DAY
EPOCH_SECONDS = 6e8, 2.5e9  # 1989 to 2049.
_MIN_RESUMED_ROWS = 10
_USUAL_DAYS = 7
_LONGEST_PAUSE_DAYS = 360  # Under a year, so that a wrong year is not a pause.
_LARGE_CLOCK = 1e6
_RECENT_TIMES = 10_000


def is_few(count: int | np.integer, total: int | np.integer) -> bool:
    """Whether this many bad cells are isolated errors, rather than systematic ones."""
    return bool(count <= max(3, total / 20) and 2 * count <= total)


def next_year() -> float:
    """The time a year from now, beyond any real row even if its clock is off."""
    return clock.time() + _YEAR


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
        return _YEAR, latest
    if units := units_per_second(typical):
        return _YEAR * units, latest * units
    for year in 1e2, 1e4, 1e8, 1e10:  # As 202405, 20240508, and with a clock.
        if 1970 < typical / year < 2100:
            return 1.5 * year, (1971 + latest / _YEAR) * year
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


@dataclass(frozen=True, eq=False)
class TimeSpan:
    """The times of a ``log``. ``profile`` gives their unit."""

    log: "Log"
    profile: ReadingProfile = EMPTY_PROFILE

    def is_other_unit(self, time: np.ndarray) -> np.ndarray:
        """Marks times such as milliseconds, or ``20240508``, among seconds."""
        now, length = self.log.now, self.log.now - self._start
        if length == 0 and self._day is None:  # One number alone shows no unit.
            return np.isinf(time)
        is_off = np.isinf(time) | (time - now > max(1000 * length, abs(now) / 2))
        if self._start > max(_LARGE_CLOCK, length / 10):
            is_off |= time < self._start / 10
        return is_off

    def without_other_units(self, time: np.ndarray, name: str) -> np.ndarray:
        """Sets those times to NaN in a request, which needs them only for its order."""
        is_off = self.is_other_unit(time)
        if not is_few(is_off.sum(), len(time)):
            raise InputError(
                f"The times of '{name}', such as {self.show(time[is_off][0])}, lie far "
                f"from the model's, which end at {self.show(self.log.now)}; write both "
                "in the same unit"
            )
        if is_off.any():
            warn(
                f"{is_off.sum():,} times of '{name}', such as "
                f"{self.show(time[is_off][0])}, lie far from the model's; those rows "
                "count as the latest"
            )
        return np.where(is_off, np.nan, time)

    def find_new_outliers(self, time: np.ndarray, is_held: np.ndarray) -> np.ndarray:
        """Marks the few times of an update that are errors, and refuses many.

        ``is_held`` marks the rows that the log has already.
        """
        is_off = self.is_other_unit(time)
        resumptions = self._after_pauses(time[~is_off], self._longest_pause)
        if len(resumptions):
            is_off |= time >= resumptions[0]
        if not is_few(is_off.sum(), (~np.isnan(time)).sum()):
            raise InputError(
                f"{is_off.sum():,} of the {len(time):,} new times, such as "
                f"{self.show(time[is_off][0])}, lie far from the model's, which end "
                f"at {self.show(self.log.now)}. Correct them, or write both in the "
                f"same unit. If they are right, pass {argument_with('check', False)}"
            )
        # Only a few rows after a pause are a mistake. Old rows that the log has already
        # are not counted: in an export of the whole history, any new rows would be few.
        is_latest = time >= self.log.now - self._usual_pause / _USUAL_DAYS
        recent = np.sort(time[~is_off & (is_latest | ~is_held) & ~np.isnan(time)])
        for resumption in self._after_pauses(recent, self._usual_pause):
            num_later = len(recent) - int(recent.searchsorted(resumption))
            if is_few(num_later, len(recent)):
                return is_off | (time >= resumption)
        return is_off

    def show(self, time: float) -> str:
        if self.profile.time_kind == "dates" and abs(time) < 1e15:
            return str(np.datetime64(int(time), "s")).replace("T", " ")
        return f"{time:.15g}"

    def _after_pauses(self, time: np.ndarray, pause: float) -> np.ndarray:
        """The times after "now" at which a longer pause ends, rising."""
        later = np.unique(time[time > self.log.now])
        return later[np.diff(later, prepend=self.log.now) > pause]

    @cached_property
    def _start(self) -> float:
        """The first percentile, since a missing time is often written as 0."""
        assert self.log.time is not None
        return float(np.quantile(self.log.time.numpy(), 0.01, method="lower"))

    @cached_property
    def _day(self) -> float | None:
        """The length of a day, if the times count from 1970."""
        units = UNITS_PER_SECOND.get(self.profile.time_unit or "")
        units = units or units_per_second(self.log.now)
        return None if units is None else _DAY * units

    @cached_property
    def _usual_pause(self) -> float:
        """The longest gap that is normal at the rate of the latest rows."""
        assert self.log.time is not None
        gaps = np.diff(np.unique(self.log.time.numpy())[-_RECENT_TIMES:])
        by_rate = 3 * np.quantile(gaps, 0.99, method="lower") if len(gaps) else 0.0
        if self._day is not None:
            return max(by_rate, _USUAL_DAYS * self._day)
        return max(by_rate, (self.log.now - self._start) / 10) or np.inf

    @cached_property
    def _longest_pause(self) -> float:
        if self._day is not None:
            return max(self._usual_pause, _LONGEST_PAUSE_DAYS * self._day)
        # In an unknown unit, such as 20241231, a year's end can be a long jump.
        return max(100 * self._usual_pause, abs(self.log.now) / 1000)
