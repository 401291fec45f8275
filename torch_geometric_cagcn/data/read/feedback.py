"""Reading ratings, quantities, events and orders, and filtering rows by them."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.pairs import distinct, is_among
from torch_geometric_cagcn.data.profile import ALL_EVENTS, ReadingProfile
from torch_geometric_cagcn.data.read.scan import Scan
from torch_geometric_cagcn.data.read.table import LOW_RATING, OTHER_EVENT
from torch_geometric_cagcn.data.read.values import to_numbers
from torch_geometric_cagcn.data.summary import Skipped, count_rows
from torch_geometric_cagcn.errors import InputError

_MAX_KINDS = 100  # With more values, "event" means something else, such as a concert.
_LARGEST_VALUE = 1e15
_FILTER_OF_ROLE = {"event": "events", "rating": "min_rating"}


def read_feedback(
    scan: Scan, profile: ReadingProfile
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """The ``feedback`` and the ``event_kinds`` of :class:`Interactions`."""
    columns: dict[str, np.ndarray] = {}
    for role in filter(scan.parts_with, ("rating", "quantity")):
        is_filtered = profile.min_rating is not None and not columns
        columns[role] = _read_numbers(scan, role, profile.decimal or ".", is_filtered)
    if scan.parts_with("order"):
        columns["order"] = scan.column("order", pa.Array.to_numpy, np.int64(0))
    if not (parts := scan.parts_with("event")):
        return columns, ()
    batches = [cells.dictionary for part in parts for cells in part.columns["event"]]
    kinds = pa.chunked_array(batches).unique()
    kinds = kinds.filter(pc.not_equal(kinds, ""))

    def codes(cells: pa.Array) -> np.ndarray:
        own = pc.index_in(cells.dictionary, kinds).take(cells.indices)
        return own.fill_null(-1).to_numpy()

    columns["event"] = scan.column("event", codes, np.int32(-1))
    return columns, tuple(kinds.to_pylist())


def sort_event_kinds(rows: Interactions) -> Interactions:
    """Numbers the kinds by frequency, so that the order of the rows changes nothing."""
    columns, kinds = dict(rows.feedback), rows.event_kinds
    if (event := columns.pop("event", None)) is None:
        return rows
    counts = np.bincount(event + 1, minlength=len(kinds) + 1)[1:]
    order = sorted(np.flatnonzero(counts), key=lambda k: (-counts[k], kinds[k]))
    if len(order) > _MAX_KINDS:
        rows.summary.notes.append(f"Events of over {_MAX_KINDS} kinds are not used")
        order = []
    if order:
        code = np.full(len(kinds) + 1, -1, np.int16)
        code[order] = range(len(order))
        columns["event"] = code[event]
    return rows.replace(feedback=columns, event_kinds=tuple(kinds[k] for k in order))


def apply_filters(
    rows: Interactions, scan: Scan, like: ReadingProfile | None, may_lack: bool
) -> Interactions:
    """Applies ``events`` and ``min_rating``, from the rows' profile or else ``like``.

    With ``may_lack``, a part without the column to filter by is kept in silence.
    """
    given, warnings = rows.profile, rows.summary.warnings
    of_events = given if given.events is not None or like is None else like
    of_ratings = given if given.min_rating is not None or like is None else like
    events = None if ALL_EVENTS in (of_events.events or ()) else of_events.events
    least = None if of_ratings.min_rating == -math.inf else of_ratings.min_rating
    rows = rows.replace(profile=replace(given, events=events, min_rating=least))
    is_kept, left_out = np.ones(rows.num_rows, bool), None

    def has_column(role: str, column: str, is_stated: bool) -> bool:
        for part in scan.parts:
            if column in part.summary.columns or not part.size:
                continue
            part.summary.lacks.append(role)
            if is_stated and not may_lack:
                raise no_column_to_filter(part.table.name, role)
            if not may_lack:
                warnings.append(
                    f"{part.table.name} has no {role}s, so all its rows were read, "
                    "though the earlier data was filtered by "
                    f"{argument(_FILTER_OF_ROLE[role])}; if it has them, pass "
                    f"{argument(column + '_column')}"
                )
        return column in rows.feedback

    def skip(column: str, mask: np.ndarray, reason: str) -> None:
        for part, row, count in scan.find(mask & is_kept):
            if column in part.summary.columns:
                part.summary.used -= count
                part.summary.skipped.append(Skipped(reason, count, part.place(row)))
                is_kept[part.rows] &= ~mask[part.rows]

    if events is not None and has_column("event", "event", of_events is given):
        is_wanted = np.append(np.isin(rows.event_kinds, events), False)
        skip("event", ~is_wanted[rows.feedback["event"]], OTHER_EVENT)
        if like is None and (absent := sorted({*events} - {*rows.event_kinds})):
            kinds = sorted(rows.event_kinds)[:10]
            warnings.append(f"No event is among {absent}; there are {kinds}")
    # A minimum of stars says nothing about a quantity, nor the other way round.
    is_quantity = of_ratings.quantity_column and not of_ratings.rating_column
    column = "quantity" if is_quantity else "rating"
    if least is not None and has_column("rating", column, of_ratings is given):
        values, was_kept = rows.feedback[column], is_kept.copy()
        skip(column, np.isnan(values), "an empty rating")
        skip(column, values < np.float32(least), LOW_RATING)
        left_out = _removed_pairs(rows, was_kept & ~is_kept, is_kept)
    if is_kept.all():
        return rows
    return rows.take(is_kept).without_unused_ids().replace(left_out=left_out)


def no_column_to_filter(name: str, role: str) -> InputError:
    return InputError(
        f"{name} has no {role}s for {argument(_FILTER_OF_ROLE[role])}; pass "
        f"{argument(role + '_column')}"
    )


def _removed_pairs(
    rows: Interactions, is_low: np.ndarray, is_kept: np.ndarray
) -> Interactions | None:
    """The pairs that have a low row and no kept one."""
    if is_low.any():
        keys = rows.keys
        is_low[is_low] = ~is_among(keys[is_low], distinct(keys[is_kept]))
    if not is_low.any():
        return None
    low = rows.take(is_low).without_unused_ids()
    return Interactions(low.user_ids, low.item_ids, low.edge_index)


def _read_numbers(scan: Scan, role: str, decimal: str, is_filtered: bool) -> np.ndarray:
    def numbers(cells: pa.Array) -> np.ndarray:
        return to_numbers(cells, decimal)[0].clip(-_LARGEST_VALUE, _LARGEST_VALUE)

    values = scan.column(role, numbers, np.float32(np.nan))
    if np.isnan(values).any():
        is_bad = scan.column(role, lambda c: to_numbers(c, decimal)[1], np.False_)
        for part, row, count in scan.find(is_bad):
            problem = f"{part.describe_cell(role, row)} is not a number"
            if is_filtered:
                raise InputError(problem)
            scan.summary.warnings.append(
                f"{problem}; {count_rows(count)} with such a cell count without it"
            )
    return values
