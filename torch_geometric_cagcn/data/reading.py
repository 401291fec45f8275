"""Reading interactions from files, frames and matrices."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.columns import Column
from torch_geometric_cagcn.data.formats.table import to_mask
from torch_geometric_cagcn.data.interactions import (
    Interactions,
    from_rows,
    in_row_order,
    k_core_of,
)
from torch_geometric_cagcn.data.pairs import pair_keys
from torch_geometric_cagcn.data.scanning import LOW_RATING, OTHER_EVENT, Rows, Scan
from torch_geometric_cagcn.data.summary import Summary
from torch_geometric_cagcn.data.values import TimeColumn, Unreadable
from torch_geometric_cagcn.errors import InputError, check_integer, check_real

FILTERS = {"rating": "min_rating", "event": "events"}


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
    user_column: Column = None,
    item_column: Column = None,
    rating_column: Column = None,
    time_column: Column = None,
    event_column: Column = None,
    time_format: str | None = None,
    min_rating: float | None = None,
    events: str | Collection[str] | None = None,
    k_core: int | None = None,
    in_order: bool = False,
    edge_type: tuple[str, str, str] | None = None,
    **options: Any,
) -> Interactions:
    """The source may lack the ``optional`` roles, even if an option needs them."""
    if k_core is not None:
        check_integer("k_core", k_core)
    if min_rating is not None:
        check_real("min_rating", min_rating)
    filters = {"rating": min_rating, "event": events}
    if hasattr(source, "edge_types"):
        source = Interactions.from_data(source, edge_type)
    if isinstance(source, Interactions):
        for role, argument in FILTERS.items():
            if filters[role] is not None and role not in optional:
                raise InputError(
                    f"A graph or 'Interactions' holds no {role}s for '{argument}'; "
                    "filter when reading the file"
                )
        source = in_row_order(source) if in_order else source
        return k_core_of(source, k_core) if k_core else source

    if in_order and (time_column is not None or time_format):
        raise InputError("A split by order uses no time column; pass --split last")
    asked = {
        "user": user_column,
        "item": item_column,
        "rating": rating_column,
        "time": time_column,
        "event": event_column,
    }
    scan = Scan(asked, optional, **options)
    is_timed = time_column is not None or bool(time_format)
    times = _Times(time_format, is_required=is_timed and "time" not in optional)
    unread = tuple(role for role in FILTERS if filters[role] is None)
    for rows in scan.rows(source, unread):
        for role, skip in ("event", _skip_other_events), ("rating", _skip_low_ratings):
            lacks = scan.summary.sources[-1].lacks
            if filters[role] is None or role in lacks:
                continue
            if rows.get(role) is None and role in optional:
                lacks.append(role)
            else:
                skip(rows, filters[role])
        times.add(rows)

    time = None if in_order else times.finish(scan.summary)
    (user_ids, users), (item_ids, items) = scan.finish()
    time = np.arange(len(users), dtype=np.float64) if in_order else time
    result = from_rows(user_ids, item_ids, pair_keys(users, items, len(item_ids)), time)
    scan.summary.repeats = len(users) - result.num_edges
    result = replace(result, summary=scan.summary, is_row_order=in_order)
    _comment(result, min_rating)
    for message in result.summary.warnings:
        warnings.warn(message, stacklevel=3)
    return k_core_of(result, k_core) if k_core else result


class _Times:
    """Times are a bonus: unless they were asked for, a fault only discards them."""

    def __init__(self, format: str | None, is_required: bool) -> None:
        self.column, self.is_required = TimeColumn(format), is_required
        self.format = format
        self.problem: str | None = None
        self.is_found = False

    def add(self, rows: Rows) -> None:
        values = rows.get("time")
        self.is_found |= values is not None
        if values is None and len(rows.batch.lines):
            self._give_up(f"{rows.table.name} has no time column; pass --time-column")
        elif values is not None and self.problem is None:
            try:
                self.column.add(values)
            except Unreadable as error:
                cause = f"{rows.blame('time', error)} cannot be read"
                cure = f"check {self.format!r} in" if self.format else "pass"
                self._give_up(f"{cause}; mend it, or {cure} --time-format")

    def finish(self, summary: Summary) -> np.ndarray | None:
        time = None if self.problem else self.column.finish()
        if time is None:
            self._give_up(
                f"Dates such as {self.column.example!r} can start with the day or the "
                "month; pass --time-format, such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'"
            )
            if self.is_found:
                summary.notes.append(f"Times are not used. {self.problem}")
        return None if time is None or np.isnan(time).all() else time

    def _give_up(self, problem: str) -> None:
        if self.is_required:
            raise InputError(problem) from None
        self.problem = self.problem or problem


def _skip_other_events(rows: Rows, events: Any) -> None:
    values = rows.get("event")
    if values is None:
        raise InputError(f"{rows.table.name} has no 'events'; pass 'event_column'")
    wanted = pa.array([events] if isinstance(events, str) else map(str, events))
    rows.batch.skip(~to_mask(pc.is_in(values.cast(pa.string()), wanted)), OTHER_EVENT)


def _skip_low_ratings(rows: Rows, minimum: Any) -> None:
    values = rows.get("rating")
    if values is None:
        raise InputError(
            f"{rows.table.name} has no ratings for --min-rating; pass --rating-column"
        )
    if values.type == pa.float32():  # In which 3.1 is a little less than 3.1.
        minimum = float(np.float32(minimum))
    ratings = rows.numbers("rating")
    is_missing = np.isnan(ratings)
    rows.batch.skip(is_missing, "an empty rating")
    rows.batch.skip(ratings[~is_missing] < minimum, LOW_RATING)


def _comment(result: Interactions, min_rating: float | None) -> None:
    summary = result.summary
    if any("rating" in source.columns for source in summary.sources):
        summary.notes.append(
            'Ratings count only as "interacted": a low one weighs as much as a high one'
            + ("; --min-rating leaves low ones out" if min_rating is None else "")
        )
    if result.num_items == result.num_edges >= 20:
        summary.warnings.append(
            f"No two users share an item (such as '{result.item_ids[0]}'); "
            "check --item-column, and that each row holds one item"
        )
