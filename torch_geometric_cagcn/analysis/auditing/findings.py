"""The few things that matter most in an audit, each with a number and a next step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from torch_geometric_cagcn.analysis.auditing import wording
from torch_geometric_cagcn.analysis.auditing.experiment import HistoryExperiment
from torch_geometric_cagcn.analysis.auditing.novelty import MAX_RECALL_LOSS
from torch_geometric_cagcn.analysis.auditing.scores import ModelTables
from torch_geometric_cagcn.analysis.auditing.verdict import (
    Cause,
    Verdict,
    relative_difference,
)
from torch_geometric_cagcn.analysis.auditing.wording import REFERENCES, TITLES
from torch_geometric_cagcn.ops.novelty import novelty_depth

BASELINES = ("popularity", "recent_popularity", "own_items")


def losses_to_baselines(
    models: Mapping[str, pd.DataFrame], references: Mapping[str, pd.DataFrame], k: int
) -> list[str]:
    """Of the first model, from tables with a row for each user. The ``references`` have
    only the filtered recall.
    """
    first = next(iter(models))
    if first in BASELINES:
        return []
    sentences = []
    for name in BASELINES:
        if name in models:
            other = models[name]
            metric, title = "recall", "Recall"
        elif name in references:
            other = references[name]
            metric, title = "filtered_recall", "filtered recall"
        else:
            continue
        ours, theirs = models[first][metric].align(other[metric], join="inner")
        if theirs.mean() >= ours.mean():
            sentences.append(
                f"{first} does not beat {name.replace('_', ' ')}: its {title}@{k} is "
                f"{ours.mean():.4f}, against {theirs.mean():.4f}."
            )
    return sentences


@dataclass(frozen=True)
class Finding:
    """One thing to know about a model.

    Attributes:
        topic (str): ``"users"``, ``"items"`` or ``"accuracy"``.
        size (float): What findings are ranked by: the difference between the two
            things compared, as a share of their mean. It is 0 unless that is clear.
        number (str): The figure that sums it up.
        sentence (str): What was found.
        next_step (str): What to do about it.
    """

    topic: Literal["users", "items", "accuracy"]
    size: float
    number: str
    sentence: str
    next_step: str


def ranked_findings(
    tables: ModelTables, verdict: Verdict, cause: Cause, k: int
) -> list[Finding]:
    found = [
        _user_finding(verdict, cause, tables.experiment, k),
        _item_finding(tables, verdict.margin, k),
        _accuracy_finding(cause, tables.users, k),
    ]
    return sorted(filter(None, found), key=lambda finding: -finding.size)


def _user_finding(
    verdict: Verdict, cause: Cause, experiment: HistoryExperiment | None, k: int
) -> Finding:
    if verdict.outcome == "effect" and verdict.interval is not None:
        gap = verdict.gap or min(verdict.interval, key=abs)
        better, worse = ("heavy", "light") if gap > 0 else ("light", "heavy")
        size = f"{'' if verdict.gap else 'at least '}{abs(gap):.0%}"
        sentence = (
            f"{better.title()} users are served {size} better than {worse} users"
            f"{_origin_clause(cause)}."
        )
        step = _step_for_gap(verdict, cause, experiment, worse)
        return Finding("users", abs(gap), f"{abs(gap):.0%} gap", sentence, step)

    number = "No user gap" if verdict.outcome == "none" else "Gap unclear"
    sentence = wording.headline(verdict)
    step = _step_when_unsure(verdict, k)
    if verdict.interval and verdict.gap is not None:
        span = wording.interval_in_words(*verdict.interval)
        lead = wording.lead(verdict.gap, digits=0)
        sentence = f"{sentence[:-1]}: the gap is {lead} (95% interval: {span})."
    if cause.origin == "metric" and cause.evidence:
        shown = wording.lead(verdict.parts[cause.evidence]["gap"], digits=0)
        sentence = (
            f"{TITLES[cause.evidence]}@{k} shows {shown}, but that is the metric's "
            "doing: without its bias, no clear gap is left."
        )
        number = "The metric"
        step = "Leave the model as it is, and compare user groups by filtered recall."
    return Finding("users", 0.0, number, sentence, step)


def _item_finding(tables: ModelTables, margin: float, k: int) -> Finding | None:
    """About the head or the tail, whichever is further from its share of demand."""
    if len(tiers := tables.tiers) < 2:
        return None

    def size_of(row: pd.Series) -> float:
        is_clear = (
            row["list_share_ci_low"] > row["test_share_ci_high"]
            or row["list_share_ci_high"] < row["test_share_ci_low"]
        )
        size = abs(relative_difference(row["list_share"], row["test_share"]))
        return float(size) if is_clear and size > margin else 0.0

    tail, head = tiers.iloc[0], tiers.iloc[-1]
    row = max(tail, head, key=size_of)
    count = head["items"]
    subjects = {
        "tail": f"the least popular {tail['item_share']:.0%} of items get",
        "head": f"the {count:,} most popular items hold"
        if count > 1
        else "the most popular item holds",
    }
    other = tail if row is head else head
    slots, demand, other_slots, other_demand = (
        wording.share(each[column])
        for each in (row, other)
        for column in ("list_share", "test_share")
    )
    sentence = (
        f"{subjects[row['tier']].capitalize()} {slots} of the slots, for {demand} of "
        f"the demand; {subjects[other['tier']]} {other_slots}, for {other_demand}."
    )
    has_extra_slots = row["list_share"] > row["test_share"]
    favours_head = has_extra_slots if row is head else not has_extra_slots
    if not size_of(row):
        step = "Nothing: the slots are not clearly out of line with demand."
    elif favours_head:
        step = _step_toward_tail(tables.novelty, tables.suggested_novelty, k)
    else:
        step = "If that is not intended, give popularity more weight in the scores."
    return Finding("items", size_of(row), f"{slots} of slots", sentence, step)


def _accuracy_finding(cause: Cause, scores: pd.DataFrame, k: int) -> Finding | None:
    """Only if a reference clearly beats the most that the model's lists can score."""
    leads = {name: each.lead for name, each in cause.references.items()}
    name = max(leads, key=lambda name: leads[name].low, default=None)
    if name is None or not leads[name].low > 0:
        return None
    least, recall = scores[["filtered_recall", "filtered_recall_upper"]].mean().tolist()
    ours = f"{'at most ' if recall - least > 5e-4 else ''}{recall:.3f}"
    better = recall + leads[name].value
    return Finding(
        "accuracy",
        relative_difference(better, recall),
        f"{1 - recall / better:.0%} behind",
        f"{REFERENCES[name].capitalize()}, with no training, is more accurate: its "
        f"filtered recall@{k} is {better:.3f}, against {ours}.",
        "Tune the model, or replace it; 'cagcn train' gives a tuned baseline.",
    )


def _origin_clause(cause: Cause) -> str:
    if cause.evidence is None:
        return "; no reference beats random lists, so we cannot tell why"
    gap = wording.lead(cause.references[cause.evidence].gap.value, digits=0)
    shown = f"{REFERENCES[cause.evidence]} shows {gap}"
    return {
        "data": f", and that lies in the data: {shown} too",
        "model": f", and the model causes that: {shown}",
    }.get(cause.origin, f"; we cannot tell if that is the data or the model: {shown}")


def _step_for_gap(
    verdict: Verdict, cause: Cause, experiment: HistoryExperiment | None, worse: str
) -> str:
    if cause.origin == "model" and cause.evidence:
        theirs = getattr(cause.references[cause.evidence], worse)
        light, heavy = verdict.halves
        ours = (heavy if worse == "heavy" else light)["filtered_recall"]
        if theirs > ours:
            return (
                f"Try {REFERENCES[cause.evidence]} for {worse} users: its filtered "
                f"recall for them is {theirs:.3f}, against {ours:.3f}."
            )
        return f"Choose settings on {worse} users' validation score, and audit again."
    if worse == "light" and experiment and experiment.from_history.low > 0:
        return (
            "Learn more about light users: in an experiment, the heavy users' longer "
            f"histories were worth {experiment.from_history.value:.0%}."
        )
    if cause.origin == "data":
        return (
            f"Do not expect another model to close it; track {worse} users apart, and "
            "look for more data on what they want."
        )
    return "Audit a different model beside it: a gap in both points to the data."


def _step_when_unsure(verdict: Verdict, k: int) -> str:
    if verdict.reason == "shallow_lists":
        return wording.depth_advice(verdict.depth_needed or k, k)
    return {
        None: "Nothing.",
        "one_group": "Test on users who differ in how active they are.",
        "chance_level": "Check the lists: they are not clearly better than random.",
        "wide_interval": "Test on more users, to narrow the interval.",
    }[verdict.reason]


def _step_toward_tail(curve: pd.DataFrame, novelty: float | None, k: int) -> str:
    if curve.empty:
        return (
            f"Audit lists of {novelty_depth(k):,} items, to see what novelty would buy."
        )
    if novelty is None:
        return (
            f"Retrain with less weight on popularity: reordering these lists adds no "
            f"tail items for under {MAX_RECALL_LOSS:.0%} of Recall@{k}."
        )
    rows = curve[curve["users"] == "all"].set_index("novelty")
    before, after = (wording.share(rows.loc[x, "tail_share"]) for x in (0, novelty))
    change = rows.loc[novelty, "recall_change"]
    return (
        f"Serve with novelty {novelty:g}: the least popular items go from {before} to "
        f"{after} of the slots, and Recall@{k} {'rises' if change > 0 else 'falls'} by "
        f"{abs(change):.1%}."
    )
