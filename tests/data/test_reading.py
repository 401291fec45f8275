"""Ids, skipped rows, filters, times and sources in memory."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from tests.data.helpers import pairs_of, skips_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import Interactions, read_interactions

pytestmark = pytest.mark.filterwarnings("error")


def test_ids_stay_as_written(write):
    ids = ["10", "007", "7", "NA", "9223372036854775809", "9223372036854775808", "+7"]
    path = write("user,item\n" + "".join(f"{name},{name}\n" for name in ids))
    with pytest.warns(UserWarning, match="'NA' counted as an id"):
        assert pairs_of(read_interactions(path)) == [(x, x) for x in sorted(ids)]


def test_text_after_many_numbers(write, small_blocks):
    users = [*map(str, range(60)), "007", "7"]
    path = write("user,item\n" + "".join(f"{user},1\n" for user in users))
    expected = [*map(str, range(60)), "007"]
    assert read_interactions(path).user_ids.tolist() == expected


def test_whole_numbers_with_a_point_join_their_twins(write):
    parts = [write("user,item\n12,1\n", "a"), write("user,item\n12.0,2\n", "b")]
    assert pairs_of(read_interactions(parts)) == [("12", "1"), ("12", "2")]


def test_a_point_goes_unless_the_ids_are_fractions(write):
    data = read_interactions(write("user,item\n10.0,1.0\n9.00,1.5\n"))
    assert pairs_of(data) == [("9", "1.5"), ("10", "1.0")]


@pytest.mark.parametrize(
    ("users", "message"),
    [
        (["1.23457E+18", "5"], "rounded"),
        (["Ann", "ann"], "'Ann' and 'ann' count as two"),
        (["é", "e\u0301"], "count as two"),
        (["1", "2", "3", "4", "Total"], "'Total' counted as an id"),
        (["1 2 3", "4 5"], "if it is a list"),
    ],
)
def test_doubtful_ids_stay_with_a_warning(write, users, message):
    path = write("user,item\n" + "".join(f"{user},1\n" for user in users))
    with pytest.warns(UserWarning, match=message):
        assert set(read_interactions(path).user_ids) == set(users)


def test_skipped_rows_are_counted_with_their_first_line(write, small_blocks):
    path = write("Sales\nuser,item,n\n" + "1,2,3\n" * 30 + "\n,2\n1,\n,,5\n1,a,b,c\n")
    with pytest.warns(UserWarning, match="Skipped"):
        data = read_interactions(path)
    assert sorted(skips_of(data)) == [
        ("an empty item", 1, "line 35"),
        ("an empty user", 2, "line 34"),
        ("more cells than the header", 1, "line 37"),
    ]
    assert (data.num_edges, data.summary.repeats) == (1, 29)


def test_min_rating(write):
    path = write("user;item;stars\n1;a;3,5\n1;b;3\n2;b;1\n2;b;5\n")
    data = read_interactions(path, min_rating=3.5)
    assert pairs_of(data) == [("1", "a"), ("2", "b")]
    assert skips_of(data) == [("a rating below the minimum", 2, "line 3")]
    with pytest.raises(InputError, match="below the minimum"):
        read_interactions(path, min_rating=6)
    with pytest.raises(InputError, match="line 2: the rating 'good' is not a number"):
        read_interactions(
            write("user,item,rating\n1,a,good\n1,b,4\n1,c,5\n"), min_rating=3
        )
    with pytest.raises(InputError, match="'rating_column'"):
        read_interactions(write("0 1 2 3\n1 2\n"), min_rating=3)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_k_core_equals_repeated_filtering(k):
    pairs = np.random.default_rng(0).integers(60, size=(230, 2))
    frame = core = pd.DataFrame(pairs, columns=["user", "item"]).drop_duplicates()
    for _ in frame.index:
        if len(core) == len(core := core[_degrees(core).min(axis=0) >= k]):
            break
    data = read_interactions(frame, k_core=k)
    assert pairs_of(data) == sorted(core.itertuples(index=False))
    assert data.num_users == core.user.nunique()
    assert data.summary.outside_core == len(frame) - len(core)
    with pytest.raises(InputError, match="lower 'k_core'"):
        read_interactions(frame, k_core=50)


def _degrees(frame):
    return np.array([frame[c].map(frame[c].value_counts()) for c in frame])


def dated(write, dates):
    rows = "".join(f'{n},1,"{date}"\n' for n, date in enumerate(dates))
    return write("user,item,date\n" + rows)


@pytest.mark.parametrize(
    "dates",
    [
        ("1704153600", "1705104000"),
        ("2024-01-02", "2024-01-13"),
        ("2024-01-02T01:00:00+01:00", "2024-01-13T00:00:00.000Z"),
        ("2024-01-02 00:00:00 UTC", "2024-01-13 00:00:00 UTC"),
        ("2024-01-02 00:00:00", "2024-01-13 01:00:00+01:00"),
        ("2024-01-02 00:00:00 UTC", "2024-01-13"),
        ("02/01/2024 00:00:00.000", "13/01/2024 00:00:00.000"),
        ("2024/01/02", "2024/01/13"),
        ("02.01.2024 00:00", "13.01.2024 00:00"),
        ("1/2/24", "1/13/24"),
        ("1/2/2024 12:00:00 AM", "1/13/2024 12:00:00 AM"),
        ("Jan 2, 2024", "Jan 13, 2024"),
    ],
    ids=str,
)
def test_times(write, small_blocks, dates):
    data = read_interactions(dated(write, [dates[0]] * 9 + [dates[1], ""]))
    np.testing.assert_array_equal(data.time, [1704153600] * 9 + [1705104000, np.nan])


@pytest.mark.parametrize(
    "dates", [("01/02/2024", "03/04/2024"), ("24/03/15", "25/01/05")]
)
def test_unclear_times_are_not_guessed(write, dates):
    with pytest.warns(UserWarning, match="Times are not used.*'time_format'"):
        data = read_interactions(dated(write, dates))
    assert data.time is None
    assert "time =" not in data.summary.describe()[0]
    with pytest.raises(InputError, match="'time_format'"):
        read_interactions(dated(write, dates), time_column="date")


def test_time_format_and_the_earliest_of_repeats(write):
    path = write("user,item,date\n1,1,03/01/1970\n1,1,02/01/1970\n")
    assert read_interactions(path, time_format="%d/%m/%Y").time.tolist() == [86_400]


def test_frames():
    frame = pd.DataFrame(
        {
            "user": [10, 9, None],
            "item": pd.Categorical(["b", "a", "c"]),
            "time": pd.to_datetime([5, 6, 7], unit="s", utc=True),
        }
    )
    for source in frame, frame.set_index("user"):
        with pytest.warns(UserWarning, match="empty user, first at row 3"):
            data = read_interactions(source)
        assert pairs_of(data) == [(9, "a"), (10, "b")]
        assert (data.user_ids.dtype, data.time.tolist()) == (np.int64, [6, 5])
    unnamed = pd.DataFrame([[1, "x"], ["b", "x"]])
    assert pairs_of(read_interactions(unnamed)) == [("1", "x"), ("b", "x")]


@pytest.mark.parametrize("user", [0.5, 1e18, [1]])
def test_values_that_cannot_be_ids(user):
    with pytest.raises(InputError, match="the user column holds"):
        read_interactions(pd.DataFrame({"user": [user], "item": [1]}))


def test_matrices_ignore_stored_zeros():
    matrix = scipy.sparse.coo_array(([5, 0, 1], ([0, 1, 3], [2, 2, 0]))).tocsr()
    assert pairs_of(read_interactions(matrix)) == [(0, 2), (3, 0)]
    assert pairs_of(read_interactions(matrix, min_rating=2)) == [(0, 2)]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # From importing PyG.
def test_to_a_graph_and_back(write):
    data = read_interactions(write("user,item,time\nb,y,1\na,y,2\nb,x,3\n"))
    assert read_interactions(data) is data
    graph = data.to_data()
    assert graph["item", "user"].edge_index.tolist() == [[1, 0, 1], [0, 1, 1]]
    back = Interactions.from_data(graph)
    assert (pairs_of(back), back.time.tolist()) == ([(0, 1), (1, 0), (1, 1)], [2, 3, 1])
