"""A source's times: numbers as they are, and dates as seconds since 1970."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data import far_times
from torch_geometric_cagcn.data.guess.cells import CLOCK
from torch_geometric_cagcn.data.guess.times import guess_time_formats, guess_time_unit
from torch_geometric_cagcn.data.profile import UNITS_PER_SECOND, ReadingProfile
from torch_geometric_cagcn.data.read import dates
from torch_geometric_cagcn.data.read.dates import ISO, NUMBERS, order_of, to_times
from torch_geometric_cagcn.data.read.scan import Part, Scan
from torch_geometric_cagcn.data.read.table import as_texts, is_empty, is_text, matches
from torch_geometric_cagcn.data.summary import Skipped, Summary
from torch_geometric_cagcn.errors import InputError


class UnclearTimesError(InputError):
    """The time column holds no times, or dates that can be read in several ways."""


def compact_times(
    days: pa.Array, clocks: pa.Array | None, format: str | None
) -> pa.Array:
    """A batch's times in one column. Numbers and ISO dates need not wait as text."""
    if clocks is not None:
        clocks, days = as_texts(clocks), as_texts(days)
        days = pc.replace_substring_regex(days, r"[ T]00:00(:00(\.0+)?)?$", "")
        has_both = matches(clocks, CLOCK) & matches(days, r"^[^:]*\d[-/. ][^:]*$")
        days = pc.if_else(
            has_both, pc.binary_join_element_wise(days, clocks, " "), days
        )
    for kind in (pa.int64(), pa.timestamp("s")) if is_text(days) and not format else ():
        with suppress(pa.ArrowInvalid):
            days[:100].cast(kind)  # Fails fast on other forms.
            return days.cast(kind)
    return days


def read_times(
    scan: Scan, given: ReadingProfile, like: ReadingProfile | None
) -> tuple[np.ndarray | None, ReadingProfile]:
    """Each row's time or NaN, and ``given`` with how they are written."""
    summary, usual = scan.summary, like or ReadingProfile()
    parts = [part for part in scan.having("time") if _is_filled(part).any()]
    formats: list[str | None] = []
    try:
        formats = _choose_formats(parts, given.time_format, usual.time_format)
    except UnclearTimesError as problem:
        if given.time_column or given.time_format or usual.time_kind:
            raise
        summary.warnings.append(f"Times are not used. {problem}")
    if scan.having("time") and not parts:
        summary.notes.append("Times are not used, since their column is empty")
    timed = {id(p): f for p, f in zip(parts, formats, strict=False) if f is not None}
    time = np.full(scan.size if timed else 0, np.nan)
    for part in scan.parts:
        if id(part) in timed:
            time[part.rows] = _read_part(part, timed[id(part)], given, summary)
        elif part.size:
            part.account.drop_role("time")
            part.account.drop_role("clock")
            if timed:
                summary.warnings.append(
                    f"{part.table.name} has no times that can be read, so its rows "
                    "count without times"
                )
    if not timed:
        return None, given
    kind = "numbers" if set(timed.values()) == {NUMBERS} else "dates"
    unit = given.time_unit or usual.time_unit or guess_time_unit(time)
    if kind == "dates":
        unit = "s"
    if like is None:  # A model judges later times against its own.
        _drop_far_times(scan, time, kind)
    elif unit and like.time_unit and unit != like.time_unit:
        time *= UNITS_PER_SECOND[like.time_unit] / UNITS_PER_SECOND[unit]
    own = next((f for f in timed.values() if f not in (NUMBERS, ISO)), None)
    return time, replace(given, time_format=own, time_kind=kind, time_unit=unit)


def _choose_formats(
    parts: list[Part], stated: str | None, usual: str | None
) -> list[str | None]:
    """One for each part. One file's dates may show the order of another's."""
    if stated:
        return [stated] * len(parts)
    found = [guess_time_formats(part.columns["time"]) for part in parts]
    if usual and order_of(usual) == "":  # Such a format may be beyond guessing.
        found = [formats or [usual] for formats in found]
    if parts and not any(found):
        first = parts[0].blame("time", int(_is_filled(parts[0]).argmax()))
        raise UnclearTimesError(f"{first} cannot be read; {_cure(None)}")
    orders = {order_of(*formats) for formats in found if len(formats) == 1} - {""}
    if usual and order_of(usual):
        orders = {order_of(usual)}
    chosen: list[str | None] = []
    for part, formats in zip(parts, found, strict=True):
        suited = [format for format in formats if order_of(format) in orders]
        first = part.blame("time", int(_is_filled(part).argmax()))
        if (
            order_of(usual or "")
            and not suited
            and any(map(dates.is_open_to_doubt, formats))
        ):
            raise InputError(
                f"{first} is among dates that do not follow {usual!r}, as the earlier "
                f"ones did; pass {argument('time_format')}"
            )
        formats = suited or formats
        if len(formats) > 1:
            times = [_times_of(part, format) for format in formats]
            if not all(np.array_equal(times[0], t, equal_nan=True) for t in times):
                raise UnclearTimesError(
                    f"{first} can be read in several ways; pass "
                    f"{argument('time_format')} with {' or '.join(map(repr, formats))}"
                )
        chosen.append(formats[0] if formats else None)
    return chosen


def _read_part(
    part: Part, format: str, given: ReadingProfile, summary: Summary
) -> np.ndarray:
    """A cell that cannot be read costs its own time, unless many are garbled."""
    time, is_filled = _times_of(part, format), _is_filled(part)
    _count_lost(part, ~is_filled, "an empty time")
    if given.time_format and (is_filled & np.isnan(time)).any():
        time = np.where(np.isnan(time), _times_of(part, ISO), time)  # Never in doubt.
    if not (is_bad := is_filled & np.isnan(time)).any():
        return time
    rows, num_read = np.flatnonzero(is_bad), np.count_nonzero(~np.isnan(time))
    texts = pa.chunked_array(map(as_texts, part.columns["time"])).take(rows)
    texts = texts.combine_chunks()
    for other in () if given.time_format else dates.formats_in(texts):
        least = far_times.EPOCH_SECONDS[0] if other == NUMBERS else -np.inf
        if (is_time := to_times(texts, other) > least).any():
            raise InputError(
                f"{part.blame('time', rows[is_time.argmax()])} is in another format "
                f"than that of {part.place(int(np.isnan(time).argmin()))}; write all "
                f"alike, or pass {argument('time_format')}"
            )
    garbled = rows[matches(texts, "[1-9]")]  # Words and zeros say that none is known.
    if len(garbled) and not far_times.is_few(len(garbled), num_read + len(garbled)):
        raise InputError(
            f"{part.blame('time', garbled[0])} cannot be read, nor can "
            f"{len(garbled) - 1:,} more; {_cure(given.time_format)}"
        )
    lost = _count_lost(part, is_bad, "a time that cannot be read")
    summary.warnings.append(f"{part.blame('time', rows[0])} cannot be read; {lost}")
    return time


def _drop_far_times(scan: Scan, time: np.ndarray, kind: str) -> None:
    """Sets a few mistaken times to NaN, and refuses many."""
    is_far = far_times.find_far_times(time, are_dates=kind == "dates")
    for part, row, _ in scan.marked(is_far):
        typical, own = np.nanmedian(time[~is_far]), time[part.rows]
        problem = f"{part.blame('time', row)} is far from the others"
        problem += f", such as {typical:.0f}" if kind == "numbers" else ""
        far_times.check_few(time, is_far, problem)
        # A small file in another unit is an error, however few its rows are.
        if not typical / 2 < own[row] < 2 * typical:
            far_times.check_few(own, is_far[part.rows], problem)
        lost = _count_lost(part, is_far[part.rows], "a time far from the others")
        scan.summary.warnings.append(f"{problem}; {lost}")
    time[is_far] = np.nan


def _times_of(part: Part, format: str) -> np.ndarray:
    return np.concatenate([to_times(cells, format) for cells in part.columns["time"]])


def _is_filled(part: Part) -> np.ndarray:
    return np.concatenate([~is_empty(cells) for cells in part.columns["time"]])


def _count_lost(part: Part, is_lost: np.ndarray, reason: str) -> str:
    if count := int(is_lost.sum()):
        first = part.place(int(is_lost.argmax()))
        part.account.untimed.append(Skipped(reason, count, first))
    rows = "1 such row counts" if count == 1 else f"{count:,} such rows count"
    return f"{rows} without a time"


def _cure(stated: str | None) -> str:
    if stated:
        return f"check {stated!r} in {argument('time_format')}"
    names = map(argument, ("time_format", "time_column"))
    return f"mend the dates, or pass {' or '.join(names)}"
