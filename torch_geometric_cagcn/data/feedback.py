"""Ratings, quantities and events, and the likes and dislikes that they mean."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.guess.names import name_key
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.pairs import sort_order, starts_run
from torch_geometric_cagcn.data.profile import (
    ALL_EVENTS,
    EMPTY_PROFILE,
    FIELDS_OF_ROLE,
    NEGATIVE_FIELDS,
    ROLES,
    ReadingProfile,
)
from torch_geometric_cagcn.data.summary import listed
from torch_geometric_cagcn.errors import InputError

_MAX_SHOWN = 8
_WEAKEST_LIKE, _UNRATED_LIKE = 0.2, 0.6
_NAN = np.float32(np.nan)


@dataclass(frozen=True)
class Meaning:
    """``columns`` are the kinds of feedback in use, and ``events`` the event kinds."""

    columns: tuple[str, ...] = ()
    profile: ReadingProfile = EMPTY_PROFILE
    events: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: Interactions) -> Self:
        """For training data. Raises if the profile is incomplete or does not fit."""
        profile, columns = rows.profile, set(rows.feedback)
        check_no_questions(rows)
        for role, names in FIELDS_OF_ROLE.items():
            if role in columns or profile.column(role):
                continue
            for name in names:
                # Targets that no row has get their own message below.
                if name != "target_events" and getattr(profile, name) not in (None, ()):
                    raise InputError(
                        f"{argument(name)} needs {role}s; pass "
                        f"{argument(role + '_column')}"
                    )
        if profile.ratings == "amounts" and "quantity" not in columns:
            raise InputError(f"No row has amounts; pass {argument('quantity_column')}")
        meaning = cls((), profile, rows.event_kinds)
        if absent := [kind for kind in meaning.targets if kind not in rows.event_kinds]:
            cure = f"there are {list(rows.event_kinds[:_MAX_SHOWN])}"
            if not rows.event_kinds:
                cure = f"name the column of events with {argument('event_column')}"
            raise InputError(
                f"No row has the event {absent[0]!r} of {argument('target_events')}; "
                f"{cure}"
            )
        if profile.ratings == "ignore":
            columns &= {"event", "order"} if meaning.targets else {"order"}
        if profile.rating_range is None:  # No row is rated.
            columns.discard("rating")
        events = rows.event_kinds if "event" in columns else ()
        return cls(tuple(sorted(columns)), profile, events)

    def with_kinds_of(self, rows: Interactions) -> Self:
        """Adds the new kinds of event in ``rows``, as their profile defines them."""
        known = set(map(name_key, self.events))
        new = {name_key(k): k for k in rows.event_kinds if name_key(k) not in known}
        if not self.events or not new:
            return self
        changes = {
            name: (getattr(self.profile, name) or ())
            + tuple(k for k in getattr(rows.profile, name) or () if k in new.values())
            for name in NEGATIVE_FIELDS
        }
        profile = self.profile.updated(changes)
        return replace(self, profile=profile, events=(*self.events, *new.values()))

    @property
    def has_ratings(self) -> bool:
        return "rating" in self.columns

    @property
    def has_values(self) -> bool:
        return self.has_ratings or "quantity" in self.columns

    @cached_property
    def targets(self) -> tuple[str, ...]:
        """Empty if all kinds are predicted."""
        kinds = self.profile.target_events or ()
        return () if ALL_EVENTS in kinds else kinds

    @cached_property
    def is_negative(self) -> np.ndarray:
        """For each kind of event, whether it takes a like back."""
        is_listed = self._is_among(self.profile.negative_events)
        return is_listed & ~self._is_among(self.targets)

    @cached_property
    def is_refund(self) -> np.ndarray:
        return self.is_negative & self._is_among(self.profile.refund_events)

    @cached_property
    def is_target(self) -> np.ndarray:
        return self._is_among(self.targets) if self.targets else ~self.is_negative

    @cached_property
    def is_purchase(self) -> np.ndarray:
        """The kinds that a refund can undo, and that renew a like. A view does not."""
        is_purchase = self.is_target & ~self._is_among(self.profile.browse_events)
        return is_purchase if is_purchase.any() and not self.targets else self.is_target

    @property
    def default_event(self) -> int:
        """The commonest kind that is not negative. A row without a kind gets it."""
        return int(self.is_negative.argmin()) if self.events else 0

    def describe(self) -> str:
        """One line of text. It is part of a checkpoint's fingerprint."""
        parts, profile = [], self.profile
        if self.has_ratings and profile.rating_range:
            parts.append(
                f"ratings of up to {profile.rating_range[1]:g}: above "
                f"{profile.like_above:.4g} is a like, and the others count against "
                "similar items"
            )
            parts += [f"{value:g} means not rated" for value in profile.unrated or ()]
        if "quantity" in self.columns:
            parts.append(
                "amounts: a larger one is a stronger like, and a total of 0 or less is "
                "none"
            )
        if self.events:
            kinds = np.array(self.events)
            parts.append(f"events: {_listed(kinds[self.is_target])} to predict")
            if len(others := kinds[~self.is_target & ~self.is_negative]):
                parts[-1] += f", {_listed(others)} to learn from"
            if self.is_negative.any():
                parts[-1] += f", {_listed(kinds[self.is_negative])} as no like"
        return "; ".join(parts)

    def _is_among(self, kinds: tuple[str, ...] | None) -> np.ndarray:
        names = set(map(name_key, kinds or ()))
        return np.array([name_key(kind) in names for kind in self.events], bool)


def describe_reading(
    profile: ReadingProfile, meaning: Meaning, num_dislikes: int
) -> str:
    """One line on how the columns of a source were read."""
    parts = [meaning.describe()]
    if parts[0]:
        parts.append(f"dislikes: {num_dislikes:,}")
    if isinstance(profile.user_column, int):
        columns = [f"{r} = column {n}" for r in ROLES if (n := profile.column(r))]
        parts.append(f"no header, so {', '.join(columns)}")
    unused = (*(profile.ignore_columns or ()), *(profile.unused_flags or ()))
    if unused := tuple(dict.fromkeys(unused)):
        names = [f"column {each}" if isinstance(each, int) else each for each in unused]
        parts.append(f"not used: {listed(names)}")
    return "; ".join(filter(None, parts))


def open_questions(rows: Interactions) -> list[str]:
    """What the user has to state before a fit, since it cannot be guessed."""
    profile = rows.profile
    if profile.ratings == "ignore":
        return []
    ignored = profile.ignore_columns or ()
    found = [q for name, q in rows.summary.questions.items() if name not in ignored]
    if "rating" in rows.feedback and profile.like_above is None:
        name, levels = profile.rating_column, np.unique(rows.feedback["rating"])
        shown = ", ".join(f"{n:g}" for n in levels[~np.isnan(levels)][:_MAX_SHOWN])
        found.append(
            f"What do the values {shown} of the column {name!r} mean? For ratings, "
            f"pass the highest that is not a like as {argument('like_above')}; for "
            f"weights or counts, pass {argument_with('quantity_column', name)}; for "
            f"nothing, pass {argument_with('ignore_columns', name)}"
        )
    return found


def check_no_questions(rows: Interactions) -> None:
    if questions := open_questions(rows):
        raise InputError("\n".join(questions))


def _listed(kinds: np.ndarray) -> str:
    more = ", ..." if len(kinds) > _MAX_SHOWN else ""
    return "/".join(kinds[:_MAX_SHOWN]) + more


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
        event = meaning.default_event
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
            known = list(map(name_key, meaning.events))
            own = [known.index(name_key(kind)) for kind in rows.event_kinds]
            codes, event = np.array(own, np.int16), given["event"]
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
            place = last_positions(is_known, starts)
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
            back = last_positions(amount < 0, starts)
            bought = last_positions(amount > 0, starts)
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


def last_positions(is_marked: np.ndarray, starts: np.ndarray) -> np.ndarray:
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
