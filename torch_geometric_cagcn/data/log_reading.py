"""The rows of :class:`Interactions`, which hold each pair once."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from torch_geometric_cagcn.data.log import Log

if TYPE_CHECKING:
    from torch_geometric_cagcn.data import Interactions


def log_of(source: "Interactions", with_times: bool, repeats: bool) -> Log:
    """A row without a time counts as the oldest, and an infinite time as the
    nearest finite one. If no row has a time, a pair keeps its number of rows only
    for the sake of ``repeats``.
    """
    size = source.num_users, source.num_items
    ends = source.edge_index
    time = None
    signals = source.signals
    if signals is not None:
        ends = ends[:, source.row_edge]
    if with_times and source.time is not None and np.isfinite(source.time).any():
        time = source.time
        if source.row_edge is not None and source.row_time is not None:
            ends, time = source.edge_index[:, source.row_edge], source.row_time
        finite = time[np.isfinite(time)]
        first, last = finite.min(), finite.max()
        time = np.nan_to_num(time, nan=first, neginf=first, posinf=last)
    elif repeats and source.count is not None and signals is None:
        ends = ends.repeat(source.count, axis=1)
    log = Log.of(ends[0], ends[1], size, time, signals)
    if time is None:
        return log if repeats else log.without_repeats()
    return replace(log, is_row_order=source.is_row_order)


def rows_in_order(pairs: "Interactions") -> tuple[np.ndarray, np.ndarray | None]:
    """The user and the item of each row, and the rows' times if there are any."""
    if pairs.row_edge is not None:
        ends, time = pairs.edge_index[:, pairs.row_edge], pairs.row_time
    else:
        order = slice(None) if pairs.first_row is None else pairs.first_row.argsort()
        ends = pairs.edge_index[:, order]
        time = None if pairs.time is None else pairs.time[order]
    return ends, None if pairs.is_row_order else time
