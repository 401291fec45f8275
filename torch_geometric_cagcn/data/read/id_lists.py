"""Reading a list of ids from a file or a frame, with or without further columns."""

import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import compress, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from torch_geometric_cagcn.data.guess.layout import TOP_LINES, split_line
from torch_geometric_cagcn.data.guess.names import (
    VAGUE,
    mentions,
    name_key,
    usual_columns,
)
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.read.frames import arrow_table
from torch_geometric_cagcn.data.read.opening import open_tables
from torch_geometric_cagcn.data.read.table import Table
from torch_geometric_cagcn.data.read.values import to_numbers
from torch_geometric_cagcn.data.writing import unescape
from torch_geometric_cagcn.errors import InputError, warn


@dataclass(frozen=True)
class IdFile(os.PathLike[str]):
    """A path, with the encoding of its text."""

    path: Path
    encoding: str | None = None

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class IdKind:
    """Users or items: which ids are known, and what their column was called."""

    role: str
    is_known: Callable[[list[str]], np.ndarray] = lambda ids: np.zeros(len(ids), bool)
    column: str | int | None = None

    def named(self, header: list[str]) -> list[int]:
        """The columns whose names suit these ids best."""
        names = [name_key(name) for name in header]
        own = [p for p, name in enumerate(names) if name == name_key(str(self.column))]
        usual = usual_columns(self.role, header)
        specific = [p for p in usual if not re.match(VAGUE, names[p])]
        return (own if isinstance(self.column, str) else []) or specific or usual


@dataclass(frozen=True)
class IdTable:
    """The cells of a source, as text. Its ``header`` is empty if it has none."""

    name: str
    header: list[str]
    columns: list[list[str]]

    def ids(self, kind: IdKind) -> list[str]:
        """The column with such a name, or else the only one that holds such ids."""
        found = kind.named(self.header)
        found = found or [p for p, n in enumerate(self.header) if name_key(n) == "id"]
        if len(self.columns) == 1:
            found = [0]
        elif not found:
            found = self.holding(kind)
        elif len(found) > 1:
            found = [p for p in found if kind.is_known(self.columns[p]).any()]
        if len(found) != 1:
            first = self.header or [column[0] for column in self.columns]
            raise InputError(
                f"{self.name} has no single column of the model's {kind.role}s among "
                f"{first[:10]}; call that column '{kind.role}', or list one id a line"
            )
        cells = self.columns[found[0]]
        if cells and not any(cells):
            raise InputError(
                f"{self.name} has {len(cells):,} rows, but its column of {kind.role}s "
                "is blank; export it again"
            )
        return list(filter(None, cells))

    def available(self) -> "IdTable":
        """Without the rows that a column such as ``in_stock`` marks with a no or a 0,
        and without that column.
        """
        flags = [p for p, name in enumerate(self.header) if mentions("available", name)]
        others = [p for p in range(len(self.header)) if p not in flags]
        if not (flags and others):
            return self
        is_kept = np.ones(len(self.columns[0]), bool)
        for position in flags:
            name, cells = self.header[position], self.columns[position]
            values, is_bad = to_numbers(pa.array(cells, pa.string()))
            if is_bad.any():
                raise InputError(
                    f"{self.name} has {cells[is_bad.argmax()]!r} under {name!r}; write "
                    "yes or no there, or list only the items that are available"
                )
            is_kept &= ~(values <= 0)
        columns = [list(compress(self.columns[p], is_kept)) for p in others]
        return IdTable(self.name, [self.header[p] for p in others], columns)

    def holding(self, kind: IdKind) -> list[int]:
        """The columns with known ids. Numbers under another name prove nothing, since
        a count or an order's number can equal an id.
        """
        found = []
        for position, cells in enumerate(self.columns):
            known = np.array(cells, dtype=object)[kind.is_known(cells)]
            is_named = self.header or re.fullmatch(r"\D+", "".join(cells[:1]))
            if len(known) and not (is_named and all(map(str.isdecimal, known))):
                found.append(position)
        return found


def read_ids(path: str | os.PathLike[str], encoding: str | None = None) -> list[str]:
    r"""Returns the ids in a file: its lines or, in a table, the column with a name such
    as ``sku`` or ``customer_id``. A file of no bytes is an error.
    """
    items, users = IdKind("item"), IdKind("user")
    table = read_id_table(IdFile(Path(path), encoding), [items, users])
    return table.ids(users if users.named(table.header) else items)


def read_id_table(source: Any, kinds: list[IdKind]) -> IdTable:
    """From a frame or a path. The first of the ``kinds`` is the one to be listed."""
    encoding = source.encoding if isinstance(source, IdFile) else None
    tables: list[Table] = []
    columns: list[list[str]] = []
    for table in open_tables(
        source,
        lambda row: 2 * _is_header(row, kinds),
        ReadingProfile(encoding=encoding),
        preferred="",
        parse_text=lambda name, text: _parse_text(name, text, kinds),
    ):
        if not table.width:
            raise InputError(f"{table.name} has no column of ids")
        if tables and (table.header, table.width) != (tables[0].header, len(columns)):
            raise InputError(f"The parts of '{Path(source)}' differ in their columns")
        tables.append(table)
        columns = columns or [[] for _ in range(table.width)]
        for batch in table.batches({str(p): p for p in range(table.width)}):
            for position, column in enumerate(columns):
                cells = batch.columns[str(position)].to_pylist()
                column += ("" if cell is None else str(cell) for cell in cells)
    for message in dict.fromkeys(text for each in tables for text in each.warnings):
        warn(message)
    return IdTable(tables[0].name, tables[0].header or [], columns)


def _parse_text(name: str, text: str, kinds: list[IdKind]) -> Table:
    """An id may hold a comma or a space, so lines are split only where that gives a
    header or more known ids. Each line is split alone, in case of a stray quote.
    """
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if not lines:
        raise InputError(
            f"{name} is empty, as a failed export would be. To list no id, give it a "
            f"header such as '{kinds[0].role}'"
        )
    if lines[0].startswith("["):
        try:
            return _as_table(name, None, [[str(each)] for each in json.loads(text)])
        except ValueError as error:
            raise InputError(f"{name} is not a JSON list of ids ({error})") from None

    def split(separator: str) -> list[list[str]]:
        return [[*map(unescape, split_line(line, separator))] for line in lines]

    def score(rows: list[list[str]]) -> tuple[int, int]:
        top = rows[:TOP_LINES]
        headers = [n for n, row in enumerate(top) if _is_header(row, kinds)]
        # A title also splits into words and numbers. So ids count only below a header
        # and within one column, and a name only above a cell.
        columns = zip_longest(*rows[min(headers, default=0) :], fillvalue="")
        known = [int(kinds[0].is_known(list(cells)).sum()) for cells in columns]
        widths = [
            min(len(top[n]), max(map(len, top[n + 1 :]), default=len(top[n])))
            for n in headers
        ]
        return max(known, default=0), max(widths, default=0)

    separators = ["\0", *(each for each in "\t;,| " if each in text)]
    rows = max(map(split, separators), key=score)
    start = _header_line(name, rows, kinds)
    if start is None:
        return _as_table(name, None, rows)
    header = rows[start]
    return _as_table(name, header, [each for each in rows[start:] if each != header])


def _header_line(name: str, rows: list[list[str]], kinds: list[IdKind]) -> int | None:
    """A title may hold a number that is also an id, and a row a word such as "user".
    So after a known id, a line is the header only if it stands above more of them.
    """

    def holds_ids(part: list[list[str]], columns: Iterable[int]) -> bool:
        cells = [row[p] for p in columns for row in part if p < len(row)]
        return bool(kinds[0].is_known(cells).any())

    has_seen_id = False
    for number, row in enumerate(rows[:TOP_LINES]):
        if kinds[0].is_known(row).any():
            has_seen_id = True
        elif _is_header(row, kinds):
            if not has_seen_id:
                return number
            named = [p for p, cell in enumerate(row) if _is_header([cell], kinds[:1])]
            if holds_ids(rows[number + 1 :], named):
                if holds_ids(rows[:number], named):
                    raise InputError(
                        f"{name} has {kinds[0].role}s above its header {row[:10]}; "
                        "remove the title, or move the header to the top"
                    )
                return number
    return None


def _as_table(name: str, header: list[str] | None, rows: list[list[str]]) -> Table:
    width = max(map(len, [header or [], *rows]))
    if header and width > len(header):
        raise InputError(f"{name} has rows with more cells than its header; fix them")
    columns = {
        str(p): pa.array([row[p] if p < len(row) else "" for row in rows], pa.string())
        for p in range(width)
    }
    return replace(arrow_table(pa.table(columns)), name=name, header=header)


def _is_header(row: list[str], kinds: list[IdKind]) -> bool:
    return any(kind.named(row) for kind in kinds) or "id" in map(name_key, row)
