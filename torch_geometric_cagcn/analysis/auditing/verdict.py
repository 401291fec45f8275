"""Whether a model serves light and heavy users differently, beyond a margin."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from torch_geometric_cagcn.analysis.auditing.groups import Groups, make_groups
from torch_geometric_cagcn.analysis.auditing.intervals import (
    Sample,
    group_means,
    group_samples,
    share_interval,
)
from torch_geometric_cagcn.metrics.chance import METRICS

# The relative gap of a random ranker is mostly noise, so an effect is reported only for
# a model that beats chance at this significance level.
SKILL_ALPHA = 1e-5
MAX_GAP = 2  # Where one half scores 0, the gap is twice the mean of the two.

Conclusion = Literal["effect", "none", "cannot_tell"]
Reason = Literal["one_group", "shallow_lists", "chance_level", "wide_interval"]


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
