import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import pairs_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import align, match_ids, read_interactions
from torch_geometric_cagcn.data.pairs import sort_order


def interactions(users, items):
    return read_interactions(pd.DataFrame({"user": users, "item": items}))


@pytest.mark.parametrize("known", [[7, 1234], ["7", "1234"], ["7.0", "1234.0"]])
@pytest.mark.filterwarnings("ignore:The id")
def test_spellings_of_a_whole_number_match(known):
    asked = [1234, "1234", "1234.0", 1234.0, np.int32(7), "007", "x", None, 10**30, 7.5]
    assert match_ids(pd.Index(known), asked).tolist() == [1, 1, 1, 1, 0] + [-1] * 5
    assert match_ids(pd.Index(known), np.array([1234, 5])).tolist() == [1, -1]
    assert match_ids(pd.Index(known), pd.Categorical(["7", None])).tolist() == [0, -1]


@pytest.mark.parametrize(
    ("known", "asked"),
    [
        ("12347.0", "012347"),
        (12347, "012347"),
        (12347, " 12,347"),
        ("0012", 12),
        ("u3", "U3"),
        ("McKay", "mckay "),
        ("tea ", "tea"),
        ("é", "e\u0301"),
    ],
)
def test_a_damaged_twin_earns_a_warning(known, asked):
    with pytest.warns(UserWarning, match=f"looks like '{known}'"):
        assert match_ids(pd.Index([known]), [asked]).tolist() == [-1]


@pytest.mark.filterwarnings("error")
def test_other_unknown_ids_earn_none():
    assert (match_ids(pd.Index(["u3", "12", "1.5"]), ["u03", "120", "15"]) < 0).all()


def test_an_exact_match_comes_first():
    known = pd.Index(["7", "007", "7.0", "v.0"])
    assert match_ids(known, ["007", "7.0", 7, "v"]).tolist() == [1, 2, 0, -1]


@pytest.mark.parametrize(
    ("users", "expected"),
    [
        ([9, 1], [5, 9, 1]),
        (["9.0", "1.0"], [5, 9, 1]),
        (["9", "new"], ["5", "9", "new"]),
    ],
)
def test_align_appends_new_ids(users, expected):
    before = interactions([5, 9], ["b", "c"])
    train, test = align(before, interactions(users, ["a", "c"]))
    assert train.user_ids.tolist() == test.user_ids.tolist() == expected
    assert train.item_ids.tolist() == test.item_ids.tolist() == ["b", "c", "a"]
    np.testing.assert_array_equal(train.edge_index, before.edge_index)
    assert pairs_of(test) == [(expected[1], "a"), (expected[2], "c")]


@pytest.mark.filterwarnings("ignore:The id")
def test_align_shows_ids_when_none_is_shared():
    with pytest.raises(InputError, match=r"share no item.*\['007'\].*\[7\]"):
        align(interactions([1], ["007"]), interactions([1], [7]))


@pytest.mark.parametrize("high", [5, 2**63 - 1])
def test_sort_order_is_a_stable_argsort(high):
    keys = np.tile(np.random.default_rng(0).integers(high, size=300), 2)
    np.testing.assert_array_equal(sort_order(keys), np.argsort(keys, kind="stable"))
