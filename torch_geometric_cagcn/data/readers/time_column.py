"""One file's time cells, and the ways in which they can be read."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.far_times import EPOCH_SECONDS, is_few, next_year
from torch_geometric_cagcn.data.readers import dates
from torch_geometric_cagcn.data.readers.cells import CLOCK, NUMBER
from torch_geometric_cagcn.data.readers.table import (
    Rows,
    Table,
    is_empty,
    is_text,
    matches,
)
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


class TimeColumn:
    """The cells are read together at the end, since only the last of them may show
    whether 01/02/2024 starts with the day."""

    def __init__(
        self, table: Table, account: SourceSummary, given: str | None, usual: str | None
    ) -> None:
        self.table, self.account = table, account
        self.given_format = given
        self.format = given or usual
        self.batches: list[pa.Array] = []
        self.lines: list[np.ndarray | range] = []

    def __len__(self) -> int:
        return sum(map(len, self.lines))

    def add(self, rows: Rows) -> None:
        cells = rows.columns.get("time", pa.nulls(len(rows.lines)))
        if "clock" in rows.columns:
            cells = _with_clock(cells, rows.columns["clock"])
        self.batches.append(cells if self.format else _compact(cells))
        span = range(rows.lines[0], rows.lines[-1] + 1)
        self.lines.append(span if len(span) == len(rows.lines) else rows.lines)

    def is_filled(self) -> np.ndarray:
        return np.concatenate([~is_empty(cells) for cells in self.batches])

    def place(self, row: int) -> str:
        batch, row = self._locate(row)
        return f"{self.table.unit} {self.lines[batch][row]}"

    def blame(self, row: int) -> str:
        return f"{self.table.name}, {self.place(row)}: the time {self._cell(row)!r}"

    def why_unread(self) -> str:
        if not self.is_filled().any():
            return f"{self.table.name} has no times"
        first = int(self.is_filled().argmax())
        return f"{self.blame(first)} cannot be read; {self._cure()}"

    def best_readings(self) -> Readings:
        """Those that read the most cells; none if most cells are no times."""
        readings = _without_future(self._readings())
        counts = {f: np.count_nonzero(~np.isnan(time)) for f, time in readings.items()}
        most = max(counts.values(), default=0)
        best = {f: time for f, time in readings.items() if counts[f] == most}
        if not best:
            return {}
        is_unread = np.isnan(next(iter(best.values()))) & self.is_filled()
        if not is_unread.any():
            return best
        self._refuse_mixed(readings, is_unread)
        if is_unread.sum() > most:
            return {}
        # Words and zeros only say that a time is missing.
        is_garbled = is_unread.copy()
        is_garbled[is_unread] = matches(self._texts(np.flatnonzero(is_unread)), "[1-9]")
        garbled = int(is_garbled.sum())
        if not is_few(garbled, most + garbled):
            raise InputError(
                f"{self.blame(int(is_garbled.argmax()))} cannot be read, nor can "
                f"{garbled - 1:,} more; {self._cure()}"
            )
        return best

    def _readings(self) -> Readings:
        """Reads all cells in each format that some of them have."""
        readings: Readings = {}
        is_unread = self.is_filled()
        formats = [self.format] if self.format else self._formats_of(is_unread)
        tried: list[str] = []
        while formats and len(tried) < MAX_FORMATS:
            for format in formats:
                time = np.concatenate([_read(cells, format) for cells in self.batches])
                is_read = ~np.isnan(time)
                if (name := self._name(format)) in readings:
                    np.copyto(readings[name], time, where=np.isnan(readings[name]))
                elif is_read.any():
                    readings[name] = time
                is_unread &= ~is_read
            tried += formats
            formats = [f for f in self._formats_of(is_unread) if f not in tried]
        return readings

    def _name(self, format: str) -> str:
        """Formats that differ only in their clocks make one reading."""
        day = dates.day_part(format)
        if self.format and day == dates.day_part(self.format):
            return self.format
        # Once the user has settled the order, ISO dates leave no doubt either.
        return self.given_format if self.given_format and day == dates.ISO else day

    def _formats_of(self, is_unread: np.ndarray) -> list[str]:
        """Those of a few cells of each shape, from all over the column."""
        rows = np.flatnonzero(is_unread)
        by_shape: dict[str, list[str]] = {}
        for text in self._texts(rows[:: len(rows) // 1_000 + 1]).unique().to_pylist():
            shape = re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text))
            by_shape.setdefault(shape, []).append(text)
        found = []
        for texts in sorted(by_shape.values(), key=len, reverse=True)[:MAX_FORMATS]:
            for text in texts[:: len(texts) // 10 + 1]:
                is_number = NUMBER.fullmatch(text)
                found += [NUMBERS] if is_number else dates.formats_of(text[:100])
        if self.given_format:
            found = [f for f in found if self._name(f) == self.given_format]
        return list(dict.fromkeys(found))

    def _refuse_mixed(self, readings: Readings, is_unread: np.ndarray) -> None:
        """A cell that is a good time in another format is no junk."""
        for format, time in readings.items():
            is_time = time > EPOCH_SECONDS[0] if format == NUMBERS else ~np.isnan(time)
            if (is_other := is_unread & is_time).any():
                usual = int((self.is_filled() & ~is_unread & ~is_time).argmax())
                raise InputError(
                    f"{self.blame(int(is_other.argmax()))} is in another format than "
                    f"that of {self.place(usual)}; write all alike, or pass "
                    f"{argument('time_format')}"
                )

    def _cure(self) -> str:
        if self.given_format:
            return f"check {self.given_format!r} in {argument('time_format')}"
        return (
            f"mend the dates, or pass {argument('time_format')} or "
            f"{argument('time_column')}"
        )

    def _locate(self, row: int) -> tuple[int, int]:
        starts = np.cumsum([0, *map(len, self.batches)])
        batch = int(starts.searchsorted(row, side="right")) - 1
        return batch, int(row - starts[batch])

    def _cell(self, row: int) -> str:
        batch, row = self._locate(row)
        return str(cell_at(self.batches[batch], row))

    def _texts(self, rows: np.ndarray) -> pa.Array:
        """The cells of some rows, which come in rising order."""
        texts = []
        start = 0
        for cells in self.batches:
            low, high = rows.searchsorted([start, start + len(cells)])
            try:
                texts.append(cells.take(rows[low:high] - start).cast(pa.string()))
            except pa.ArrowException:  # Nested values, or bytes.
                texts.append(pa.repeat("?", high - low))
            start += len(cells)
        return pa.concat_arrays(texts)


def _compact(cells: pa.Array) -> pa.Array:
    """Plain numbers and ISO dates need not wait as text, which takes more memory."""
    if not is_text(cells):
        return cells
    for kind in pa.int64(), pa.timestamp("s"):
        with suppress(pa.ArrowInvalid):
            cells[:100].cast(kind)  # Fails fast on other forms.
            return cells.cast(kind)
    return cells


def _read(cells: pa.Array, format: str) -> np.ndarray:
    nothing = np.full(len(cells), np.nan)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return dates.typed_to_seconds(cells) if format == dates.ISO else nothing
    if format == NUMBERS:
        numbers = to_numbers(cells)[0]
        return np.where(np.isfinite(numbers), numbers, np.nan)
    try:
        return dates.to_seconds(without_placeholders(cells.cast(pa.string())), format)
    except pa.ArrowException:  # Nested values, or bytes.
        return nothing


def _without_future(readings: Readings) -> Readings:
    """31/01/24 is no day of 2031, if another reading puts it in the past."""
    sizes = {f: np.count_nonzero(~np.isnan(time)) for f, time in readings.items()}
    past = {
        format: time
        for format, time in readings.items()
        if "%y" not in format or is_few((time > next_year()).sum(), sizes[format])
    }
    most = max(sizes.values(), default=0)
    return past if any(is_few(most - sizes[f], most) for f in past) else readings


def _with_clock(days: pa.Array, clocks: pa.Array) -> pa.Array:
    with suppress(pa.ArrowException):
        clocks, days = clocks.cast(pa.string()), days.cast(pa.string())
        days = pc.replace_substring_regex(days, r"[ T]00:00(:00(\.0+)?)?$", "")
        has_both = matches(clocks, CLOCK) & matches(days, r"^[^:]*\d[-/. ][^:]*$")
        return pc.if_else(
            has_both, pc.binary_join_element_wise(days, clocks, " "), days
        )
    return days
