"""What a log's ratings and events mean, as judged from their names and values."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.readers.names import AMOUNTS, STARS, plain
from torch_geometric_cagcn.errors import InputError

_UNDOING = re.compile(
    r"(order|item|product|purchase)?(refund|return|cancell?)(s|ed|ation)?(order|item)?"
    r"|(dis|un)like[ds]?|thumbs?down|downvoted?|notinterested|chargeback"
)
_AMOUNT = re.compile(
    "|".join(
        [*AMOUNTS, "units", "amount", "total", "price", "sales", "clicks", "views"]
    )
    + "|duration|seconds|minutes|hours|times"
)
_MAX_LEVELS = 21  # Of a scale without a telling name; half points from 0 to 10.
_MAX_SHOWN = 8


@dataclass(frozen=True)
class Meaning:
    """A value is a like if it is above ``neutral``, and a plain one if ``unrated``.

    A pair's latest rating counts, and its amounts add up. ``events`` are the kinds, the
    commonest first. If there are ``targets``, only those kinds are predicted.
    """

    scale: str | None = None  # "ratings" or "amounts".
    neutral: float = 0.0
    best: float = 1.0
    unrated: float | None = None
    events: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    is_filtered: bool = False  # Whether every value has passed `min_rating`.

    def __post_init__(self) -> None:
        for name in "events", "targets":  # JSON has no tuples.
            object.__setattr__(self, name, tuple(map(str, getattr(self, name))))
        is_finite = math.isfinite(self.best - self.neutral + (self.unrated or 0))
        if self.scale not in (None, "ratings", "amounts") or not is_finite:
            raise ValueError(f"{self} is no scale")

    def with_targets(self, kinds: tuple[str, ...]) -> Self:
        if absent := [kind for kind in kinds if kind not in self.events]:
            cure = f"there are {list(self.events[:_MAX_SHOWN])}"
            if not self.events:
                cure = f"name the column of events with {argument('event_column')}"
            raise InputError(
                f"No row has the event {absent[0]!r} of {argument('target_events')}; "
                + cure
            )
        return replace(self, targets=kinds)

    @cached_property
    def is_undoing(self) -> np.ndarray:
        """For each kind of event, whether it takes a like back, as a refund does."""
        return np.array(
            [
                kind not in self.targets and bool(_UNDOING.fullmatch(plain(kind)))
                for kind in self.events
            ]
        )

    @cached_property
    def is_target(self) -> np.ndarray:
        if not self.targets:
            return ~self.is_undoing
        return np.isin([*map(plain, self.events)], [*map(plain, self.targets)])

    @cached_property
    def is_renewing(self) -> np.ndarray:
        """The kinds that restore a like after a refund, as a view does not."""
        is_renewing = self.is_target.copy()
        if not self.targets and is_renewing.sum() > 1:
            is_renewing[self.usual_event] = False
        return is_renewing

    @property
    def usual_event(self) -> int:
        """What a row counts as that does not say its kind."""
        return int(self.is_undoing.argmin()) if self.events else 0

    def describe(self) -> str:
        """In one line."""
        parts = []
        if self.scale == "ratings":
            parts.append(
                f"ratings of up to {self.best:g}: above {self.neutral:.4g} is a like, "
                "and the others count against similar items"
            )
            if self.unrated is not None:
                parts.append(f"{self.unrated:g} means not rated")
        elif self.scale == "amounts":
            parts.append(
                "amounts: a larger one is a stronger like, and a total of "
                f"{self.neutral:.4g} or less is none"
            )
        if self.events:
            kinds = np.array(self.events)
            parts.append(f"events: {_listed(kinds[self.is_target])} to predict")
            if len(others := kinds[~self.is_target & ~self.is_undoing]):
                parts[-1] += f", {_listed(others)} to learn from"
            if self.is_undoing.any():
                parts[-1] += f", {_listed(kinds[self.is_undoing])} as no like"
        return "; ".join(parts)


def meaning_of_values(values: np.ndarray, name: str, least: float | None) -> Meaning:
    """Of the column ``name``. All from a filter's ``least`` value on are likes."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(levels):
        return Meaning()
    meaning = Meaning("amounts")
    if not _AMOUNT.search(plain(name)):
        meaning = _as_ratings(levels, counts, plain(name) in STARS) or meaning
    if least is not None and least <= meaning.neutral:
        just_below = least - 1e-5 * max(abs(least), 1)
        meaning = replace(meaning, neutral=just_below, unrated=None)
    return replace(meaning, is_filtered=least is not None)


def _as_ratings(
    levels: np.ndarray, counts: np.ndarray, is_named: bool
) -> Meaning | None:
    """``None`` for what looks like counts, most of which are small."""
    # The 99th percentile, so that a mistyped rating does not stretch the scale.
    best = float(levels[counts.cumsum().searchsorted(0.99 * counts.sum())])
    unrated = None
    is_apart = len(levels) > 2 and (
        levels[0] == -1 or (levels[0] == 0 and levels[1] >= 1)
    )
    if is_apart and 5 <= best <= 10:
        unrated = float(levels[0])
        levels, counts = levels[1:], counts[1:]
    if len(levels) > _MAX_LEVELS and not is_named:
        return None
    neutral = 0.0 if levels[0] < 0 else best / 2
    low_share = counts[levels <= neutral].sum() / counts.sum()
    if low_share > (0.75 if is_named else 0.5):
        return None
    return Meaning("ratings", neutral, best, unrated)


def _listed(kinds: np.ndarray) -> str:
    more = ", ..." if len(kinds) > _MAX_SHOWN else ""
    return "/".join(kinds[:_MAX_SHOWN]) + more
