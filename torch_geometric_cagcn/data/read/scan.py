"""The one pass over a source, which loads the chosen columns and counts every row."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from torch_geometric_cagcn.data.read.ids import IdColumn
from torch_geometric_cagcn.data.read.table import (
    EXPECTED_SKIPS,
    ID_ROLES,
    Batch,
    Positions,
    Table,
    as_texts,
    is_empty,
)
from torch_geometric_cagcn.data.summary import SourceSummary, Summary, count_rows
from torch_geometric_cagcn.errors import InputError


@dataclass(eq=False)
class Part:
    """One table of a source. ``columns`` holds its cells in batches, but for ids."""

    table: Table
    chosen: Positions
    summary: SourceSummary
    start: int  # The number of rows before it.
    columns: dict[str, list[pa.Array]] = field(default_factory=dict)
    lines: list[np.ndarray | range] = field(default_factory=list)
    size: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.size)

    def column(
        self, role: str, convert: Callable[[pa.Array], np.ndarray]
    ) -> np.ndarray:
        return np.concatenate([convert(cells) for cells in self.columns[role]])

    def place(self, row: int) -> str:
        """Where a row came from, such as ``"line 7"``."""
        batch, row = self._locate(row)
        return f"{self.table.unit} {self.lines[batch][row]}"

    def describe_cell(self, role: str, row: int) -> str:
        """The start of a message: the file, the line and the value."""
        batch, offset = self._locate(row)
        cell = as_texts(self.columns[role][batch][offset : offset + 1])[0].as_py()
        return f"{self.table.name}, {self.place(row)}: the {role} {cell!r:.60}"

    def _locate(self, row: int) -> tuple[int, int]:
        starts = np.cumsum([0, *map(len, self.lines)])
        batch = int(starts.searchsorted(row, side="right")) - 1
        return batch, int(row - starts[batch])


class Scan(NamedTuple):
    """``ids`` has the distinct users and items, each with every row's position."""

    parts: list[Part]
    ids: dict[str, tuple[pd.Index, np.ndarray]]
    summary: Summary

    @property
    def size(self) -> int:
        return self.parts[-1].rows.stop

    def parts_with(self, role: str) -> list[Part]:
        return [part for part in self.parts if role in part.columns]

    def column(
        self, role: str, convert: Callable[[pa.Array], np.ndarray], missing: np.generic
    ) -> np.ndarray:
        """A value for each row. Those of a part without the role are ``missing``."""
        values = np.full(self.size, missing)
        for part in self.parts_with(role):
            start = part.start
            for cells in part.columns[role]:
                values[start : start + len(cells)] = convert(cells)
                start += len(cells)
        return values

    def find(self, mask: np.ndarray) -> Iterator[tuple[Part, int, int]]:
        """Each part with rows in ``mask``, with the first of them and their number."""
        for part in self.parts:
            if count := int(np.count_nonzero(own := mask[part.rows])):
                yield part, int(own.argmax()), count


def scan_tables(
    tables: Generator[Table, None, None],
    choose: Callable[[Table], Positions],
    prepare: Callable[[Table, Batch], Batch] = lambda table, batch: batch,
) -> Scan:
    """``choose`` finds each table's columns, and ``prepare`` can change its batches."""
    parts: list[Part] = []
    ids = {role: IdColumn(role) for role in ID_ROLES}
    by_width: dict[int, Positions] = {}  # A split file has one header for all parts.
    with closing(tables):
        for table in tables:
            chosen = {} if table.header else by_width.get(table.width, {})
            chosen = chosen or (choose(table) if table.width else {})
            if table.header and table.format.startswith("table"):
                by_width = {table.width: chosen}
            columns = {role: table.names[position] for role, position in chosen.items()}
            source = SourceSummary(table.name.strip("'"), table.format, columns)
            source.add(0, table.skipped, table.unit)
            start = parts[-1].rows.stop if parts else 0
            parts.append(Part(table, chosen, source, start))
            for batch in _prefetch(table.batches(chosen)) if chosen else ():
                _append(parts[-1], prepare(table, batch), ids)
            # Tables are kept to the end, so free the text that they hold.
            del table.batches
            if start:
                table.sample = [cells[:1] for cells in table.sample]
    with ThreadPoolExecutor() as pool:
        numbered = dict(zip(ids, pool.map(IdColumn.finish, ids.values()), strict=True))
    pa.default_memory_pool().release_unused()
    summary = Summary([part.summary for part in parts])
    summary.warnings += dict.fromkeys(text for p in parts for text in p.table.warnings)
    summary.warnings += [text for column in ids.values() for text in column.warnings]
    return Scan(parts, numbered, summary)


def check_rows(summary: Summary, may_be_empty: bool = False) -> None:
    """Adds warnings of skipped rows, and refuses a source that has no others.

    ``may_be_empty`` allows a header alone, or only rows without a user, as a nightly
    export may be. It does not allow a file of no bytes, whose export may have failed.
    """

    def skips(*excluded: str) -> list[str]:
        return [
            f"Skipped {count_rows(skip.rows)} with {skip.reason}, "
            f"first at {skip.first} of '{source.name}'"
            for source in summary.sources
            for skip in source.skipped
            if skip.reason not in excluded
        ]

    if any(source.used for source in summary.sources):
        empty = [f"'{s.name}' holds no rows" for s in summary.sources if not s.rows]
        summary.warnings[:0] = [*skips(*EXPECTED_SKIPS), *empty]
        return
    has_columns = all(source.columns for source in summary.sources)
    if not (may_be_empty and has_columns) or skips(*EXPECTED_SKIPS, "an empty user"):
        names = ", ".join(f"'{source.name}'" for source in summary.sources[:3])
        causes = skips()[:3] or ["It is empty, or holds only a header"]
        raise InputError(f"No usable rows in {names}. {'. '.join(causes)}")
    summary.warnings[:0] = skips(*EXPECTED_SKIPS)


def _prefetch(batches: Iterator[Batch]) -> Iterator[Batch]:
    """A thread parses one batch ahead."""
    with ThreadPoolExecutor(1) as parser:
        future = parser.submit(next, batches, None)
        while (batch := future.result()) is not None:
            future = parser.submit(next, batches, None)
            yield batch


def _append(part: Part, batch: Batch, ids: dict[str, IdColumn]) -> None:
    for role in [role for role in ids if role in batch.columns]:
        batch.skip(is_empty(batch.columns[role]), f"an empty {role}")
    lines = batch.lines
    part.summary.add(len(lines), batch.skipped, part.table.unit)
    if not len(lines):
        return
    for role, cells in batch.columns.items():
        if role in ids:
            ids[role].add(cells, part.table.name)
        else:
            part.columns.setdefault(role, []).append(cells)
    span = range(lines[0], lines[-1] + 1)  # Takes no memory.
    is_consecutive = len(span) == len(lines) and (np.diff(lines) == 1).all()
    part.lines.append(span if is_consecutive else lines)
    part.size += len(lines)
