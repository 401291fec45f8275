"""How times are written: the format of dates, or the unit of numbers.

A file has one format for the day. The time of day may vary from cell to cell, since
programs shorten it where it ends in zeros.
"""

import re
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.guess.cells import NUMBER
from torch_geometric_cagcn.data.profile import UNITS_PER_SECOND
from torch_geometric_cagcn.data.read import values
from torch_geometric_cagcn.data.read.scan import Part
from torch_geometric_cagcn.data.read.table import as_texts, is_empty, is_text, matches
from torch_geometric_cagcn.data.read.values import ISO, to_seconds
from torch_geometric_cagcn.data.times import is_few, next_year, units_per_second
from torch_geometric_cagcn.errors import InputError

NUMBERS = "numbers"  # The format of times that are not dates.
_MAX_FORMATS = 20
_SAMPLE_SIZE = 2_000
_ORDERS = "dmy", "mdy", "ymd"
_NUMERIC_DATE = re.compile(r"(\d{1,2})([-/.] ?)\d{1,2}\2(\d{4}|\d\d)(?!\d)")
_NAMED_MONTH = re.compile(r"\d{1,2}([- /])[A-Za-z]{3}\1\d\d(?![\d:])")


class UnclearTimesError(InputError):
    """The time column holds no times, or dates that can be read in several ways."""


def guess_time_formats(parts: list[Part], earlier: str | None) -> dict[Part, str]:
    """The format of each part that has one. The order of day and month comes from the
    format of ``earlier`` files, or else from any part that shows it.
    """
    found = {part: _best_formats(part.columns["time"]) for part in parts}
    earlier_order = _order_of(earlier or "")
    if earlier and not earlier_order:  # It may be a format that is never guessed.
        found = {part: formats or [earlier] for part, formats in found.items()}
    if parts and not any(found.values()):
        first = _describe_first(parts[0])
        raise UnclearTimesError(f"{first} cannot be read; {format_advice(None)}")
    orders = {_order_of(*each) for each in found.values() if len(each) == 1} - {""}
    orders = {earlier_order} if earlier_order else orders
    chosen = {}
    for part, formats in found.items():
        matching = [format for format in formats if _order_of(format) in orders]
        is_ambiguous = any(_order_of(f) and not f.startswith("%Y") for f in formats)
        if earlier_order and is_ambiguous and not matching:
            raise InputError(
                f"{_describe_first(part)} is among dates that do not follow "
                f"{earlier!r}, as the earlier ones did; pass {argument('time_format')}"
            )
        formats = matching or formats
        if len(formats) > 1:
            times = [part.column("time", partial(to_times, format=f)) for f in formats]
            if not all(np.array_equal(times[0], t, equal_nan=True) for t in times):
                raise UnclearTimesError(
                    f"{_describe_first(part)} can be read in several ways; pass "
                    f"{argument('time_format')} with {' or '.join(map(repr, formats))}"
                )
        if formats:
            chosen[part] = formats[0]
    return chosen


def guess_time_unit(time: np.ndarray) -> str | None:
    """A key of ``UNITS_PER_SECOND``, if the numbers count from 1970."""
    sample = time[:: len(time) // _SAMPLE_SIZE + 1]
    units = units_per_second(float(np.nanmedian(sample)))
    return next((name for name, n in UNITS_PER_SECOND.items() if n == units), None)


def to_times(cells: pa.Array, format: str) -> np.ndarray:
    """Reads days in ``format``, with any time of day. Other cells give NaN."""
    time, day = np.full(len(cells), np.nan), _day_format(format)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return values.timestamps_to_seconds(cells) if day == ISO else time
    if format == NUMBERS:
        decimal = "," if is_text(cells) and matches(cells[:100], ",").any() else "."
        numbers = values.to_numbers(cells, decimal)[0]
        return np.where(np.isfinite(numbers), numbers, np.nan)
    texts = values.without_placeholders(as_texts(cells))
    rows = np.flatnonzero(~is_empty(texts))
    tried: list[str] = []
    for size in 1, *[len(rows)] * _MAX_FORMATS:  # Often the first cell is enough.
        found = [*formats_in(texts.take(rows[:size])), format]
        formats = [f for f in found if _day_format(f) == day and f not in tried]
        if not len(rows) or not formats:
            break
        time[rows] = to_seconds(texts.take(rows), formats[0])
        rows, tried = rows[np.isnan(time[rows])], [*tried, formats[0]]
    return time


def formats_of(example: str) -> list[str]:
    """Every format that reads this date."""
    cell = pa.array([example])
    if re.match(values.ISO_DATE, example) and not np.isnan(to_seconds(cell, ISO)[0]):
        return [ISO]
    days = []
    if found := _NUMERIC_DATE.match(example):
        fields = {"d": "%d", "m": "%m", "y": "%Y" if len(found[3]) == 4 else "%y"}
        days = [found[2].join(fields[name] for name in order) for order in _ORDERS]
    elif found := _NAMED_MONTH.match(example):  # Pandas guesses no two-digit year.
        days = [found[1].join(["%d", "%b", "%y"])]
    if found:
        rest = _guess_with_pandas(f"2001-11-22{example[found.end() :]}")
        formats = [day + rest.removeprefix("%Y-%m-%d") for day in days]
    else:
        formats = [_guess_with_pandas(example)]
    return [f for f in formats if f and not np.isnan(to_seconds(cell, f)[0])]


def formats_in(texts: pa.Array) -> list[str]:
    """The formats of a few cells of each shape, which may include ``NUMBERS``."""
    by_shape: dict[str, list[str]] = {}
    for text in filter(None, texts[:: len(texts) // 1_000 + 1].unique().to_pylist()):
        shape = re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text))
        by_shape.setdefault(shape, []).append(text)
    found = []
    for group in sorted(by_shape.values(), key=len, reverse=True)[:_MAX_FORMATS]:
        for text in group[:: len(group) // 10 + 1]:
            found += [NUMBERS] if NUMBER.fullmatch(text) else formats_of(text[:100])
    return list(dict.fromkeys(found))


def format_advice(stated: str | None) -> str:
    name = argument("time_format")
    if stated:
        return f"check {stated!r} in {name}"
    return f"fix the dates, or pass {name} or {argument('time_column')}"


def _best_formats(batches: list[pa.Array]) -> list[str]:
    """Those that read the most cells; none if most cells are not times."""
    step = sum(map(len, batches)) // _SAMPLE_SIZE + 1
    filled = [cells.filter(pa.array(~is_empty(cells))) for cells in batches]
    formats = _best_formats_of_sample([cells[::step] for cells in filled])
    if len(formats) > 1:  # Only the last cell may show if 01/02 starts with the day.
        return _best_formats_of_sample([cells.unique() for cells in filled])
    return formats


def _best_formats_of_sample(batches: list[pa.Array]) -> list[str]:
    texts = pa.concat_arrays([*map(as_texts, batches)])
    counts, in_the_past = {}, {}
    for format in dict.fromkeys(map(_day_format, formats_in(texts))):
        time = to_times(texts, format)
        counts[format] = np.count_nonzero(~np.isnan(time))
        if "%y" not in format or is_few((time > next_year()).sum(), counts[format]):
            in_the_past[format] = counts[format]
    most = max(counts.values(), default=0)
    # 31/01/24 is not a day of 2031, if another format puts it in the past.
    if any(is_few(most - count, most) for count in in_the_past.values()):
        counts, most = in_the_past, max(in_the_past.values())
    return [f for f, count in counts.items() if count == most >= len(texts) / 2]


def _describe_first(part: Part) -> str:
    return part.describe_cell("time", int(part.column("time", is_empty).argmin()))


def _day_format(format: str) -> str:
    """Without the time of day."""
    day = re.sub(r"[ T,]*%[HI].*?(?= %Y|$)", "", format).replace("%B", "%b")
    return ISO if day == "%Y-%m-%d" else day


def _order_of(format: str) -> str:
    """Such as ``"dmy"``; empty unless day, month and year are all numbers."""
    order = "".join(re.findall("%([dmyY])", format)).lower()
    return order if order in _ORDERS else ""


def _guess_with_pandas(example: str) -> str:
    if " +0000 " in example:  # Pandas knows a zone before the year only by its name.
        named = example.replace(" +0000 ", " UTC ")
        return _guess_with_pandas(named).replace("%Z", "%z")
    # Pandas guesses a 12-hour clock only if its hour is that of a 24-hour clock.
    example = re.sub(r"(?i)\d\d?((:\d\d)+(\.\d+)? ?)[AP]M", r"10\1AM", example)
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, OverflowError):
        format = guess_datetime_format(example) or ""
        if re.search("%[yY]", format) and re.search("%[mbB]", format):
            return format
    return ""
