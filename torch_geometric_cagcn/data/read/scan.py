"""The one pass over a source, which loads the chosen columns and counts every row."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from torch_geometric_cagcn.data.read.ids import IdColumn
from torch_geometric_cagcn.data.read.opening import Opener
from torch_geometric_cagcn.data.read.table import (
    EXPECTED,
    ID_ROLES,
    Positions,
    Rows,
    Table,
    as_texts,
    is_empty,
)
from torch_geometric_cagcn.data.summary import SourceSummary, Summary, count_rows
from torch_geometric_cagcn.errors import InputError


@dataclass
class Part:
    """One file or frame of a source, with the cells of its rows in batches."""

    table: Table
    chosen: Positions
    account: SourceSummary
    start: int  # The number of rows before it.
    columns: dict[str, list[pa.Array]] = field(default_factory=dict)
    lines: list[np.ndarray | range] = field(default_factory=list)
    size: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.size)

    def place(self, row: int) -> str:
        batch, row = self._locate(row)
        return f"{self.table.unit} {self.lines[batch][row]}"

    def blame(self, role: str, row: int) -> str:
        """The start of a message about one cell."""
        batch, place = self._locate(row)
        cell = as_texts(self.columns[role][batch][place : place + 1])[0].as_py()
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

    @property
    def first_used(self) -> Part:
        return next((part for part in self.parts if part.size), self.parts[0])

    def having(self, role: str) -> list[Part]:
        return [part for part in self.parts if role in part.columns]

    def column(
        self, role: str, convert: Callable[[pa.Array], np.ndarray], missing: np.generic
    ) -> np.ndarray:
        """A value for each row. Those of a part without the role are ``missing``."""
        values = np.full(self.size, missing)
        for part in self.having(role):
            start = part.start
            for cells in part.columns[role]:
                values[start : start + len(cells)] = convert(cells)
                start += len(cells)
        return values

    def marked(self, is_marked: np.ndarray) -> Iterator[tuple[Part, int, int]]:
        """Each part that has marked rows, with the first of them and their number."""
        for part in self.parts:
            if count := int(np.count_nonzero(own := is_marked[part.rows])):
                yield part, int(own.argmax()), count


def scan(
    source: Any,
    opener: Opener,
    choose: Callable[[Table], Positions],
    prepare: Callable[[Table, Rows], Rows] = lambda table, rows: rows,
) -> Scan:
    """``choose`` finds each table's columns, and ``prepare`` can change its batches."""
    parts: list[Part] = []
    ids = {role: IdColumn(role) for role in ID_ROLES}
    headed: dict[int, Positions] = {}  # A split file has one header for all parts.
    with closing(opener.tables(source)) as tables:
        for table in tables:
            chosen = {} if table.header else headed.get(table.width, {})
            chosen = chosen or (choose(table) if table.width else {})
            if table.header and table.format.startswith("table"):
                headed = {table.width: chosen}
            columns = {role: table.names[position] for role, position in chosen.items()}
            account = SourceSummary(table.name.strip("'"), table.format, columns)
            account.add(0, table.skipped, table.unit)
            parts.append(
                Part(table, chosen, account, parts[-1].rows.stop if parts else 0)
            )
            for rows in _batches(table, chosen):
                _add(parts[-1], prepare(table, rows), ids)
            # Tables are kept to the end, but not the text that they started with.
            del table.batches
            if parts[-1].start:
                table.sample = [cells[:1] for cells in table.sample]
    with ThreadPoolExecutor() as pool:
        numbered = dict(zip(ids, pool.map(IdColumn.finish, ids.values()), strict=True))
    pa.default_memory_pool().release_unused()
    summary = Summary([part.account for part in parts])
    summary.warnings += [
        *dict.fromkeys(text for p in parts for text in p.table.warnings.values()),
        *(text for column in ids.values() for text in column.warnings),
    ]
    return Scan(parts, numbered, summary)


def check_rows(summary: Summary, may_be_empty: bool = False) -> None:
    """Adds warnings of skipped rows, and refuses a source that has no others.

    To a nightly job, a header alone or only guests' rows are a quiet day. A file of no
    bytes is not, since its export may have failed.
    """

    def skips(but: tuple[str, ...] = ()) -> list[str]:
        return [
            f"Skipped {count_rows(skip.rows)} with {skip.reason}, "
            f"first at {skip.first} of '{source.name}'"
            for source in summary.sources
            for skip in source.skipped
            if skip.reason not in but
        ]

    if any(source.used for source in summary.sources):
        empty = [f"'{s.name}' holds no rows" for s in summary.sources if not s.rows]
        summary.warnings[:0] = [*skips(but=EXPECTED), *empty]
        return
    has_columns = all(source.columns for source in summary.sources)
    if not (may_be_empty and has_columns) or skips(but=(*EXPECTED, "an empty user")):
        names = ", ".join(f"'{source.name}'" for source in summary.sources[:3])
        causes = skips()[:3] or ["It is empty, or holds only a header"]
        raise InputError(f"No usable rows in {names}. {'. '.join(causes)}")
    summary.warnings[:0] = skips(but=EXPECTED)


def _batches(table: Table, chosen: Positions) -> Iterator[Rows]:
    """A thread parses one batch ahead."""
    batches = table.batches(chosen) if chosen else iter(())
    with ThreadPoolExecutor(1) as parser:
        coming = parser.submit(next, batches, None)
        while (rows := coming.result()) is not None:
            coming = parser.submit(next, batches, None)
            yield rows


def _add(part: Part, rows: Rows, ids: dict[str, IdColumn]) -> None:
    for role in [role for role in ids if role in rows.columns]:
        rows.skip(is_empty(rows.columns[role]), f"an empty {role}")
    part.account.add(len(rows.lines), rows.skipped, part.table.unit)
    if not len(rows.lines):
        return
    for role, cells in rows.columns.items():
        if role in ids:
            ids[role].add(cells, part.table.name)
        else:
            part.columns.setdefault(role, []).append(cells)
    span = range(rows.lines[0], rows.lines[-1] + 1)
    is_unbroken = len(span) == len(rows.lines) and (np.diff(rows.lines) == 1).all()
    part.lines.append(span if is_unbroken else rows.lines)
    part.size += len(rows.lines)
