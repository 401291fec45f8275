"""What rows say beyond their pair and their time: a value, and a kind of event."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from torch_geometric_cagcn.data.meaning import Meaning
from torch_geometric_cagcn.data.readers.names import plain

NO_EVENT = -1  # Only as read; a model gives every row a kind.


@dataclass(frozen=True, eq=False)
class Signals:
    """``value`` is there if the meaning has a scale, and is NaN where a row has none.

    ``event`` is there if it has events, and holds positions among those.
    """

    meaning: Meaning
    value: np.ndarray | None = None  # float32
    event: np.ndarray | None = None  # int16

    @classmethod
    def understood(
        cls, given: Self | None, meaning: Meaning, count: int, is_held_out: bool = False
    ) -> Self | None:
        """The signals of ``count`` rows under a model's ``meaning``, which gains any
        new kinds of event. A held-out row without a kind is a target.
        """
        value = event = None
        if meaning.scale is not None:
            value = np.full(count, np.nan, np.float32)
            if given is not None and given.value is not None:
                value = given.value
                if given.meaning.is_filtered:  # What a filter lets in is a like.
                    value = np.where(value > meaning.neutral, value, np.float32(np.nan))
        if meaning.events:
            usual = meaning.is_target.argmax() if is_held_out else meaning.usual_event
            event = np.full(count, usual, np.int16)
            if given is not None and given.event is not None:
                known = {plain(kind): kind for kind in reversed(meaning.events)}
                names = [known.get(plain(k), k) for k in given.meaning.events]
                kinds = tuple(dict.fromkeys([*meaning.events, *names]))
                codes = [*map(kinds.index, names), usual]  # The last is for NO_EVENT.
                event = np.array(codes, np.int16)[given.event]
                if kinds != meaning.events:
                    meaning = replace(meaning, events=kinds)
        return None if value is None and event is None else cls(meaning, value, event)

    @classmethod
    def joined(cls, first: Self, second: Self) -> Self:
        """The kinds of event of one begin with those of the other."""
        meaning = max(first.meaning, second.meaning, key=lambda each: len(each.events))
        columns = (first.value, second.value), (first.event, second.event)
        value, event = (
            None if one is None or other is None else np.concatenate([one, other])
            for one, other in columns
        )
        return cls(meaning, value, event)

    def take(self, rows: np.ndarray) -> Self:
        value = None if self.value is None else self.value[rows]
        event = None if self.event is None else self.event[rows]
        return replace(self, value=value, event=event)

    def merged(self, starts: np.ndarray, latest_wins: bool = False) -> Self:
        """One row for each run. Amounts add up, and ratings are averaged."""
        value = None
        if self.value is not None:
            value = self.latest_values(starts) if latest_wins else self.totals(starts)
        return replace(self.take(starts), value=value)

    def totals(self, starts: np.ndarray) -> np.ndarray:
        """Each run's sum of amounts or mean rating; NaN if it has none."""
        values = self.known_values
        if len(starts) == len(values):
            return values
        total = np.add.reduceat(np.nan_to_num(values), starts, dtype=np.float64)
        count = np.add.reduceat(~np.isnan(values), starts, dtype=np.int64)
        if self.meaning.scale == "ratings":
            total /= count.clip(min=1)
        return np.where(count > 0, total, np.nan).astype(np.float32)

    def latest_values(self, starts: np.ndarray) -> np.ndarray:
        values = self.known_values
        if len(starts) == len(values):
            return values
        place = last_places(~np.isnan(values), starts)
        return np.where(place >= 0, values[place], np.float32(np.nan))

    @property
    def known_values(self) -> np.ndarray:
        assert self.value is not None
        if self.meaning.unrated is None:
            return self.value
        is_unrated = self.value == self.meaning.unrated
        return np.where(is_unrated, np.float32(np.nan), self.value)


def last_places(is_marked: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The last marked row of each run, or -1."""
    places = np.where(is_marked, np.arange(len(is_marked)), -1)
    return np.maximum.reduceat(places, starts)
