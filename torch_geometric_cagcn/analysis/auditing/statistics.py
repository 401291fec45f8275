"""Groups of users or items, confidence intervals of their means, and paired tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError, check_choice, check_integer

ALPHA = 0.05
THIN = 30  # A smaller group is marked as thin: its interval is only approximate.
SCHEMES = ("log", "fixed_width", "equal_users", "equal_interactions")
NEW_USERS = "new"  # The label of their group.

Grouping = str | Sequence[float]


def check_grouping(groups: Grouping, num_groups: int) -> None:
    check_integer("num_groups", num_groups)
    if isinstance(groups, str):
        check_choice("groups", groups, SCHEMES)
        return
    cuts = np.asarray(groups)
    is_numbers = cuts.ndim == 1 and cuts.dtype.kind in "iuf" and np.isfinite(cuts).all()
    if not is_numbers or (cuts[1:] <= cuts[:-1]).any():
        raise InputError(
            f"{argument('groups')} must be one of {', '.join(SCHEMES)}, or the "
            f"ascending values at which groups start (got {groups!r})"
        )


def make_groups(
    values: pd.Series,
    groups: Grouping,
    num_groups: int,
    interactions: pd.Series | None = None,
) -> pd.Series:
    """Bins ``values`` into ascending, non-empty categories, labelled by their ranges.

    Equal values share a group, so there may be fewer than ``num_groups``. The scheme
    ``"equal_interactions"`` balances ``interactions``, which default to ``values``.
    """
    check_grouping(groups, num_groups)
    distinct, inverse = np.unique(values.to_numpy(), return_inverse=True)
    if not isinstance(groups, str):
        cuts = np.asarray(groups)
    elif groups == "fixed_width":
        cuts = np.linspace(distinct[0], distinct[-1], num_groups, endpoint=False)
    elif groups == "log":
        cuts = _log_cuts(distinct[distinct > 0], num_groups)
    elif groups == "equal_users":
        cuts = _quantile_cuts(distinct, np.bincount(inverse), num_groups)
    else:
        mass = np.bincount(inverse, values if interactions is None else interactions)
        cuts = _quantile_cuts(distinct, mass, num_groups)

    bins = np.searchsorted(cuts, distinct, side="right")
    _, first, codes = np.unique(bins, return_index=True, return_inverse=True)
    last = np.append(first[1:], len(distinct)) - 1
    labels = _range_labels(distinct[first], distinct[last])
    return pd.Series(pd.Categorical.from_codes(codes[inverse], labels), values.index)


def _log_cuts(positive: np.ndarray, num_groups: int) -> np.ndarray:
    """Zero lies below the first cut, and so gets a group of its own."""
    if len(positive) == 0:
        return positive
    cuts = np.geomspace(positive[0], positive[-1], num_groups, endpoint=False)
    return cuts * (1 - 1e-12)  # A cut at 8 must not come out as 8.000000000000002.


def _quantile_cuts(distinct: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    """The values that come closest to cutting ``mass`` into ``count`` equal parts."""
    below = np.cumsum(mass)[:-1]
    if len(below) == 0:
        return below
    targets = mass.sum() * np.arange(1, count) / count
    return distinct[1 + np.searchsorted((below[:-1] + below[1:]) / 2, targets)]


def _range_labels(lowest: np.ndarray, highest: np.ndarray) -> list[str]:
    """Formats each range, with enough digits for all labels to differ."""
    is_integer = lowest.dtype.kind in "iu"
    for spec in [","] if is_integer else [f".{digits}g" for digits in range(3, 18)]:
        labels = [
            f"{low:{spec}}" if low == high else f"{low:{spec}}\N{EN DASH}{high:{spec}}"
            for low, high in zip(lowest, highest, strict=True)
        ]
        if len(set(labels)) == len(labels):
            break
    return labels


def is_new_user(train_degree: Any) -> np.ndarray:
    """Marks the test users without training interactions, who are scored separately.

    No model can know their taste, so they would distort the group of light users. If
    all users are new, none is marked, and the audit is about them.
    """
    is_new = np.asarray(train_degree) == 0
    return np.zeros_like(is_new) if is_new.all() else is_new


def subsample(count: int, limit: int) -> np.ndarray:
    """At most ``limit`` sorted positions below ``count``, drawn with a fixed seed."""
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, whose ends are NaN if it cannot be estimated."""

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
        """The difference of two independent estimates with symmetric intervals."""
        half_width = np.hypot(self.high - self.value, other.high - other.value)
        return Estimate.around(self.value - other.value, half_width)


def mean_estimate(values: np.ndarray) -> Estimate:
    return ratio_estimate(values, np.ones_like(values))


def ratio_estimate(parts: np.ndarray, totals: np.ndarray) -> Estimate:
    """``sum(parts) / sum(totals)`` over independent users, by the delta method."""
    size, total = len(parts), totals.sum()
    if not total:
        return Estimate(0.0, np.nan, np.nan)
    ratio = parts.sum() / total
    squares = np.square(parts - ratio * totals).sum() * size / max(size - 1, 1)
    return Estimate.around(ratio, _t_quantile(size, ALPHA) * np.sqrt(squares) / total)


def summarize(grouped: "pd.api.typing.SeriesGroupBy") -> pd.DataFrame:
    """The ``size``, ``mean`` and standard error ``sem`` of each group."""
    size, std = grouped.size(), grouped.std().to_numpy()
    sem = np.where(std > 1e-10, std, 0) / np.sqrt(size.to_numpy().clip(min=1))
    return pd.DataFrame({"size": size, "mean": grouped.mean(), "sem": sem})


def t_interval(stats: pd.DataFrame, alpha: float = ALPHA) -> tuple[pd.Series, ...]:
    """Student's interval for each row of :func:`summarize`; NaN for a single value."""
    half_width = _t_quantile(stats["size"].to_numpy(), alpha) * stats["sem"]
    return stats["mean"] - half_width, stats["mean"] + half_width


def wilson_interval(
    stats: pd.DataFrame, alpha: float = ALPHA
) -> tuple[np.ndarray, ...]:
    """Wilson's interval at the effective sample size, for each row of
    :func:`summarize` of values between 0 and 1.

    Most users score 0 on a top-K metric. Student's interval is then too short on the
    upper side, and shrinks to a point in a group without a hit.
    """
    size, mean, sem = (stats[name].to_numpy() for name in ("size", "mean", "sem"))
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = np.maximum(mean * (1 - mean), 0)
        effective_size = np.where(sem > 0, variance / sem**2, size)
        shrinkage = _t_quantile(size, alpha) ** 2 / effective_size
        centre = (mean + shrinkage / 2) / (1 + shrinkage)
        half_width = np.sqrt(shrinkage * variance + shrinkage**2 / 4) / (1 + shrinkage)
    # For a single value the half-width is NaN, and these give the whole range.
    low, high = np.fmax(centre - half_width, 0), np.fmin(centre + half_width, 1)
    return np.minimum(low, mean), np.maximum(high, mean)


def paired_tests(tables: dict[Any, pd.DataFrame]) -> pd.DataFrame:
    """Tests whether mean differences are 0. ``tables`` has the :func:`summarize` of the
    differences. Its keys and their indexes together give model, baseline, metric and
    group.

    Bonferroni's correction covers the rows of one metric. It also widens the intervals,
    so a difference is significant exactly if its interval excludes 0.
    """
    keys = ["model", "baseline", "metric", "group"]
    if not any(map(len, tables.values())):
        results = "difference", "low", "high", "p_value", "p_adjusted", "significant"
        return pd.DataFrame(columns=[*keys, "size", *results])
    stats = pd.concat(tables, names=keys).reset_index()
    size, mean = stats["size"], stats["mean"]
    num_tests = len(stats) // stats["metric"].nunique()
    # Where all differences are equal there is no variance, so a sign test is used.
    stats["sem"] = sem = stats["sem"].where(stats["sem"] > 0)
    sign_test = np.where(mean == 0, 1, 0.5 ** (size - 1))
    p_value = np.where(sem > 0, 2 * stdtr(size - 1, -mean.abs() / sem), sign_test)
    low, high = t_interval(stats, ALPHA / num_tests)
    return stats[[*keys, "size"]].assign(
        difference=mean,
        low=low,
        high=high,
        p_value=p_value,
        p_adjusted=np.minimum(p_value * num_tests, 1),
        significant=p_value * num_tests < ALPHA,
    )


def _t_quantile(size: np.ndarray | int, alpha: float) -> np.ndarray:
    return stdtrit(size - 1, 1 - alpha / 2)
