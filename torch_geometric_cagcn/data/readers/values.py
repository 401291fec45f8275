"""Reading numbers and times, as they are stored or written."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from torch_geometric_cagcn.data.readers.cells import CLOCK, NUMBER
from torch_geometric_cagcn.data.readers.table import (
    Rows,
    Table,
    is_empty,
    is_text,
    matches,
)
from torch_geometric_cagcn.errors import InputError

MISSING = ["", "NA", "N/A", "#N/A", "n/a", "NULL", "null", "None", "NaT", "\\N", "-"]
THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
DATES = "%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y", "%Y-%m-%d"
CLOCKS = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"


def to_numbers(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Floats, with NaN for empty cells, and which cells are no numbers."""
    with suppress(pa.ArrowException):
        _floats(values[:100])  # Fails fast; Arrow is slow on many bad cells.
        return _floats(values), np.zeros(len(values), bool)
    if not is_text(values):
        return np.full(len(values), np.nan), ~is_empty(values)
    values = _without_placeholders(values)
    is_number = matches(values, f"^(?i:{NUMBER.pattern}|nan|-?inf)$")
    numbers = pc.if_else(is_number, pc.replace_substring(values, ",", "."), None)
    return _floats(numbers), ~is_number & ~is_empty(values)


def read_numbers(table: Table, rows: Rows, role: str) -> np.ndarray:
    """A column that must hold numbers. A comma is a decimal point."""
    values = rows.columns[role]
    numbers, is_bad = to_numbers(values)
    if is_bad.any():
        raise InputError(f"{_blame(table, rows, role, is_bad)} is not a number")
    written = values.filter(pc.match_substring(values, ",")) if is_text(values) else []
    if len(written) and matches(written, THOUSANDS).all():
        table.warnings[role] = (
            f"{table.name}: the {role} '{written[0]}' was read as "
            f"{str(written[0]).replace(',', '.')}; if commas mark thousands, remove "
            "them"
        )
    return numbers


class Times:
    """Collects times: numbers as they are, and dates as seconds since 1970.

    Whether 01/02/2024 starts with the day may show only much later in a file, so all
    readings are followed until the data rules them out. Unless times are required, a
    fault only discards them, and ``problem`` says why.
    """

    def __init__(self, format: str | None, is_required: bool) -> None:
        self.format, self.is_required = format, is_required
        self.problem = self._example = ""
        self._formats: list[str] = []
        self._parts: list[np.ndarray | dict[str, np.ndarray]] = []

    def add(self, table: Table, rows: Rows) -> None:
        if self.problem or not len(rows.lines):
            return
        if "time" not in rows.columns:
            self._give_up(f"{table.name} has no time column; pass 'time_column'")
            return
        values = _with_clock(rows.columns["time"], rows.columns.get("clock"))
        if (is_bad := self._add(values)).any():
            cure = f"check {self.format!r} in" if self.format else "pass"
            self._give_up(
                f"{_blame(table, rows, 'time', is_bad)} cannot be read; mend it, or "
                f"{cure} 'time_format'"
            )

    def finish(self) -> np.ndarray | None:
        if self.problem:
            return None
        time, *others = (
            np.concatenate([p[f] if isinstance(p, dict) else p for p in self._parts])
            for f in self._formats or [""]
        )
        self._parts.clear()
        if not all(np.array_equal(time, other, equal_nan=True) for other in others):
            self._give_up(
                f"Dates such as {self._example!r} can start with the day or the "
                "month; pass 'time_format', such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'"
            )
        return None if self.problem or np.isnan(time).all() else time

    def _add(self, values: pa.Array) -> np.ndarray:
        """Returns which of the values cannot be read."""
        if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
            self._parts.append(_seconds(values))
            return np.zeros(0, bool)
        is_dated = is_text(values) and matches(values[:1], r"\d[-/:]").any()
        if self.format is None and not is_dated:
            numbers, is_bad = to_numbers(values)
            if not is_bad.any():
                self._parts.append(numbers)
                return is_bad
        try:
            values = _without_placeholders(values.cast(pa.string()))
        except pa.ArrowException:
            self._parts.append(np.full(len(values), np.nan))
            return ~is_empty(values)
        if not self.format and matches(values[:1], r"^\d{4}-.* UTC$").any():
            values = pc.replace_substring(values, " UTC", "Z")
        is_given = ~is_empty(values)
        seconds = None if self.format and is_given.any() else _from_iso(values)
        if seconds is not None:
            self._parts.append(seconds)
            return np.zeros(0, bool)
        if not self._formats:
            self._example = values.drop_null()[0].as_py()
            self._formats = _formats_of(self._example, self.format)
        readings = {format: _from_format(values, format) for format in self._formats}
        bad = {format: np.isnan(read) & is_given for format, read in readings.items()}
        self._formats = [format for format in bad if not bad[format].any()]
        self._parts.append(readings)
        return min(bad.values(), key=np.count_nonzero, default=is_given)

    def _give_up(self, problem: str) -> None:
        if self.is_required:
            raise InputError(problem)
        self.problem = problem


def _with_clock(dates: pa.Array, clocks: pa.Array | None) -> pa.Array:
    if clocks is not None:
        with suppress(pa.ArrowException):
            clocks, days = clocks.cast(pa.string()), dates.cast(pa.string())
            days = pc.replace_substring_regex(days, r"[ T]00:00(:00(\.0+)?)?$", "")
            if (has_both := matches(clocks, CLOCK) & matches(days, "^[^:]+$")).any():
                joined = pc.binary_join_element_wise(days, clocks, " ")
                return pc.if_else(has_both, joined, days)
    return dates


def _from_iso(values: pa.Array) -> np.ndarray | None:
    for zone in None, "UTC":
        with suppress(pa.ArrowInvalid):
            values[:100].cast(pa.timestamp("ns", zone))  # Fails fast on other forms.
            return _seconds(values.cast(pa.timestamp("ns", zone)))
    return None


def _from_format(values: pa.Array, format: str) -> np.ndarray:
    """Arrow is 30 times as fast as pandas, which is left with what Arrow lacks:
    fractions of a second, names of zones, and zones on only some rows."""
    if not re.search("%f|%Z|ISO8601", format):
        return _seconds(pc.strptime(values, format, "s", error_is_null=True))
    with suppress(ValueError, re.error):  # A faulty format matches nothing.
        texts = values.to_pandas()
        return _seconds(
            pa.array(pd.to_datetime(texts, "coerce", utc=True, format=format))
        )
    return np.full(len(values), np.nan)


def _formats_of(example: str, given: str | None) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # It warns when the day is first.
        guesses = [guess_datetime_format(example, first) for first in (False, True)]
    # Pandas does not guess short years, nor most 12-hour clocks.
    year = "%Y" if re.search(r"\d{4}", example) else "%y"
    dates = [given] if given else [date.replace("%y", year) for date in DATES]
    formats = [f for f in guesses if f and not re.match("%Y.%d", f)]
    formats = [] if given else ["ISO8601", *formats]
    formats += [date + clock for date in dates for clock in CLOCKS]
    cell = pa.array([example])
    return [f for f in dict.fromkeys(formats) if not np.isnan(_from_format(cell, f)[0])]


def _blame(table: Table, rows: Rows, role: str, is_bad: np.ndarray) -> str:
    row = int(is_bad.argmax())
    try:
        value = rows.columns[role][row].as_py()
    except (OverflowError, ValueError):  # Such as a date past the year 9999.
        value = str(rows.columns[role].type)
    return f"{table.name}, {table.unit} {rows.lines[row]}: the {role} {value!r}"


def _without_placeholders(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(values, pa.array(MISSING, values.type)), None, values)


def _seconds(dates: pa.Array) -> np.ndarray:
    return _floats(dates.cast(pa.timestamp("us"), safe=False).cast(pa.int64())) / 1e6


def _floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
