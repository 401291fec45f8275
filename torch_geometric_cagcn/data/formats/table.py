"""What every parser hands to the readers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass
class Batch:
    """Some rows of the wanted columns, with the line that each row came from."""

    columns: list[pa.Array]
    lines: np.ndarray
    skipped: dict[str, np.ndarray] = field(default_factory=dict)  # Reason: lines.

    def skip(self, mask: np.ndarray, reason: str | None) -> None:
        """Removes rows. Without a reason they are not worth counting."""
        if mask.any():
            if reason:
                self.skipped[reason] = self.lines[mask]
            kept = pa.array(~mask)
            self.columns = [column.filter(kept) for column in self.columns]
            self.lines = self.lines[~mask]


@dataclass
class Table:
    name: str
    format: str
    header: list[str] | None
    batches: Callable[[list[int]], Iterator[Batch]]  # Takes positions; runs once.
    sample: list[list[str]] = field(default_factory=list)  # Columns, if no header.
    unit: str = "line"
    has_index: bool = False  # The first column is a data frame's unnamed index.
    doubts: dict[str, str] = field(default_factory=dict)  # One warning for each topic.

    @property
    def width(self) -> int:
        return len(self.sample if self.header is None else self.header)


def is_text(values: pa.Array) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def is_empty(values: pa.Array) -> np.ndarray:
    if is_text(values):
        return to_mask(pc.equal(values, ""), missing=True)
    return to_mask(pc.is_null(values, nan_is_null=True))


def to_mask(flags: pa.Array, missing: bool = False) -> np.ndarray:
    return flags.fill_null(missing).to_numpy(zero_copy_only=False)


def split_lines(block: str) -> pa.Array:
    return pc.split_pattern(pa.array([block[:-1]], pa.string()), "\n").flatten()
