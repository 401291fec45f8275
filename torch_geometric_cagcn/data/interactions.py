"""Interactions in the user's own ids."""

import warnings
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.far_times import check_few, find_far_times
from torch_geometric_cagcn.data.ids import match_ids
from torch_geometric_cagcn.data.pairs import (
    k_core_mask,
    pair_keys,
    sort_order,
    starts_run,
    to_edge_index,
)
from torch_geometric_cagcn.data.reading_profile import ReadingProfile
from torch_geometric_cagcn.data.signals import Signals
from torch_geometric_cagcn.data.summary import Summary, count_rows
from torch_geometric_cagcn.errors import InputError

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

# The attributes that hold one value an edge, and how those of equal pairs combine.
PER_EDGE = {
    "time": np.fmin,
    "last_time": np.fmax,
    "count": np.add,
    "first_row": np.fmin,
}


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    r"""Who interacted with what. :func:`read_interactions` makes one.

    Args:
        user_ids (pandas.Index): The id of each user.
        item_ids (pandas.Index): The id of each item.
        edge_index (np.ndarray): Distinct pairs of positions in :obj:`user_ids` and
            :obj:`item_ids`, sorted, in the shape :obj:`[2, num_edges]`.
        time (np.ndarray, optional): When each pair first occurred. Dates are seconds
            since 1970, and numbers stay as they were written.
        summary (Summary, optional): How the source was read.
        last_time (np.ndarray, optional): When each pair last occurred.
        count (np.ndarray, optional): How many rows each pair had.
        row_edge (np.ndarray, optional): For each used row, in the source's order, its
            position in :obj:`edge_index`. Kept only if there are signals, or times
            and a pair that repeats; otherwise :obj:`time` and :obj:`count` say it all.
        row_time (np.ndarray, optional): The time of each of those rows.
        is_row_order (bool, optional): Whether the times are only the places of the
            rows in the source. (default: :obj:`False`)
        first_row (np.ndarray, optional): The place of each pair's first row.
        profile (ReadingProfile, optional): How to read later files as this one was.
        left_out (Interactions, optional): The pairs that :obj:`min_rating` left out,
            in ids of their own and without times.
        signals (Signals, optional): The rating or amount, and the kind of event, of
            each of those rows. Only a :class:`Recommender` tells likes from the rest.
    """

    user_ids: pd.Index
    item_ids: pd.Index
    edge_index: np.ndarray
    time: np.ndarray | None = None
    summary: Summary = field(default_factory=Summary)
    last_time: np.ndarray | None = None
    count: np.ndarray | None = None
    row_edge: np.ndarray | None = None
    row_time: np.ndarray | None = None
    is_row_order: bool = False
    first_row: np.ndarray | None = None
    profile: ReadingProfile = field(default_factory=ReadingProfile)
    left_out: "Interactions | None" = None
    signals: Signals | None = None

    @property
    def num_users(self) -> int:
        r"""The number of users."""
        return len(self.user_ids)

    @property
    def num_items(self) -> int:
        r"""The number of items."""
        return len(self.item_ids)

    @property
    def num_edges(self) -> int:
        r"""The number of distinct pairs."""
        return self.edge_index.shape[1]

    @property
    def edges_in_order(self) -> np.ndarray:
        """Without :obj:`row_edge`: the position of each row's pair. A pair's rows come
        together, where its first one was.

        :meta private:
        """
        edges = np.arange(self.num_edges)
        if self.first_row is not None:
            edges = self.first_row.argsort()
        return edges if self.count is None else edges.repeat(self.count[edges])

    @classmethod
    def from_data(
        cls, data: "HeteroData", edge_type: tuple[str, str, str] | None = None
    ) -> "Interactions":
        r"""The edges of a user-item graph, with node positions as ids."""
        from torch_geometric_cagcn.data.split_base import edges_of
        from torch_geometric_cagcn.relations import interaction_type

        keys, time, *size = edges_of(data, interaction_type(data, edge_type))
        return from_rows(pd.RangeIndex(size[0]), pd.RangeIndex(size[1]), keys, time)

    def to_data(self) -> "HeteroData":
        r"""The graph, in which node :obj:`n` has the :obj:`n`-th id. Every pair is
        an edge, whatever its rating or event.
        """
        from torch_geometric_cagcn.data.graph import interaction_graph

        warn_of_signals(self)
        size = self.num_users, self.num_items
        return interaction_graph(self.edge_index, *size, self.time)

    def __repr__(self) -> str:
        return (
            f"Interactions(num_users={self.num_users}, num_items={self.num_items}, "
            f"num_edges={self.num_edges})"
        )


def warn_of_signals(data: Interactions) -> None:
    """For work that takes all rows alike."""
    if (signals := data.signals) is None:
        return
    if signals.value is not None and (count := int((signals.value <= 0).sum())):
        warnings.warn(
            f"{count_rows(count)} with a rating or amount of zero or less count as "
            f"interactions here; to leave such rows out, pass {argument('min_rating')}",
            stacklevel=3,
        )
    if len(kinds := signals.meaning.events) > 1 and not data.profile.events:
        warnings.warn(
            f"Events of several kinds all count alike here: {sorted(kinds)[:10]}; to "
            f"keep only some, pass {argument('events')}",
            stacklevel=3,
        )


def from_rows(
    user_ids: pd.Index,
    item_ids: pd.Index,
    keys: np.ndarray,
    time: np.ndarray | None,
    signals: Signals | None = None,
) -> Interactions:
    """Groups rows, which ``keys`` gives as :func:`pair_keys` does, by their pair."""
    order = sort_order(keys)
    keys = keys[order]
    starts = np.flatnonzero(starts_run(keys))
    count = np.diff(starts, append=len(keys))
    edge_index = to_edge_index(keys[starts], len(item_ids))
    del keys
    kept: dict[str, Any] = {"count": count, "first_row": order[starts]}
    if time is not None:
        grouped = time[order]
        kept["time"] = np.fmin.reduceat(grouped, starts)
        kept["last_time"] = np.fmax.reduceat(grouped, starts)
        del grouped
    if signals is not None or (time is not None and len(starts) < len(order)):
        kept |= {"row_edge": np.empty_like(order), "row_time": time}
        kept["row_edge"][order] = np.repeat(np.arange(len(starts)), count)
    return Interactions(user_ids, item_ids, edge_index, signals=signals, **kept)


def in_row_order(data: Interactions) -> Interactions:
    """Replaces the times by the places of the rows."""
    if data.is_row_order:
        return data
    if data.first_row is None:
        raise InputError(
            "These 'Interactions' do not know the order of their rows; pass the file "
            "or frame that they came from, or split by time"
        )
    time = data.first_row.astype(np.float64)
    row_time = None
    last_time = None if data.count is None or (data.count > 1).any() else time
    if data.row_edge is not None:
        row_time = np.arange(len(data.row_edge), dtype=np.float64)
        time, last_time = np.full_like(time, np.inf), np.zeros_like(time)
        np.minimum.at(time, data.row_edge, row_time)
        np.maximum.at(last_time, data.row_edge, row_time)
    return replace(
        data, time=time, last_time=last_time, row_time=row_time, is_row_order=True
    )


def in_order_from_end(data: Interactions) -> Interactions:
    """A row's time becomes its place among its user's, of which the last has 0."""
    data = in_row_order(data)
    assert data.time is not None
    edges = data.time.argsort() if data.row_edge is None else data.row_edge
    users = data.edge_index[0, edges]
    order = sort_order(users)
    last_place = np.bincount(users).cumsum() - 1  # Of each user, in that order.
    time = np.empty(len(users))
    time[order] = np.arange(len(users)) - last_place[users[order]]
    keys = pair_keys(users, data.edge_index[1, edges], data.num_items)
    rows = from_rows(data.user_ids, data.item_ids, keys, time)
    row_time = None if data.row_edge is None else time
    return replace(data, time=rows.time, last_time=rows.last_time, row_time=row_time)


def without_far_times(data: Interactions) -> Interactions:
    """Sets a graph's few outlying times to NaN, as the readers do for a file."""
    if data.time is None or data.is_row_order:
        return data
    time = (data.time if data.row_time is None else data.row_time).astype(np.float64)
    is_far = find_far_times(time, are_dates=False)
    if not is_far.any():
        return data
    problem = f"The graph's time {time[is_far][0]:.0f} is far from the others"
    check_few(time, is_far, problem)
    warning = f"{problem}; such edges, {is_far.sum():,} in all, count without a time"
    warnings.warn(warning, stacklevel=4)
    summary = replace(data.summary, warnings=[*data.summary.warnings, warning])
    time[is_far] = np.nan
    edges = np.arange(data.num_edges) if data.row_edge is None else data.row_edge
    first, last = np.full(data.num_edges, np.nan), np.full(data.num_edges, np.nan)
    np.fmin.at(first, edges, time)
    np.fmax.at(last, edges, time)
    row_time = None if data.row_time is None else time
    return replace(data, time=first, last_time=last, row_time=row_time, summary=summary)


def k_core_of(data: Interactions, k: int) -> Interactions:
    """The largest part in which every user and item has ``k`` pairs."""
    is_kept = k_core_mask(data.edge_index, k)
    if not is_kept.any():
        raise InputError(
            f"No part of the {data.num_edges:,} interactions gives every user and "
            f"item {k} of them; lower {argument('k_core')}"
        )
    summary = replace(data.summary, outside_core=int((~is_kept).sum()))
    return replace(only_pairs(data, is_kept), summary=summary)


def only_pairs(data: Interactions, is_kept: np.ndarray) -> Interactions:
    """Some of the pairs, with only their own users and items."""
    edge_index = data.edge_index[:, is_kept].copy(order="C")
    ids = []
    for row, all_ids in zip(edge_index, (data.user_ids, data.item_ids), strict=True):
        is_used = np.bincount(row, minlength=len(all_ids)) > 0
        row[:] = (np.cumsum(is_used) - 1)[row]
        ids.append(all_ids[is_used])
    kept: dict[str, Any] = {
        name: values[is_kept]
        for name in PER_EDGE
        if (values := getattr(data, name)) is not None
    }
    if data.row_edge is not None:
        rows = is_kept[data.row_edge]
        kept["row_edge"] = (np.cumsum(is_kept) - 1)[data.row_edge[rows]]
        kept["row_time"] = None if data.row_time is None else data.row_time[rows]
        kept["signals"] = data.signals and data.signals.take(rows)
    return replace(
        data, user_ids=ids[0], item_ids=ids[1], edge_index=edge_index, **kept
    )


def align(train: Interactions, test: Interactions) -> tuple[Interactions, Interactions]:
    r"""Gives both sets the same ids. Those of :obj:`train` keep their positions, and
    those that only :obj:`test` has come after them.

    Args:
        train (Interactions): The training interactions.
        test (Interactions): The test interactions.
    """
    aligned = in_ids_of(train, test)
    _check_shared("user", train.user_ids, test.user_ids, aligned.edge_index[0])
    _check_shared("item", train.item_ids, test.item_ids, aligned.edge_index[1])
    return replace(train, user_ids=aligned.user_ids, item_ids=aligned.item_ids), aligned


def in_ids_of(train: Interactions, test: Interactions) -> Interactions:
    """``test`` in the ids of ``train``, which its own further ids follow."""
    user_ids, users = extend_ids(train.user_ids, test.user_ids)
    item_ids, items = extend_ids(train.item_ids, test.item_ids)
    keys = pair_keys(
        users[test.edge_index[0]], items[test.edge_index[1]], len(item_ids)
    )
    order = sort_order(keys)
    is_first = starts_run(keys[order])  # Two spellings of an id can become one.
    starts = np.flatnonzero(is_first)
    kept: dict[str, Any] = {
        name: combine.reduceat(values[order], starts)
        for name, combine in PER_EDGE.items()
        if (values := getattr(test, name)) is not None
    }
    position = np.empty_like(order)
    position[order] = np.cumsum(is_first) - 1
    if test.row_edge is not None:
        kept["row_edge"] = position[test.row_edge]
    elif test.time is not None and not is_first.all():
        kept |= {"row_edge": position, "row_time": test.time}
    kept["edge_index"] = to_edge_index(keys[order[starts]], len(item_ids))
    return replace(test, user_ids=user_ids, item_ids=item_ids, **kept)


def _check_shared(
    role: str, known: pd.Index, other: pd.Index, position: np.ndarray
) -> None:
    if (position >= len(known)).all():
        raise InputError(
            f"The training and test data share no {role}: the first has ids such as "
            f"{known[:3].tolist()}, the second {other[:3].tolist()}. Check that both "
            f"write ids alike, and that {argument(role + '_column')} suits both"
        )


def extend_ids(known: pd.Index, other: pd.Index) -> tuple[pd.Index, np.ndarray]:
    """All ids, and where among them each of ``other`` is."""
    position = match_ids(known, other)
    is_new = position < 0
    if not is_new.any():
        return known, position
    position[is_new] = len(known) + np.arange(is_new.sum())
    new = other[is_new].astype(str)
    if known.dtype.kind not in "iu":
        return known.append(new), position
    whole = new.str.replace(r"\.0+$", "", regex=True)
    if whole.str.fullmatch(r"0|-?[1-9]\d{0,17}").all() or other.dtype.kind == "i":
        return known.append(whole.astype(np.int64)), position
    return known.astype(str).append(new), position
