"""Reading interactions from files, frames and matrices."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from torch_geometric_cagcn.data.columns import Column
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.pairs import (
    distinct_with_time,
    k_core_mask,
    pair_keys,
    to_edge_index,
)
from torch_geometric_cagcn.data.scanning import LOW_RATING, Rows, Scan
from torch_geometric_cagcn.data.summary import Summary
from torch_geometric_cagcn.data.values import TimeColumn, Unreadable
from torch_geometric_cagcn.errors import InputError, check_integer, check_real


def read_interactions(
    source: Any,
    *,
    user_column: Column = None,
    item_column: Column = None,
    rating_column: Column = None,
    time_column: Column = None,
    time_format: str | None = None,
    format: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    min_rating: float | None = None,
    k_core: int | None = None,
    in_order: bool = False,
    progress: bool = False,
) -> Interactions:
    r"""Reads who interacted with what. Whatever is left at :obj:`None` is worked out
    from the source. The order and repetition of rows change nothing, unless
    :obj:`in_order` is set.

    Args:
        source: A file or folder, a list of them, a pandas or Arrow table, or a SciPy
            sparse matrix of users by items. :class:`Interactions` pass through.
        user_column (str or int, optional): A name, or a position counted from 1.
        item_column (str or int, optional): The same, for items.
        rating_column (str or int, optional): The same, for :obj:`min_rating`.
        time_column (str or int, optional): The same, for splits by time.
        time_format (str, optional): How dates are written, such as
            :obj:`"%d/%m/%Y"`.
        format (str, optional): For text: :obj:`"table"`, :obj:`"lists"`
            (``user item item ...``) or :obj:`"counted-lists"`
            (``count item item ...``).
        header (bool, optional): Whether a text table starts with column names.
        encoding (str, optional): The encoding of text, such as :obj:`"shift_jis"`.
        min_rating (float, optional): Keeps only rows rated at least this.
        k_core (int, optional): Keeps the largest part in which every user and item
            has at least this many interactions.
        in_order (bool, optional): Takes each interaction's place in the source as its
            time. (default: :obj:`False`)
        progress (bool, optional): Shows a progress bar. (default: :obj:`False`)
    """
    if k_core is not None:
        check_integer("k_core", k_core)
    if min_rating is not None:
        check_real("min_rating", min_rating)
    if isinstance(source, Interactions):
        if min_rating is not None:
            raise InputError("'Interactions' hold no ratings; filter when reading them")
        return _k_core(source, k_core) if k_core else source

    if in_order and (time_column is not None or time_format):
        raise InputError("A split by order uses no time column; pass --split last")
    asked = {
        "user": user_column,
        "item": item_column,
        "rating": rating_column,
        "time": time_column,
    }
    scan = Scan(
        asked, format=format, header=header, encoding=encoding, progress=progress
    )
    times = _Times(
        time_format, is_required=time_column is not None or bool(time_format)
    )
    for rows in scan.rows(source, unread=("rating",) if min_rating is None else ()):
        if min_rating is not None:
            _skip_low_ratings(rows, min_rating)
        times.add(rows)

    result = _assemble(scan, None if in_order else times.finish(scan.summary), in_order)
    _comment(result, min_rating)
    for message in result.summary.warnings:
        warnings.warn(message, stacklevel=2)
    return _k_core(result, k_core) if k_core else result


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


def _skip_low_ratings(rows: Rows, minimum: float) -> None:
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


def _assemble(scan: Scan, time: np.ndarray | None, in_order: bool) -> Interactions:
    (user_ids, users), (item_ids, items) = scan.finish()
    if in_order:
        time = np.arange(len(users), dtype=np.float64)
    keys, time = distinct_with_time(pair_keys(users, items, len(item_ids)), time)
    scan.summary.repeats = len(users) - len(keys)
    edge_index = to_edge_index(keys, len(item_ids))
    return Interactions(user_ids, item_ids, edge_index, time, scan.summary)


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


def _k_core(data: Interactions, k: int) -> Interactions:
    is_kept = k_core_mask(data.edge_index, k)
    if not is_kept.any():
        raise InputError(
            f"No part of the {data.num_edges:,} interactions gives every user and item "
            f"{k} of them; lower --k-core"
        )
    edge_index, ids = data.edge_index[:, is_kept].copy(order="C"), []
    for row, all_ids in zip(edge_index, (data.user_ids, data.item_ids), strict=True):
        is_used = np.bincount(row, minlength=len(all_ids)) > 0
        row[:] = (np.cumsum(is_used) - 1)[row]
        ids.append(all_ids[is_used])
    time = None if data.time is None else data.time[is_kept]
    summary = replace(data.summary, outside_core=int((~is_kept).sum()))
    return Interactions(ids[0], ids[1], edge_index, time, summary)
