"""What counts as a like, a dislike and a target, by a model's profile."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.guess.names import plain
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.profile import (
    ALL_EVENTS,
    FIELDS_OF_ROLE,
    NEGATIVE_FIELDS,
    ROLES,
    ReadingProfile,
)
from torch_geometric_cagcn.data.summary import listed
from torch_geometric_cagcn.errors import InputError

_MAX_SHOWN = 8


@dataclass(frozen=True)
class Meaning:
    """``columns`` are the kinds of feedback in use, and ``events`` the event kinds."""

    columns: tuple[str, ...] = ()
    profile: ReadingProfile = field(default_factory=ReadingProfile)
    events: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: Interactions) -> Self:
        """For training data. Raises if the profile is incomplete or does not fit."""
        profile, columns = rows.profile, set(rows.feedback)
        check_settled(rows)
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
            columns &= {"event"} if meaning.targets else set()
        if profile.rating_range is None:  # No row is rated.
            columns.discard("rating")
        events = rows.event_kinds if "event" in columns else ()
        return cls(tuple(sorted(columns)), profile, events)

    def with_kinds_of(self, rows: Interactions) -> Self:
        """Adds the new kinds of event in ``rows``, as their profile defines them."""
        known = set(map(plain, self.events))
        new = {plain(k): k for k in rows.event_kinds if plain(k) not in known}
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
    def usual_event(self) -> int:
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
        names = set(map(plain, kinds or ()))
        return np.array([plain(kind) in names for kind in self.events], bool)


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


def questions_of(rows: Interactions) -> list[str]:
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


def check_settled(rows: Interactions) -> None:
    if questions := questions_of(rows):
        raise InputError("\n".join(questions))


def _listed(kinds: np.ndarray) -> str:
    more = ", ..." if len(kinds) > _MAX_SHOWN else ""
    return "/".join(kinds[:_MAX_SHOWN]) + more
