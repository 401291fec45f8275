"""Which rows count as interactions."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import Interactions, from_rows
from torch_geometric_cagcn.data.pairs import is_among, pair_keys
from torch_geometric_cagcn.data.readers.numbering import IdColumn
from torch_geometric_cagcn.data.readers.scanning import LOW_RATING, OTHER_EVENT
from torch_geometric_cagcn.data.readers.table import ID_ROLES, Rows, Table, to_mask
from torch_geometric_cagcn.data.readers.values import read_numbers
from torch_geometric_cagcn.data.reading_profile import ReadingProfile
from torch_geometric_cagcn.data.summary import SourceSummary, Summary
from torch_geometric_cagcn.errors import InputError, check_real

FILTERS = {"event": "events", "rating": "min_rating"}
ALL_EVENTS = "*"


class Filters:
    """Applies ``min_rating`` and ``events``."""

    def __init__(
        self,
        min_rating: Any,
        events: Any,
        optional: Collection[str],
        like: ReadingProfile | None = None,
    ) -> None:
        like = like or ReadingProfile()
        # A source may lack the column of a filter that earlier ones had.
        kept = {"event": like.events, "rating": like.min_rating}
        self.kept = [r for r in FILTERS if kept[r] is not None and r not in optional]
        self.optional = [*optional, *self.kept]
        minimum, kinds = _as_minimum(min_rating), _as_events(events)
        given = {"event": kinds, "rating": minimum}
        self.given = [role for role in FILTERS if given[role] is not None]
        self.min_rating = like.min_rating if min_rating is None else minimum
        self.events = like.events if events is None else kinds
        active = {"event": self.events, "rating": self.min_rating}
        self.roles = [role for role in FILTERS if active[role] is not None]
        self._left_out = {role: IdColumn(role) for role in ID_ROLES}
        self._kinds: set[str] = set()

    def refuse_graph(self) -> None:
        for role in self.given:
            if role not in self.optional:
                raise InputError(
                    f"A graph or 'Interactions' holds no {role}s for "
                    f"{argument(FILTERS[role])}; filter when reading the file"
                )

    def apply(self, table: Table, rows: Rows, account: SourceSummary) -> None:
        account.lacks = [role for role in self.roles if role not in rows.columns]
        for role in account.lacks:
            if role not in self.optional:
                raise InputError(
                    f"{table.name} has no {role}s for {argument(FILTERS[role])}; pass "
                    f"{argument(role + '_column')}"
                )
        if "event" in rows.columns and self.events is not None:
            self._filter_events(rows, self.events)
        if "rating" in rows.columns and self.min_rating is not None:
            self._filter_ratings(table, rows, self.min_rating)

    def left_out(self, used: Interactions | None = None) -> Interactions | None:
        """The pairs of which ``min_rating`` let no row pass."""
        if not self._left_out["user"].parts:
            return None
        user_ids, users = self._left_out["user"].finish()
        item_ids, items = self._left_out["item"].finish()
        if used is not None:
            as_user = used.user_ids.astype(str).get_indexer(user_ids.astype(str))[users]
            as_item = used.item_ids.astype(str).get_indexer(item_ids.astype(str))[items]
            keys = pair_keys(as_user, as_item, used.num_items)
            used_keys = pair_keys(
                used.edge_index[0], used.edge_index[1], used.num_items
            )
            is_out = (as_user < 0) | (as_item < 0) | ~is_among(keys, used_keys)
            if not is_out.any():
                return None
            rows, users = np.unique(users[is_out], return_inverse=True)
            columns, items = np.unique(items[is_out], return_inverse=True)
            user_ids, item_ids = user_ids[rows], item_ids[columns]
        keys = pair_keys(users, items, len(item_ids))
        return replace(from_rows(user_ids, item_ids, keys, None), first_row=None)

    def comment(self, summary: Summary) -> None:
        for source in summary.sources:
            summary.warnings += [
                f"'{source.name}' has no {role}s, so all its rows were read, though "
                f"the earlier data was filtered by {argument(FILTERS[role])}; if it "
                f"has them, pass {argument(role + '_column')}"
                for role in source.lacks
                if role in self.kept
            ]
        kinds = sorted(self._kinds)[:10]
        absent = sorted(set(self.events or ()) - self._kinds)
        if absent and kinds and "event" not in self.optional:
            summary.warnings.append(f"No event is among {absent}; there are {kinds}")

    def _filter_ratings(self, table: Table, rows: Rows, minimum: float) -> None:
        if rows.columns["rating"].type == pa.float32():
            # Rounded as the ratings were, so that a stored 3.1 passes a minimum of 3.1.
            minimum = float(np.float32(minimum))
        ratings = read_numbers(table, rows, "rating")
        is_missing, is_low = np.isnan(ratings), ratings < minimum
        is_left_out = pa.array(is_missing | is_low)
        if is_left_out.true_count:
            for role, ids in self._left_out.items():
                ids.add(rows.columns[role].filter(is_left_out), table.name)
        rows.skip(is_missing, "an empty rating")
        rows.skip(is_low[~is_missing], LOW_RATING)

    def _filter_events(self, rows: Rows, wanted: tuple[str, ...]) -> None:
        kinds = kinds_of_events(rows)
        self._kinds.update(filter(None, kinds.unique()[:1_000].to_pylist()))
        is_wanted = pc.is_in(kinds, pa.array(wanted, pa.string()))
        rows.skip(~to_mask(is_wanted), OTHER_EVENT)


def kinds_of_events(rows: Rows) -> pa.Array:
    with suppress(pa.ArrowException):
        return rows.columns["event"].cast(pa.string())
    return pa.nulls(len(rows.lines), pa.string())  # A nested value is of no kind.


def _as_minimum(min_rating: Any) -> float | None:
    if min_rating is None or min_rating == -math.inf:
        return None
    check_real("min_rating", min_rating)
    return float(min_rating)


def _as_events(events: Any) -> tuple[str, ...] | None:
    if events is None:
        return None
    kinds = tuple(map(str, [events] if isinstance(events, str | int) else events))
    return None if ALL_EVENTS in kinds else kinds
