"""Collecting the ratings and the events of the rows that are used."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.meaning import meaning_of_values
from torch_geometric_cagcn.data.readers.filters import kinds_of_events
from torch_geometric_cagcn.data.readers.table import Rows, Table
from torch_geometric_cagcn.data.readers.values import cell_at, to_numbers
from torch_geometric_cagcn.data.signals import NO_EVENT, Signals
from torch_geometric_cagcn.data.summary import SourceSummary, Summary, count_rows

MAX_KINDS = 100  # With more values, "event" means something else, such as a concert.
_LARGEST_VALUE = 1e15


class SignalColumns:
    def __init__(self) -> None:
        self._sizes: list[int] = []
        self._values: dict[int, np.ndarray] = {}  # By batch.
        self._events: dict[int, np.ndarray] = {}
        self._codes: dict[str, int] = {}
        self._name = ""  # Of the column of ratings.
        self._num_bad = 0
        self._first_bad = ""

    def add(self, table: Table, rows: Rows, account: SourceSummary) -> None:
        batch = len(self._sizes)
        self._sizes.append(len(rows.lines))
        if "rating" in rows.columns:
            self._values[batch] = self._numbers(table, rows)
            if table.has_names and table.format != "sparse matrix":
                self._name = self._name or account.columns["rating"]
        if "event" in rows.columns and len(self._codes) <= MAX_KINDS:
            kinds = kinds_of_events(rows)
            for kind in filter(None, kinds.unique()[: MAX_KINDS + 3].to_pylist()):
                self._codes.setdefault(kind, len(self._codes))
            codes = pc.index_in(kinds, pa.array(list(self._codes), pa.string()))
            self._events[batch] = codes.fill_null(NO_EVENT).to_numpy().astype(np.int16)

    def finish(self, summary: Summary, min_rating: float | None) -> Signals | None:
        value = self._joined(self._values, np.float32(np.nan))
        meaning = meaning_of_values(value, self._name, min_rating)
        if self._num_bad:
            summary.warnings.append(
                f"{count_rows(self._num_bad)} with a rating that is no number, first "
                f"{self._first_bad}, counted as not rated"
            )
        event = None
        if len(self._codes) > MAX_KINDS:
            summary.notes.append(f"Events of over {MAX_KINDS} kinds all count alike")
        elif self._codes:
            kinds, event = self._commonest_first()
            meaning = replace(meaning, events=kinds)
            if len(kinds) > 1 and meaning.scale == "amounts":  # A view has no quantity.
                meaning = replace(meaning, unrated=0.0)
        if meaning.scale is None and event is None:
            return None
        return Signals(meaning, value if meaning.scale else None, event)

    def _numbers(self, table: Table, rows: Rows) -> np.ndarray:
        numbers, is_bad = to_numbers(rows.columns["rating"])
        if is_bad.any() and not self._num_bad:
            row = int(is_bad.argmax())
            cell = str(cell_at(rows.columns["rating"], row))[:40]
            self._first_bad = (
                f"{cell!r} at {table.unit} {rows.lines[row]} of {table.name}"
            )
        self._num_bad += int(is_bad.sum())
        return numbers.clip(-_LARGEST_VALUE, _LARGEST_VALUE).astype(np.float32)

    def _commonest_first(self) -> tuple[tuple[str, ...], np.ndarray]:
        """So that the order of the rows changes nothing."""
        event = self._joined(self._events, np.int16(NO_EVENT))
        counts = np.bincount(event[event != NO_EVENT], minlength=len(self._codes))
        kinds = sorted(self._codes, key=lambda kind: (-counts[self._codes[kind]], kind))
        codes = [*map(kinds.index, self._codes), NO_EVENT]
        return tuple(kinds), np.array(codes, np.int16)[event]

    def _joined(self, parts: dict[int, np.ndarray], missing: np.generic) -> np.ndarray:
        if not parts:
            return np.full(0, missing)
        return np.concatenate(
            [
                parts.pop(batch) if batch in parts else np.full(size, missing)
                for batch, size in enumerate(self._sizes)
            ]
        )
