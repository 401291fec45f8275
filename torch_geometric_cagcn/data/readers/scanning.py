"""The pass over a source's rows that all readers share, and its account of them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.readers.columns import Column, count_names
from torch_geometric_cagcn.data.readers.delimited import HEADER_AGAIN
from torch_geometric_cagcn.data.readers.frames import NO_VALUE
from torch_geometric_cagcn.data.readers.lists import NO_ITEMS
from torch_geometric_cagcn.data.readers.numbering import IdColumn
from torch_geometric_cagcn.data.readers.opening import ABOVE_TABLE, Opener
from torch_geometric_cagcn.data.readers.table import (
    ID_ROLES,
    Positions,
    Rows,
    Table,
    is_empty,
)
from torch_geometric_cagcn.data.reading_profile import ReadingProfile
from torch_geometric_cagcn.data.summary import SourceSummary, Summary, count_rows
from torch_geometric_cagcn.errors import InputError

LOW_RATING = "a rating below the minimum"
OTHER_EVENT = "another kind of event"
# Rows set aside for these reasons are counted, and give no warning.
EXPECTED = LOW_RATING, OTHER_EVENT, NO_ITEMS, NO_VALUE, HEADER_AGAIN, ABOVE_TABLE


class NoRowsError(InputError):
    """The columns are in order, but there are no rows, or a filter left none. To a
    nightly job that is a quiet day. A file of no bytes is not: its export may have
    failed. ``left_out`` holds the pairs that ``min_rating`` left out, if any."""

    left_out: Interactions | None = None


class Scan:
    """Goes through a source, and collects the ids of the rows that its caller keeps.

    ``choose`` finds a table's columns, and ``options`` are those of :class:`Opener`.
    """

    def __init__(
        self,
        asked: dict[str, Column],
        choose: Callable[[Table], Positions],
        like: ReadingProfile | None = None,
        **options: Any,
    ) -> None:
        self.choose = choose
        like = like or ReadingProfile()
        self.opener = Opener(partial(count_names, asked, like), like=like, **options)
        self.summary = Summary()
        self.tables: list[tuple[Table, Positions]] = []
        self.first_used: tuple[Table, Positions] | None = None
        self._ids = {role: IdColumn(role) for role in ID_ROLES if role in asked}

    def rows(
        self, source: Any, prepare: Callable[[Table, Rows], Rows] | None = None
    ) -> Iterator[tuple[Table, Rows]]:
        """Batches without empty ids. What the caller skips in them is counted."""
        headed: dict[int, Positions] = {}  # A split file has one header for all parts.
        with closing(self.opener.tables(source)) as tables:
            for table in tables:
                chosen = {} if table.header else headed.get(table.width, {})
                chosen = chosen or (self.choose(table) if table.width else {})
                if table.header and table.format.startswith("table"):
                    headed = {table.width: chosen}
                names = table.header or [f"column {p + 1}" for p in range(table.width)]
                columns = {role: names[position] for role, position in chosen.items()}
                account = SourceSummary(table.name.strip("'"), table.format, columns)
                account.add(0, table.skipped, table.unit)
                self.summary.sources.append(account)
                self.tables.append((table, chosen))
                if chosen:
                    yield from self._rows_of(table, chosen, account, prepare)
                # Tables are kept to the end, but not the text that they started with.
                del table.batches
                if self.first_used and self.first_used[0] is not table:
                    table.sample = [cells[:1] for cells in table.sample]
        if not self._ids["item"].parts:
            names = [f"'{source.name}'" for source in self.summary.sources[:3]]
            causes = self._skips()[:3] or ["It is empty, or holds only a header"]
            has_columns = all(source.columns for source in self.summary.sources)
            is_sound = has_columns and not self._skips(but=EXPECTED)
            raise (NoRowsError if is_sound else InputError)(
                f"No usable rows in {', '.join(names)}. {'. '.join(causes)}"
            )

    def finish(self) -> list[tuple[pd.Index, np.ndarray]]:
        """For each id column, the distinct ids and each row's position among them."""
        with ThreadPoolExecutor() as pool:
            numbered = list(pool.map(IdColumn.finish, self._ids.values()))
        pa.default_memory_pool().release_unused()
        self.summary.notes += dict.fromkeys(n for t, _ in self.tables for n in t.notes)
        self.summary.warnings += [
            *self._skips(but=EXPECTED),
            *(f"'{s.name}' holds no rows" for s in self.summary.sources if not s.rows),
            *dict.fromkeys(w for t, _ in self.tables for w in t.warnings.values()),
            *(warning for ids in self._ids.values() for warning in ids.warnings),
        ]
        return numbered

    def profile(self) -> ReadingProfile:
        """Each field comes from the first file that has a value for it."""
        found: dict[str, Any] = {}
        for table, chosen in reversed(self.tables):
            if not chosen:
                continue
            found |= table.form
            names = table.header if table.has_names else None
            if names is None:
                found["num_columns"] = table.width
            for role, position in chosen.items():
                found[f"{role}_column"] = names[position] if names else position + 1
        found.pop("clock_column", None)  # It is found beside the date.
        return ReadingProfile(**found)

    def _rows_of(
        self, table: Table, chosen: Positions, account: SourceSummary, prepare: Any
    ) -> Iterator[tuple[Table, Rows]]:
        batches = table.batches(chosen)
        with ThreadPoolExecutor(1) as parser:  # It works one batch ahead.
            coming = parser.submit(next, batches, None)
            while (rows := coming.result()) is not None:
                coming = parser.submit(next, batches, None)
                rows = prepare(table, rows) if prepare else rows
                for role in self._ids:
                    rows.skip(is_empty(rows.columns[role]), f"an empty {role}")
                yield table, rows
                account.add(len(rows.lines), rows.skipped, table.unit)
                if len(rows.lines):
                    self.first_used = self.first_used or (table, chosen)
                    for role, ids in self._ids.items():
                        ids.add(rows.columns[role], table.name)

    def _skips(self, but: tuple[str, ...] = ()) -> list[str]:
        return [
            f"Skipped {count_rows(skip.rows)} with {skip.reason}, "
            f"first at {skip.first} of '{source.name}'"
            for source in self.summary.sources
            for skip in source.skipped
            if skip.reason not in but
        ]
