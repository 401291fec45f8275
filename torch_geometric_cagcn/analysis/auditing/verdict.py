"""Whether a model serves light and heavy users differently, and why."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from torch_geometric_cagcn.analysis.auditing.groups import Groups, make_groups
from torch_geometric_cagcn.analysis.auditing.statistics import (
    Z_95,
    Estimate,
    Sample,
    group_means,
    group_samples,
    mean_estimate,
    share_interval,
)
from torch_geometric_cagcn.metrics.chance import METRICS

# The relative gap of a random ranker is mostly noise, so an effect is reported only for
# a model that beats chance at this significance level.
SKILL_ALPHA = 1e-5
MAX_GAP = 2  # Where one half scores 0, the gap is twice the mean of the two.

Conclusion = Literal["effect", "none", "cannot_tell"]
Reason = Literal["one_group", "shallow_lists", "chance_level", "wide_interval"]

Origin = Literal["metric", "data", "model", "no_gap", "cannot_tell"]

# A reference far worse than another says little about what the data allow.
_MIN_SHARE_OF_BEST_SKILL = 0.5


@dataclass(frozen=True)
class Verdict:
    """The gap in filtered recall between the heavier and the lighter half of the users.

    Gaps are heavy minus light, as a share of the mean of the two halves.

    Attributes:
        outcome (str): ``"effect"`` if the interval lies wholly beyond the margin,
            ``"none"`` if it lies wholly within it, and otherwise ``"cannot_tell"``.
        reason (str, optional): Why one cannot tell: ``"one_group"``,
            ``"shallow_lists"``, ``"chance_level"`` or ``"wide_interval"``.
        margin (float): The largest gap that counts as none.
        by (str): The degree that divides the users.
        halves (tuple[dict, ...]): The ``group``, ``users`` and ``filtered_recall`` of
            the light and of the heavy half.
        gap (float, optional): The gap, less that of a random ranker. It is ``None``
            where the lists are too shallow to give one number.
        interval (tuple[float, float], optional): Its 95% interval, widened by whatever
            the lists leave open.
        depth_needed (int, optional): If some lists end too early, a depth at which
            none can.
        parts (dict[str, dict]): For each metric, the ``light`` and ``heavy`` means,
            their ``gap``, and its parts ``from_metric`` and ``from_model``. The latter
            is all that is not the metric's; :class:`Cause` says if the data give it.
    """

    outcome: Conclusion
    reason: Reason | None
    margin: float
    by: str
    halves: tuple[dict, ...]
    gap: float | None
    interval: tuple[float, float] | None
    depth_needed: int | None
    parts: dict[str, dict]


def dividing_degree(users: pd.DataFrame) -> str:
    varies = users["train_degree"].min() < users["train_degree"].max()
    return "train_degree" if varies else "test_degree"


class Gap(NamedTuple):
    """Heavy minus light in filtered recall, beyond chance, as a share of their mean."""

    value: float
    slack: float  # The width of the range that shallow lists leave open.
    low: float
    high: float
    means: list[float]  # Of the light and of the heavy half.
    skill: float  # The mean of those, less the chance level.
    beats_chance: bool
    influence: pd.Series  # Each user's term in the linearised error of `value`.


def halves_of(scores: pd.DataFrame) -> Groups:
    return make_groups(scores[dividing_degree(scores)].to_numpy(), "equal_users", 2)


def judge(scores: pd.DataFrame, k: int, margin: float) -> Verdict:
    """The verdict on one model, from its rows of the per-user table."""
    by, groups = dividing_degree(scores), halves_of(scores)
    if len(groups.labels) < 2:
        return Verdict("cannot_tell", "one_group", margin, by, (), None, None, None, {})
    found = measure_gap(scores, groups.index)
    is_shallow = found.slack > margin
    interval = found.low, found.high
    gap = None if is_shallow else found.value
    outcome, reason = _decide(*interval, margin, is_shallow, found.beats_chance)

    sizes = np.bincount(groups.index)
    halves = tuple(
        {"group": label, "users": int(size), "filtered_recall": mean}
        for label, size, mean in zip(groups.labels, sizes, found.means, strict=True)
    )
    parts = {
        metric: _split_gap(group_means(scores[metric].to_numpy(), groups.index, 2), gap)
        for metric in METRICS
    }
    depth = _depth_needed(scores, k)
    return Verdict(outcome, reason, margin, by, halves, gap, interval, depth, parts)


def measure_gap(scores: pd.DataFrame, half: np.ndarray) -> Gap:
    """``half`` is 0 for each light user of ``scores``, and 1 for each heavy one."""
    recall = scores["filtered_recall"]
    least = group_samples(recall.to_numpy(), half, 2)
    most = group_samples(scores["filtered_recall_upper"].to_numpy(), half, 2)
    chance = group_means(scores["chance_filtered_recall"].to_numpy(), half, 2)
    value, slack, low, high = _relative_gap(least, most, chance)
    base = max(least.mean.mean(), chance.mean())
    slope = (np.array([-1, 1]) - value / 2) / (least.size * base)
    return Gap(
        value,
        slack,
        low,
        high,
        means=least.mean.tolist(),
        skill=float((least.mean - chance).mean()),
        beats_chance=bool((share_interval(least, SKILL_ALPHA)[0] > chance).any()),
        influence=(recall - least.mean[half]) * slope[half],
    )


def relative_difference(first: float, second: float) -> float:
    """As a share of the mean of the two."""
    return 2 * (first - second) / (first + second) if first != second else 0.0


def _relative_gap(least: Sample, most: Sample, chance: np.ndarray) -> list[float]:
    """The gap, the width that shallow lists leave open, and the interval's two ends."""
    # Heavy users have fewer candidates left, which helps even a random ranker.
    lowest, highest = least.mean - chance, most.mean - chance
    smallest, largest = lowest[1] - highest[0], highest[1] - lowest[0]
    bases = np.maximum([least.mean.mean(), most.mean.mean()], chance.mean())
    gap = np.clip((smallest + largest) / bases.sum(), -MAX_GAP, MAX_GAP)

    # Delta method: each half's error moves the denominator as well as the numerator.
    leverage = np.array([1 + gap / 2, 1 - gap / 2])
    down = leverage * (least.mean - share_interval(least)[0])
    up = leverage * (share_interval(most)[1] - most.mean)
    # Newcombe's rule for the interval of a difference, from those of its terms.
    ends = smallest - np.hypot(down[1], up[0]), largest + np.hypot(up[1], down[0])
    low, high = np.divide.outer(ends, bases).clip(-MAX_GAP, MAX_GAP)
    return np.array(
        [gap, (largest - smallest) / bases[0], min(low), max(high)]
    ).tolist()


def _decide(
    low: float, high: float, margin: float, is_shallow: bool, has_skill: bool
) -> tuple[Conclusion, Reason | None]:
    if -margin <= low and high <= margin:
        return "none", None
    if has_skill and (low > margin or high < -margin):
        return "effect", None
    if is_shallow:
        return "cannot_tell", "shallow_lists"
    return "cannot_tell", "wide_interval" if has_skill else "chance_level"


def _split_gap(means: np.ndarray, from_model: float | None) -> dict:
    light, heavy = means.tolist()
    gap = relative_difference(heavy, light)
    return {
        "light": light,
        "heavy": heavy,
        "gap": gap,
        "from_model": from_model,
        "from_metric": None if from_model is None else gap - from_model,
    }


def _depth_needed(scores: pd.DataFrame, k: int) -> int | None:
    is_open = scores["filtered_recall"] < scores["filtered_recall_upper"]
    if not is_open.any():
        return None
    enough = np.minimum(k + scores["test_degree"] - 1, scores["candidates"])
    return int(enough[is_open].max())


@dataclass(frozen=True)
class Reference:
    """A reference recommender beside one model. Gaps are as in :class:`Verdict`.

    Attributes:
        users (int): How many of the model's users it scored.
        light (float): Its filtered recall on the light half.
        heavy (float): The same on the heavy half.
        gap (Estimate): Its gap.
        difference (Estimate): The model's gap minus that, paired by user.
        lead (Estimate): Its filtered recall minus the most that the model's can be.
        is_informative (bool): Whether the cause rests on it. It must beat random lists
            clearly, and by at least half as much as the best reference does.
    """

    users: int
    light: float
    heavy: float
    gap: Estimate
    difference: Estimate
    lead: Estimate
    is_informative: bool


@dataclass(frozen=True)
class Cause:
    """Where the gap between light and heavy users comes from.

    Attributes:
        origin (str): ``"metric"`` if Recall or NDCG shows a gap that is gone without
            its bias; ``"data"`` if a reference shows most of the model's gap;
            ``"model"`` if the model's gap exceeds each reference's by more than the
            margin; ``"no_gap"``; or ``"cannot_tell"``.
        evidence (str, optional): The metric or the reference that decided it.
        references (dict[str, Reference]): ``"popularity"`` and ``"neighbourhood"``.
    """

    origin: Origin
    evidence: str | None
    references: dict[str, Reference]


def find_cause(
    verdict: Verdict, scores: pd.DataFrame, references: Mapping[str, pd.DataFrame]
) -> Cause:
    if verdict.interval is None:
        return Cause("cannot_tell", None, {})
    half = pd.Series(halves_of(scores).index, scores.index)
    own = measure_gap(scores, half.to_numpy())
    compared = _compare_references(own, scores, half, references)
    if verdict.outcome == "effect":
        return Cause(*_data_or_model(own.value, verdict.margin, compared), compared)
    return Cause(*_metric_or_no_gap(verdict, own), compared)


def _compare_references(
    own: Gap, scores: pd.DataFrame, half: pd.Series, tables: Mapping[str, pd.DataFrame]
) -> dict[str, Reference]:
    shared = {name: t[t.index.isin(scores.index)] for name, t in tables.items()}
    gaps = {
        name: measure_gap(table, half[table.index].to_numpy())
        for name, table in shared.items()
        if half[table.index].nunique() == 2
    }
    enough = _MIN_SHARE_OF_BEST_SKILL * max((g.skill for g in gaps.values()), default=0)
    references = {}
    for name, gap in gaps.items():
        error = np.linalg.norm(own.influence.sub(gap.influence, fill_value=0))
        lead = shared[name]["filtered_recall"] - scores["filtered_recall_upper"]
        references[name] = Reference(
            users=len(shared[name]),
            light=gap.means[0],
            heavy=gap.means[1],
            gap=Estimate(gap.value, gap.low, gap.high),
            difference=Estimate.around(
                own.value - gap.value, Z_95 * error + own.slack / 2
            ),
            lead=mean_estimate(lead.dropna().to_numpy()),
            is_informative=gap.beats_chance and gap.skill >= enough,
        )
    return references


def _data_or_model(
    gap: float, margin: float, references: Mapping[str, Reference]
) -> tuple[Origin, str | None]:
    # How far the model's gap goes beyond each reference's, in the model's direction.
    excess = {
        name: each.difference.scaled(np.sign(gap))
        for name, each in references.items()
        if each.is_informative
    }
    if not excess:
        return "cannot_tell", None
    closest = min(excess, key=lambda name: excess[name].high)
    if excess[closest].high <= max(margin, abs(gap) / 2):
        return "data", closest
    is_model = all(each.low > margin for each in excess.values())
    return "model" if is_model else "cannot_tell", closest


def _metric_or_no_gap(verdict: Verdict, own: Gap) -> tuple[Origin, str | None]:
    shown = {name: abs(verdict.parts[name]["gap"]) for name in ("recall", "ndcg")}
    metric = max(shown, key=shown.__getitem__)
    if verdict.outcome == "none":
        return (
            ("metric", metric) if shown[metric] > verdict.margin else ("no_gap", None)
        )
    may_be_none = own.low <= 0 <= own.high or abs(own.value) <= verdict.margin
    is_mostly_metric = max(-own.low, own.high) < shown[metric] / 2
    if verdict.gap is not None and may_be_none and is_mostly_metric:
        return "metric", metric
    return "cannot_tell", None
