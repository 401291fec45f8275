"""A source's times: numbers as they are, and dates as seconds since 1970."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.guess import times as guess
from torch_geometric_cagcn.data.guess.cells import CLOCK
from torch_geometric_cagcn.data.guess.times import NUMBERS, to_times
from torch_geometric_cagcn.data.profile import (
    EMPTY_PROFILE,
    UNITS_PER_SECOND,
    ReadingProfile,
)
from torch_geometric_cagcn.data.read.scan import Part, Scan
from torch_geometric_cagcn.data.read.table import as_texts, is_empty, matches
from torch_geometric_cagcn.data.read.values import ISO
from torch_geometric_cagcn.data.summary import Skipped
from torch_geometric_cagcn.data.times import (
    EPOCH_SECONDS,
    check_few,
    find_outliers,
    is_few,
)
from torch_geometric_cagcn.errors import InputError


def join_date_and_clock(days: pa.Array, clocks: pa.Array) -> pa.Array:
    """Appends the time of day to each date that has none, or only midnight."""
    clocks, days = as_texts(clocks), as_texts(days)
    days = pc.replace_substring_regex(days, r"[ T]00:00(:00(\.0+)?)?$", "")
    has_both = matches(clocks, CLOCK) & matches(days, r"^[^:]*\d[-/. ][^:]*$")
    return pc.if_else(has_both, pc.binary_join_element_wise(days, clocks, " "), days)


def read_times(
    scan: Scan, given: ReadingProfile, like: ReadingProfile | None
) -> tuple[np.ndarray | None, ReadingProfile]:
    """Each row's time or NaN, and ``given`` with the fields that describe the times."""
    summary, earlier = scan.summary, like or EMPTY_PROFILE
    parts = [p for p in scan.parts_with("time") if not p.column("time", is_empty).all()]
    if scan.parts_with("time") and not parts:
        summary.notes.append("Times are not used, since their column is empty")
    try:
        if given.time_format:
            formats = dict.fromkeys(parts, given.time_format)
        else:
            formats = guess.guess_time_formats(parts, earlier.time_format)
    except guess.UnclearTimesError as problem:
        if given.time_column or earlier.time_kind:
            raise
        formats = {}
        summary.warnings.append(f"Times are not used. {problem}")

    time = np.full(scan.size if formats else 0, np.nan)
    for part in scan.parts:
        if part in formats:
            stated, warnings = given.time_format, summary.warnings
            time[part.rows] = _read_part(part, formats[part], stated, warnings)
        elif part.size:
            part.summary.columns.pop("time", None)
            part.summary.columns.pop("clock", None)
            if formats:
                summary.warnings.append(
                    f"{part.table.name} has no times that can be read, so its rows "
                    "count without times"
                )
    if not formats:
        return None, given

    kind = "dates"
    unit: str | None = "s"
    if set(formats.values()) == {NUMBERS}:
        kind = "numbers"
        unit = given.time_unit or earlier.time_unit or guess.guess_time_unit(time)
    if like is None:  # A model checks later times against its own.
        _drop_outliers(scan, time, kind)
    elif unit and like.time_unit and unit != like.time_unit:
        time *= UNITS_PER_SECOND[like.time_unit] / UNITS_PER_SECOND[unit]
    format = next((f for f in formats.values() if f not in (NUMBERS, ISO)), None)
    return time, replace(given, time_format=format, time_kind=kind, time_unit=unit)


def _read_part(
    part: Part, format: str, stated: str | None, warnings: list[str]
) -> np.ndarray:
    """A few unreadable cells give NaN. Many, or a second format, are an error."""
    time = part.column("time", partial(to_times, format=format))
    is_blank = part.column("time", is_empty)
    _count_untimed(part, is_blank, "an empty time")
    if stated and (np.isnan(time) & ~is_blank).any():  # ISO dates are never ambiguous.
        iso = part.column("time", partial(to_times, format=ISO))
        time = np.where(np.isnan(time), iso, time)
    if not (is_bad := np.isnan(time) & ~is_blank).any():
        return time
    rows, num_read = np.flatnonzero(is_bad), np.count_nonzero(~np.isnan(time))
    texts = pa.chunked_array(map(as_texts, part.columns["time"])).take(rows)
    texts, describe = texts.combine_chunks(), partial(part.describe_cell, "time")
    for other in () if stated else guess.formats_in(texts):
        least = EPOCH_SECONDS[0] if other == NUMBERS else -np.inf
        if (is_time := to_times(texts, other) > least).any():
            raise InputError(
                f"{describe(rows[is_time.argmax()])} is in another format than that of "
                f"{part.place(int(np.isnan(time).argmin()))}; use one format, or pass "
                f"{argument('time_format')}"
            )
    garbled = rows[matches(texts, "[1-9]")]  # Words and zeros mean "unknown".
    if len(garbled) and not is_few(len(garbled), num_read + len(garbled)):
        raise InputError(
            f"{describe(garbled[0])} cannot be read, nor can {len(garbled) - 1:,} "
            f"more; {guess.format_advice(stated)}"
        )
    result = _count_untimed(part, is_bad, "a time that cannot be read")
    warnings.append(f"{describe(rows[0])} cannot be read; {result}")
    return time


def _drop_outliers(scan: Scan, time: np.ndarray, kind: str) -> None:
    """Sets a few outlying times to NaN, and refuses many."""
    is_far = find_outliers(time, are_dates=kind == "dates")
    for part, row, _ in scan.find(is_far):
        typical, own = np.nanmedian(time[~is_far]), time[part.rows]
        problem = f"{part.describe_cell('time', row)} is far from the others"
        problem += f", such as {typical:.0f}" if kind == "numbers" else ""
        check_few(time, is_far, problem)
        # A small file in another unit is an error, however few its rows are.
        if not typical / 2 < own[row] < 2 * typical:
            check_few(own, is_far[part.rows], problem)
        result = _count_untimed(part, is_far[part.rows], "a time far from the others")
        scan.summary.warnings.append(f"{problem}; {result}")
    time[is_far] = np.nan


def _count_untimed(part: Part, mask: np.ndarray, reason: str) -> str:
    """Adds the rows to the summary, and returns the end of a warning about them."""
    if count := int(mask.sum()):
        first = part.place(int(mask.argmax()))
        part.summary.untimed.append(Skipped(reason, count, first))
    rows = "1 such row counts" if count == 1 else f"{count:,} such rows count"
    return f"{rows} without a time"
