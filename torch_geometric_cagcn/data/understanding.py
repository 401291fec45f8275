"""Giving rows the meaning under which a model reads them."""

import warnings
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import Interactions, warn_of_signals
from torch_geometric_cagcn.data.meaning import Meaning
from torch_geometric_cagcn.data.signals import Signals
from torch_geometric_cagcn.errors import InputError, check_choice

RATINGS = "auto", "amounts", "ignore"


def chosen_meaning(
    data: Interactions, ratings: str, target_events: str | Collection[str] | None
) -> Meaning:
    """The meaning of the training data, as the arguments of a fit change it."""
    check_choice("ratings", ratings, RATINGS)
    if isinstance(target_events, str | int):
        target_events = [target_events]
    targets = tuple(dict.fromkeys(map(str, target_events or ())))
    meaning = Meaning() if data.signals is None else data.signals.meaning
    if ratings == "ignore":
        meaning = Meaning(events=meaning.events if targets else ())
    if ratings == "amounts" and meaning.scale is None:
        raise InputError(f"There are no amounts; pass {argument('rating_column')}")
    if ratings == "amounts" and meaning.scale == "ratings":
        meaning = Meaning("amounts", events=meaning.events)
    return meaning.with_targets(targets or meaning.targets)


def understood(
    data: Interactions, meaning: Meaning, is_held_out: bool = False
) -> Interactions:
    """With just the signals that ``meaning`` speaks of."""
    if meaning == Meaning():
        if data.time is None or (
            data.count is not None and data.count.max(initial=1) == 1
        ):
            data = replace(data, row_edge=None, row_time=None)
        return replace(data, signals=None)
    if data.row_edge is None:
        data = replace(data, row_edge=data.edges_in_order)
        if data.time is not None:
            data = replace(data, row_time=data.time[data.row_edge])
    assert data.row_edge is not None
    count = len(data.row_edge)
    signals = Signals.understood(data.signals, meaning, count, is_held_out)
    return replace(data, signals=signals)


def taken_alike(data: Interactions) -> Interactions:
    """For work that compares any recommenders, in which every row counts the same."""
    warn_of_signals(data)
    if data.signals and data.signals.meaning.scale and data.profile.min_rating is None:
        note = (
            'Ratings count only as "interacted" here: a low one weighs as much as a '
            f"high one; {argument('min_rating')} leaves low ones out"
        )
        summary = replace(data.summary, notes=[*data.summary.notes, note])
        data = replace(data, summary=summary)
    return understood(data, Meaning())


def warn_of_other_signals(rows: Interactions, meaning: Meaning, ignores: bool) -> None:
    """For an update. A model that ``ignores`` ratings takes all rows alike."""
    own = Meaning() if rows.signals is None else rows.signals.meaning
    if len(meaning.events) > 1 and not own.events:
        warnings.warn(
            "The new rows have no events, so they count as "
            f"{meaning.events[meaning.usual_event]!r}; if they have them, pass "
            f"{argument('event_column')}",
            stacklevel=3,
        )
    has_more = (own.scale and not meaning.scale) or (own.events and not meaning.events)
    if has_more and ignores:
        warn_of_signals(rows)
    elif has_more and rows.profile.min_rating is None:
        warnings.warn(
            "The model was trained without ratings or events such as those of the new "
            "rows, so each row counts as a like; train again to use them, or pass "
            f"{argument('min_rating')} or {argument('events')}",
            stacklevel=3,
        )


def check_scale(rows: Interactions, meaning: Meaning, advice: str) -> None:
    """Refuses ratings of which many lie above the top of the model's scale."""
    if meaning.scale != "ratings" or rows.signals is None or rows.signals.value is None:
        return
    value, top = rows.signals.value, 1.5 * meaning.best
    if meaning.best > 1 and (value > top).mean() > 0.1:
        raise InputError(
            f"The new rows have ratings of up to {np.nanmax(value):g}, and the model's "
            f"go up to {meaning.best:g}; write them on its scale. {advice}"
        )
