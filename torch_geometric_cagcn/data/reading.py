"""Reading interactions from files, frames and matrices."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from torch_geometric_cagcn.data.interactions import (
    Interactions,
    from_rows,
    in_row_order,
    k_core_of,
)
from torch_geometric_cagcn.data.pairs import pair_keys
from torch_geometric_cagcn.data.readers.checks import FILTERS, Filters, check_items
from torch_geometric_cagcn.data.readers.columns import Column, choose_columns
from torch_geometric_cagcn.data.readers.scanning import NoRowsError, Scan
from torch_geometric_cagcn.data.readers.times import Times, UnclearTimesError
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
        rating_column (str or int, optional): The same, for :obj:`min_rating`.
        time_column (str or int, optional): The same, for splits by time.
        event_column (str or int, optional): The same, for :obj:`events`.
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
        *held_out: What :func:`read_held_out` takes. :obj:`None` stays :obj:`None`.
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
    time_format: str | None = None,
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
    is_matrix = hasattr(source, "tocoo")
    filters = Filters(min_rating, events, optional, None if is_matrix else like)
    if isinstance(source, Interactions):
        for role in (role for role in filters.given if role not in filters.optional):
            raise InputError(
                f"A graph or 'Interactions' holds no {role}s for '{FILTERS[role]}'; "
                "filter when reading the file"
            )
        source = in_row_order(source) if in_order else source
        return k_core_of(source, k_core) if k_core else source

    asked = {role: options.pop(f"{role}_column", None) for role in ROLES}
    is_timed = asked["time"] is not None or bool(time_format)
    if in_order and is_timed:
        raise InputError("A split by order uses no time column; pass split='last'")
    if in_order:
        del asked["time"]
    kept = None if is_matrix else like
    scan = Scan(
        asked,
        lambda table: choose_columns(table, asked, optional, filters.roles, kept),
        kept,
        **options,
    )
    summary = scan.summary
    times = Times(time_format, like.time_format if like else None)
    is_guessed = False  # Whether the items were picked among columns without names.
    try:
        for table, rows in scan.rows(source):
            filters.apply(table, rows, summary.sources[-1])
            times.add(table, rows, summary.sources[-1])
            is_guessed |= len(table.sample) > 2 or table.format.startswith("lists")
    except NoRowsError as error:
        error.left_out = filters.left_out()
        raise

    if like is not None and like.time_kind is not None:
        needs_times = True
    else:
        needs_times = is_timed and "time" not in optional
    time = _finish_times(times, summary, needs_times)
    if time is None and is_timed and "time" not in optional:
        raise InputError(
            f"'{summary.sources[0].name}' has no time column; pass 'time_column'"
        )
    profile = ReadingProfile() if is_matrix else _profile(scan, times, filters)
    times.columns.clear()
    (user_ids, users), (item_ids, items) = scan.finish()
    time = np.arange(len(users), dtype=np.float64) if in_order else time
    result = from_rows(user_ids, item_ids, pair_keys(users, items, len(item_ids)), time)
    summary.repeats = len(users) - result.num_edges
    result = replace(
        result,
        summary=summary,
        is_row_order=in_order,
        profile=profile,
        left_out=filters.left_out(result),
    )
    filters.comment(summary)
    is_told = asked["item"] is not None or options.get("format") or like
    check_items(result, is_guessed and not is_told)
    for message in summary.warnings:
        warnings.warn(message, stacklevel=3)
    return k_core_of(result, k_core) if k_core else result


def _finish_times(times: Times, summary: Summary, is_needed: bool) -> np.ndarray | None:
    try:
        time = times.finish()
    except UnclearTimesError as problem:
        if is_needed:
            raise
        times.kind = None
        summary.warnings.append(f"Times are not used. {problem}")
        for source in summary.sources:
            source.columns.pop("time", None)
            source.columns.pop("clock", None)
            source.untimed.clear()
        return None
    summary.warnings += times.warnings
    return time


def _profile(scan: Scan, times: Times, filters: Filters) -> ReadingProfile:
    """Of several files, the first that has a column or a trait speaks for it."""
    found: dict[str, Any] = {}
    for table, chosen in reversed(scan.tables):
        found |= table.form if chosen else {}
        names = table.header if table.has_names else None
        if chosen and names is None:
            found["num_columns"] = table.width
        for role in chosen.keys() & ROLES:
            position = chosen[role]
            found[f"{role}_column"] = names[position] if names else position + 1
    return ReadingProfile(
        **found,
        time_format=times.found_format if times.kind else None,
        time_kind=times.kind,
        min_rating=filters.min_rating,
        events=filters.events,
    )
