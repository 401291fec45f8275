"""From dates to seconds since 1970. Pandas names the formats, and Arrow reads them."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from torch_geometric_cagcn.data.guess.cells import NUMBER
from torch_geometric_cagcn.data.read.numbers import to_numbers, without_placeholders
from torch_geometric_cagcn.data.read.table import as_texts, is_empty, is_text, matches

ISO = "ISO8601"
NUMBERS = "numbers"  # Stands beside the formats of dates.
MAX_FORMATS = 20
ISO_DATE = r"^\d{4}-\d\d?-\d\d?([ T]|$)"
# Three numbers, which can stand in several orders.
NUMERIC_DATE = re.compile(r"(\d{1,2})([-/.] ?)\d{1,2}\2(\d{4}|\d\d)(?!\d)")
NAMED_MONTH = re.compile(r"\d{1,2}([- /])[A-Za-z]{3}\1\d\d(?![\d:])")
EARLIEST = -3e10  # About the year 1000.
ORDERS = "dmy", "mdy", "ymd"


def formats_of(example: str) -> list[str]:
    """Every format that reads this date."""
    cell = pa.array([example])
    if re.match(ISO_DATE, example) and not np.isnan(_from_iso(cell)[0]):
        return [ISO]
    if found := NUMERIC_DATE.match(example):
        fields = {"d": "%d", "m": "%m", "y": "%Y" if len(found[3]) == 4 else "%y"}
        days = [found[2].join(fields[name] for name in order) for order in ORDERS]
        formats = [_with_clock_of(example[found.end() :], day) for day in days]
    elif found := NAMED_MONTH.match(example):  # Pandas guesses no short year.
        day = found[1].join(["%d", "%b", "%y"])
        formats = [_with_clock_of(example[found.end() :], day)]
    else:
        formats = [_guess(example)]
    return [f for f in formats if f and not np.isnan(to_seconds(cell, f)[0])]


def formats_in(texts: pa.Array) -> list[str]:
    """Those of a few cells of each shape. ``NUMBERS`` stands among them."""
    by_shape: dict[str, list[str]] = {}
    for text in filter(None, texts[:: len(texts) // 1_000 + 1].unique().to_pylist()):
        shape = re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text))
        by_shape.setdefault(shape, []).append(text)
    found = []
    for alike in sorted(by_shape.values(), key=len, reverse=True)[:MAX_FORMATS]:
        for text in alike[:: len(alike) // 10 + 1]:
            found += [NUMBERS] if NUMBER.fullmatch(text) else formats_of(text[:100])
    return list(dict.fromkeys(found))


def to_times(cells: pa.Array, format: str) -> np.ndarray:
    """NaN where a cell is no time of this format. Any clock may follow its day."""
    time = np.full(len(cells), np.nan)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return typed_to_seconds(cells) if day_part(format) == ISO else time
    if format == NUMBERS:
        decimal = "," if is_text(cells) and matches(cells[:100], ",").any() else "."
        numbers = to_numbers(cells, decimal)[0]
        return np.where(np.isfinite(numbers), numbers, np.nan)
    texts = without_placeholders(as_texts(cells))
    rows = np.flatnonzero(~is_empty(texts))
    tried: list[str] = []
    for size in 1, *[len(rows)] * MAX_FORMATS:  # Often the first cell shows it all.
        found = [*formats_in(texts.take(rows[:size])), format]
        formats = [
            f for f in found if day_part(f) == day_part(format) and f not in tried
        ]
        if not len(rows) or not formats:
            break
        time[rows] = to_seconds(texts.take(rows), formats[0])
        rows, tried = rows[np.isnan(time[rows])], [*tried, formats[0]]
    return time


def _with_clock_of(rest: str, day_format: str) -> str:
    """Completes a format by what follows the day in an example."""
    return day_format + _guess(f"2001-11-22{rest}").removeprefix("%Y-%m-%d")


def day_part(format: str) -> str:
    """Without the clock, which programs shorten where it ends in zeros."""
    day = re.sub(r"[ T,]*%[HI].*?(?= %Y|$)", "", format).replace("%B", "%b")
    return ISO if day == "%Y-%m-%d" else day


def order_of(format: str) -> str:
    """Such as ``"dmy"``; empty unless day, month and year are all numbers."""
    order = "".join(re.findall("%([dmyY])", format)).lower()
    return order if order in ORDERS else ""


def is_open_to_doubt(format: str) -> bool:
    """Whether other files write the same shape in another order."""
    return bool(order_of(format)) and not format.startswith("%Y")


def to_seconds(cells: pa.Array, format: str) -> np.ndarray:
    """NaN where a cell is no date of this format."""
    if format == ISO:
        return _from_iso(cells)
    # Arrow is 30 times as fast, but lacks these; on Windows, it lacks `%z` too.
    if re.search("%[fzZ]", format):
        return _with_pandas(cells, format)
    seconds = typed_to_seconds(pc.strptime(cells, format, "s", error_is_null=True))
    # Arrow takes the 24 of 1/2/24 for a whole year, and reads 31 April as 1 May.
    seconds[seconds < EARLIEST] = np.nan
    if "%d" in format:
        days = seconds.astype("datetime64[s]").astype("datetime64[D]")
        rows = np.flatnonzero(
            days - days.astype("datetime64[M]") < np.timedelta64(3, "D")
        )
        rows = rows[matches(cells.take(rows), r"^[^:]*(29|30|31)([^:]|$)")]
        if len(rows):
            seconds[rows] = _with_pandas(cells.take(rows), format)
    return seconds


def typed_to_seconds(dates: pa.Array) -> np.ndarray:
    micros = dates.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return micros.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 1e6


def _guess(example: str) -> str:
    if " +0000 " in example:  # Pandas knows a zone before the year only by its name.
        return _guess(example.replace(" +0000 ", " UTC ")).replace("%Z", "%z")
    # Pandas guesses a 12-hour clock only if its hour is that of a 24-hour clock.
    example = re.sub(r"(?i)\d\d?((:\d\d)+(\.\d+)? ?)[AP]M", r"10\1AM", example)
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, OverflowError):
        format = guess_datetime_format(example) or ""
        if re.search("%[yY]", format) and re.search("%[mbB]", format):
            return format
    return ""


def _from_iso(cells: pa.Array) -> np.ndarray:
    if matches(cells[:1], " UTC$").any():
        cells = pc.replace_substring(cells, " UTC", "Z")
    for zone in None, "UTC":
        with suppress(pa.ArrowInvalid):
            cells[:100].cast(pa.timestamp("ns", zone))  # Fails fast on other forms.
            return typed_to_seconds(cells.cast(pa.timestamp("ns", zone)))
    # Arrow takes all or nothing, and no mix of cells with and without a zone.
    cells = pc.if_else(matches(cells, ISO_DATE), cells, None)
    return _with_pandas(pc.replace_substring(cells, " UTC", "Z"), ISO)


def _with_pandas(cells: pa.Array, format: str) -> np.ndarray:
    with suppress(ValueError, re.error):  # A faulty format matches nothing.
        dates = pd.to_datetime(cells.to_pandas(), "coerce", utc=True, format=format)
        return typed_to_seconds(pa.array(dates))
    return np.full(len(cells), np.nan)
