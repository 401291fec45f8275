"""Means with their confidence intervals, and paired tests between models."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from torch_geometric_cagcn.analysis.auditing.groups import NEW_USERS, Groups
from torch_geometric_cagcn.metrics.chance import METRICS

ALPHA = 0.05
Z_95 = 1.96
THIN = 30  # A group with fewer members is marked: its interval is only a rough guide.

COLUMNS = (
    *("model", "baseline", "metric", "group", "users", "thin", "difference"),
    *("ci_low", "ci_high", "p_value", "p_adjusted", "significant"),
)


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, whose ends are NaN if the data give none."""

    value: float
    low: float
    high: float

    @staticmethod
    def around(value: float, half_width: float) -> "Estimate":
        return Estimate(*map(float, (value, value - half_width, value + half_width)))

    def scaled(self, factor: float) -> "Estimate":
        ends = sorted((self.low * factor, self.high * factor))
        return Estimate(*map(float, (self.value * factor, *ends)))

    def minus(self, other: "Estimate") -> "Estimate":
        """For independent estimates with symmetric intervals."""
        half_width = np.hypot(self.high - self.value, other.high - other.value)
        return Estimate.around(self.value - other.value, half_width)


def mean_estimate(values: np.ndarray) -> Estimate:
    return ratio_estimate(values, np.ones_like(values))


def ratio_estimate(parts: np.ndarray, totals: np.ndarray) -> Estimate:
    """``sum(parts) / sum(totals)`` over independent members, by the delta method."""
    size, total = len(parts), totals.sum()
    if not total:
        return Estimate(0.0, np.nan, np.nan)
    ratio = parts.sum() / total
    squares = np.square(parts - ratio * totals).sum() * size / max(size - 1, 1)
    return Estimate.around(ratio, t_quantile(size, ALPHA) * np.sqrt(squares) / total)


class Sample(NamedTuple):
    """The size, mean and squared standard error of each group."""

    size: np.ndarray
    mean: np.ndarray
    squared_error: np.ndarray


def group_means(values: np.ndarray, index: np.ndarray, count: int) -> np.ndarray:
    """NaN for a group without members."""
    with np.errstate(invalid="ignore"):
        return np.bincount(index, values, count) / np.bincount(index, minlength=count)


def group_samples(values: np.ndarray, index: np.ndarray, count: int) -> Sample:
    size, mean = np.bincount(index, minlength=count), group_means(values, index, count)
    spread = group_means((values - mean[index]) ** 2, index, count)
    spread[spread < 1e-20] = 0  # Rounding, where all values are equal.
    return Sample(size, mean, spread / np.maximum(size - 1, 1))


def t_quantile(size: np.ndarray | int, alpha: float) -> np.ndarray:
    """The half-width of a two-sided interval in standard errors; NaN for one member."""
    return stdtrit(size - 1, 1 - alpha / 2)


def share_interval(sample: Sample, alpha: float = ALPHA) -> tuple[np.ndarray, ...]:
    """Wilson's interval at the effective sample size, for values from 0 to 1.

    Most users score 0 on a top-K metric. The usual mean +- 2 errors is then too short
    on the upper side, and shrinks to a point in a group without a hit.
    """
    size, mean, squared_error = sample
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = np.maximum(mean * (1 - mean), 0)
        effective = np.where(squared_error > 0, variance / squared_error, size)
        shrinkage = t_quantile(size, alpha) ** 2 / effective
        centre = (mean + shrinkage / 2) / (1 + shrinkage)
        half_width = np.sqrt(shrinkage * variance + shrinkage**2 / 4) / (1 + shrinkage)
    # Without an estimate of the spread, these give the whole range.
    low, high = np.fmax(centre - half_width, 0), np.fmin(centre + half_width, 1)
    return np.minimum(low, mean), np.maximum(high, mean)


def compare_models(scores: Mapping[str, pd.DataFrame], groups: Groups) -> pd.DataFrame:
    """Paired t-tests over users, overall and in each group. New users are apart."""
    tables = [
        _differences(scores[model], scores[baseline], metric, groups).assign(
            model=model, baseline=baseline, metric=metric
        )
        for model, baseline in combinations(scores, 2)
        for metric in METRICS
    ]
    if sum(map(len, tables)) == 0:
        return pd.DataFrame(columns=COLUMNS)
    table = pd.concat(tables, ignore_index=True)
    table = with_significance(table, table["users"].to_numpy())
    return table.assign(thin=table["users"] < THIN)[list(COLUMNS)]


def with_significance(table: pd.DataFrame, pairs: np.ndarray) -> pd.DataFrame:
    """Tests each ``difference``, a mean of ``pairs`` values, by its ``squared_error``.

    Bonferroni's correction covers each metric's rows. It applies to intervals as well,
    so a difference is significant exactly if its interval leaves out 0.
    """
    mean = table["difference"]
    num_tests = len(table) // table["metric"].nunique()
    # Where all differences are equal there is no variance, so a sign test is used.
    error = np.sqrt(table["squared_error"].where(table["squared_error"] > 0))
    by_sign = np.where(mean == 0, 1, 0.5 ** (pairs - 1))
    p_value = np.where(error > 0, 2 * stdtr(pairs - 1, -np.abs(mean) / error), by_sign)
    half_width = t_quantile(pairs, ALPHA / num_tests) * error
    return table.drop(columns="squared_error").assign(
        ci_low=mean - half_width,
        ci_high=mean + half_width,
        p_value=p_value,
        p_adjusted=np.minimum(p_value * num_tests, 1),
        significant=p_value * num_tests < ALPHA,
    )


def _differences(
    model: pd.DataFrame, baseline: pd.DataFrame, metric: str, groups: Groups
) -> pd.DataFrame:
    paired = (model[metric] - baseline[metric]).dropna()
    values, index = paired.to_numpy(), groups.index[paired.index]
    is_known = np.array(groups.labels)[index] != NEW_USERS
    overall = group_samples(values[is_known], np.zeros(is_known.sum(), int), 1)
    within = group_samples(values, index, len(groups.labels))
    size, mean, squared_error = np.concatenate([overall, within], axis=1)
    table = pd.DataFrame(
        {
            "group": ["all", *groups.labels],
            "users": size.astype(int),
            "difference": mean,
            "squared_error": squared_error,
        }
    )
    return table[size > 0]
