"""The pass over a source's rows that all readers share."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from torch_geometric_cagcn.data.columns import Column, choose_columns, count_names
from torch_geometric_cagcn.data.formats.delimited import HEADER_AGAIN
from torch_geometric_cagcn.data.formats.lists import NO_ITEMS
from torch_geometric_cagcn.data.formats.opening import Opener
from torch_geometric_cagcn.data.formats.table import Batch, Table, is_empty
from torch_geometric_cagcn.data.numbering import IdColumn
from torch_geometric_cagcn.data.summary import SourceSummary, Summary
from torch_geometric_cagcn.data.values import Unreadable, find_unclear_comma, to_numbers
from torch_geometric_cagcn.errors import InputError

LOW_RATING = "a rating below the minimum"
OTHER_EVENT = "another kind of event"
HARMLESS = (LOW_RATING, OTHER_EVENT, NO_ITEMS, HEADER_AGAIN)


@dataclass
class Rows:
    """A batch whose columns go by their roles."""

    table: Table
    roles: list[str]
    batch: Batch

    def get(self, role: str) -> pa.Array | None:
        return (
            self.batch.columns[self.roles.index(role)] if role in self.roles else None
        )

    def numbers(self, role: str) -> np.ndarray:
        values = self.get(role)
        try:
            numbers = to_numbers(values)
        except Unreadable as error:
            raise InputError(f"{self.blame(role, error)} is not a number") from None
        if example := find_unclear_comma(values):
            self.table.doubts.setdefault(
                role,
                f"{self.table.name}: the {role} {example!r} was read as "
                f"{example.replace(',', '.')}; if commas mark thousands, remove them",
            )
        return numbers

    def blame(self, role: str, error: Unreadable) -> str:
        place = f"{self.table.unit} {self.batch.lines[error.row]}"
        return f"{self.table.name}, {place}: the {role} {error.value!r}"


class Scan:
    """Goes through a source, and collects the ids of the rows that its caller keeps."""

    def __init__(
        self, asked: dict[str, Column], optional: tuple[str, ...] = (), **options: Any
    ) -> None:
        self.asked, self.optional = asked, optional
        self.opener = Opener(partial(count_names, asked), **options)
        self.summary = Summary()
        self._ids = {role: IdColumn(role) for role in list(asked)[:2]}
        self._num_kept = 0
        self._doubts: list[dict[str, str]] = []  # Each grows while its table is read.
        self._last_header: tuple[int, dict[str, int]] | None = None

    def rows(self, source: Any, unread: tuple[str, ...] = ()) -> Iterator[Rows]:
        """The columns of the ``unread`` roles are looked for, but not parsed."""
        with closing(self.opener.tables(source)) as tables:
            for table in tables:
                self._doubts.append(table.doubts)
                yield from self._rows_of(table, unread)
        if not self._num_kept:
            raise self._nothing_read()

    def finish(self) -> list[tuple[pd.Index, np.ndarray]]:
        """For both id columns, the distinct ids and each row's position among them."""
        with ThreadPoolExecutor() as pool:
            numbered = list(pool.map(IdColumn.finish, self._ids.values()))
        pa.default_memory_pool().release_unused()
        self.summary.warnings += [
            *self._skips(but=HARMLESS),
            *(f"'{s.name}' holds no rows" for s in self.summary.sources if not s.rows),
            *(doubt for doubts in self._doubts for doubt in doubts.values()),
            *(doubt for column in self._ids.values() for doubt in column.doubts),
        ]
        return numbered

    def _rows_of(self, table: Table, unread: tuple[str, ...]) -> Iterator[Rows]:
        chosen = self._choose(table) if table.width else {}
        labels = {
            role: table.header[position] if table.header else f"column {position + 1}"
            for role, position in chosen.items()
        }
        account = SourceSummary(table.name.strip("'"), table.format, labels)
        self.summary.sources.append(account)
        if not chosen:
            return
        roles = [role for role in chosen if role not in unread]
        batches = table.batches([chosen[role] for role in roles])
        with ThreadPoolExecutor(1) as parser:  # It works one batch ahead.
            coming = parser.submit(next, batches, None)
            while (batch := coming.result()) is not None:
                coming = parser.submit(next, batches, None)
                for index, role in enumerate(self._ids):
                    batch.skip(is_empty(batch.columns[index]), f"an empty {role}")
                yield Rows(table, roles, batch)
                self._keep(table, batch, account)

    def _choose(self, table: Table) -> dict[str, int]:
        # An export that was cut into pieces has its header in the first one only.
        if not table.header and self._last_header:
            width, chosen = self._last_header
            if width == table.width:
                return chosen
        chosen = choose_columns(table, self.asked, self.optional)
        if table.header and table.format.startswith("table"):
            self._last_header = table.width, chosen
        return chosen

    def _keep(self, table: Table, batch: Batch, account: SourceSummary) -> None:
        for ids, values in zip(self._ids.values(), batch.columns, strict=False):
            ids.add(values, table.name)
        self._num_kept += len(batch.lines)
        account.used += len(batch.lines)
        account.rows += len(batch.lines) + sum(map(len, batch.skipped.values()))
        for reason, lines in batch.skipped.items():
            if len(lines):
                account.count_skipped(reason, len(lines), f"{table.unit} {lines[0]}")

    def _skips(self, but: tuple[str, ...] = ()) -> list[str]:
        return [
            f"Skipped {skip.rows:,} row{'s' * (skip.rows > 1)} with {skip.reason}, "
            f"first at {skip.first} of '{source.name}'"
            for source in self.summary.sources
            for skip in source.skipped
            if skip.reason not in but
        ]

    def _nothing_read(self) -> InputError:
        names = ", ".join(f"'{source.name}'" for source in self.summary.sources[:3])
        causes = self._skips()[:3] or ["It is empty, or holds only a header"]
        return InputError(f"No usable rows in {names}. {'. '.join(causes)}")
