"""Checking new times against the range and the rate of a model's.

The last time counts as "now". One that lies far ahead would make all others look old.
"""

import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from torch_geometric_cagcn.arguments import argument_with
from torch_geometric_cagcn.data.far_times import is_few, units_per_second
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.profile import UNITS_PER_SECOND, ReadingProfile
from torch_geometric_cagcn.errors import InputError

_SECONDS_PER_DAY = 86_400
_USUAL_DAYS = 7
_LONGEST_PAUSE_DAYS = 360  # Under a year, so that a wrong year is not a pause.
_LARGE_CLOCK = 1e6
_RECENT_TIMES = 10_000


@dataclass(frozen=True, eq=False)
class TimeSpan:
    """The times of a ``log``. ``profile`` gives their unit."""

    log: Log
    profile: ReadingProfile = field(default_factory=ReadingProfile)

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
            warnings.warn(
                f"{is_off.sum():,} times of '{name}', such as "
                f"{self.show(time[is_off][0])}, lie far from the model's; those rows "
                "count as the latest",
                stacklevel=6,
            )
        return np.where(is_off, np.nan, time)

    def find_mistaken(self, time: np.ndarray, is_held: np.ndarray) -> np.ndarray:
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
        return None if units is None else _SECONDS_PER_DAY * units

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
