"""``events`` and ``min_rating``, which apply to the parts that have such a column."""

import math
from dataclasses import replace

import numpy as np

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.pairs import distinct, is_among
from torch_geometric_cagcn.data.profile import ALL_EVENTS, ReadingProfile
from torch_geometric_cagcn.data.read.scan import Scan
from torch_geometric_cagcn.data.read.table import LOW_RATING, OTHER_EVENT
from torch_geometric_cagcn.data.summary import Skipped
from torch_geometric_cagcn.errors import InputError

_FIELDS = {"event": "events", "rating": "min_rating"}


def apply_filters(
    rows: Interactions, scan: Scan, like: ReadingProfile | None, may_lack: bool
) -> Interactions:
    """Those of the rows' profile, or else of ``like``."""
    given = rows.profile
    of_events = given if given.events is not None or like is None else like
    of_ratings = given if given.min_rating is not None or like is None else like
    events = None if ALL_EVENTS in (of_events.events or ()) else of_events.events
    least = None if of_ratings.min_rating == -math.inf else of_ratings.min_rating
    # A minimum of stars says nothing about a quantity, nor the other way round.
    measure = (
        "quantity"
        if of_ratings.quantity_column and not of_ratings.rating_column
        else "rating"
    )
    rows = rows.replace(profile=replace(given, events=events, min_rating=least))
    is_kept, left_out = np.ones(rows.num_rows, bool), None

    def skip(role: str, is_out: np.ndarray, reason: str) -> None:
        for part, row, count in list(scan.marked(is_out & is_kept)):
            if role in part.account.columns:
                part.account.skip_used(Skipped(reason, count, part.place(row)))
                is_kept[part.rows] &= ~is_out[part.rows]

    if events is not None:
        _note_lacks(scan, "event", "event", of_events is given, may_lack)
    if events is not None and "event" in rows.feedback:
        is_wanted = np.append(np.isin(rows.event_kinds, events), False)
        skip("event", ~is_wanted[rows.feedback["event"]], OTHER_EVENT)
        if like is None and (absent := sorted({*events} - {*rows.event_kinds})):
            kinds = sorted(rows.event_kinds)[:10]
            rows.summary.warnings.append(
                f"No event is among {absent}; there are {kinds}"
            )
    if least is not None:
        _note_lacks(scan, "rating", measure, of_ratings is given, may_lack)
    if least is not None and measure in rows.feedback:
        values, was_kept = rows.feedback[measure], is_kept.copy()
        skip(measure, np.isnan(values), "an empty rating")
        skip(measure, values < np.float32(least), LOW_RATING)
        left_out = _pairs_without_rows(rows, was_kept & ~is_kept, is_kept)
    if is_kept.all():
        return rows
    return rows.take(is_kept).without_idle_ids().replace(left_out=left_out)


def no_column_to_filter(name: str, role: str) -> InputError:
    return InputError(
        f"{name} has no {role}s for {argument(_FIELDS[role])}; pass "
        f"{argument(role + '_column')}"
    )


def _note_lacks(
    scan: Scan, role: str, column: str, is_stated: bool, may_lack: bool
) -> None:
    for part in scan.parts:
        if column in part.account.columns or not part.size:
            continue
        part.account.lacks.append(role)
        if is_stated and not may_lack:
            raise no_column_to_filter(part.table.name, role)
        if not may_lack:
            scan.summary.warnings.append(
                f"{part.table.name} has no {role}s, so all its rows were read, though "
                f"the earlier data was filtered by {argument(_FIELDS[role])}; if it "
                f"has them, pass {argument(column + '_column')}"
            )


def _pairs_without_rows(
    rows: Interactions, is_low: np.ndarray, is_kept: np.ndarray
) -> Interactions | None:
    """Those of the low rows of which no row is kept."""
    if is_low.any():
        keys = rows.keys
        is_low[is_low] = ~is_among(keys[is_low], distinct(keys[is_kept]))
    if not is_low.any():
        return None
    low = rows.take(is_low).without_idle_ids()
    return Interactions(low.user_ids, low.item_ids, low.edge_index)
