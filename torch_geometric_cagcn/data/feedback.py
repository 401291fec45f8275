"""The ratings, quantities and events of a log's rows, and the likes that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from torch_geometric_cagcn.data.guess.names import plain
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.meaning import Meaning
from torch_geometric_cagcn.data.pairs import sort_order, starts_run
from torch_geometric_cagcn.data.profile import ReadingProfile

_WEAKEST_LIKE, _UNRATED_LIKE = 0.2, 0.6
_NAN = np.float32(np.nan)


@dataclass(frozen=True, eq=False)
class Feedback:
    """A value a row in each of ``meaning.columns``. A pair's rows begin at ``starts``.

    A model of format 3 also has the column ``"verdict"``, which is 1 for its dislikes
    and 0 for its other rows. It decides until the pair gets a new row.
    """

    meaning: Meaning
    columns: dict[str, np.ndarray]

    @classmethod
    def blank(
        cls, meaning: Meaning, count: int, is_held_out: bool = False
    ) -> Self | None:
        """For rows without feedback. A held-out row gets a target kind of event."""
        event = meaning.usual_event
        if is_held_out and meaning.events:
            event = int(meaning.is_target.argmax())
        missing = {"event": np.int16(event), "order": np.int64(0)}
        columns = {n: np.full(count, missing.get(n, _NAN)) for n in meaning.columns}
        return cls(meaning, columns) if columns else None

    @classmethod
    def of(
        cls, rows: Interactions, meaning: Meaning, is_held_out: bool = False
    ) -> Self | None:
        """The rows' feedback under a model's ``meaning``, extended by any new kinds."""
        meaning = meaning.with_kinds_of(rows)
        if (blank := cls.blank(meaning, rows.num_rows, is_held_out)) is None:
            return None
        given = {n: rows.feedback[n] for n in meaning.columns if n in rows.feedback}
        if "event" in given:
            known = list(map(plain, meaning.events))
            codes = np.array([known.index(plain(k)) for k in rows.event_kinds], "int16")
            event = given["event"]
            given["event"] = np.where(event < 0, blank.columns["event"], codes[event])
        if "rating" in given:
            least = rows.profile.min_rating
            given["rating"] = _valid_ratings(given["rating"], meaning.profile, least)
        if given.keys() >= {"quantity", "event"} and (~meaning.is_negative).sum() > 1:
            is_other = ~meaning.is_purchase[given["event"]] | (not meaning.targets)
            is_unknown = is_other & (given["quantity"] == 0)  # A view has no quantity.
            given["quantity"] = np.where(is_unknown, _NAN, given["quantity"])
        return cls(meaning, blank.columns | given)

    def take(self, rows: np.ndarray) -> "Feedback":
        return Feedback(self.meaning, {n: c[rows] for n, c in self.columns.items()})

    def concat(self, other: "Feedback") -> "Feedback":
        """One's kinds of event must be a prefix of the other's."""
        meaning = max(self.meaning, other.meaning, key=lambda each: len(each.events))
        columns = {
            name: np.concatenate([self._or_nan(name), other._or_nan(name)])
            for name in self.columns | other.columns
        }
        return Feedback(meaning, columns)

    def _or_nan(self, name: str) -> np.ndarray:
        if name in self.columns:
            return self.columns[name]
        return np.full(len(next(iter(self.columns.values()))), _NAN)

    @property
    def keys(self) -> list[np.ndarray]:
        """What separates two rows of one pair and time: kind, order and sign."""
        keys = [self.columns[n] for n in ("event", "order") if n in self.columns]
        if "quantity" in self.columns:
            keys.append(self.columns["quantity"] < 0)
        return keys

    def merged(self, starts: np.ndarray, latest_wins: bool = False) -> "Feedback":
        """One row for each run. Quantities add up, and ratings are averaged."""
        columns = self.take(starts).columns
        for name in columns.keys() & {"rating", "quantity"}:
            columns[name] = self.per_pair(name, starts, latest_wins)
        return Feedback(self.meaning, columns)

    def per_pair(
        self, name: str, starts: np.ndarray, latest: bool = False
    ) -> np.ndarray:
        """The sum of quantities, the mean rating, or the latest value; or else NaN."""
        values = self.columns[name]
        if len(starts) == len(values):
            return values
        is_known = ~np.isnan(values)
        if latest:
            place = last_places(is_known, starts)
            return np.where(place >= 0, values[place], _NAN)
        total = np.add.reduceat(np.nan_to_num(values), starts, dtype=np.float64)
        count = np.add.reduceat(is_known, starts, dtype=np.int64)
        total /= count.clip(min=1) if name == "rating" else 1
        return np.where(count > 0, total, np.nan).astype(np.float32)

    def is_disliked(self, starts: np.ndarray, time: np.ndarray | None) -> np.ndarray:
        """Marks the pairs with a low rating, and those that were fully returned."""
        is_disliked = np.zeros(len(starts), bool)
        if self.meaning.has_ratings:
            rating = self.per_pair("rating", starts, latest=time is not None)
            is_disliked |= rating <= self.meaning.profile.like_above
        if self.is_negative.any():
            amount = self._signed_amounts()
            back = last_places(amount < 0, starts)
            bought = last_places(amount > 0, starts)
            is_undone = (back >= 0) & (np.add.reduceat(amount, starts) <= 0)
            if time is not None:  # A return may be of a purchase from before the log.
                is_undone &= (bought < 0) | (time[bought] <= time[back])
            if self.meaning.profile.refund_scope == "order" and "order" in self.columns:
                is_undone &= ~self._has_kept_order(amount, starts)
            is_disliked |= is_undone
        if "verdict" in self.columns and len(starts):
            verdict = np.maximum.reduceat(self.columns["verdict"], starts)
            is_disliked = np.where(np.isnan(verdict), is_disliked, verdict > 0)
        return is_disliked

    @property
    def is_negative(self) -> np.ndarray:
        """Marks returns and negative events."""
        is_back = np.zeros((), bool)
        if "quantity" in self.columns:
            is_back = is_back | (self.columns["quantity"] < 0)
        if "event" in self.columns:
            is_back = is_back | self.meaning.is_negative[self.columns["event"]]
        return is_back

    @property
    def may_be_like(self) -> np.ndarray:
        """Marks all rows but returns, negative events and quantities of 0."""
        return ~self.is_negative & (self.columns.get("quantity", 1) != 0)

    def grades(
        self, starts: np.ndarray, is_timed: bool, is_disliked: np.ndarray
    ) -> np.ndarray:
        """Each pair from -1, the strongest dislike, to 1, the strongest like."""
        grade, profile = np.where(is_disliked, -1, 1), self.meaning.profile
        if self.meaning.has_ratings:
            assert profile.rating_range and profile.like_above is not None
            span = max(profile.rating_range[1] - profile.like_above, 1e-6)
            rating = self.per_pair("rating", starts, is_timed)
            rated = (rating - profile.like_above) / span
            likes = np.nan_to_num(rated, nan=_UNRATED_LIKE).clip(_WEAKEST_LIKE, 1)
            dislikes = np.where(rated <= 0, rated.clip(-1, -_WEAKEST_LIKE), grade)
            grade = np.where(is_disliked, dislikes, likes)
        return grade.astype(np.float32)

    def _has_kept_order(self, amount: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Marks the pairs with an order that has no negative state."""
        pair = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(amount)))
        orders = pd.Series(amount).groupby([pair, self.columns["order"]])
        return np.logical_or.reduceat(orders.transform("min").to_numpy() > 0, starts)

    def _signed_amounts(self) -> np.ndarray:
        """What each row adds to its pair's purchases. Minus infinity takes back all."""
        meaning, quantity = self.meaning, self.columns.get("quantity")
        if (event := self.columns.get("event")) is None:
            return np.nan_to_num(self.columns["quantity"], nan=1)
        bought = meaning.is_purchase[event].astype(np.float64)
        back = np.ones(len(event))
        if quantity is not None:
            counts = meaning.is_target[event] | (quantity < 0)
            bought = np.where(np.isnan(quantity), bought, quantity * counts)
            back = np.where(np.abs(quantity) > 0, np.abs(quantity), np.inf)
        back[~meaning.is_refund[event]] = np.inf
        return np.where(meaning.is_negative[event], -back, bought)


def sorted_rows(
    keys: np.ndarray,
    time: np.ndarray | None,
    feedback: Feedback | None,
    latest_wins: bool = False,
) -> tuple[np.ndarray, np.ndarray | None, Feedback | None]:
    """Sorts rows by their pair's key, their time and ``feedback.keys``. With times,
    rows that are equal in all these are merged.
    """
    time = None if time is None else time.astype(np.float64)
    if (keys[1:] > keys[:-1]).all():
        return keys, time, feedback
    if time is None and feedback is None:
        return np.sort(keys), None, None
    order = np.arange(len(keys))
    for key in feedback.keys if feedback else ():
        order = order[key[order].argsort(kind="stable")]
    if time is not None:  # Only rows with feedback need their order among equals.
        order = order[time[order].argsort(kind="stable" if feedback else None)]
    order = order[sort_order(keys[order])]
    keys, feedback = keys[order], feedback and feedback.take(order)
    if time is None:
        return keys, None, feedback
    time = time[order]
    is_new = starts_run(keys) | starts_run(time)
    for key in feedback.keys if feedback else ():
        is_new |= starts_run(key)
    feedback = feedback and feedback.merged(np.flatnonzero(is_new), latest_wins)
    return keys[is_new], time[is_new], feedback


def count_dislikes(rows: Interactions, meaning: Meaning) -> int:
    feedback = Feedback.of(rows, meaning)
    keys, time, feedback = sorted_rows(rows.keys, rows.finite_time, feedback)
    starts = np.flatnonzero(starts_run(keys))
    return 0 if feedback is None else int(feedback.is_disliked(starts, time).sum())


def last_places(is_marked: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The last marked row of each run, or -1."""
    places = np.where(is_marked, np.arange(len(is_marked)), -1)
    return np.maximum.reduceat(places, starts)


def _valid_ratings(
    rating: np.ndarray, profile: ReadingProfile, least: float | None
) -> np.ndarray:
    """NaN off the scale, and for a dislike that has passed a new minimum, ``least``."""
    low, top = np.array(profile.rating_range, np.float32)
    is_rated = (rating >= low) & (rating <= top)
    is_rated &= ~np.isin(rating, profile.unrated or ())
    if least is not None and least != profile.min_rating:
        is_rated &= rating > profile.like_above
    return np.where(is_rated, rating, _NAN)
