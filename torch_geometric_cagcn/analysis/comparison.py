"""Model against model, on the users that both have served."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtr

from torch_geometric_cagcn.analysis.groups import Groups
from torch_geometric_cagcn.analysis.intervals import (
    ALPHA,
    THIN,
    Sample,
    group_samples,
    t_quantile,
)
from torch_geometric_cagcn.metrics.chance import METRICS

COLUMNS = (
    *("model", "baseline", "metric", "group", "users", "thin", "difference"),
    *("ci_low", "ci_high", "p_value", "p_adjusted", "significant"),
)


def compare_models(scores: Mapping[str, pd.DataFrame], groups: Groups) -> pd.DataFrame:
    """Paired t-tests, with Bonferroni's correction over each metric's rows.

    Bonferroni's is the correction that applies to intervals as well, so a difference
    is significant exactly if its interval leaves out 0.
    """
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
    num_tests = len(table) // len(METRICS)
    half_width = (
        t_quantile(table["users"].to_numpy(), ALPHA / num_tests) * table["error"]
    )
    table["thin"] = table["users"] < THIN
    table["ci_low"] = table["difference"] - half_width
    table["ci_high"] = table["difference"] + half_width
    table["p_adjusted"] = (table["p_value"] * num_tests).clip(upper=1)
    table["significant"] = table["p_adjusted"] < ALPHA
    return table[list(COLUMNS)]


def _differences(
    model: pd.DataFrame, baseline: pd.DataFrame, metric: str, groups: Groups
) -> pd.DataFrame:
    paired = (model[metric] - baseline[metric]).dropna()
    values, index = paired.to_numpy(), groups.index[paired.index]
    overall = group_samples(values, np.zeros_like(index), 1)
    within = group_samples(values, index, len(groups.labels))
    size, mean, squared_error = Sample(*np.concatenate([overall, within], axis=1))

    # Where all differences are equal there is no variance, so a sign test is used.
    varies = squared_error > 0
    error = np.where(varies, np.sqrt(squared_error), np.nan)
    by_sign = np.where(mean == 0, 1, 0.5 ** (size - 1))
    by_t = 2 * stdtr(size - 1, -np.abs(mean) / error)
    table = pd.DataFrame(
        {
            "group": ["all", *groups.labels],
            "users": size.astype(int),
            "difference": mean,
            "error": error,
            "p_value": np.where(varies, by_t, by_sign),
        }
    )
    return table[size > 0]
