"""The ratings, quantities and events of a log's rows, and the likes that they give."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from torch_geometric_cagcn.data.guess.names import plain
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.meaning import Meaning
from torch_geometric_cagcn.data.pairs import sort_order, starts_run

_WEAKEST_LIKE, _UNRATED_LIKE = 0.2, 0.6
_NAN = np.float32(np.nan)


@dataclass(frozen=True, eq=False)
class Feedback:
    """A value a row in each of ``meaning.columns``. A pair's rows begin at ``starts``.

    A model of format 3 also has the column ``"verdict"``. It holds 1 for the rows that
    it took for dislikes and 0 for its others, and stands until their pair gets a new
    row.
    """

    meaning: Meaning
    columns: dict[str, np.ndarray]

    @classmethod
    def blank(
        cls, meaning: Meaning, count: int, is_held_out: bool = False
    ) -> Self | None:
        """Of rows that say nothing. A held-out one is of a kind that is predicted."""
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
        """Under a model's ``meaning``, which gains any new kinds of event."""
        meaning = meaning.with_kinds_of(rows)
        if (blank := cls.blank(meaning, rows.num_rows, is_held_out)) is None:
            return None
        given = {n: rows.feedback[n] for n in meaning.columns if n in rows.feedback}
        if "event" in given:
            known = {
                plain(kind): n for n, kind in reversed([*enumerate(meaning.events)])
            }
            codes = np.array(
                [known[plain(kind)] for kind in rows.event_kinds], np.int16
            )
            event = given["event"]
            given["event"] = np.where(event < 0, blank.columns["event"], codes[event])
        if "rating" in given:
            given["rating"] = _on_scale(
                given["rating"], meaning, rows.profile.min_rating
            )
        if (
            "quantity" in given
            and "event" in given
            and (~meaning.is_negative).sum() > 1
        ):
            is_other = ~meaning.is_purchase[given["event"]] | (not meaning.targets)
            is_unknown = is_other & (given["quantity"] == 0)  # A view has no quantity.
            given["quantity"] = np.where(is_unknown, _NAN, given["quantity"])
        return cls(meaning, blank.columns | given)

    def take(self, rows: np.ndarray) -> "Feedback":
        return Feedback(
            self.meaning, {n: each[rows] for n, each in self.columns.items()}
        )

    def concat(self, other: "Feedback") -> "Feedback":
        """The kinds of event of one begin with those of the other."""
        meaning = max(self.meaning, other.meaning, key=lambda each: len(each.events))
        parts = self.columns, other.columns
        sizes = [len(next(iter(part.values()))) for part in parts]
        columns = {
            name: np.concatenate(
                [
                    p.get(name, np.full(n, _NAN))
                    for p, n in zip(parts, sizes, strict=True)
                ]
            )
            for name in parts[0] | parts[1]
        }
        return Feedback(meaning, columns)

    @property
    def keys(self) -> list[np.ndarray]:
        """What tells apart two rows of one pair and time: kind, order and sign."""
        keys = [
            self.columns[name] for name in ("event", "order") if name in self.columns
        ]
        return (
            [*keys, self.columns["quantity"] < 0]
            if "quantity" in self.columns
            else keys
        )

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
        """The pairs with a low rating, and those of which all was taken back."""
        is_disliked = np.zeros(len(starts), bool)
        if self.meaning.has_ratings:
            rating = self.per_pair("rating", starts, latest=time is not None)
            is_disliked |= rating <= self.meaning.profile.like_above
        if self.is_taken_back.any():
            amount = self._signed_amounts()
            back, bought = (
                last_places(amount < 0, starts),
                last_places(amount > 0, starts),
            )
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
    def is_taken_back(self) -> np.ndarray:
        """Marks returns and negative events."""
        is_back = np.zeros((), bool)
        if "quantity" in self.columns:
            is_back = is_back | (self.columns["quantity"] < 0)
        if "event" in self.columns:
            is_back = is_back | self.meaning.is_negative[self.columns["event"]]
        return is_back

    @property
    def may_be_like(self) -> np.ndarray:
        """Marks the rows that take nothing back, and have no quantity of 0."""
        return ~self.is_taken_back & (self.columns.get("quantity", 1) != 0)

    def grades(
        self, starts: np.ndarray, is_timed: bool, is_disliked: np.ndarray
    ) -> np.ndarray:
        """Each pair from -1, the strongest dislike, to 1, the strongest like."""
        grade, profile = np.where(is_disliked, -1, 1), self.meaning.profile
        if self.meaning.has_ratings:
            assert profile.rating_range and profile.like_above is not None
            span = max(profile.rating_range[1] - profile.like_above, 1e-6)
            rated = (
                self.per_pair("rating", starts, is_timed) - profile.like_above
            ) / span
            likes = np.where(np.isnan(rated), _UNRATED_LIKE, rated).clip(
                _WEAKEST_LIKE, 1
            )
            dislikes = np.where(rated <= 0, rated.clip(-1, -_WEAKEST_LIKE), grade)
            grade = np.where(is_disliked, dislikes, likes)
        return grade.astype(np.float32)

    def _has_kept_order(self, amount: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Marks the pairs with an order that has no negative state."""
        pair = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(amount)))
        lowest = (
            pd.Series(amount).groupby([pair, self.columns["order"]]).transform("min")
        )
        return np.logical_or.reduceat(lowest.to_numpy() > 0, starts)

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
    """By the key of their pair, their time and ``feedback.keys``. With times, rows that
    are equal in all these become one.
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
    keys, time, feedback = sorted_rows(
        rows.keys, rows.finite_time, Feedback.of(rows, meaning)
    )
    starts = np.flatnonzero(starts_run(keys))
    return 0 if feedback is None else int(feedback.is_disliked(starts, time).sum())


def last_places(is_marked: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The last marked row of each run, or -1."""
    places = np.where(is_marked, np.arange(len(is_marked)), -1)
    return np.maximum.reduceat(places, starts)


def _on_scale(rating: np.ndarray, meaning: Meaning, least: float | None) -> np.ndarray:
    """With NaN for what is no rating. All that has passed a filter is a like."""
    profile = meaning.profile
    low, top = np.array(profile.rating_range, np.float32)
    is_rated = (
        (rating >= low) & (rating <= top) & ~np.isin(rating, profile.unrated or ())
    )
    if least is not None and least != profile.min_rating:
        is_rated &= rating > profile.like_above
    return np.where(is_rated, rating, _NAN)
