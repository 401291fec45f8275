"""Checking an update's rows against a model's log, and adding them to it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.state import RowCounts, State
from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.feedback import Feedback, Meaning, check_no_questions
from torch_geometric_cagcn.data.ids import find_ids
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.errors import InputError, warn

_PLURALS = {"rating": "ratings", "quantity": "quantities", "event": "events"}
_ENOUGH_PAIRS = 20  # Fewer may all be new by chance.


def add_rows(
    state: State, log: Log, catalogue: Catalogue, rows: Interactions, check: bool
) -> tuple[Log, Catalogue, RowCounts]:
    """New users and items come after the old ones. A row that the log has is skipped:
    the same pair at the same time or, where there is no time, the same pair.
    """
    repeats, span = state.model.settings.repeats, state.time_span
    _check_columns(rows, state.provenance.reading, log.meaning)
    if check:
        check_ids(catalogue, rows, _if_right_advice())
        _check_scale(rows, log.meaning)
    total, ids = rows.num_rows, (catalogue.user_ids, catalogue.item_ids)
    time, mistimed = None if rows.is_row_order else rows.row_time, 0
    aligned = rows.replace(time=time, is_row_order=False).in_ids(*ids)
    if span is not None and time is not None:
        is_held = log.widened(*aligned.size).holds(aligned.user, aligned.item, time)
        is_off = (
            span.find_new_outliers(time, is_held) if check else np.zeros(total, bool)
        )
        if mistimed := int(is_off.sum()):
            warn(
                f"Set aside {mistimed:,} of the {total:,} rows, whose times, such "
                f"as {span.show(time[is_off][0])}, lie far from the others and from "
                f"the model's, which end at {span.show(log.now)}. Correct them, and "
                f"update again. {_if_right_advice()}"
            )
        if "order" in log.meaning.columns and "order" not in rows.feedback:
            is_off |= is_held  # Nothing shows them to be of another order.
        if is_off.any():
            aligned = rows.take(~is_off).without_unused_ids().in_ids(*ids)
    if log.time is not None:
        added = _timed(log.widened(*aligned.size), aligned)
    else:
        added = Log.from_rows(aligned, log.meaning, with_times=False, repeats=repeats)
    joined = log.joined(added)
    if not joined.wanted.num_rows:
        raise InputError(
            "The new rows take back every like that the model has, so no like "
            "would be left to recommend from; check their ratings and events"
        )
    new = joined.num_rows - log.num_rows + _num_changed(log, added, joined)
    counts = RowCounts(new, total - mistimed - new, mistimed)
    if repeats and log.time is None and counts.already_held:
        warn(
            f"Skipped {counts.already_held:,} rows whose pairs the model has as often. "
            "Without times, a repeat cannot be told from a row that comes twice"
        )
    catalogue = replace(catalogue, user_ids=aligned.user_ids, item_ids=aligned.item_ids)
    return joined, catalogue, counts


def _check_columns(
    rows: Interactions, profile: ReadingProfile, meaning: Meaning
) -> None:
    """Refuses rows that seem to have their feedback under another name."""
    check_no_questions(rows.replace(feedback={}))
    in_use = {*meaning.columns} - {"order"}
    if profile.min_rating is not None:
        in_use.add("rating" if profile.rating_column else "quantity")
    if profile.events is not None:
        in_use.add("event")
    for source in rows.summary.sources:
        unknown = [n for n in source.unknown if n not in (profile.ignore_columns or ())]
        lacking = [
            r for r in sorted(in_use - source.columns.keys()) if profile.column(r)
        ]
        if lacking and unknown:
            raise InputError(
                f"'{source.name}' lacks the model's {lacking[0]} column "
                f"{profile.column(lacking[0])!r}, and has the unknown {unknown[:10]}. "
                f"If one takes its place, pass {argument(lacking[0] + '_column')}; if "
                f"not, name them in {argument('ignore_columns')}"
            )
    if len(meaning.events) > 1 and not rows.event_kinds:
        warn(
            "The new rows have no events, so they count as "
            f"{meaning.events[meaning.default_event]!r}; if they have them, pass "
            f"{argument('event_column')}"
        )
    further = sorted(rows.feedback.keys() - {"order", *meaning.columns})
    if further and profile.ratings == "ignore":
        rows.warn_if_feedback_is_ignored()
    elif further and rows.profile.min_rating is None:
        warn(
            f"The model was trained without {_PLURALS[further[0]]}, so those of the "
            "new rows are not used; train again to use them, or pass "
            f"{argument('min_rating')} or {argument('events')}"
        )


def _check_scale(rows: Interactions, meaning: Meaning) -> None:
    """Refuses ratings of which many lie above the top of the model's scale."""
    scale, rating = meaning.profile.rating_range, rows.feedback.get("rating")
    if not meaning.has_ratings or scale is None or rating is None:
        return
    if scale[1] > 1 and (rating > 1.5 * scale[1]).mean() > 0.1:
        raise InputError(
            f"The new rows have ratings of up to {np.nanmax(rating):g}, and the "
            f"model's go up to {scale[1]:g}; write them on its scale. "
            f"{_if_right_advice()}"
        )


def _num_changed(log: Log, added: Log, joined: Log) -> int:
    """The rows that the log had with another value."""
    if joined.feedback is None or not joined.meaning.has_values:
        return 0
    unchanged = added.joined(log.widened(*joined.size)).feedback
    assert unchanged is not None
    is_same = [
        np.isclose(
            unchanged.columns[name], joined.feedback.columns[name], equal_nan=True
        )
        for name in {"rating", "quantity"}.intersection(joined.meaning.columns)
    ]
    return int((~np.all(is_same, axis=0)).sum())


def _timed(log: Log, rows: Interactions) -> Log:
    """The rows on the log's clock. Those without a time count only for new pairs, or
    with new feedback.
    """
    time, feedback = rows.row_time, Feedback.of(rows, log.meaning)
    if time is None and not log.is_row_order:
        warn(
            "The new rows have no times, so new pairs count as the latest, and known "
            f"pairs are skipped; pass {argument('time_column')} if there is one"
        )
    is_kept = ~log.holds(rows.user, rows.item)
    if feedback is not None and (time is None or log.is_row_order):
        is_kept |= ~_has_same_feedback(log, rows.user, rows.item, feedback)
    if time is not None:
        if not log.is_row_order:
            is_kept |= np.isfinite(time)
        time = time[is_kept]
    time = log.times_for(int(is_kept.sum()), time)
    feedback = feedback and feedback.take(is_kept)
    return Log.of(rows.user[is_kept], rows.item[is_kept], log.size, time, feedback)


def _has_same_feedback(
    log: Log, user: np.ndarray, item: np.ndarray, feedback: Feedback
) -> np.ndarray:
    """Which rows the log has with the same feedback, at any time. A pair's last rating
    must also be the one that stands.
    """
    asked = log.where(torch.from_numpy(np.isin(log.row_index[0].numpy(), user)))
    assert asked.feedback is not None
    own, new = (
        [each.columns[n] for n in log.meaning.columns]
        for each in (asked.feedback, feedback)
    )
    held = pd.MultiIndex.from_arrays([*asked.row_index.numpy(), *own])
    is_held = pd.MultiIndex.from_arrays([user, item, *new]).isin(held)
    if log.meaning.has_ratings and is_held.any():
        rating = feedback.columns["rating"]
        is_last = ~pd.MultiIndex.from_arrays([user, item]).duplicated(keep="last")
        checked = np.flatnonzero(is_held & is_last & ~np.isnan(rating))
        latest = asked.feedback.per_pair("rating", asked.starts, latest=True)
        is_held[checked] = (
            latest[asked.find(user[checked], item[checked])] == rating[checked]
        )
    return is_held


def check_ids(catalogue: Catalogue, rows: Interactions, advice: str) -> None:
    """Refuses what looks like another shop's file, or like columns that are swapped."""
    is_user = find_ids(catalogue.user_ids, rows.user_ids) >= 0
    is_item = find_ids(catalogue.item_ids, rows.item_ids) >= 0
    user, item = rows.edge_index
    if rows.num_edges >= _ENOUGH_PAIRS and (is_user[user] & is_item[item]).mean() < 0.5:
        as_items = rows.user_ids.astype(str).isin(catalogue.item_ids.astype(str))
        as_users = rows.item_ids.astype(str).isin(catalogue.user_ids.astype(str))
        # Ids that are numbers overlap, so nearly all have to fit the other way round.
        if (as_items[user] & as_users[item]).mean() > 0.95:
            raise InputError(
                "The new rows' users are the model's items, and their items its "
                f"users; pass {argument('user_column')} and "
                f"{argument('item_column')}. {advice}"
            )
    if is_item.any():
        return
    examples = (
        f"they have items such as {rows.item_ids[:3].tolist()}, and the model "
        f"{catalogue.item_ids[:3].tolist()}. Check that both write ids the same way"
    )
    if not is_user.any() and rows.num_edges >= _ENOUGH_PAIRS:
        raise InputError(
            f"The new rows share no user and no item with the model: {examples}. "
            + advice
        )
    if not is_user.any() or rows.num_items >= _ENOUGH_PAIRS:
        warn(f"The new rows share no item with the model: {examples}")


def _if_right_advice() -> str:
    return f"If they are right, pass {argument_with('check', False)}"
