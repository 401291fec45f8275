"""Which rows count as interactions, and whether the result looks like any."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.readers.lists import UNPIVOT
from torch_geometric_cagcn.data.readers.scanning import LOW_RATING, OTHER_EVENT
from torch_geometric_cagcn.data.readers.table import Rows, Table, to_mask
from torch_geometric_cagcn.data.readers.values import read_numbers, to_numbers
from torch_geometric_cagcn.data.summary import SourceSummary, Summary
from torch_geometric_cagcn.errors import InputError, check_real

FILTERS = {"event": "events", "rating": "min_rating"}
MIN_PAIRS = 30  # Fewer can look like anything.


class Filters:
    """Applies ``min_rating`` and ``events``, or notes what they would have removed."""

    def __init__(self, min_rating: Any, events: Any, optional: Collection[str]) -> None:
        if min_rating is not None:
            check_real("min_rating", min_rating)
        self.min_rating, self.optional = min_rating, optional
        self.events = [events] if isinstance(events, str | int) else events
        given = {"event": events, "rating": min_rating}
        self.roles = [role for role in FILTERS if given[role] is not None]
        self._kinds: set[str] = set()
        self._num_low, self._first_low = 0, ""

    def apply(self, table: Table, rows: Rows, account: SourceSummary) -> None:
        for role in (role for role in self.roles if role not in rows.columns):
            if role not in self.optional:
                raise InputError(
                    f"{table.name} has no {role}s for '{FILTERS[role]}'; pass "
                    f"'{role}_column'"
                )
            account.lacks = list(dict.fromkeys([*account.lacks, role]))
        if "event" in rows.columns:
            self._filter_events(table, rows)
        if "rating" in rows.columns and self.min_rating is None:
            low = rows.lines[to_numbers(rows.columns["rating"])[0] <= 0]
            if len(low) and not self._num_low:
                place = f"{table.unit} {low[0]} of {table.name}"
                self._first_low = f"{account.columns['rating']!r}, first at {place}"
            self._num_low += len(low)
        elif "rating" in rows.columns:
            # In single precision, 3.1 is a little less than 3.1.
            is_single = rows.columns["rating"].type == pa.float32()
            minimum = np.float32(self.min_rating) if is_single else self.min_rating
            ratings = read_numbers(table, rows, "rating")
            rows.skip(is_missing := np.isnan(ratings), "an empty rating")
            rows.skip(ratings[~is_missing] < float(minimum), LOW_RATING)

    def comment(self, summary: Summary) -> None:
        if any("rating" in source.columns for source in summary.sources):
            summary.notes.append(
                'Ratings count only as "interacted": a low one weighs as much as a '
                "high one"
                + "; 'min_rating' leaves low ones out"
                * (self.min_rating is None)
            )
        if self._num_low:
            summary.warnings.append(
                f"{self._num_low:,} row{'s' * (self._num_low > 1)} with zero or less "
                f"in the column {self._first_low}, counted as interactions; to leave "
                "such rows out, pass 'min_rating'"
            )
        kinds = sorted(self._kinds)[:10]
        if self.events is None and len(kinds) > 1:
            summary.warnings.append(
                f"Events of several kinds all count as interactions: {kinds}; to keep "
                "only some, pass 'events'"
            )
        absent = sorted({*map(str, self.events or ())} - self._kinds)
        if absent and kinds and not self.optional:
            summary.warnings.append(f"No event is among {absent}; there are {kinds}")

    def _filter_events(self, table: Table, rows: Rows) -> None:
        kinds = pa.nulls(len(rows.lines), pa.string())
        with suppress(pa.ArrowException):  # A nested value is of no kind.
            kinds = rows.columns["event"].cast(pa.string())
        self._kinds.update(filter(None, kinds.unique()[:1_000].to_pylist()))
        if self.events is not None:
            wanted = pa.array(map(str, self.events), pa.string())
            rows.skip(~to_mask(pc.is_in(kinds, wanted)), OTHER_EVENT)


def check_items(data: Interactions, is_guessed: bool) -> None:
    """Looks for the signs of a misreading, whatever the format was."""
    if data.num_items == data.num_edges >= 20:
        data.summary.warnings.append(
            f"No two users share an item (such as '{data.item_ids[0]}'); check "
            "'item_column', and that each row holds one item"
        )
    if data.num_edges < MIN_PAIRS or not 2 <= data.num_items <= 21:
        return
    values = pd.to_numeric(data.item_ids.astype(str).str.replace(",", "."), "coerce")
    stars = np.arange(0, 10.5 if is_guessed else 5.5, 0.5)
    if np.isin(values, stars).all():
        problem = (
            f"The only items of '{data.summary.sources[0].name}' are "
            f"{data.item_ids.tolist()}, which look like ratings. If the items are in "
            f"another column, pass 'item_column'; if each has its own, {UNPIVOT}"
        )
        if is_guessed:
            raise InputError(f"{problem}. If they are items, pass 'format'")
        if data.num_items > 2 and data.num_users >= MIN_PAIRS:
            data.summary.warnings.append(problem)
