import numpy as np
import pandas as pd
import pytest

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.analysis.auditing.statistics import SCHEMES, make_groups


def members(values, groups, num_groups=2):
    values = pd.Series(values)
    labels = make_groups(values, groups, num_groups)
    return [values[labels == label].tolist() for label in labels.cat.categories]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("fixed_width", [[1, 2, 3, 4, 6], [16]]),
        ("log", [[1, 2, 3], [4, 6, 16]]),
        ("equal_users", [[1, 2, 3], [4, 6, 16]]),
        ("equal_interactions", [[1, 2, 3, 4, 6], [16]]),
        ([2, 5, 10, 11, 99], [[1], [2, 3, 4], [6], [16]]),
    ],
)
def test_schemes(groups, expected):
    assert members([1, 2, 3, 4, 6, 16], groups) == expected


def test_logarithmic_groups_keep_zero_apart_and_start_on_exact_powers():
    values = [0, 1, 9, 10, 99, 100, 1000]
    assert members(values, "log", 3) == [[0], [1, 9], [10, 99], [100, 1000]]


def test_ties_stay_together_in_the_most_even_division():
    assert members([1, 1, 1, 1, 1, 2], "equal_users") == [[1] * 5, [2]]
    assert members([1, 2, 2, 2, 3, 3], "equal_users") == [[1, 2, 2, 2], [3, 3]]


@pytest.mark.parametrize("groups", SCHEMES)
@pytest.mark.parametrize("value", [0, 7])
def test_equal_values_make_one_group(groups, value):
    assert members([value] * 3, groups, 5) == [[value] * 3]


def test_labels_tell_close_groups_apart():
    labels = make_groups(pd.Series([0.50001, 0.50002]), "equal_users", 2)
    assert labels.tolist() == ["0.50001", "0.50002"]


@pytest.mark.parametrize("groups", ["quantile", [3, 2], [1, np.nan], 5, ["a"]])
def test_bad_groups(groups):
    with pytest.raises(InputError, match="'groups' must be"):
        members([1, 2], groups)
