"""Whether a model serves light and heavy users differently, and why."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from torch_geometric_cagcn.analysis.auditing.statistics import (
    Estimate,
    make_groups,
    mean_estimate,
    summarize,
    wilson_interval,
)
from torch_geometric_cagcn.metrics.chance import METRICS

# The relative gap of a random ranker is mostly noise, so an effect is reported only for
# a model that beats chance at this significance level.
_CHANCE_ALPHA = 1e-5
# A reference far worse than another says little about what the data allow.
_MIN_SHARE_OF_BEST_SKILL = 0.5
_MAX_GAP = 2  # Where one half scores 0, the gap is twice the mean of the two.
_Z_95 = 1.96

Outcome = Literal["effect", "none", "cannot_tell"]
Reason = Literal["one_group", "shallow_lists", "chance_level", "wide_interval"]
Origin = Literal["metric", "data", "model", "no_gap", "cannot_tell"]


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
        gap (float, optional): The gap, minus that of a random ranker. It is ``None``
            where the lists are too shallow to give one number.
        interval (tuple[float, float], optional): Its 95% interval, which is wider if
            short lists give only bounds on the filtered recall.
        depth_needed (int, optional): If some lists are too short, a depth that is
            enough for every user.
        parts (dict[str, dict]): For each metric, the ``light`` and ``heavy`` means,
            their ``gap``, and its parts ``from_metric`` and ``from_model``. The latter
            may also be due to the data; :class:`Cause` says whether it is.
    """

    outcome: Outcome
    reason: Reason | None
    margin: float
    by: str
    halves: tuple[dict, ...]
    gap: float | None
    interval: tuple[float, float] | None
    depth_needed: int | None
    parts: dict[str, dict]


@dataclass(frozen=True)
class Reference:
    """A reference recommender compared with a model. Gaps are as in :class:`Verdict`.

    Attributes:
        users (int): How many of the model's users it scored.
        light (float): Its filtered recall on the light half.
        heavy (float): The same on the heavy half.
        gap (Estimate): Its gap.
        difference (Estimate): The model's gap minus that, paired by user.
        lead (Estimate): Its filtered recall minus the upper bound of the model's.
        is_informative (bool): Whether it counts as evidence. It must beat random lists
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


def dividing_degree(users: pd.DataFrame) -> str:
    """The column that divides the users into light and heavy ones."""
    return "train_degree" if users["train_degree"].nunique() > 1 else "test_degree"


def halves_of(users: pd.DataFrame) -> pd.Series:
    """The light and the heavy half; one group if all degrees are equal."""
    return make_groups(users[dividing_degree(users)], "equal_users", 2)


def relative_difference(first: float, second: float) -> float:
    """The difference as a share of the mean of the two."""
    return 2 * (first - second) / (first + second) if first != second else 0.0


class _Gap(NamedTuple):
    """Heavy minus light in filtered recall above chance, as a share of their mean."""

    value: float
    low: float
    high: float
    slack: float  # The width of the range that short lists leave open.
    means: list[float]  # Of the light and of the heavy half.
    skill: float  # The mean of those, minus the chance level.
    beats_chance: bool
    influence: pd.Series  # Each user's term in the linearised error of `value`.


def _measure_gap(scores: pd.DataFrame, half: pd.Series) -> _Gap:
    """``half`` is 0 for each light user, and 1 for each heavy one."""
    codes = half[scores.index].to_numpy()
    grouped = scores.groupby(codes)
    lower = summarize(grouped["filtered_recall"])
    upper = summarize(grouped["filtered_recall_upper"])
    least, most = lower["mean"].to_numpy(), upper["mean"].to_numpy()
    # Heavy users have fewer candidates left, which helps even a random ranker.
    chance = grouped["chance_filtered_recall"].mean().to_numpy()
    smallest = (least - chance)[1] - (most - chance)[0]
    largest = (most - chance)[1] - (least - chance)[0]
    bases = np.maximum([least.mean(), most.mean()], chance.mean())
    gap = np.clip((smallest + largest) / bases.sum(), -_MAX_GAP, _MAX_GAP)

    # Delta method: each half's error moves the denominator as well as the numerator.
    slope = np.array([-1, 1]) - gap / 2
    down = abs(slope) * (least - wilson_interval(lower)[0])
    up = abs(slope) * (wilson_interval(upper)[1] - most)
    # Newcombe's rule for the interval of a difference, from those of its terms.
    ends = smallest - np.hypot(down[1], up[0]), largest + np.hypot(up[1], down[0])
    low, high = np.divide.outer(ends, bases).clip(-_MAX_GAP, _MAX_GAP)
    weight = slope / (lower["size"].to_numpy() * bases[0])
    return _Gap(
        value=float(gap),
        low=float(min(low)),
        high=float(max(high)),
        slack=float((largest - smallest) / bases[0]),
        means=least.tolist(),
        skill=float((least - chance).mean()),
        beats_chance=bool((wilson_interval(lower, _CHANCE_ALPHA)[0] > chance).any()),
        influence=(scores["filtered_recall"] - least[codes]) * weight[codes],
    )


def judge(scores: pd.DataFrame, k: int, margin: float) -> Verdict:
    """The verdict on one model, from its rows of the per-user table."""
    by, groups = dividing_degree(scores), halves_of(scores)
    if len(groups.cat.categories) < 2:
        return Verdict("cannot_tell", "one_group", margin, by, (), None, None, None, {})
    measured = _measure_gap(scores, groups.cat.codes)
    gap = None if measured.slack > margin else measured.value
    outcome, reason = _decide(measured, margin)

    grouped = scores.groupby(groups, observed=True)
    halves = tuple(
        {"group": label, "users": size, "filtered_recall": mean}
        for (label, size), mean in zip(
            grouped.size().items(), measured.means, strict=True
        )
    )
    parts = {}
    for metric, (light, heavy) in grouped[list(METRICS)].mean().items():
        shown = relative_difference(heavy, light)
        parts[metric] = {
            "light": light,
            "heavy": heavy,
            "gap": shown,
            "from_model": gap,
            "from_metric": None if gap is None else shown - gap,
        }
    interval, depth = (measured.low, measured.high), _depth_needed(scores, k)
    return Verdict(outcome, reason, margin, by, halves, gap, interval, depth, parts)


def _decide(gap: _Gap, margin: float) -> tuple[Outcome, Reason | None]:
    if -margin <= gap.low and gap.high <= margin:
        return "none", None
    if gap.beats_chance and (gap.low > margin or gap.high < -margin):
        return "effect", None
    if gap.slack > margin:
        return "cannot_tell", "shallow_lists"
    return "cannot_tell", "wide_interval" if gap.beats_chance else "chance_level"


def _depth_needed(scores: pd.DataFrame, k: int) -> int | None:
    short = scores[scores["filtered_recall"] < scores["filtered_recall_upper"]]
    if short.empty:
        return None
    return int(np.minimum(k + short["test_degree"] - 1, short["candidates"]).max())


def find_cause(
    verdict: Verdict, scores: pd.DataFrame, references: Mapping[str, pd.DataFrame]
) -> Cause:
    """Compares a model's gap with those of the references, on the same users."""
    if verdict.interval is None:
        return Cause("cannot_tell", None, {})
    half = halves_of(scores).cat.codes
    own = _measure_gap(scores, half)
    tables = {name: t[t.index.isin(scores.index)] for name, t in references.items()}
    gaps = {
        name: _measure_gap(table, half)
        for name, table in tables.items()
        if half[table.index].nunique() == 2
    }
    best_skill = max((gap.skill for gap in gaps.values()), default=0)
    compared = {}
    for name, gap in gaps.items():
        error = np.linalg.norm(own.influence.sub(gap.influence, fill_value=0))
        half_width = _Z_95 * error + own.slack / 2
        lead = tables[name]["filtered_recall"] - scores["filtered_recall_upper"]
        is_strong = gap.skill >= _MIN_SHARE_OF_BEST_SKILL * best_skill
        compared[name] = Reference(
            users=len(tables[name]),
            light=gap.means[0],
            heavy=gap.means[1],
            gap=Estimate(gap.value, gap.low, gap.high),
            difference=Estimate.around(own.value - gap.value, half_width),
            lead=mean_estimate(lead.dropna().to_numpy()),
            is_informative=gap.beats_chance and is_strong,
        )
    if verdict.outcome == "effect":
        return Cause(*_data_or_model(own.value, verdict.margin, compared), compared)
    return Cause(*_metric_or_no_gap(verdict, own), compared)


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


def _metric_or_no_gap(verdict: Verdict, own: _Gap) -> tuple[Origin, str | None]:
    metric = max("recall", "ndcg", key=lambda name: abs(verdict.parts[name]["gap"]))
    shown = abs(verdict.parts[metric]["gap"])
    if verdict.outcome == "none":
        return ("metric", metric) if shown > verdict.margin else ("no_gap", None)
    may_be_none = own.low <= 0 <= own.high or abs(own.value) <= verdict.margin
    is_mostly_metric = max(-own.low, own.high) < shown / 2
    if verdict.gap is not None and may_be_none and is_mostly_metric:
        return "metric", metric
    return "cannot_tell", None
