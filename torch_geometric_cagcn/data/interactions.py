"""The table of rows, in the user's own ids."""

import dataclasses
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.ids import extend_ids
from torch_geometric_cagcn.data.pairs import (
    distinct,
    k_core_mask,
    pair_keys,
    sort_order,
    starts_run,
    to_edge_index,
)
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.summary import Summary, count_rows
from torch_geometric_cagcn.errors import InputError, warn

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


class Interactions:
    r"""Who interacted with what, a row each. :func:`read_interactions` makes one.

    Args:
        user_ids (pandas.Index): The id of each user.
        item_ids (pandas.Index): The id of each item.
        edge_index (np.ndarray): Each row's positions in :obj:`user_ids` and
            :obj:`item_ids`, which are kept as :obj:`user` and :obj:`item`.
        time (np.ndarray, optional): Each row's time, which is kept as :obj:`row_time`.
            Dates are seconds since 1970, and numbers stay as they were written.
        summary (Summary, optional): How the source was read.
        feedback (dict, optional): Any of each row's :obj:`"rating"` and
            :obj:`"quantity"`, which may be NaN; its :obj:`"event"`, as a position in
            :obj:`event_kinds` or :obj:`-1`; and a key of its :obj:`"order"`.
        event_kinds (tuple, optional): The kinds of event, the commonest first.
        profile (ReadingProfile, optional): What was stated or guessed.
        left_out (Interactions, optional): The pairs that :obj:`min_rating` left out.
        guests (Interactions, optional): The rows that have an order and no user, with
            a user for each order.
        is_row_order (bool, optional): Whether the times are only the places of the
            rows. (default: :obj:`False`)
    """

    def __init__(
        self,
        user_ids: pd.Index,
        item_ids: pd.Index,
        edge_index: Any,
        time: np.ndarray | None = None,
        summary: Summary | None = None,
        *,
        feedback: dict[str, np.ndarray] | None = None,
        event_kinds: tuple[str, ...] = (),
        profile: ReadingProfile | None = None,
        left_out: "Interactions | None" = None,
        guests: "Interactions | None" = None,
        is_row_order: bool = False,
    ) -> None:
        self.user_ids, self.item_ids = user_ids, item_ids
        self.user: np.ndarray = edge_index[0]
        self.item: np.ndarray = edge_index[1]
        self.row_time, self.is_row_order = time, is_row_order
        self.feedback, self.event_kinds = feedback or {}, event_kinds
        self.summary, self.profile = summary or Summary(), profile or ReadingProfile()
        self.left_out, self.guests = left_out, guests

    @classmethod
    def from_data(
        cls, data: "HeteroData", edge_type: tuple[str, str, str] | None = None
    ) -> "Interactions":
        r"""The edges of a user-item graph, with node positions as ids."""
        from torch_geometric_cagcn.data.graph import edges_of

        edge_index, time, size = edges_of(data, edge_type)
        return cls(pd.RangeIndex(size[0]), pd.RangeIndex(size[1]), edge_index, time)

    def to_data(self) -> "HeteroData":
        r"""The graph, in which node :obj:`n` has the :obj:`n`-th id. Every pair is
        an edge, whatever its rating or event.
        """
        from torch_geometric_cagcn.data.graph import interaction_graph

        self.warn_if_feedback_is_ignored()
        return interaction_graph(self.edge_index, *self.size, self.time)

    @property
    def num_users(self) -> int:
        r"""The number of users."""
        return len(self.user_ids)

    @property
    def num_items(self) -> int:
        r"""The number of items."""
        return len(self.item_ids)

    @property
    def num_rows(self) -> int:
        r"""The number of rows."""
        return len(self.user)

    @cached_property
    def num_edges(self) -> int:
        r"""The number of distinct pairs."""
        return len(distinct(self.keys))

    @cached_property
    def edge_index(self) -> np.ndarray:
        r"""The distinct pairs, sorted, in the shape :obj:`[2, num_edges]`."""
        return to_edge_index(distinct(self.keys), self.num_items)

    @cached_property
    def time(self) -> np.ndarray | None:
        r"""When each pair first occurred."""
        return None if self.row_time is None else self._per_pair(np.fmin, self.row_time)

    @cached_property
    def last_time(self) -> np.ndarray | None:
        r"""When each pair last occurred."""
        return None if self.row_time is None else self._per_pair(np.fmax, self.row_time)

    @cached_property
    def count(self) -> np.ndarray:
        r"""How many rows each pair has."""
        return self._per_pair(np.add, np.ones(self.num_rows, np.int64))

    @cached_property
    def first_row(self) -> np.ndarray:
        r"""The place of each pair's first row."""
        return self._per_pair(np.fmin, np.arange(self.num_rows))

    @cached_property
    def row_edge(self) -> np.ndarray:
        r"""For each row, the position of its pair in :obj:`edge_index`."""
        return distinct(keys := self.keys).searchsorted(keys)

    @property
    def size(self) -> tuple[int, int]:
        r""":meta private:"""
        return self.num_users, self.num_items

    @property
    def keys(self) -> np.ndarray:
        r""":meta private:"""
        return pair_keys(self.user, self.item, self.num_items)

    @property
    def finite_time(self) -> np.ndarray | None:
        r"""Each row's time. A row without one counts as the oldest.

        :meta private:
        """
        time = self.row_time
        if time is None or not (is_finite := np.isfinite(time)).any():
            return None
        if is_finite.all():
            return time
        first, last = time[is_finite].min(), time[is_finite].max()
        return np.nan_to_num(time, nan=first, neginf=first, posinf=last)

    def replace(self, **changes: Any) -> "Interactions":
        r"""A copy, with other values for some arguments of the constructor."""
        names = "user_ids", "item_ids", "summary", "feedback", "event_kinds", "profile"
        others = "left_out", "guests", "is_row_order"
        kept = {name: getattr(self, name) for name in (*names, *others)}
        kept |= {"edge_index": (self.user, self.item), "time": self.row_time}
        return Interactions(**kept | changes)

    def take(self, rows: np.ndarray) -> "Interactions":
        r"""Some of the rows, by a mask or by positions. The ids stay."""
        return self.replace(
            edge_index=(self.user[rows], self.item[rows]),
            time=None if self.row_time is None else self.row_time[rows],
            feedback={name: values[rows] for name, values in self.feedback.items()},
        )

    def with_pairs(
        self, edge_index: np.ndarray, time: float = np.nan
    ) -> "Interactions":
        r"""Appends pairs with the given time, to rows that have no feedback.

        :meta private:
        """
        ends = np.concatenate([(self.user, self.item), edge_index], axis=1)
        if self.row_time is None or not edge_index.size:
            return self.replace(edge_index=ends)
        times = np.append(self.row_time, np.full(edge_index.shape[1], time))
        return self.replace(edge_index=ends, time=times)

    def without_unused_ids(self) -> "Interactions":
        r"""Removes the users and items that have no row.

        :meta private:
        """
        has_user = np.bincount(self.user, minlength=self.num_users) > 0
        has_item = np.bincount(self.item, minlength=self.num_items) > 0
        users, items = (has.cumsum(dtype=np.int32) - 1 for has in (has_user, has_item))
        return self.replace(
            user_ids=self.user_ids[has_user],
            item_ids=self.item_ids[has_item],
            edge_index=(users[self.user], items[self.item]),
        )

    def in_ids(self, user_ids: pd.Index, item_ids: pd.Index) -> "Interactions":
        r"""The same rows, numbered by the given ids. Other ids are appended to those.

        :meta private:
        """
        user_ids, users = extend_ids(user_ids, self.user_ids)
        item_ids, items = extend_ids(item_ids, self.item_ids)
        edge_index = users[self.user], items[self.item]
        return self.replace(user_ids=user_ids, item_ids=item_ids, edge_index=edge_index)

    def k_core(self, k: int) -> "Interactions":
        r"""The largest part in which every user and item has :obj:`k` pairs."""
        is_kept = k_core_mask(self.edge_index, k)
        if not is_kept.any():
            raise InputError(
                f"No part of the {self.num_edges:,} interactions gives every user and "
                f"item {k} of them; lower {argument('k_core')}"
            )
        summary = dataclasses.replace(self.summary, outside_core=int((~is_kept).sum()))
        core = self.take(is_kept[self.row_edge]).without_unused_ids()
        return core.replace(summary=summary)

    def warn_if_feedback_is_ignored(self) -> None:
        r"""Warns that ratings and events are ignored, where that may matter.

        :meta private:
        """
        limits = {"rating": 0.0, "quantity": 0.0}
        if self.profile.ratings != "ignore" and self.profile.like_above is not None:
            limits["rating"] = self.profile.like_above
        names = self.feedback.keys() & limits.keys()
        if count := sum(int((self.feedback[n] <= limits[n]).sum()) for n in names):
            warn(
                f"{count_rows(count)} with a low rating, or an amount of zero or less, "
                "count as interactions here; to leave such rows out, pass "
                f"{argument('min_rating')}"
            )
        if len(self.event_kinds) > 1 and not self.profile.events:
            warn(
                "Events of several kinds all count the same here: "
                f"{sorted(self.event_kinds)[:10]}; to keep only some, pass "
                f"{argument('events')}"
            )

    def _per_pair(self, reduce: np.ufunc, values: np.ndarray) -> np.ndarray:
        order = sort_order(keys := self.keys)
        return reduce.reduceat(values[order], np.flatnonzero(starts_run(keys[order])))

    def __repr__(self) -> str:
        return (
            f"Interactions(num_users={self.num_users}, num_items={self.num_items}, "
            f"num_edges={self.num_edges})"
        )


def no_rows() -> Interactions:
    nothing = pd.Index([], dtype="str")
    return Interactions(nothing, nothing, np.empty((2, 0), np.int64))


def align(train: Interactions, test: Interactions) -> tuple[Interactions, Interactions]:
    r"""Gives both sets the same ids. Those of :obj:`train` keep their positions, and
    those that only :obj:`test` has come after them.

    Args:
        train (Interactions): The training interactions.
        test (Interactions): The test interactions.
    """
    aligned = test.in_ids(train.user_ids, train.item_ids)
    for role, known, other, position in (
        ("user", train.user_ids, test.user_ids, aligned.user),
        ("item", train.item_ids, test.item_ids, aligned.item),
    ):
        if (position >= len(known)).all():
            raise InputError(
                f"The training and test data share no {role}: the first has ids such "
                f"as {known[:3].tolist()}, the second {other[:3].tolist()}. Check that "
                f"both spell ids the same way, and that {argument(role + '_column')} "
                "suits both"
            )
    return train.replace(user_ids=aligned.user_ids, item_ids=aligned.item_ids), aligned
