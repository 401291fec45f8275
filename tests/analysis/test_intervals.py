import numpy as np
import pandas as pd
import pytest
from scipy import stats

from torch_geometric_cagcn.analysis.auditing.statistics import (
    summarize,
    wilson_interval,
)


def intervals_of(samples):
    index = np.repeat(np.arange(len(samples)), samples.shape[1])
    return wilson_interval(summarize(pd.Series(samples.ravel()).groupby(index)))


@pytest.mark.parametrize(("size", "rate"), [(30, 0.2), (100, 0.01), (1000, 0.1)])
def test_intervals_cover_95_percent_even_where_most_users_score_zero(size, rate):
    rng = np.random.default_rng(size)
    test_degree = rng.integers(1, 10, size=(4000, size))
    low, high = intervals_of(rng.binomial(test_degree, rate) / test_degree)
    assert 0.92 < np.mean((low <= rate) & (rate <= high)) < 0.97


def test_yes_or_no_values_get_wilsons_interval():
    (low,), (high,) = intervals_of(1.0 * (np.arange(5000) < 40)[None])
    expected = stats.binomtest(40, 5000).proportion_ci(method="wilson")
    assert (low, high) == pytest.approx(tuple(expected), rel=1e-3)


def test_no_spread_is_not_certainty():
    low, high = intervals_of(np.array([[0.0] * 20, [1.0] * 20]))
    assert low[0] == 0 and high[0] > 0.15
    assert low[1] < 0.85 and high[1] == 1
    assert np.concatenate(intervals_of(np.array([[0.3]]))).tolist() == [0, 1]
