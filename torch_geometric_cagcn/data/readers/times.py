"""Collecting a source's times: numbers as they are, dates as seconds since 1970."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.far_times import is_few
from torch_geometric_cagcn.data.readers import dates
from torch_geometric_cagcn.data.readers.cells import CLOCK, EPOCHS, NUMBER
from torch_geometric_cagcn.data.readers.table import Rows, Table, is_empty, matches
from torch_geometric_cagcn.data.readers.values import (
    cell_at,
    to_numbers,
    without_placeholders,
)
from torch_geometric_cagcn.data.summary import SourceSummary
from torch_geometric_cagcn.errors import InputError

NUMBERS = "numbers"  # Stands beside the formats of dates.
MAX_FORMATS = 20
Readings = dict[str, np.ndarray]  # By format, with NaN where it reads no time.


class UnclearTimesError(InputError):
    """The time column holds no times, or dates that can be read in several ways."""


@dataclass
class TimeColumn:
    """One file's time cells. They are read together at its end, since only the last
    of them may show whether 01/02/2024 starts with the day."""

    table: Table
    account: SourceSummary
    cells: list[pa.Array] = field(default_factory=list)
    lines: list[np.ndarray] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{self.table.unit} {np.concatenate(self.lines)[row]}"

    def blame(self, row: int) -> str:
        return f"{self.table.name}, {self.place(row)}: the time {self.cell(row)!r}"

    def cell(self, row: int) -> object:
        for cells in self.cells:
            if row < len(cells):
                return cell_at(cells, row)
            row -= len(cells)
        raise IndexError(row)

    def holds(self, pattern: str) -> np.ndarray:
        return np.concatenate([matches(_as_text(c), pattern) for c in self.cells])


class Times:
    """``format`` is the user's word on dates. ``usual_format`` is that of earlier
    files, and settles what these leave open."""

    def __init__(self, format: str | None, usual_format: str | None = None) -> None:
        self.format = format
        self.usual_format = None if format else usual_format
        self.columns: list[TimeColumn] = []
        self.warnings: list[str] = []
        self.kind: str | None = None
        self.found_format: str | None = format

    def add(self, table: Table, rows: Rows, account: SourceSummary) -> None:
        if not len(rows.lines):
            return
        if not self.columns or self.columns[-1].table is not table:
            self.columns.append(TimeColumn(table, account))
        cells = rows.columns.get("time", pa.nulls(len(rows.lines)))
        self.columns[-1].cells.append(_with_clock(cells, rows.columns.get("clock")))
        self.columns[-1].lines.append(rows.lines)

    def finish(self) -> np.ndarray | None:
        """A time for each row, NaN where it has none; or None if no row has one."""
        timed = [c for c in self.columns if "time" in c.account.columns]
        if not timed:
            return None
        readings = [self._best_readings(column) for column in self.columns]
        # One file's dates may show the order that another's leave open.
        orders = {dates.order_of(*each) for each in readings if len(each) == 1} - {""}
        parts, problems = [], []
        for column, each in zip(self.columns, readings, strict=True):
            try:
                parts.append(self._settle(column, each, orders))
            except UnclearTimesError as problem:
                if each:
                    raise
                problems.append(problem)
                parts.append(np.full(sum(map(len, column.lines)), np.nan))
                column.account.columns.pop("time", None)
                column.account.columns.pop("clock", None)
        if len(problems) == len(parts):
            raise problems[0]
        self.warnings += [f"One file's rows have no times. {each}" for each in problems]
        return np.concatenate(parts)

    def _best_readings(self, column: TimeColumn) -> Readings:
        """Those that read the most cells; none if most cells are no times."""
        readings = self._readings(column)
        counts = {f: np.count_nonzero(~np.isnan(t)) for f, t in readings.items()}
        most = max(counts.values(), default=0)
        best = {f: readings[f] for f in readings if counts[f] == most and most}
        if not best:
            return {}
        is_unread = np.isnan(next(iter(best.values())))
        if not is_unread.any():
            return best
        if self.format is None:
            _refuse_mixed(column, readings, is_unread)
        # Words and zeros only say that a time is missing.
        is_garbled = is_unread & column.holds("[1-9]")
        if is_few(is_garbled.sum(), most + is_garbled.sum()):
            return best
        if is_garbled.sum() > most:
            return {}
        raise InputError(
            f"{column.blame(int(is_garbled.argmax()))} cannot be read, nor can "
            f"{is_garbled.sum() - 1:,} more; {self._cure()}"
        )

    def _readings(self, column: TimeColumn) -> Readings:
        kind = column.cells[0].type
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            seconds = map(dates.typed_to_seconds, column.cells)
            return {dates.ISO: np.concatenate(list(seconds))}
        stated = self.format or self.usual_format
        if stated:
            found = _read_dates(column, stated, self.format is None)
            if self.format or any(day != dates.ISO for day in found):
                return found | ({} if self.format else _read_numbers(column))
        readings = _read_numbers(column)
        if not readings or np.isnan(readings[NUMBERS]).any():
            readings |= _read_dates(column, None, True)
        return readings

    def _settle(
        self, column: TimeColumn, readings: Readings, orders: set[str]
    ) -> np.ndarray:
        is_filled = np.concatenate([_is_filled(cells) for cells in column.cells])
        first = int(is_filled.argmax())
        if not readings and not is_filled.any():
            lack = "only empty times" if "time" in column.account.columns else "none"
            raise UnclearTimesError(f"{column.table.name} has {lack}")
        if not readings:
            raise UnclearTimesError(
                f"{column.blame(first)} cannot be read; {self._cure()}"
            )
        if self.usual_format in readings:
            readings = {self.usual_format: readings[self.usual_format]}
        if usual := dates.order_of(self.usual_format or ""):
            orders = {usual}
        suited = {f: t for f, t in readings.items() if dates.order_of(f) in orders}
        if usual and not suited and any(map(_is_open_to_doubt, readings)):
            raise InputError(
                f"{column.blame(first)} is among dates that do not follow "
                f"{self.usual_format!r}, as the earlier ones did; pass 'time_format'"
            )
        (format, time), *others = (suited or readings).items()
        if not all(np.array_equal(time, t, equal_nan=True) for _, t in others):
            choices = " or ".join(map(repr, suited or readings))
            raise UnclearTimesError(
                f"{column.blame(int(np.isnan(time).argmin()))} can be read in several "
                f"ways; pass 'time_format' with {choices}"
            )
        self.kind = NUMBERS if format == NUMBERS and self.kind != "dates" else "dates"
        if format not in (NUMBERS, dates.ISO) and not others:
            self.found_format = self.found_format or format
        is_bad = is_filled & np.isnan(time)
        if is_bad.any():
            row = int(is_bad.argmax())
            reason = "a time that cannot be read"
            column.account.lose_times(reason, int(is_bad.sum()), column.place(row))
            self.warnings.append(
                f"{column.blame(row)} cannot be read. Rows that count without a time "
                f"for this reason: {is_bad.sum():,}"
            )
        return time

    def _cure(self) -> str:
        if self.format:
            return f"check {self.format!r} in 'time_format'"
        return "mend the dates, or pass 'time_format' or 'time_column'"


def _read_numbers(column: TimeColumn) -> Readings:
    parts = []
    for cells in column.cells:
        is_dated = matches(_as_text(cells[:50]), r"\d[-/:]").all()
        parts.append(np.full(len(cells), np.nan) if is_dated else to_numbers(cells)[0])
    numbers = np.concatenate(parts)
    numbers[np.isinf(numbers)] = np.nan
    return {} if np.isnan(numbers).all() else {NUMBERS: numbers}


def _read_dates(column: TimeColumn, stated: str | None, may_guess: bool) -> Readings:
    """Reads the cells in each format that some of them have, whatever their clocks."""
    texts = [_as_text(cells) for cells in column.cells]
    unread = np.concatenate([~is_empty(cells) for cells in texts])
    readings: Readings = {}
    tried: set[str] = set()
    formats = [stated] if stated else []
    while len(tried) < MAX_FORMATS:
        for format in formats:
            seconds = np.concatenate([dates.to_seconds(c, format) for c in texts])
            if not np.isnan(seconds).all():
                is_stated = stated and dates.day_part(format) == dates.day_part(stated)
                name = stated if stated and is_stated else dates.day_part(format)
                readings[name] = np.fmin(readings.get(name, seconds), seconds)
                unread &= np.isnan(seconds)
        tried.update(formats)
        examples = _examples(pa.chunked_array(texts), np.flatnonzero(unread))
        found = dict.fromkeys(f for text in examples for f in dates.formats_of(text))
        formats = [format for format in found if format not in tried]
        if stated and not may_guess:
            days = dates.day_part(stated), dates.ISO
            formats = [format for format in formats if dates.day_part(format) in days]
        if not formats:
            break
    return readings


def _examples(texts: pa.ChunkedArray, rows: np.ndarray) -> list[str]:
    """A few cells of each shape, such as ``9/9/9 9:9``, from all over the column."""
    by_shape: dict[str, list[str]] = {}
    for text in texts.take(rows[:: len(rows) // 1_000 + 1]).unique().to_pylist():
        if not NUMBER.fullmatch(text) and len(text) < 100:
            shape = re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text))
            by_shape.setdefault(shape, []).append(text)
    shapes = sorted(by_shape.values(), key=len, reverse=True)[:MAX_FORMATS]
    return [text for alike in shapes for text in alike[:: len(alike) // 10 + 1]]


def _refuse_mixed(
    column: TimeColumn, readings: Readings, is_unread: np.ndarray
) -> None:
    """A cell that is a good time in another format is no junk."""
    for format, time in readings.items():
        is_other = is_unread & ~np.isnan(time)
        if format == NUMBERS:
            is_other &= time > EPOCHS[0][0]
        if is_other.any():
            others = [t for f, t in readings.items() if f != format]
            is_unlike = ~is_unread & np.isnan(time) if others else ~is_unread
            raise InputError(
                f"{column.blame(int(is_other.argmax()))} is written in another format "
                f"than {column.cell(int(is_unlike.argmax()))!r}; write all alike or, "
                "to read one format only, pass 'time_format'"
            )


def _is_open_to_doubt(format: str) -> bool:
    return bool(dates.order_of(format)) and not format.startswith("%Y")


def _as_text(cells: pa.Array) -> pa.Array:
    try:
        return without_placeholders(cells.cast(pa.string()))
    except pa.ArrowException:  # Nested values, or bytes.
        return pc.if_else(cells.is_valid(), "?", None)


def _is_filled(cells: pa.Array) -> np.ndarray:
    return ~is_empty(cells)


def _with_clock(days: pa.Array, clocks: pa.Array | None) -> pa.Array:
    if clocks is not None:
        with suppress(pa.ArrowException):
            clocks, texts = clocks.cast(pa.string()), days.cast(pa.string())
            texts = pc.replace_substring_regex(texts, r"[ T]00:00(:00(\.0+)?)?$", "")
            if (has_both := matches(clocks, CLOCK) & matches(texts, "^[^:]+$")).any():
                joined = pc.binary_join_element_wise(texts, clocks, " ")
                return pc.if_else(has_both, joined, texts)
            return days.cast(pa.string())
    return days
