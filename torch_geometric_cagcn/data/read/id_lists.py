"""Reading a list of ids from a file or a frame, with or without further columns."""

import csv
import json
import os
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from torch_geometric_cagcn.data.formulas import unescape
from torch_geometric_cagcn.data.guess.names import VAGUE, plain, usual_columns
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.read.opening import JSON_START, Opener
from torch_geometric_cagcn.data.read.streams import list_files, open_streams
from torch_geometric_cagcn.data.read.table import Table
from torch_geometric_cagcn.data.read.text import read_blocks
from torch_geometric_cagcn.errors import InputError

_SEPARATORS = "\t;,| "
_TOP_LINES = 50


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
        names = [plain(name) for name in header]
        own = [p for p, name in enumerate(names) if name == plain(str(self.column))]
        usual = usual_columns(self.role, header)
        sure = [p for p in usual if not re.match(VAGUE, names[p])]
        return (own if isinstance(self.column, str) else []) or sure or usual


@dataclass(frozen=True)
class IdTable:
    """The cells of a source, as text. Its ``header`` is empty if it has none."""

    name: str
    header: list[str]
    columns: list[list[str]]

    def ids(self, kind: IdKind) -> list[str]:
        """The column with such a name, or else the only one that holds such ids."""
        found = kind.named(self.header)
        found = found or [p for p, n in enumerate(self.header) if plain(n) == "id"]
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

    def holding(self, kind: IdKind) -> list[int]:
        """The columns with known ids. Numbers under another name prove nothing, since
        a count or an order's number can equal an id.
        """
        found = []
        for position, cells in enumerate(self.columns):
            known = np.array(cells, dtype=object)[kind.is_known(cells)]
            is_named = bool(self.header) or bool(
                re.fullmatch(r"\D+", cells[0] if cells else "")
            )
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
    opener = Opener(
        lambda row: 2 * _is_header(row, kinds), ReadingProfile(encoding=encoding)
    )
    if not isinstance(source, os.PathLike):
        return _from_table(next(opener.tables(source)))
    tables: list[IdTable] = []
    for file, part in list_files(Path(source).expanduser(), ""):
        for stream in open_streams(file, part):
            if stream.starts_with(rb"PAR1|PK\x03\x04|\xd0\xcf\x11\xe0"):
                tables += map(_from_table, opener.tables_of(stream))
            elif re.match(JSON_START, text := "".join(read_blocks(stream, encoding))):
                tables += [
                    _from_table(opener.text_table(stream.name, iter([text]), stream))
                ]
            else:
                tables.append(_from_text(stream.name, text, kinds))
            for message in stream.warnings.values():
                warnings.warn(message, stacklevel=3)
    first = tables[0]
    if len({(*each.header, len(each.columns)) for each in tables}) > 1:
        raise InputError(f"The parts of '{os.fspath(source)}' differ in their columns")
    parts = zip(*(each.columns for each in tables), strict=True)
    columns = [[cell for cells in part for cell in cells] for part in parts]
    return IdTable(first.name, first.header, columns)


def _from_table(table: Table) -> IdTable:
    columns: list[list[str]] = [[] for _ in range(table.width)]
    for rows in table.batches({str(p): p for p in range(table.width)}):
        for position, cells in rows.columns.items():
            columns[int(position)] += _as_text(cells)
    if not columns:
        raise InputError(f"{table.name} has no column of ids")
    return IdTable(table.name, table.header or [], columns)


def _as_text(cells: pa.Array) -> list[str]:
    return ["" if cell is None else str(cell) for cell in cells.to_pylist()]


def _from_text(name: str, text: str, kinds: list[IdKind]) -> IdTable:
    """An id may hold a comma or a space, so lines are split only where that gives a
    header or more known ids.
    """
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if not lines:
        raise InputError(
            f"{name} is empty, as a failed export would be. To list no id, give it a "
            f"header such as '{kinds[0].role}'"
        )
    if text.lstrip().startswith("["):
        try:
            return IdTable(name, [], [[*map(str, json.loads(text))]])
        except ValueError as error:
            raise InputError(f"{name} is no JSON list of ids ({error})") from None

    def evidence(rows: list[list[str]]) -> tuple[int, int]:
        cells = [cell for row in rows for cell in row]
        top = rows[:_TOP_LINES]
        # A name counts only above a cell, since a title also splits into words.
        widths = [
            min(len(row), max(map(len, top[number + 1 :]), default=len(row)))
            for number, row in enumerate(top)
            if _is_header(row, kinds)
        ]
        return int(kinds[0].is_known(cells).sum()), max(widths, default=0)

    separators = ["\0", *(each for each in _SEPARATORS if each in text)]
    rows = max((_split(lines, each) for each in separators), key=evidence)
    header: list[str] = []
    for number, row in enumerate(rows[:_TOP_LINES]):
        if kinds[0].is_known(row).any():
            break
        if _is_header(row, kinds):
            header, rows = row, [each for each in rows[number:] if each != row]
            break
    width = max(map(len, [header, *rows]))
    if header and width > len(header):
        raise InputError(f"{name} has rows with more cells than its header; mend them")
    columns = [[row[p] if p < len(row) else "" for row in rows] for p in range(width)]
    return IdTable(name, header, columns)


def _split(lines: Iterable[str], separator: str) -> list[list[str]]:
    """Each line on its own, so that a stray quote cannot swallow the next."""

    def cells(line: str) -> list[str]:
        found = line.split(separator)
        if '"' in line:
            found = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        while found and not found[-1].strip():
            found.pop()
        return [unescape(cell.strip()) for cell in found]

    return [*map(cells, lines)]


def _is_header(row: list[str], kinds: list[IdKind]) -> bool:
    return any(kind.named(row) for kind in kinds) or "id" in map(plain, row)
