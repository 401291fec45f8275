"""Who had which items and when, by position: the input of every model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.data.feedback import Feedback, Meaning, sorted_rows
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.pairs import is_among, pair_keys, starts_run
from torch_geometric_cagcn.ops.csr import Csr, pointers

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

_PRIOR_USERS = 5
_NO_MEANING = Meaning()


@dataclass(frozen=True, eq=False)
class Log:
    """Each user's distinct items, and the rows behind each such pair, on the CPU.

    The rows of pair ``p`` are ``row_ptr[p]`` up to ``row_ptr[p + 1]``, and their times
    rise. Without ``row_ptr``, every pair has one row. With ``feedback``, not every row
    is a like: see :attr:`liked`, :attr:`wanted` and :attr:`seen`.
    """

    pairs: Csr
    row_ptr: Tensor | None = None
    time: Tensor | None = None
    is_row_order: bool = False  # Whether the times are only the places of the rows.
    feedback: Feedback | None = None

    @classmethod
    def of(
        cls,
        users: np.ndarray,
        items: np.ndarray,
        size: tuple[int, int],
        time: np.ndarray | None = None,
        feedback: Feedback | None = None,
        latest_wins: bool = False,
    ) -> "Log":
        """From rows in any order. Rows of one pair, time and ``feedback.keys`` count
        once, with their values merged.
        """
        keys, time, feedback = sorted_rows(
            pair_keys(users, items, size[1]), time, feedback, latest_wins
        )
        row_ptr = None
        if not (is_first := starts_run(keys)).all():
            row_ptr = torch.from_numpy(np.append(np.flatnonzero(is_first), len(keys)))
            keys = keys[is_first]
        first_keys = np.arange(size[0] + 1, dtype=np.int64) * size[1]
        ptr = torch.from_numpy(keys.searchsorted(first_keys))
        col = torch.from_numpy((keys % max(size[1], 1)).astype(np.int32))
        times = None if time is None else torch.from_numpy(time)
        return cls(Csr(ptr, col, size[1]), row_ptr, times, feedback=feedback)

    @classmethod
    def from_rows(
        cls,
        rows: Interactions,
        meaning: Meaning | None = None,
        with_times: bool = True,
        repeats: bool = True,
        is_held_out: bool = False,
    ) -> "Log":
        """Without a ``meaning``, every row is a like. Without times, a pair keeps
        several rows only with ``repeats``.
        """
        feedback = None if meaning is None else Feedback.of(rows, meaning, is_held_out)
        time = rows.finite_time if with_times else None
        log = cls.of(rows.user, rows.item, rows.size, time, feedback)
        if time is None:
            return log if repeats else log.without_repeats()
        return replace(log, is_row_order=rows.is_row_order)

    def to_rows(self, user_ids: pd.Index, item_ids: pd.Index) -> Interactions:
        meaning, columns = self.meaning, self.feedback.columns if self.feedback else {}
        return Interactions(
            user_ids,
            item_ids,
            self.row_index.numpy(),
            self._numpy_time,
            feedback={name: columns[name] for name in meaning.columns},
            event_kinds=meaning.events,
            profile=meaning.profile,
            is_row_order=self.is_row_order,
        )

    @property
    def _numpy_time(self) -> np.ndarray | None:
        return None if self.time is None else self.time.numpy()

    @property
    def meaning(self) -> Meaning:
        return _NO_MEANING if self.feedback is None else self.feedback.meaning

    @cached_property
    def is_disliked(self) -> np.ndarray:
        """Marks the pairs that are dislikes."""
        if self.feedback is None:
            return np.zeros(len(self.pairs.col), bool)
        return self.feedback.is_disliked(self.starts, self._numpy_time)

    @cached_property
    def grades(self) -> np.ndarray:
        """Each pair from -1, the strongest dislike, to 1, the strongest like."""
        if self.feedback is None:
            return np.ones(len(self.pairs.col), np.float32)
        is_timed = self.time is not None
        return self.feedback.grades(self.starts, is_timed, self.is_disliked)

    @property
    def strengths(self) -> np.ndarray:
        """Each liked pair's grade, times the logarithm of its quantity."""
        if self.feedback is None or "quantity" not in self.meaning.columns:
            return self.grades
        total = np.nan_to_num(self.feedback.per_pair("quantity", self.starts), nan=1)
        amount = np.log2(1 + total.clip(min=1e-3))
        return amount * self.grades if self.meaning.has_ratings else amount

    @property
    def event(self) -> np.ndarray | None:
        """The kind of each row."""
        return self.feedback.columns.get("event") if self.feedback else None

    def event_counts(self, kind: int) -> np.ndarray:
        """Each pair's number of rows of one kind."""
        return np.add.reduceat(self.event == kind, self.starts, dtype=np.float32)

    @property
    def liked(self) -> "Log":
        """The rows that are likes, which make up the graph."""
        return self._only_liked or self

    @property
    def wanted(self) -> "Log":
        """The likes that are to be predicted."""
        return self._only_wanted or self.liked

    @cached_property
    def seen(self) -> Csr:
        """The pairs that a list of new items hides: the wanted and the disliked."""
        if self.feedback is None or self.wanted is self:
            return self.pairs
        is_wanted = self.feedback.may_be_like & self.is_target_row.numpy()
        is_seen = np.logical_or.reduceat(is_wanted, self.starts) | self.is_disliked
        if is_seen.all():
            return self.pairs
        return self.pairs.where(torch.from_numpy(is_seen))

    @cached_property
    def disliked(self) -> Csr | None:
        if self.feedback is None or not self.is_disliked.any():
            return None
        return self.pairs.where(torch.from_numpy(self.is_disliked))

    # `None` means the whole log: caching `self` would make a reference cycle.
    @cached_property
    def _only_liked(self) -> "Log | None":
        if self.feedback is None:
            return None
        is_liked = (~self.is_disliked).repeat(self.count.numpy())
        is_liked &= self.feedback.may_be_like
        return None if is_liked.all() else self.where(torch.from_numpy(is_liked))

    @cached_property
    def _only_wanted(self) -> "Log | None":
        if not self.meaning.targets:
            return None
        return self.liked.where(self.liked.is_target_row)

    @property
    def is_target_row(self) -> Tensor:
        """Whether each row is of a kind that is predicted, whatever its value."""
        if self.feedback is None or not self.meaning.targets:
            return torch.ones(self.num_rows, dtype=torch.bool)
        return torch.from_numpy(self.meaning.is_target[self.event])

    @property
    def size(self) -> tuple[int, int]:
        return self.pairs.num_rows, self.pairs.num_cols

    @property
    def num_rows(self) -> int:
        return len(self.pairs.col) if self.row_ptr is None else int(self.row_ptr[-1])

    @property
    def edge_index(self) -> Tensor:
        return self.pairs.edge_index

    @property
    def keys(self) -> np.ndarray:
        return pair_keys(self.pairs.row.numpy(), self.pairs.col.numpy(), self.size[1])

    @property
    def row_index(self) -> Tensor:
        """The user and the item of each row."""
        return torch.stack([self.per_row(end) for end in self.edge_index])

    @property
    def starts(self) -> np.ndarray:
        """Each pair's first row."""
        if self.row_ptr is None:
            return np.arange(len(self.pairs.col))
        return self.row_ptr[:-1].numpy()

    @property
    def starts_of_kinds(self) -> np.ndarray:
        """For a log without times: the first row of each pair and ``feedback.keys``."""
        is_start = np.zeros(self.num_rows, bool)
        is_start[self.starts] = True
        for key in self.feedback.keys if self.feedback else ():
            is_start |= starts_run(key)
        return np.flatnonzero(is_start)

    @property
    def count(self) -> Tensor:
        """The number of rows of each pair."""
        if self.row_ptr is None:
            return torch.ones(len(self.pairs.col), dtype=torch.long)
        return self.row_ptr.diff()

    def find(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The positions of pairs that the log holds."""
        return self.keys.searchsorted(pair_keys(users, items, self.size[1]))

    def holds(
        self, users: np.ndarray, items: np.ndarray, time: np.ndarray | None = None
    ) -> np.ndarray:
        """Which pairs the log has. With ``time``, it must have them at those times."""
        has_pair = is_among(pair_keys(users, items, self.size[1]), self.keys)
        if time is None or self.time is None:
            return has_pair
        times, position = np.unique(time, return_inverse=True)
        own_time = self.time.numpy()
        own_pair = self.per_row(torch.arange(len(self.pairs.col))).numpy()
        is_asked = is_among(own_time, times)
        own_position = times.searchsorted(own_time[is_asked])
        own_rows = pair_keys(own_pair[is_asked], own_position, len(times))
        rows = pair_keys(self.find(users, items), position, len(times))
        return has_pair & is_among(rows, own_rows)

    def per_row(self, values: Tensor) -> Tensor:
        """Each pair's value, once for each of its rows."""
        return values if self.row_ptr is None else values.repeat_interleave(self.count)

    def per_pair(self, values: Tensor, reduce: str = "sum") -> Tensor:
        """For each pair, the sum or the maximum of its rows' values."""
        if self.row_ptr is None:
            return values
        return torch.segment_reduce(values, reduce, offsets=self.row_ptr)

    def where(self, is_kept: Tensor) -> "Log":
        """The log of some of the rows."""
        time = None if self.time is None else self.time[is_kept]
        feedback = self.feedback and self.feedback.take(is_kept.numpy())
        if self.row_ptr is None:
            return Log(self.pairs.where(is_kept), None, time, feedback=feedback)
        count = pointers(is_kept)[self.row_ptr].diff()
        row_ptr = pointers(count[count > 0]) if (count > 1).any() else None
        return Log(self.pairs.where(count > 0), row_ptr, time, feedback=feedback)

    def renumbered(self, users: Tensor, items: Tensor, size: tuple[int, int]) -> "Log":
        """``users`` and ``items`` hold each one's new position."""
        user, item = self.row_index
        new_user, new_item = users[user].numpy(), items[item].numpy()
        return Log.of(new_user, new_item, size, self._numpy_time, self.feedback)

    def without_times(self, repeats: bool) -> "Log":
        """Drops the times. Every row of a pair gets the pair's latest rating."""
        if self.time is None:
            return self
        feedback = self.feedback
        log = Log(self.pairs, self.row_ptr, feedback=feedback)
        if feedback is not None and self.row_ptr is not None:
            if self.meaning.has_ratings:
                latest = feedback.per_pair("rating", self.starts, latest=True)
                rating = {"rating": latest.repeat(self.count.numpy())}
                feedback = replace(feedback, columns=feedback.columns | rating)
            users, items = self.row_index.numpy()
            log = Log.of(users, items, self.size, None, feedback)
        return log if repeats else log.without_repeats()

    def without_repeats(self) -> "Log":
        """For a log without times: one row for each pair and ``feedback.keys``."""
        if self.feedback is None or self.row_ptr is None:
            return Log(self.pairs, feedback=self.feedback)
        if self.meaning.is_refund.any() and "quantity" not in self.meaning.columns:
            return self  # The numbers of purchases and refunds decide.
        starts = self.starts_of_kinds
        users, items = self.row_index.numpy()[:, starts]
        return Log.of(users, items, self.size, None, self.feedback.merged(starts))

    def select(self, users: Tensor) -> "Log":
        """The log of ``users``, who are renumbered from 0."""
        pairs, entries = self.pairs.select(users)
        row_ptr = None
        if self.row_ptr is not None:
            start = self.row_ptr[entries]
            count = self.row_ptr[entries + 1] - start
            row_ptr = pointers(count)
            entries = (start - row_ptr[:-1]).repeat_interleave(count)
            entries += torch.arange(len(entries))
        time = None if self.time is None else self.time[entries]
        feedback = self.feedback and self.feedback.take(entries.numpy())
        return Log(pairs, row_ptr, time, feedback=feedback)

    def widened(self, num_users: int, num_items: int) -> "Log":
        """With further users and items, who have no rows."""
        return replace(self, pairs=self.pairs.widened(num_users, num_items))

    def joined(self, other: "Log") -> "Log":
        """The rows of both, in the size of ``other``. Its values win a tie."""
        logs = self.widened(*other.size), other
        users, items = torch.cat([log.row_index for log in logs], 1).numpy()
        feedback = None
        if self.feedback and other.feedback:
            feedback = self.feedback.concat(other.feedback)
        if self.time is not None and other.time is not None:
            time = torch.cat([self.time, other.time]).numpy()
            both = Log.of(users, items, other.size, time, feedback, latest_wins=True)
            return replace(both, is_row_order=self.is_row_order)
        # Without times, the n-th copy of a row in one log is its n-th copy in the
        # other.
        amount = np.zeros(len(users), np.int64)
        if feedback is not None and "quantity" in feedback.columns:
            amount = np.unique(feedback.columns["quantity"], return_inverse=True)[1]
        amounts = np.split(amount, [self.num_rows])
        copy = np.concatenate([*map(_copy_numbers, logs, amounts)])
        time = copy * (amount.max(initial=0) + 1) + amount
        both = Log.of(users, items, other.size, time, feedback, latest_wins=True)
        return both.without_times(repeats=True)

    def times_for(self, count: int, time: np.ndarray | None) -> np.ndarray | None:
        """Times for new rows, on this log's clock. A missing one follows its last."""
        if self.time is None:
            return None
        order = np.arange(count)
        if self.is_row_order:
            if time is not None:
                order = np.unique(time, return_inverse=True)[1]
            return self.now + (order + 1.0)
        step = max(self.time_scale * 1e-9, 4 * float(np.spacing(abs(self.now))))
        latest = self.now + (order + 1) * step
        return latest if time is None else np.where(np.isfinite(time), time, latest)

    def to_data(self) -> "HeteroData":
        from torch_geometric_cagcn.data import interaction_graph  # Imports PyG.

        return interaction_graph(self.edge_index, *self.size)

    @property
    def first_time(self) -> Tensor:
        assert self.time is not None
        return self.time if self.row_ptr is None else self.time[self.row_ptr[:-1]]

    @property
    def last_time(self) -> Tensor:
        assert self.time is not None
        return self.time if self.row_ptr is None else self.time[self.row_ptr[1:] - 1]

    @cached_property
    def start(self) -> float:
        """The first time in the data."""
        assert self.time is not None
        return float(self.time.min())

    @cached_property
    def now(self) -> float:
        """The last time in the data."""
        assert self.time is not None
        return float(self.time.max())

    @cached_property
    def time_scale(self) -> float:
        """The median age of the rows that are older than :attr:`now`.

        Half-lives are multiples of it, so the unit of the times does not matter.
        """
        assert self.time is not None
        ages = self.now - self.time[self.time < self.now]
        return float(ages.median()) if len(ages) else 1.0

    def popularity(self, half_life: float | None = None) -> Tensor:
        """Each item's number of users. With a ``half_life``, in :attr:`time_scale`, a
        pair's weight decays with the time since it last occurred.
        """
        weight = None
        if half_life is not None and self.time is not None:
            age = self.now - self.last_time
            weight = (-age / (half_life * self.time_scale)).exp2()
        return self.pairs.col.bincount(weight, self.pairs.num_cols).float()

    def decayed_count(
        self, half_life: float | None, weight: Tensor | None = None
    ) -> Tensor:
        """Each pair's rows, or the sum of their ``weight``. With a ``half_life``, in
        the times' own unit, a row decays with its age at its user's last row.
        """
        if half_life is not None and self.time is not None:
            latest = self.per_row(self.user_last_time[self.pairs.row])
            decay = ((self.time - latest) / half_life).exp2()
            weight = decay if weight is None else decay * weight
        return (self.count if weight is None else self.per_pair(weight)).float()

    @cached_property
    def repeat_rate(self) -> Tensor:
        """The share of each item's users who repeated it, shrunk toward the mean."""
        came_back = (self.count > 1).float()
        returns = self.pairs.col.bincount(came_back, self.pairs.num_cols)
        prior = came_back.mean().clamp(min=1e-6) * _PRIOR_USERS
        return (returns + prior) / (self.popularity() + _PRIOR_USERS)

    @cached_property
    def user_last_time(self) -> Tensor:
        """Each user's last time; minus infinity for a user without rows."""
        ptr = self.pairs.ptr
        return torch.segment_reduce(self.last_time, "max", offsets=ptr, initial=-np.inf)

    @cached_property
    def later_items(self) -> Tensor:
        """For each pair, how many of its user's items were last seen after it."""
        user, time = self.pairs.row.numpy(), self.last_time.numpy()
        order = np.lexsort((time, user))
        # The last place of each run of one user and time.
        ends = np.flatnonzero(np.diff(time[order], append=np.inf) != 0)
        ends = np.union1d(ends, self.pairs.ptr[1:].numpy() - 1)
        last_tie = ends[np.searchsorted(ends, np.arange(len(order)))]
        later = np.empty(len(order), np.float32)
        later[order] = self.pairs.ptr.numpy()[user + 1] - 1 - last_tie
        return torch.from_numpy(later)

    def recency_weights(self, half_life: float) -> Tensor:
        """For each pair, a weight that halves with every ``half_life`` later items."""
        return torch.exp2(-self.later_items / half_life)


def _copy_numbers(log: Log, amount: np.ndarray) -> np.ndarray:
    """For each row, how many of its pair, kind and ``amount`` come before it."""
    if log.row_ptr is None:
        return np.zeros(log.num_rows, np.int64)
    starts = log.starts_of_kinds
    run = np.arange(len(starts)).repeat(np.diff(starts, append=log.num_rows))
    return pd.Series(run).groupby([run, amount], sort=False).cumcount().to_numpy()
