"""What every parser returns, and helpers for its Arrow arrays."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Positions = dict[str, int]  # The column of each role, such as "user".
ID_ROLES = "user", "item"
SAMPLE_ROWS = 5_000

# Rows that are skipped for these reasons are counted, but give no warning.
EXPECTED_SKIPS = (
    HEADER_AGAIN := "the header again",
    ABOVE_TABLE := "text above the table",
    NO_ITEMS := "a user with no items",
    NO_VALUE := "a stored zero or NaN",
    LOW_RATING := "a rating below the minimum",
    OTHER_EVENT := "another kind of event",
)


@dataclass
class Batch:
    """Some rows: their columns by role, and the line that each came from."""

    columns: dict[str, pa.Array]
    lines: np.ndarray
    skipped: dict[str, np.ndarray] = field(default_factory=dict)  # Lines, by reason.

    def skip(self, mask: np.ndarray, reason: str | None) -> None:
        """Removes rows, and counts them if there is a reason to report."""
        if mask.any():
            if reason:
                self.skipped[reason] = self.lines[mask]
            kept = pa.array(~mask)
            self.columns = {role: c.filter(kept) for role, c in self.columns.items()}
            self.lines = self.lines[~mask]


@dataclass
class Table:
    """An open file, sheet or frame. ``batches`` reads some of its columns, once."""

    name: str
    format: str
    header: list[str] | None
    batches: Callable[[Positions], Iterator[Batch]]
    sample: list[list[str]] = field(default_factory=list)  # The top of each column.
    unit: str = "line"
    has_index: bool = False  # The first column is a data frame's unnamed index.
    warnings: list[str] = field(default_factory=list)
    skipped: dict[str, np.ndarray] = field(default_factory=dict)  # Before any batch.
    # How text was written, as fields of a `ReadingProfile`.
    layout: dict[str, Any] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return len(self.sample if self.header is None else self.header)

    @property
    def names(self) -> list[str]:
        return self.header or [f"column {p + 1}" for p in range(self.width)]

    @property
    def has_names(self) -> bool:
        """Whether the source itself names its columns, as lists and matrices do not."""
        is_list = self.layout.get("format", "table") != "table"
        return self.header is not None and not is_list and self.unit != "entry"

    def cells(self, position: int) -> list[str]:
        """The sample of a column. It is empty if the first rows are too short."""
        return self.sample[position] if position < len(self.sample) else []


def as_sample(values: pa.Array) -> list[str]:
    """The first cells as text."""
    values = values[:SAMPLE_ROWS]
    with suppress(pa.ArrowException, ValueError):
        return values.cast(pa.string()).fill_null("").to_pylist()
    with suppress(OverflowError, ValueError):
        return [str(value or "") for value in values.to_pylist()]
    return [""] * len(values)


def try_cast(values: pa.Array, *types: pa.DataType) -> pa.Array:
    """Casts to the first of the types that takes every cell, if there is one."""
    for target in types:
        with suppress(pa.ArrowException):
            values[:100].cast(target)  # Fails fast; Arrow is slow on many bad cells.
            return values.cast(target)
    return values


def as_texts(cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # Nested values, or bytes.
        return pa.repeat("?", len(cells))


def is_text(values: pa.Array) -> bool:
    return values.type in (pa.string(), pa.large_string())


def is_empty(values: pa.Array) -> np.ndarray:
    if is_text(values):
        return to_mask(pc.equal(values, ""), missing=True)
    return to_mask(pc.is_null(values, nan_is_null=True))


def list_sizes(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def to_mask(flags: pa.Array, missing: bool = False) -> np.ndarray:
    return flags.fill_null(missing).to_numpy(zero_copy_only=False)


def matches(values: pa.Array, pattern: str) -> np.ndarray:
    return to_mask(pc.match_substring_regex(values, pattern))


def split_lines(content: bytes, ends: np.ndarray | None = None) -> pa.Array:
    """Cuts text after each line break, or at the offsets ``ends``, without a copy."""
    if ends is None:
        ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1
    buffers = map(pa.py_buffer, (np.r_[0, ends].astype(np.int32), content))
    return pa.StringArray.from_buffers(len(ends), *buffers)


def join_lines(lines: pa.Array) -> pa.Buffer:
    """The bytes of some lines, without a copy."""
    offsets = np.frombuffer(lines.buffers()[1], np.int32)[lines.offset :]
    return lines.buffers()[2][offsets[0] : offsets[len(lines)]]


def numbered_lines(
    blocks: Iterable[str], first: int
) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """The lines of each block, and their numbers, counted from ``first``."""
    for block in filter(None, blocks):
        lines = split_lines(block.encode())
        yield lines, np.arange(first, first + len(lines))
        first += len(lines)
