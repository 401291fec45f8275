"""Model against model, on the users that both have served."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtr

from torch_geometric_cagcn.analysis.auditing.groups import NEW_USERS, Groups
from torch_geometric_cagcn.analysis.auditing.intervals import (
    ALPHA,
    THIN,
    group_samples,
    t_quantile,
)
from torch_geometric_cagcn.metrics.chance import METRICS

COLUMNS = (
    *("model", "baseline", "metric", "group", "users", "thin", "difference"),
    *("ci_low", "ci_high", "p_value", "p_adjusted", "significant"),
)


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
