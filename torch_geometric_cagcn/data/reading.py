"""Reading interactions from files, frames and matrices."""

import os
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.interactions import (
    Interactions,
    from_rows,
    in_row_order,
    k_core_of,
    without_far_times,
)
from torch_geometric_cagcn.data.pairs import pair_keys
from torch_geometric_cagcn.data.readers.checks import check_items, check_other_columns
from torch_geometric_cagcn.data.readers.columns import (
    Column,
    choose_columns,
    locate_asked,
)
from torch_geometric_cagcn.data.readers.filters import FILTERS, Filters
from torch_geometric_cagcn.data.readers.scanning import NoRowsError, Scan
from torch_geometric_cagcn.data.readers.signal_columns import SignalColumns
from torch_geometric_cagcn.data.readers.table import ID_ROLES
from torch_geometric_cagcn.data.readers.time_column import UnclearTimesError
from torch_geometric_cagcn.data.readers.times import Times
from torch_geometric_cagcn.data.reading_profile import ReadingProfile
from torch_geometric_cagcn.data.summary import Summary
from torch_geometric_cagcn.errors import InputError, check_integer

ROLES = "user", "item", "rating", "time", "event"


def read_interactions(
    source: Any,
    *,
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
) -> Interactions:
    r"""Reads who interacted with what. Whatever is left at :obj:`None` is worked out
    from the source. The order and repetition of rows change nothing, unless
    :obj:`in_order` is set.

    Args:
        source: A file or folder, a list of them, a pandas, polars or Arrow table,
            a SciPy sparse matrix of users by items, or a
            :class:`~torch_geometric.data.HeteroData`. :class:`Interactions` pass
            through.
        user_column (str or int, optional): A name, or a position counted from 1.
        item_column (str or int, optional): The same, for items.
        rating_column (str or int, optional): The same, for ratings or amounts.
        time_column (str or int, optional): The same, for splits by time.
        event_column (str or int, optional): The same, for kinds of event.
        time_format (str, optional): How dates are written, such as
            :obj:`"%d/%m/%Y"`.
        format (str, optional): For text: :obj:`"table"`, :obj:`"lists"`
            (``user item item ...``) or :obj:`"counted-lists"`
            (``count item item ...``).
        header (bool, optional): Whether a text table starts with column names.
        encoding (str, optional): The encoding of text, such as :obj:`"shift_jis"`.
        min_rating (float, optional): Keeps only rows rated at least this.
        events (str or list, optional): Keeps only these kinds of event, such as
            :obj:`"purchase"`.
        like (ReadingProfile, optional): Reads as an earlier source was read, whose
            :obj:`profile` this is. Other arguments override it, and
            :obj:`min_rating=-math.inf` and :obj:`events="*"` switch its filters off.
        k_core (int, optional): Keeps the largest part in which every user and item
            has at least this many interactions.
        in_order (bool, optional): Takes each interaction's place in the source as its
            time. (default: :obj:`False`)
        edge_type (tuple, optional): The relation from users to items, if the source
            is a graph that has several.
        progress (bool, optional): Shows a progress bar. (default: :obj:`False`)
    """
    return _read(**locals())


def read_held_out(source: Any, **reading: Any) -> Interactions:
    r"""Reads test or validation interactions with the options of the training data.

    The source need not have the ratings, events or times that the options speak of.
    :obj:`k_core` does not apply, since it would remove most of a test file.

    Args:
        source: What :func:`read_interactions` takes.
        **reading: Its options.
    """
    reading["k_core"] = None
    return _read(source, ("rating", "event", "time"), **reading)


def read_with_held_out(source: Any, *held_out: Any, **reading: Any) -> list[Any]:
    r"""Reads training data and its held-out sets, and returns them in that order.

    :obj:`min_rating` and :obj:`events` apply to each source that has such a column,
    and at least one must. :obj:`in_order` applies to the training data alone.

    Args:
        source: The training data, as :func:`read_interactions` takes it.
        *held_out: Sources of the same kinds. They may lack the ratings, events and
            times, and :obj:`k_core` does not apply to them. :obj:`None` stays
            :obj:`None`.
        **reading: The options of :func:`read_interactions`.
    """
    others = [
        None if each is None else read_held_out(each, **reading | {"in_order": False})
        for each in held_out
    ]
    files = [file for each in others if each for file in each.summary.sources]
    found = tuple(role for role in FILTERS if any(role in f.columns for f in files))
    return [_read(source, found, **reading), *others]


def _read(
    source: Any,
    optional: tuple[str, ...] = (),
    *,
    min_rating: float | None = None,
    events: str | Collection[str] | None = None,
    like: ReadingProfile | None = None,
    k_core: int | None = None,
    in_order: bool = False,
    edge_type: tuple[str, str, str] | None = None,
    **options: Any,
) -> Interactions:
    """The source may lack the ``optional`` roles, even if an option needs them."""
    if k_core is not None:
        check_integer("k_core", k_core)
    if like is not None and not isinstance(like, ReadingProfile):
        raise InputError(f"'like' must be a 'ReadingProfile' (got {like!r})")
    if hasattr(source, "edge_types"):
        source = Interactions.from_data(source, edge_type)
    if hasattr(source, "tocoo"):  # A matrix has no columns to remember.
        filters = Filters(min_rating, events, optional)
        data = _read_rows(source, optional, filters, None, in_order, **options)
        data = replace(data, profile=ReadingProfile())
    elif isinstance(source, Interactions):
        Filters(min_rating, events, optional, like).refuse_graph()
        data = in_row_order(source) if in_order else source
        if like is None and not data.summary.sources:
            data = without_far_times(data)
    else:
        filters = Filters(min_rating, events, optional, like)
        data = _read_rows(source, optional, filters, like, in_order, **options)
    return k_core_of(data, k_core) if k_core else data


def _read_rows(
    source: Any,
    optional: tuple[str, ...],
    filters: Filters,
    like: ReadingProfile | None,
    in_order: bool,
    time_format: str | None = None,
    **options: Any,
) -> Interactions:
    asked = {role: options.pop(f"{role}_column", None) for role in ROLES}
    is_timed = asked["time"] is not None or bool(time_format)
    if in_order and is_timed:
        raise InputError(
            "A split by order uses no time column; pass "
            f"{argument_with('split', 'last')}"
        )
    if in_order:
        del asked["time"]
    lacking = (*optional, "time") if _has_parts(source) else optional
    scan = Scan(
        asked,
        lambda table: choose_columns(table, asked, lacking, filters.roles, like),
        like,
        **options,
    )
    summary = scan.summary
    times = Times(time_format, like.time_format if like else None)
    signal_columns = SignalColumns()
    try:
        for table, rows in scan.rows(source):
            filters.apply(table, rows, summary.sources[-1])
            times.add(table, rows, summary.sources[-1])
            signal_columns.add(table, rows, summary.sources[-1])
    except NoRowsError as error:
        error.left_out = filters.left_out()
        raise

    is_required = is_timed and "time" not in optional
    if is_required:
        _require_times(scan, times, asked["time"])
    time = _finish_times(times, summary, like, is_required)
    (user_ids, users), (item_ids, items) = scan.finish()
    if in_order:
        time = np.arange(len(users), dtype=np.float64)
    signals = signal_columns.finish(summary, filters.min_rating)
    data = from_rows(
        user_ids, item_ids, pair_keys(users, items, len(item_ids)), time, signals
    )
    summary.repeats = len(users) - data.num_edges
    profile = replace(
        scan.profile(),
        time_format=times.format,
        time_kind=times.kind,
        min_rating=filters.min_rating,
        events=filters.events,
    )
    data = replace(data, summary=summary, is_row_order=in_order, profile=profile)
    data = replace(data, left_out=filters.left_out(data))

    filters.comment(summary)
    assert scan.first_used is not None
    table, chosen = scan.first_used
    guessed = [] if like else [role for role in ID_ROLES if asked[role] is None]
    if table.has_names:
        check_other_columns(data, table, chosen, guessed)
    is_picked = not table.has_names and table.width > 2 and not options.get("format")
    check_items(data, is_picked and "item" in guessed)
    for message in summary.warnings:
        warnings.warn(message, stacklevel=4)
    return data


def _has_parts(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return len(source) > 1 or any(map(_has_parts, source))
    return isinstance(source, str | os.PathLike) and os.path.isdir(source)


def _require_times(scan: Scan, times: Times, column: Column) -> None:
    """Some file must have the column that was asked for."""
    tables = [(table, chosen) for table, chosen in scan.tables if chosen]
    if not any(locate_asked(table, {"time": column}, ["time"]) for table, _ in tables):
        locate_asked(tables[0][0], {"time": column})  # It lists the columns.
    if not any(each.is_filled().any() for each in times.columns):
        raise InputError(
            f"{tables[0][0].name} has no times; pass {argument('time_column')}"
        )


def _finish_times(
    times: Times, summary: Summary, like: ReadingProfile | None, is_required: bool
) -> np.ndarray | None:
    try:
        time = times.finish()
    except UnclearTimesError as problem:
        if is_required or (like and like.time_kind):
            raise
        time = None
        times.warnings = [f"Times are not used. {problem}"]
        times.formats.clear()
    if time is None:
        if not times.warnings and any("time" in s.columns for s in summary.sources):
            summary.notes.append("Times are not used, since their column is empty")
        for source in summary.sources:
            source.lose_all_times()
    elif like is None:  # A model judges later times against its own.
        times.drop_far_times(time)
    summary.warnings += times.warnings
    times.columns.clear()
    return time
