"""The audit's results as sentences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from torch_geometric_cagcn.analysis.auditing.experiment import HistoryExperiment
from torch_geometric_cagcn.analysis.auditing.exposure import MAX_RECALL_LOSS
from torch_geometric_cagcn.analysis.auditing.scores import ModelScores
from torch_geometric_cagcn.analysis.auditing.verdict import (
    Cause,
    Verdict,
    relative_difference,
)
from torch_geometric_cagcn.metrics.ranking import DEPTH_FACTOR
from torch_geometric_cagcn.ops.novelty import novelty_depth

TITLES = {
    "recall": "Recall",
    "precision": "Precision",
    "f1": "F1",
    "ndcg": "NDCG",
    "ndcg_full": "NDCG (all places)",
    "hit_rate": "Hit rate",
    "map": "MAP",
    "mrr": "MRR",
    "filtered_recall": "Filtered recall",
    "train_degree": "Training interactions",
    "test_degree": "Test interactions",
    "mean_cir": "Mean CIR",
}
_BASELINES = ("popularity", "recent_popularity", "own_items")
_REFERENCES = {
    "popularity": "plain popularity",
    "neighbourhood": "a simple neighbourhood model",
}


@dataclass(frozen=True)
class Finding:
    """One result of an audit, with what to do about it.

    Attributes:
        topic (str): ``"users"``, ``"items"`` or ``"accuracy"``.
        size (float): What findings are ranked by: the difference between the two
            things compared, as a share of their mean. It is 0 unless it is significant.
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
    scores: ModelScores, verdict: Verdict, cause: Cause
) -> list[Finding]:
    findings = [
        _user_finding(verdict, cause, scores.experiment, scores.k),
        _item_finding(scores, verdict.margin),
        _accuracy_finding(scores, cause),
    ]
    return sorted(filter(None, findings), key=lambda finding: -finding.size)


def losses_to_baselines(
    models: Mapping[str, pd.DataFrame], references: Mapping[str, pd.DataFrame], k: int
) -> list[str]:
    """A sentence for each baseline that the first model does not beat. The tables have
    a row for each user, and those of ``references`` have only the filtered recall.
    """
    first = next(iter(models))
    if first in _BASELINES:
        return []
    sentences = []
    for name in _BASELINES:
        if name in models:
            other, metric, title = models[name], "recall", "Recall"
        elif name in references:
            other, metric, title = (
                references[name],
                "filtered_recall",
                "filtered recall",
            )
        else:
            continue
        ours, theirs = models[first][metric].align(other[metric], join="inner")
        if theirs.mean() >= ours.mean():
            sentences.append(
                f"{first} does not beat {name.replace('_', ' ')}: its {title}@{k} is "
                f"{ours.mean():.4f}, against {theirs.mean():.4f}."
            )
    return sentences


def describe_accuracy(users: pd.DataFrame, num_new_users: int, k: int) -> str:
    """A model's mean Recall and NDCG, for known users and for new ones."""
    is_new = users["train_degree"] == 0
    sentences = [
        f"{len(rows):,} {group} {'user' if len(rows) == 1 else 'users'}: "
        f"Recall@{k} {rows['recall'].mean():.4f}, NDCG@{k} {rows['ndcg'].mean():.4f}."
        for group, rows in {"known": users[~is_new], "new": users[is_new]}.items()
        if len(rows)
    ]
    if is_new.all():
        sentences.append("No test user has a history.")
    elif num_new_users:
        if num_missing := num_new_users - is_new.sum():
            sentences.append(f"New users without a list: {num_missing:,}.")
        sentences.append("Findings are for known users.")
    return " ".join(sentences)


def headline(verdict: Verdict) -> str:
    if verdict.outcome == "effect" and verdict.interval is not None:
        if verdict.interval[0] > 0:
            return "Serves heavy users better than light users."
        return "Serves light users better than heavy users."
    start = "Serves" if verdict.outcome == "none" else "Cannot tell whether it serves"
    margin = verdict.margin * 100
    return f"{start} light and heavy users equally well, to within {margin:g}%."


def explanation(verdict: Verdict, k: int) -> list[str]:
    """The sentences that follow the headline."""
    if verdict.interval is None:
        return ["All scored users are equally active, so there are no groups."]
    if verdict.gap is None:
        bounds = f"; it is {_span(*verdict.interval)}" if verdict.reason is None else ""
        return [
            f"The lists are too short to give the gap as one number{bounds}.",
            _depth_advice(verdict.depth_needed or k, k),
        ]

    gap = f"{_favour(verdict.gap, 1)} (95% interval: {_span(*verdict.interval)})"
    sentences = [f"With the metric's own bias removed, the gap is {gap}."]
    if verdict.reason == "chance_level":
        return [*sentences, "The lists are not clearly better than random ones."]
    if verdict.reason == "wide_interval":
        sentences.append(
            f"That interval crosses the margin of {verdict.margin * 100:g}%; more test "
            "users would narrow it."
        )
        if verdict.depth_needed:
            sentences.append(_depth_advice(verdict.depth_needed, k))
    for metric in "recall", "ndcg":
        shown, bias = verdict.parts[metric]["gap"], verdict.parts[metric]["from_metric"]
        points = f"{abs(bias) * 100:.1f} points"
        if shown * bias < 0:
            effect = f"; the metric's bias hides {points} more"
        elif abs(bias) > abs(shown):
            effect = f", but only because of the metric's bias ({points})"
        else:
            effect = f", of which {points} are the metric's bias"
        sentences.append(f"{TITLES[metric]}@{k} shows {_favour(shown, 1)}{effect}.")
    return sentences


def _user_finding(
    verdict: Verdict, cause: Cause, experiment: HistoryExperiment | None, k: int
) -> Finding:
    if verdict.outcome == "effect" and verdict.interval is not None:
        gap = verdict.gap or min(verdict.interval, key=abs)
        better, worse = ("heavy", "light") if gap > 0 else ("light", "heavy")
        size = f"{'' if verdict.gap else 'at least '}{abs(gap):.0%}"
        sentence = (
            f"{better.title()} users are served {size} better than {worse} users."
        )
        sentence += " " + _describe_cause(cause)
        step = _step_for_gap(verdict, cause, experiment, worse)
        return Finding("users", abs(gap), f"{abs(gap):.0%} gap", sentence, step)

    if cause.origin == "metric" and cause.evidence:
        shown = _favour(verdict.parts[cause.evidence]["gap"])
        sentence = (
            f"{TITLES[cause.evidence]}@{k} shows {shown}, but that is the metric's "
            "bias: without it, no clear gap is left."
        )
        step = "Leave the model as it is, and compare user groups by filtered recall."
        return Finding("users", 0.0, "Metric bias", sentence, step)

    sentence = headline(verdict)
    if verdict.interval and verdict.gap is not None:
        span = _span(*verdict.interval)
        sentence += f" The gap is {_favour(verdict.gap)} (95% interval: {span})."
    step = {
        None: "Nothing.",
        "one_group": "Test on users who differ in how active they are.",
        "shallow_lists": _depth_advice(verdict.depth_needed or k, k),
        "chance_level": "Check the lists: they are not clearly better than random.",
        "wide_interval": "Test on more users, to narrow the interval.",
    }[verdict.reason]
    number = "No user gap" if verdict.outcome == "none" else "Gap unclear"
    return Finding("users", 0.0, number, sentence, step)


def _describe_cause(cause: Cause) -> str:
    if cause.evidence is None:
        return "The cause is unknown, since no reference model beats random lists."
    gap = _favour(cause.references[cause.evidence].gap.value)
    shown = f"{_REFERENCES[cause.evidence]} shows {gap}"
    return {
        "data": f"The cause is in the data: {shown} too.",
        "model": f"The cause is the model: {shown}.",
    }.get(cause.origin, f"The cause may be the data or the model: {shown}.")


def _step_for_gap(
    verdict: Verdict, cause: Cause, experiment: HistoryExperiment | None, worse: str
) -> str:
    """``worse`` is the group that is served worse: ``"light"`` or ``"heavy"``."""
    if cause.origin == "model" and cause.evidence:
        theirs = getattr(cause.references[cause.evidence], worse)
        ours = verdict.halves[0 if worse == "light" else 1]["filtered_recall"]
        if theirs > ours:
            return (
                f"Try {_REFERENCES[cause.evidence]} for {worse} users: its filtered "
                f"recall for them is {theirs:.3f}, against {ours:.3f}."
            )
        return f"Choose settings on {worse} users' validation score, and audit again."
    if worse == "light" and experiment and experiment.from_history.low > 0:
        return (
            "Collect more data on light users: in an experiment, the heavy users' "
            f"longer histories gave a gap of {experiment.from_history.value:.0%}."
        )
    if cause.origin == "data":
        return (
            f"Another model is likely to have the gap too; monitor {worse} users "
            "separately, and look for more data on what they want."
        )
    return "Audit a different model too: a gap in both points to the data."


def _item_finding(scores: ModelScores, margin: float) -> Finding | None:
    """About the head or the tail, whichever is further from its share of the test."""
    if len(scores.tiers) < 2:
        return None

    def mismatch(tier: pd.Series) -> float:
        is_significant = (
            tier["list_share_ci_low"] > tier["test_share_ci_high"]
            or tier["list_share_ci_high"] < tier["test_share_ci_low"]
        )
        size = abs(relative_difference(tier["list_share"], tier["test_share"]))
        return float(size) if is_significant and size > margin else 0.0

    tail, head = scores.tiers.iloc[0], scores.tiers.iloc[-1]
    tier, other = sorted((tail, head), key=mismatch, reverse=True)
    subjects = {
        "tail": f"the least popular {tail['item_share']:.0%} of items get",
        "head": f"the {head['items']:,} most popular items get",
    }
    if head["items"] == 1:
        subjects["head"] = "the most popular item gets"
    exposure = _percent(tier["list_share"])
    sentence = (
        f"{subjects[tier['tier']].capitalize()} {exposure} of the recommendations and "
        f"{_percent(tier['test_share'])} of the test interactions; "
        f"{subjects[other['tier']]} {_percent(other['list_share'])} and "
        f"{_percent(other['test_share'])}."
    )
    is_overexposed = tier["list_share"] > tier["test_share"]
    if not mismatch(tier):
        step = "Nothing: the two shares do not clearly differ."
    elif is_overexposed == (tier is head):
        step = _step_toward_tail(scores)
    else:
        step = "If that is not intended, give popularity more weight in the scores."
    return Finding("items", mismatch(tier), f"{exposure} exposure", sentence, step)


def _step_toward_tail(scores: ModelScores) -> str:
    curve, novelty, k = scores.novelty_curve, scores.suggested_novelty, scores.k
    if curve.empty:
        return (
            f"Audit lists of {novelty_depth(k):,} items, to see what novelty changes."
        )
    if novelty is None:
        return (
            "Retrain with less weight on popularity: reordering these lists adds no "
            f"tail items without losing {MAX_RECALL_LOSS:.0%} of Recall@{k}."
        )
    rows = curve[curve["users"] == "all"].set_index("novelty")
    before, after = (_percent(rows.loc[x, "tail_share"]) for x in (0, novelty))
    change = rows.loc[novelty, "recall_change"]
    return (
        f"Serve with novelty {novelty:g}: the least popular items go from {before} to "
        f"{after} of the recommendations, and Recall@{k} "
        f"{'rises' if change > 0 else 'falls'} by {abs(change):.1%}."
    )


def _accuracy_finding(scores: ModelScores, cause: Cause) -> Finding | None:
    """Only if a reference clearly beats the upper bound of the model's score."""
    leads = {name: each.lead for name, each in cause.references.items()}
    name = max(leads, key=lambda name: leads[name].low, default=None)
    if name is None or not leads[name].low > 0:
        return None
    lower, upper = scores.users[["filtered_recall", "filtered_recall_upper"]].mean()
    ours = f"{'at most ' if upper - lower > 5e-4 else ''}{upper:.3f}"
    theirs = upper + leads[name].value
    return Finding(
        "accuracy",
        relative_difference(theirs, upper),
        f"{1 - upper / theirs:.0%} behind",
        f"{_REFERENCES[name].capitalize()}, with no training, is more accurate: its "
        f"filtered recall@{scores.k} is {theirs:.3f}, against {ours}.",
        "Tune the model, or replace it; 'cagcn train' gives a tuned baseline.",
    )


def _depth_advice(depth: int, k: int) -> str:
    advice = f"Lists of {depth:,} unseen items would be deep enough for every user"
    usual = DEPTH_FACTOR * k
    return f"{advice}; {usual:,} are often enough." if depth > usual else f"{advice}."


def _span(low: float, high: float) -> str:
    if low < 0 < high:
        return f"{-low:,.1%} for light to {high:,.1%} for heavy"
    near, far = sorted((abs(low), abs(high)))
    return f"{near:,.1%} to {far:,.1%}"


def _favour(gap: float, digits: int = 0) -> str:
    return f"{abs(gap):.{digits}%} in favour of {'heavy' if gap > 0 else 'light'} users"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"
