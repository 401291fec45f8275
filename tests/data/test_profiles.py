"""Later files are read as the first one was."""

import json
import math
from dataclasses import asdict

import pandas as pd
import pytest
import scipy.sparse

from tests.data.helpers import pairs_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import (
    ReadingProfile,
    align,
    read_held_out,
    read_interactions,
)

pytestmark = pytest.mark.filterwarnings("error")

DAY = 86_400
SHOP = (
    "who;what;mark;kind;when\n"
    "ann;thé;5;buy;13.01.1970\n"
    "ann;jam;2;buy;02.01.1970\n"
    "bob;thé;1;buy;03.01.1970\n"
    "bob;thé;4;buy;04.01.1970\n"
    "cy;pen;1;view;05.01.1970\n"
)
FLAGS = {
    "user_column": 1,
    "item_column": "what",
    "rating_column": "mark",
    "event_column": "kind",
    "time_column": "when",
    "encoding": "mac_roman",
    "min_rating": 4,
    "events": "buy",
}


@pytest.fixture
def shop(write):
    return read_interactions(write(SHOP.encode("mac_roman"), "shop.csv"), **FLAGS)


def test_a_profile_holds_what_was_given_or_found(shop):
    profile = ReadingProfile(**json.loads(json.dumps(asdict(shop.profile))))
    assert profile == shop.profile
    assert (profile.user_column, profile.time_format) == ("who", "%d.%m.%Y")
    assert (profile.time_kind, profile.events) == ("dates", ("buy",))


@pytest.mark.parametrize(
    "fields",
    [
        {"user_column": 0},
        {"item_column": True},
        {"min_rating": "4"},
        {"min_rating": math.nan},
        {"events": "buy"},
        {"events": [1]},
        {"time_kind": "days"},
        {"format": ["table"]},
        {"header": 1},
        {"encoding": 8},
    ],
    ids=str,
)
def test_a_profile_refuses_wrong_values(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        ReadingProfile(**fields)


def test_the_profile_and_the_pairs_left_out_survive_every_step(shop):
    assert pairs_of(shop.left_out) == [("ann", "jam")]
    assert shop.left_out.time is None
    steps = read_interactions(shop, k_core=1), read_interactions(shop, in_order=True)
    for data in *steps, *align(shop, shop):
        assert (data.profile, data.left_out) == (shop.profile, shop.left_out)


@pytest.mark.parametrize("encoding", ["mac_roman", "utf-8", "utf-16"])
@pytest.mark.parametrize("date", ["01.02.1970", "1/2/70 0:00", "1970-02-01"])
@pytest.mark.parametrize("read", [read_interactions, read_held_out])
def test_a_later_day(write, shop, read, date, encoding):
    rows = f"thé,dee,buy,5,{date}\njam,dee,buy,1,{date}\npen,dee,view,5,{date}\n"
    path = write(f"what,who,kind,mark,when\n{rows}".encode(encoding))
    day = read(path, like=shop.profile)
    assert (pairs_of(day), day.time.tolist()) == ([("dee", "thé")], [31 * DAY])


def test_arguments_override_the_profile(write, shop):
    path = write("who,what,mark,kind,when\na,x,1,buy,01.02.1970\na,y,5,view,01.02.1970")
    with pytest.raises(InputError, match="No usable rows"):
        read_interactions(path, like=shop.profile)
    options = {"min_rating": -math.inf, "time_format": "%m.%d.%Y"}
    unrated = read_interactions(path, like=shop.profile, **options)
    assert (pairs_of(unrated), unrated.time.tolist()) == ([("a", "x")], [DAY])
    assert unrated.profile.min_rating is None
    every = read_interactions(path, like=shop.profile, events="*")
    assert pairs_of(every) == [("a", "y")]


@pytest.mark.parametrize(
    "content", ["session_id,item\n1,jam\n", "1,jam\n", "user,item,quantity\n1,jam,1\n"]
)
def test_a_file_without_the_kept_columns_is_read_whole(write, shop, content):
    with pytest.warns(UserWarning, match="all its rows were read") as caught:
        data = read_interactions(write(content), like=shop.profile)
    assert (pairs_of(data), len(caught)) == ([("1", "jam")], 2)


def test_what_has_no_columns_passes_unfiltered(shop):
    matrix = read_interactions(scipy.sparse.eye(2), like=shop.profile)
    assert (matrix.num_edges, matrix.profile.min_rating) == (2, None)
    assert read_interactions(matrix, like=shop.profile) is matrix


def test_positions_and_layouts_of_files_without_a_header(write):
    swapped = read_interactions(write("x,a,5\n"), user_column=2, item_column=1).profile
    for source in write("y,b,3\n", "a"), write("y,b\n", "b"):
        assert pairs_of(read_interactions(source, like=swapped)) == [("b", "y")]
    frame = pd.DataFrame([["b", "y"]])
    assert pairs_of(read_interactions(frame, like=swapped)) == [("b", "y")]
    lists = read_interactions(write("1 5 6 7 8 9\n2 5\n")).profile
    assert read_interactions(write("1 5 6\n1 7 8\n"), like=lists).num_edges == 4


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("2024-03-15", "01/02/2024"),
        ("2024-03-15", "24/03/15"),
        ("15/03/2024", "03/16/2024"),
    ],
)
def test_dates_that_the_profile_does_not_settle(write, first, later):
    profile = read_interactions(write(f"user,item,time\na,x,{first}\n")).profile
    with pytest.raises(InputError, match=r"line 2.*'time_format'"):
        read_interactions(write(f"user,item,time\na,y,{later}\n"), like=profile)


def test_far_numbers_are_left_to_the_model(write):
    times = [1_700_000_000 + n for n in range(50)] + [1_700_000_000_000]
    frame = pd.DataFrame({"user": range(51), "item": 1, "time": times})
    profile = read_interactions(frame[:50]).profile
    assert read_interactions(frame, like=profile).time.tolist() == times


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('user,item,plays\na,x,"1,234"\na,y,"12,500"', {}, [1234, 12500]),
        ("user;item;plays\na;x;1.234,5\na;y;2.000", {}, [1234.5, 2000]),
        ("user;item;plays\na;x;1,234\na;y;2,5", {}, [1.234, 2.5]),
        ("user;item;plays\na;x;1,234\na;y;7", {"decimal": "."}, [1234, 7]),
        (
            "user,item,qty\na,x,(2)\na,y,3-\nb,x,\u22121\nb,y,\uff14",
            {},
            [-2, -3, -1, 4],
        ),
        ("user^item^plays\na^x^1 234\na^y^7", {"separator": "^"}, [1234, 7]),
    ],
)
def test_numbers(write, content, options, expected):
    found = read_interactions(write(content), **options).feedback["quantity"]
    assert found.tolist() == pytest.approx(expected)


def test_a_mark_that_may_be_either_is_a_question(write):
    with pytest.raises(InputError, match=r"'1,234' can have.*'decimal'"):
        read_interactions(write("user;item;plays\na;x;1,234\na;y;7"))


def test_a_short_header_needs_positions(write):
    path = write("user_id,item_id,timestamp,features\n1,2,0,0.1,-0.2\n1,3,9,0.1,-0.2\n")
    with pytest.raises(InputError, match="as positions"):
        read_interactions(path)
    rows = read_interactions(path, user_column=1, item_column=2)
    assert (rows.time.tolist(), rows.feedback) == ([0, 9], {})
    assert read_interactions(path, like=rows.profile).num_rows == 2


def test_text_that_misleads_other_readers(write):
    content = 'user,item,note\na,thé,charset=windows-1252\nb,"x\ry",\nb,"x\ny",\n'
    assert read_interactions(write(content)).item_ids.tolist() == [
        "thé",
        "x\ny",
        "x\ry",
    ]


def test_periods_and_zones(write, monkeypatch):
    days = pd.period_range("1970-01-02", periods=2, freq="D")
    frame = pd.DataFrame({"user": [1, 2], "item": 1, "date": days})
    for source in frame, write(frame.to_parquet()):
        assert read_interactions(source).time.tolist() == [DAY, 2 * DAY]
    monkeypatch.delattr("pyarrow.compute.strptime")  # On Windows, it lacks `%z`.
    frame["date"] = ["13/01/1970 01:00 +0100", "14/01/1970 00:00 +0000"]
    found = read_interactions(frame, time_format="%d/%m/%Y %H:%M %z")
    assert found.time.tolist() == [12 * DAY, 13 * DAY]


def test_later_times_are_put_on_the_earlier_clock():
    frame = pd.DataFrame({"user": [1], "item": 1, "time": 1_700_000_000_000})
    like = read_interactions(frame).profile
    for time, unit in (1_700_000_060, "s"), ("2023-11-14 22:14:20", None):
        found = read_interactions(frame.assign(time=time), like=like, time_unit=unit)
        assert found.time.tolist() == [1_700_000_060_000]
