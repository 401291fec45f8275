"""Reading numbers and times, as they are stored or written."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from torch_geometric_cagcn.data.formats.cells import NUMBER
from torch_geometric_cagcn.data.formats.table import is_empty, is_text, to_mask

MISSING = ["", "NA", "N/A", "#N/A", "n/a", "NULL", "null", "None", "NaT", "\\N", "-"]
THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
DATES = "%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y"
CLOCKS = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"


class Unreadable(Exception):
    """A value is not what its column should hold."""

    def __init__(self, values: pa.Array, is_bad: np.ndarray) -> None:
        self.row = int(is_bad.argmax())
        try:
            self.value = values[self.row].as_py()
        except (OverflowError, ValueError):  # Such as a date past the year 9999.
            self.value = str(values.type)


def to_numbers(values: pa.Array) -> np.ndarray:
    """Floats, with NaN for empty cells. A comma is a decimal point."""
    with suppress(pa.ArrowException):
        return _floats(values)
    if not is_text(values):
        return _only_gaps(values)
    values = _without_placeholders(values)
    is_number = pc.match_substring_regex(values, f"^(?i:{NUMBER.pattern}|nan|-?inf)$")
    if (is_bad := ~to_mask(is_number, missing=True)).any():
        raise Unreadable(values, is_bad)
    return _floats(pc.replace_substring(values, ",", "."))


def find_unclear_comma(values: pa.Array) -> str | None:
    """A number such as ``1,234``, unless another shows the comma to be decimal."""
    if not is_text(values):
        return None
    written = values.filter(pc.match_substring(values, ","))
    is_unclear = pc.all(pc.match_substring_regex(written, THOUSANDS)).as_py()
    return written[0].as_py() if is_unclear else None


class TimeColumn:
    """Collects times: numbers as they are, and dates as seconds since 1970.

    Whether 01/02/2024 starts with the day may show only much later in a file, so all
    readings are followed until the data rules them out.
    """

    def __init__(self, format: str | None) -> None:
        self._format = format
        self._formats: list[str] = [format] if format else []
        self._parts: list[np.ndarray | dict[str, np.ndarray]] = []
        self.example = ""

    def add(self, values: pa.Array) -> None:
        if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
            self._parts.append(_seconds(values))
            return
        if self._format is None:
            with suppress(Unreadable):
                to_numbers(values[:100])  # Failing costs time per row.
                self._parts.append(to_numbers(values))
                return
        try:
            values = _without_placeholders(values.cast(pa.string()))
        except pa.ArrowException:
            self._parts.append(_only_gaps(values))
            return
        seconds = None if self._format else _from_iso(values)
        self._parts.append(self._from_formats(values) if seconds is None else seconds)

    def finish(self) -> np.ndarray | None:
        """The times, or nothing if day and month cannot be told apart."""
        first, *others = (
            np.concatenate([p[f] if isinstance(p, dict) else p for p in self._parts])
            for f in self._formats or [""]
        )
        is_clear = all(np.array_equal(first, o, equal_nan=True) for o in others)
        return first if is_clear else None

    def _from_formats(self, values: pa.Array) -> dict[str, np.ndarray]:
        if not self._formats:
            self.example = values.drop_null()[0].as_py()
            self._formats = _guess_formats(self.example)
        is_given = ~is_empty(values)
        readings, fewest_bad = {}, is_given
        for format in self._formats:
            seconds = _from_format(values, format)
            is_bad = np.isnan(seconds) & is_given
            fewest_bad = min(fewest_bad, is_bad, key=np.count_nonzero)
            if not is_bad.any():
                readings[format] = seconds
        if not readings:
            raise Unreadable(values, fewest_bad)
        self._formats = list(readings)
        return readings


def _from_iso(values: pa.Array) -> np.ndarray | None:
    if to_mask(pc.ends_with(values[:1], " UTC")).any():
        values = pc.replace_substring(values, " UTC", "Z")
    for zone in None, "UTC":
        with suppress(pa.ArrowInvalid):
            values[:100].cast(pa.timestamp("ns", zone))  # Failing costs time per row.
            return _seconds(values.cast(pa.timestamp("ns", zone)))
    with suppress(ValueError):  # Slower, and copes with a mix of zones and none.
        dates = pd.to_datetime(values.to_pandas(), format="ISO8601", utc=True)
        return _seconds(pa.array(dates))
    return None


def _from_format(values: pa.Array, format: str) -> np.ndarray:
    if "%f" not in format and "%Z" not in format:
        return _seconds(pc.strptime(values, format, "s", error_is_null=True))
    try:
        dates = pd.to_datetime(
            values.to_pandas(), format=format, utc=True, errors="coerce"
        )
    except (ValueError, re.error):  # A faulty format matches nothing, as in Arrow.
        return np.full(len(values), np.nan)
    return _seconds(pa.array(dates))


def _guess_formats(example: str) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # It warns when the day is first.
        guesses = [guess_datetime_format(example, first) for first in (False, True)]
    # Pandas does not guess short years, nor most 12-hour clocks.
    year = "%Y" if re.search(r"\d{4}", example) else "%y"
    common = [date.replace("%y", year) + clock for date in DATES for clock in CLOCKS]
    return [
        format
        for format in dict.fromkeys([*guesses, *common])
        if format
        and not re.match("%Y.%d", format)
        and not np.isnan(_from_format(pa.array([example]), format)[0])
    ]


def _only_gaps(values: pa.Array) -> np.ndarray:
    """A column of an unsuitable type passes for as long as it holds nothing."""
    if (is_given := ~is_empty(values)).any():
        raise Unreadable(values, is_given)
    return np.full(len(values), np.nan)


def _without_placeholders(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(values, pa.array(MISSING, values.type)), None, values)


def _seconds(dates: pa.Array) -> np.ndarray:
    micros = dates.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return _floats(micros) / 1e6


def _floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
