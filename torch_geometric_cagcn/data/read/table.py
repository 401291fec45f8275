"""What every parser hands to the readers."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Positions = dict[str, int]  # The column of each role, such as "user".
ID_ROLES = "user", "item"
SAMPLE_ROWS = 5_000

# Rows that are set aside for these reasons are counted, and give no warning.
EXPECTED = (
    HEADER_AGAIN := "the header again",
    ABOVE_TABLE := "text above the table",
    NO_ITEMS := "a user with no items",
    NO_VALUE := "a stored zero or NaN",
    LOW_RATING := "a rating below the minimum",
    OTHER_EVENT := "another kind of event",
)


@dataclass
class Rows:
    """A batch of rows: its columns by role, and the line that each row came from."""

    columns: dict[str, pa.Array]
    lines: np.ndarray
    skipped: dict[str, np.ndarray] = field(default_factory=dict)  # Lines, by reason.

    def skip(self, mask: np.ndarray, reason: str | None) -> None:
        """Sets rows aside, and counts them if there is a reason to report."""
        if mask.any():
            if reason:
                self.skipped[reason] = self.lines[mask]
            kept = pa.array(~mask)
            self.columns = {role: c.filter(kept) for role, c in self.columns.items()}
            self.lines = self.lines[~mask]


@dataclass
class Table:
    name: str
    format: str
    header: list[str] | None
    batches: Callable[[Positions], Iterator[Rows]]  # Can run only once.
    sample: list[list[str]] = field(default_factory=list)  # The top of each column.
    unit: str = "line"
    has_index: bool = False  # The first column is a data frame's unnamed index.
    warnings: dict[str, str] = field(default_factory=dict)  # One for each topic.
    skipped: dict[str, np.ndarray] = field(default_factory=dict)  # Before any batch.
    # How text was written, as fields of a `ReadingProfile`.
    form: dict[str, Any] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return len(self.sample if self.header is None else self.header)

    @property
    def names(self) -> list[str]:
        return self.header or [f"column {p + 1}" for p in range(self.width)]

    def cells(self, position: int) -> list[str]:
        """The top of a column; nothing if the first rows stop short of it."""
        return self.sample[position] if position < len(self.sample) else []

    @property
    def has_names(self) -> bool:
        """Whether the source itself names its columns, as lists and matrices do not."""
        is_table = self.form.get("format") in (None, "table") and self.unit != "entry"
        return self.header is not None and is_table


def as_sample(values: pa.Array) -> list[str]:
    """The first cells as text."""
    values = values[:SAMPLE_ROWS]
    with suppress(pa.ArrowException, ValueError):
        return values.cast(pa.string()).fill_null("").to_pylist()
    with suppress(OverflowError, ValueError):
        return [str(value or "") for value in values.to_pylist()]
    return [""] * len(values)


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
