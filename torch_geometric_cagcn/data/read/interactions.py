"""Reading interactions from files, frames and matrices."""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.guess import profile as guess
from torch_geometric_cagcn.data.guess.columns import (
    count_names,
    guess_columns,
    locate,
    require_column,
)
from torch_geometric_cagcn.data.guess.names import name_key
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.profile import (
    ALL_EVENTS,
    EMPTY_PROFILE,
    ROLES,
    Column,
    ReadingProfile,
    stated_profile,
)
from torch_geometric_cagcn.data.read import feedback
from torch_geometric_cagcn.data.read.ids import to_keys
from torch_geometric_cagcn.data.read.opening import open_tables
from torch_geometric_cagcn.data.read.scan import Scan, check_rows, scan_tables
from torch_geometric_cagcn.data.read.table import (
    Batch,
    Table,
    as_texts,
    is_empty,
    is_text,
    try_cast,
)
from torch_geometric_cagcn.data.read.times import join_date_and_clock, read_times
from torch_geometric_cagcn.data.times import check_few, find_outliers
from torch_geometric_cagcn.errors import InputError, check_integer, warn


def read_interactions(
    source: Any,
    *,
    profile: ReadingProfile | str | os.PathLike[str] | None = None,
    user_column: Column = None,
    item_column: Column = None,
    rating_column: Column = None,
    time_column: Column = None,
    event_column: Column = None,
    time_format: str | None = None,
    format: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    min_rating: float | None = None,
    events: str | Collection[str] | None = None,
    like: ReadingProfile | None = None,
    k_core: int | None = None,
    in_order: bool = False,
    edge_type: tuple[str, str, str] | None = None,
    progress: bool = False,
    **other_fields: Any,
) -> Interactions:
    r"""Reads who interacted with what. The order of the rows changes nothing, unless
    :obj:`in_order` is set.

    Each field of :class:`ReadingProfile` is an argument too, and overrides the profile.

    Args:
        source: A file or folder, a list of them, a pandas, polars or Arrow table,
            a SciPy sparse matrix of users by items, or a
            :class:`~torch_geometric.data.HeteroData`. :class:`Interactions` pass
            through.
        profile (ReadingProfile or path, optional): What is stated of the source.
        like (ReadingProfile, optional): The :obj:`profile` of an earlier source. Its
            columns, formats and filters apply where they fit this one.
        k_core (int, optional): Keeps the largest part in which every user and item
            has at least this many interactions.
        in_order (bool, optional): Takes each interaction's place in the source as its
            time. (default: :obj:`False`)
        edge_type (tuple, optional): The relation from users to items, if the source
            is a graph that has several.
        progress (bool, optional): Shows a progress bar. (default: :obj:`False`)
    """
    options = dict(locals())
    return read(**options.pop("other_fields"), **options)


def read_with_held_out(source: Any, *held_out: Any, **reading: Any) -> list[Any]:
    r"""Reads training data and its held-out sets, and returns them in that order.

    :obj:`min_rating` and :obj:`events` apply to each source that has such a column,
    and at least one must.

    Args:
        source: The training data, as :func:`read_interactions` takes it.
        *held_out: Sources of the same kinds, which are read :obj:`like` it. They need
            only users and items. :obj:`None` stays :obj:`None`.
        **reading: The options of :func:`read_interactions`. :obj:`profile`,
            :obj:`k_core` and :obj:`in_order` apply to the training data alone.
    """
    if all(each is None for each in held_out):
        return [read(source, **reading), *held_out]
    return read_split(source, held_out, reading, reading)


def read_split(
    source: Any,
    held_out: Sequence[Any],
    reading: dict[str, Any],
    held_out_reading: dict[str, Any],
) -> list[Any]:
    """As :func:`read_with_held_out`, with separate options for the held-out sets."""
    train = read(source, ("filters", "rating", "event"), **reading)
    own = held_out_reading | {"profile": None, "like": train.profile, "in_order": False}
    others = [None if each is None else read_held_out(each, **own) for each in held_out]
    files = [file for each in (train, *others) if each for file in each.summary.sources]
    for role in train.summary.sources[0].lacks if train.summary.sources else ():
        if all(role in file.lacks for file in files):
            raise feedback.no_column_to_filter(f"'{files[0].name}'", role)
    used = {name_key(name) for file in files for name in file.columns.values()}
    for role in "rating", "event":
        column = str(stated_profile(reading).column(role) or 0)
        if files and not column.isdecimal() and name_key(column) not in used:
            raise InputError(
                f"No file has the column {column!r} of {argument(role + '_column')}"
            )
    return [train, *others]


def read_held_out(source: Any, **reading: Any) -> Interactions:
    """Reads a test file, which needs only users and items. ``k_core`` does not apply,
    since it would remove most of the file.
    """
    reading["k_core"] = None
    return read(source, ("filters", *ROLES[2:]), **reading)


def read(
    source: Any,
    optional: tuple[str, ...] = (),
    *,
    like: ReadingProfile | None = None,
    k_core: int | None = None,
    in_order: bool = False,
    edge_type: tuple[str, str, str] | None = None,
    progress: bool = False,
    **options: Any,
) -> Interactions:
    """As :func:`read_interactions`. ``optional`` names what the source may lack: the
    columns of some roles, those of the ``"filters"``, or any ``"rows"``.
    """
    given = stated_profile(options)
    if k_core is not None:
        check_integer("k_core", k_core)
    if like is not None and not isinstance(like, ReadingProfile):
        raise InputError(f"'like' must be a 'ReadingProfile' (got {like!r})")
    if hasattr(source, "edge_types"):
        source = Interactions.from_data(source, edge_type)
    if isinstance(source, Interactions):
        rows = _with_new_profile(source, given, like, "filters" in optional)
    else:
        if hasattr(source, "tocoo") and like:  # Filters are for the columns of a log.
            like = replace(like, min_rating=None, events=None)
        scan, guests = _scan(source, given, like, optional, in_order, progress)
        rows = _to_interactions(scan, given, like, optional)
        if rows.num_rows:
            guess.check_id_columns(rows, scan, given, like)
        for message in rows.summary.warnings:
            warn(message)
        del scan  # A filter may have replaced its arrays.
        if guests:
            rows = _with_guests(rows, guests)
    if in_order and not rows.is_row_order:
        places = np.arange(rows.num_rows, dtype=float)
        rows = rows.replace(time=places, is_row_order=True)
    return rows.k_core(k_core) if k_core else rows


def _scan(
    source: Any,
    given: ReadingProfile,
    like: ReadingProfile | None,
    optional: tuple[str, ...],
    in_order: bool,
    progress: bool,
) -> tuple[Scan, list[pa.Table]]:
    """Also returns the rows that have an order and no user, with columns by role."""
    guests = []
    asked = {role: given.column(role) for role in ROLES}
    if in_order and (given.time_column or given.time_format):
        raise InputError(
            "A split by order uses no time column; pass "
            f"{argument_with('split', 'last')}"
        )
    if in_order:
        del asked["time"]
    if not isinstance(source, str | os.PathLike) or os.path.isdir(source):
        optional = (*optional, "time")  # Some of several files may lack times.
    earlier, ignored = like or EMPTY_PROFILE, given.ignore_columns or ()

    def compact(table: Table, batch: Batch) -> Batch:
        """The cells are kept until the source ends, so they should be small."""
        columns = batch.columns
        if "clock" in columns:
            columns["time"] = join_date_and_clock(columns["time"], columns.pop("clock"))
        if "order" in columns:
            is_guest = is_empty(columns["user"]) & ~is_empty(columns["order"])
            if is_guest.any():
                cells = pa.table(columns | {"user": columns["order"]})
                guests.append(cells.filter(is_guest))
        has_format = given.time_format or earlier.time_format
        if "time" in columns and is_text(columns["time"]) and not has_format:
            columns["time"] = try_cast(columns["time"], pa.int64(), pa.timestamp("s"))
        if "event" in columns:
            columns["event"] = as_texts(columns["event"])
        if "order" in columns:
            columns["order"] = pa.array(to_keys(columns["order"]))
        for role in columns.keys() & {"rating", "quantity", "event"}:
            if is_text(columns[role]):
                columns[role] = columns[role].dictionary_encode()
        return batch

    counter = partial(count_names, asked, like=earlier)
    tables = open_tables(source, counter, given, earlier, progress)
    scan = scan_tables(
        tables, lambda t: guess_columns(t, asked, optional, like, ignored), compact
    )
    return scan, guests


def _with_guests(rows: Interactions, tables: list[pa.Table]) -> Interactions:
    """Reads the guests' rows as a later file would be."""
    roles = {role for table in tables for role in table.column_names}
    if rows.row_time is None:
        tables = [table.select([*{*table.column_names} - {"time"}]) for table in tables]
        roles -= {"time"}
    given = ReadingProfile().updated({f"{role}_column": role for role in roles})
    optional = "filters", "rows", *ROLES[2:]
    scan, _ = _scan(tables, given, rows.profile, optional, False, False)
    guests = _to_interactions(scan, given, rows.profile, optional)
    if not guests.num_rows:
        return rows
    rows.summary.notes.append(
        f"The rows without a user hold {guests.num_users:,} orders, from which a "
        "recommender learns what is bought together"
    )
    return rows.replace(guests=guests)


def _to_interactions(
    scan: Scan,
    given: ReadingProfile,
    like: ReadingProfile | None,
    optional: tuple[str, ...],
) -> Interactions:
    summary = scan.summary
    time, profile = read_times(scan, given, like)
    if scan.size and "time" not in optional:
        _check_stated_times(scan, given, time)
    decimal = given.decimal or guess.guess_decimal_mark(scan, like)
    profile = replace(profile, decimal=decimal)
    columns, kinds = feedback.read_feedback(scan, profile)
    for part in scan.parts:
        part.columns.clear()
    pa.default_memory_pool().release_unused()
    if guess.are_ratings_quantities(columns, scan, given, like):
        columns = _rating_as_quantity(columns)
        for source in summary.sources:
            source.columns = _rating_as_quantity(source.columns)
    profile = guess.with_layout_and_roles(profile, scan, like)
    (user_ids, user), (item_ids, item) = scan.ids.values()
    rows = Interactions(user_ids, item_ids, (user, item), time, summary)
    rows = rows.replace(feedback=columns, event_kinds=kinds, profile=profile)
    rows = feedback.apply_filters(rows, scan, like, "filters" in optional)
    check_rows(summary, "rows" in optional)
    rows = guess.with_meaning(feedback.sort_event_kinds(rows), like)
    summary.repeats = rows.num_rows - rows.num_edges
    return rows


def _rating_as_quantity(by_role: dict[str, Any]) -> dict[str, Any]:
    return {role.replace("rating", "quantity"): each for role, each in by_role.items()}


def _check_stated_times(
    scan: Scan, given: ReadingProfile, time: np.ndarray | None
) -> None:
    first, column = scan.parts[0].table, given.time_column
    if column and all(locate(part.table, column) is None for part in scan.parts):
        require_column(first, column, "time_column")  # Its error lists the columns.
    if time is None and (column or given.time_format):
        raise InputError(f"{first.name} has no times; pass {argument('time_column')}")


def _with_new_profile(
    rows: Interactions,
    given: ReadingProfile,
    like: ReadingProfile | None,
    may_lack: bool,
) -> Interactions:
    """Rows that were read already can get another meaning, but no other columns."""
    profile, columns = rows.profile, dict(rows.feedback)
    changes = {
        name: value
        for name, value in vars(given).items()
        if value not in (None, -math.inf, getattr(profile, name))
    }
    for name in "events", "min_rating", *(f"{role}_column" for role in ROLES):
        if changes.pop(name, None) not in (None, (ALL_EVENTS,)) and not may_lack:
            raise InputError(
                f"A graph or 'Interactions' holds no columns for {argument(name)}; "
                "pass it when reading the file"
            )
    is_graph = not (rows.summary.sources or rows.is_row_order)
    if is_graph and like is None and rows.row_time is not None:
        rows = _without_outliers(rows)
    if not changes and (profile != EMPTY_PROFILE or not columns):
        return rows
    if changes.get("ratings") == "amounts" and "rating" in columns:
        changes["quantity_column"] = profile.quantity_column or profile.rating_column
        columns.setdefault("quantity", columns.pop("rating"))
    # Guesses that depend on a changed field are made again.
    if changes.get("ratings") == "ignore":
        profile = replace(profile, target_events=None)
    if "negative_events" in changes:
        profile = replace(profile, refund_events=None, browse_events=None)
    if "rating_range" in changes:
        profile = replace(profile, like_above=None)
    profile = profile.updated(changes)
    for role in list(columns):
        if rows.profile.column(role) and not profile.column(role):  # It is ignored.
            del columns[role]
    if "rating" not in columns and "rating" in rows.feedback:
        profile = replace(profile, like_above=None, rating_range=None, unrated=None)
    kinds = rows.event_kinds if "event" in columns else ()
    rows = rows.replace(feedback=columns, event_kinds=kinds, profile=profile)
    return guess.with_meaning(rows, like)


def _without_outliers(rows: Interactions) -> Interactions:
    """Sets a graph's few outlying times to NaN, as the readers do for a file."""
    assert rows.row_time is not None
    time = rows.row_time.astype(np.float64)
    if not (is_far := find_outliers(time, are_dates=False)).any():
        return rows
    problem = f"The graph's time {time[is_far][0]:.0f} is far from the others"
    check_few(time, is_far, problem)
    warning = f"{problem}; such edges, {is_far.sum():,} in all, count without a time"
    warn(warning)
    return rows.replace(time=np.where(is_far, np.nan, time))
