"""Checking an update's rows against a model's log, and adding them to it."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data import feedback
from torch_geometric_cagcn.data.ids import find_ids
from torch_geometric_cagcn.data.interactions import Interactions, extend_ids
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.log_joining import join_logs, times_for_new_rows
from torch_geometric_cagcn.data.log_reading import rows_in_order
from torch_geometric_cagcn.data.signals import Signals
from torch_geometric_cagcn.data.time_span import TimeSpan
from torch_geometric_cagcn.data.understanding import check_scale, understood
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.recommender.serve.catalogue import Catalogue

_ENOUGH_PAIRS = 20  # Fewer may all be new by chance.


@dataclass(frozen=True)
class RowCounts:
    """What became of an update's rows that passed the filters."""

    added: int = 0
    already_held: int = 0
    mistimed: int = 0


class Extended(NamedTuple):
    log: Log
    catalogue: Catalogue
    counts: RowCounts


def with_rows(
    log: Log,
    catalogue: Catalogue,
    rows: Interactions,
    repeats: bool,
    span: TimeSpan | None,
    check: bool,
) -> Extended:
    """New users and items come after the old ones. A row that the log has is skipped:
    the same pair at the same time or, where there is no time, the same pair.
    """
    user_ids, users = extend_ids(catalogue.user_ids, rows.user_ids)
    item_ids, items = extend_ids(catalogue.item_ids, rows.item_ids)
    if check:
        check_ids(catalogue, rows, _if_right_advice())
        check_scale(rows, log.meaning, _if_right_advice())
    rows = understood(rows, log.meaning)
    ends, time = rows_in_order(rows)
    signals = rows.signals
    if log.time is None and repeats and rows.count is not None and signals is None:
        ends, time = rows.edge_index.repeat(rows.count, axis=1), None
    user, item = users[ends[0]], items[ends[1]]

    mistimed = 0
    if check and span is not None and time is not None:
        is_held = log.widened(len(user_ids), len(item_ids)).holds(user, item, time)
        is_off = span.find_mistaken(time, is_held)
        if mistimed := int(is_off.sum()):
            warnings.warn(
                f"Set aside {mistimed:,} of the {len(time):,} rows, whose times, such "
                f"as {span.show(time[is_off][0])}, lie far from the others and from "
                f"the model's, which end at {span.show(log.now)}. Correct them, and "
                f"update again. {_if_right_advice()}",
                stacklevel=3,
            )
            user_ids, user = _without_rows(is_off, user_ids, user, log.size[0])
            item_ids, item = _without_rows(is_off, item_ids, item, log.size[1])
            time, signals = time[~is_off], signals and signals.take(~is_off)

    size = len(user_ids), len(item_ids)
    if log.time is not None:
        added = _timed(log, user, item, time, size, signals)
    else:
        added = Log.of(user, item, size, None, signals)
        added = added if repeats else added.without_repeats()
    joined = join_logs(log, added)
    total = rows.num_edges if rows.count is None else int(rows.count.sum())
    new = joined.num_rows - log.num_rows + _num_changed(log, added, joined)
    counts = RowCounts(new, total - mistimed - new, mistimed)
    if repeats and log.time is None and counts.already_held:
        warnings.warn(
            f"Skipped {counts.already_held:,} rows whose pairs the model has as often. "
            "Without times, a repeat cannot be told from a row that comes twice",
            stacklevel=3,
        )
    return Extended(joined, catalogue.widened(user_ids, item_ids), counts)


def _num_changed(log: Log, added: Log, joined: Log) -> int:
    """The rows that the log had with another value."""
    if joined.signals is None or joined.signals.value is None:
        return 0
    unchanged = join_logs(added, log.widened(*joined.size)).signals
    assert unchanged is not None and unchanged.value is not None
    is_same = np.isclose(unchanged.value, joined.signals.value, equal_nan=True)
    return int((~is_same).sum())


def _timed(
    log: Log,
    user: np.ndarray,
    item: np.ndarray,
    time: np.ndarray | None,
    size: tuple[int, int],
    signals: Signals | None,
) -> Log:
    """The rows on the log's clock. Those without a time count only for new pairs, or
    with a new rating or kind of event.
    """
    if time is None and not log.is_row_order:
        warnings.warn(
            "The new rows have no times, so new pairs count as the latest, and known "
            f"pairs are skipped; pass {argument('time_column')} if there is one",
            stacklevel=4,
        )
    is_kept = ~log.widened(*size).holds(user, item)
    if signals is not None and (time is None or log.is_row_order):
        is_kept |= ~_holds_alike(log.widened(*size), user, item, signals)
    if time is not None:
        if not log.is_row_order:
            is_kept |= np.isfinite(time)
        time = time[is_kept]
    time = times_for_new_rows(log, int(is_kept.sum()), time)
    signals = signals and signals.take(is_kept)
    return Log.of(user[is_kept], item[is_kept], size, time, signals)


def _holds_alike(
    log: Log, user: np.ndarray, item: np.ndarray, signals: Signals
) -> np.ndarray:
    """Which rows the log has with the same value and kind, at any time. A pair's last
    rating must also be the one that stands.
    """

    def rows(users: np.ndarray, items: np.ndarray, own: Signals | None) -> pd.Index:
        assert own is not None
        columns = [each for each in (own.value, own.event) if each is not None]
        return pd.MultiIndex.from_arrays([users, items, *columns])

    asked = log.where(torch.from_numpy(np.isin(log.row_index[0].numpy(), user)))
    users, items = asked.row_index.numpy()
    is_held = rows(user, item, signals).isin(rows(users, items, asked.signals))
    if log.meaning.scale == "ratings" and is_held.any():
        is_last = ~pd.MultiIndex.from_arrays([user, item]).duplicated(keep="last")
        checked = np.flatnonzero(is_held & is_last & ~np.isnan(signals.known_values))
        stands = feedback.pair_values(asked)[asked.find(user[checked], item[checked])]
        is_held[checked] = stands == signals.known_values[checked]
    return is_held


def _without_rows(
    is_dropped: np.ndarray, ids: pd.Index, nodes: np.ndarray, num_old: int
) -> tuple[pd.Index, np.ndarray]:
    """The ids and the other rows' nodes, without new ids that only those rows had."""
    stays = np.ones(len(ids), bool)
    stays[nodes[is_dropped]] = False
    stays[nodes[~is_dropped]] = True
    stays[:num_old] = True
    new_position = stays.cumsum() - 1
    return ids[stays], new_position[nodes[~is_dropped]]


def check_ids(catalogue: Catalogue, rows: Interactions, advice: str) -> None:
    """Refuses what looks like another shop's file, or like columns that are swapped."""
    is_user = find_ids(catalogue.user_ids, rows.user_ids) >= 0
    is_item = find_ids(catalogue.item_ids, rows.item_ids) >= 0
    user, item = rows.edge_index
    if rows.num_edges >= _ENOUGH_PAIRS and (is_user[user] & is_item[item]).mean() < 0.5:
        as_items = rows.user_ids.astype(str).isin(catalogue.item_ids.astype(str))
        as_users = rows.item_ids.astype(str).isin(catalogue.user_ids.astype(str))
        # Ids that are numbers overlap, so nearly all have to fit the other way round.
        if (as_items[user] & as_users[item]).mean() > 0.95:
            raise InputError(
                "The new rows' users are the model's items, and their items its "
                f"users; pass {argument('user_column')} and "
                f"{argument('item_column')}. {advice}"
            )
    if is_item.any():
        return
    examples = (
        f"they have items such as {rows.item_ids[:3].tolist()}, and the model "
        f"{catalogue.item_ids[:3].tolist()}. Check that both write ids alike"
    )
    if not is_user.any() and rows.num_edges >= _ENOUGH_PAIRS:
        raise InputError(
            f"The new rows share no user and no item with the model: {examples}. "
            + advice
        )
    if not is_user.any() or rows.num_items >= _ENOUGH_PAIRS:
        warnings.warn(
            f"The new rows share no item with the model: {examples}", stacklevel=4
        )


def _if_right_advice() -> str:
    return f"If they are right, pass {argument_with('check', False)}"
