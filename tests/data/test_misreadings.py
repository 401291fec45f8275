"""Files that can pass for something else are read right, or stop with the cure."""

import tempfile
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from tests.data.helpers import pairs_of, skips_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import (
    align,
    read_ids,
    read_interactions,
    read_item_column,
    read_titles,
    write_csv,
)

pytestmark = pytest.mark.filterwarnings("error")

RATINGS = pd.DataFrame(
    [
        (u, 100 + (3 * u + 7 * n) % 30, (u + n) % 5 + 1)
        for u in range(40)
        for n in range(6)
    ],
    columns=["user", "item", "rating"],
)
PIVOT = RATINGS.pivot(index="user", columns="item", values="rating")


def test_an_address_is_no_item(write):
    data = read_interactions(write("client,post_code,product_name\na,AB1,tea\n"))
    assert pairs_of(data) == [("a", "tea")]
    with pytest.raises(InputError, match=r"'location' or 'item_name'.*'item_column'"):
        read_interactions(write("client,location,item_name\na,York,tea\n"))


def test_first_rows_with_unusual_ids_are_rows(write):
    rows = "u1,12X\nu2,34X\n" + "".join(f"u{n % 5 + 3},{n % 9}00\n" for n in range(20))
    assert read_interactions(write(rows)).summary.sources[0].used == 22
    titled = read_interactions(write("Sales of May\n" + rows))
    assert skips_of(titled) == [("text above the table", 1, "line 1")]


def test_a_guessed_header_is_named(write):
    with pytest.warns(UserWarning, match="ann, tea.*header=False"):
        read_interactions(write("ann,tea\n1,2\n3,2\n"), user_column=1, item_column=2)


@pytest.mark.parametrize(
    "content",
    [
        PIVOT.to_csv(),
        PIVOT.to_csv(sep="\t", header=False),
        PIVOT.fillna(0).astype(int).to_csv(sep=" "),
        PIVOT.notna().astype(int).to_csv(sep=";", header=False, index=False),
        PIVOT.rename(columns="Film {}".format).to_csv(),
        PIVOT.rename(index="u{}".format).rename_axis(None).to_csv(na_rep="NA"),
    ],
    ids=lambda content: content[:20],
)
def test_a_pivot_table_is_refused_by_name(write, content):
    with pytest.raises(InputError, match=r"pivot table.*pandas\.melt"):
        read_interactions(write(content))


def test_blocks_under_an_id_are_refused_by_name(write):
    blocks = [
        f"{item}:\n" + rows[["user", "rating"]].to_csv(header=False, index=False)
        for item, rows in RATINGS.groupby("item")
    ]
    with pytest.raises(InputError, match="is in blocks"):
        read_interactions(write("".join(blocks)))


def test_items_that_look_like_ratings(write):
    dated = RATINGS[["user", "rating"]].assign(day="2024-05-01")
    path = write(dated.to_csv(header=False, index=False))
    with pytest.raises(InputError, match=r"look like ratings.*'item_column'"):
        read_interactions(path)
    with pytest.warns(UserWarning, match="look like ratings"):
        assert read_interactions(path, format="table").num_items == 5
    with pytest.warns(UserWarning, match="look like ratings"):
        read_interactions(RATINGS, item_column="rating")


def test_a_matrix_with_nan_and_negative_entries():
    matrix = scipy.sparse.coo_array(([2, np.nan, -1], ([0, 1, 2], [0, 1, 2])))
    data = read_interactions(matrix)
    with pytest.warns(UserWarning, match="1 row with .* zero or less.*'min_rating'"):
        data.to_data()
    assert pairs_of(data) == [(0, 0), (2, 2)]
    assert skips_of(data) == [("a stored zero or NaN", 1, "entry 2")]


def test_a_graph_says_that_it_keeps_low_ratings(write):
    path = write("user,item,stars\na,x,5\nb,x,1\nb,y,2\na,z,4\n")
    with pytest.warns(UserWarning, match="2 rows with a low rating.*'min_rating'"):
        assert read_interactions(path).to_data().num_edges == 2 * 4
    with warnings.catch_warnings(action="error"):
        assert read_interactions(path, min_rating=4).to_data().num_edges == 2 * 2
        assert read_interactions(path, ratings="ignore").to_data().num_edges == 2 * 4


def test_returns_and_mixed_events_earn_one_warning_each_in_a_graph(write, small_blocks):
    path = write("user,item,quantity,action\n" + "a,x,2,buy\nb,x,-1,view\n" * 20)
    with pytest.warns(UserWarning) as caught:
        read_interactions(path).to_data()
    low, mixed = (str(each.message) for each in caught)
    assert low.startswith("20 rows with a low rating, or an amount of zero or less")
    assert "['buy', 'view']" in mixed and "'events'" in mixed
    assert read_interactions(path, events="buy").num_edges == 1
    with pytest.warns(UserWarning, match=r"No event is among \['Cart'\]"):
        read_interactions(path, events=["buy", "Cart"])


@pytest.mark.parametrize("user", ["1.2345678901234568e+17", "123456789012345680.0"])
def test_ids_that_went_through_floating_point(write, user):
    with pytest.warns(UserWarning, match="rounded"):
        read_interactions(write(f"user,item\n{user},a\n"))


@pytest.mark.parametrize("items", [(["007", "12"], [7, 12]), ([7, 12], ["007", "12"])])
def test_lost_leading_zeros(items):
    frames = [pd.DataFrame({"user": 1, "item": each}) for each in items]
    with pytest.warns(UserWarning, match="looks like.*leading zeros"):
        assert align(*map(read_interactions, frames))[0].num_items == 3


@pytest.mark.parametrize(
    ("names", "date", "clock", "options"),
    [
        ("date,time", "1970-01-14", "18:30", {}),
        ("order_date,order_time", "14/01/1970", "6:30 PM", {}),
        ("Date,Time", "14.01.70", "18:30:00", {"time_format": "%d.%m.%y"}),
        ("Date,Time", "14.01.70", "18:30", {"time_format": "%d.%m.%y %H:%M"}),
        ("date,time", "1970-01-14 18:30", "00:04", {}),
    ],
)
def test_a_date_and_its_time_of_day(write, names, date, clock, options):
    data = read_interactions(
        write(f"user,item,{names}\na,x,{date},{clock}\n"), **options
    )
    assert data.time.tolist() == [13 * 86_400 + 18.5 * 3_600]


def test_the_title_is_text_or_else_named(write):
    path = write("7,1999,Owl,Drama\n8,2001,1984,Horror\n9,2003,Fox,Drama\n")
    assert read_titles(path).tolist() == ["Owl", "1984", "Fox"]
    assert read_titles(path, title_column=2).tolist() == ["1999", "2001", "2003"]
    shop = write("article_id,product_code,prod_name,group\n01,1,Hat,Wear\n02,1,Cap,\n")
    assert read_titles(shop).to_dict() == {"01": "Hat", "02": "Cap"}
    assert read_item_column(shop, "group").to_dict() == {"01": "Wear"}
    with pytest.raises(InputError, match=r"no single column 'kind'.*Pass 'column'"):
        read_item_column(shop, "kind")


def test_a_category_is_never_the_title(write):
    assert read_item_column(write("item,title,genre\n1,Owl,Drama\n"))["1"] == "Drama"
    assert read_item_column(write("item,shelf\n1,Drama\n"))["1"] == "Drama"
    with pytest.raises(InputError, match="Pass 'column'"):
        read_item_column(write("1,Owl,Drama\n2,Fox,Horror\n"))


def test_an_encoding_applies_to_items_and_lists_of_ids(write):
    path = write("item,種類\n寿司,和食\n".encode("shift_jis"))
    assert read_item_column(path, "種類", encoding="shift_jis")["寿司"] == "和食"
    assert read_ids(write("寿司\n\n".encode("shift_jis")), "shift_jis") == ["寿司"]


def test_ids_are_read_from_the_home_folder_or_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "ids.txt").write_text("007\n")
    assert read_ids("~/ids.txt") == ["007"]
    with pytest.raises(InputError, match="no file"):
        read_ids("~/other.txt")


def test_csv_goes_into_a_wrapped_binary_file():
    with tempfile.NamedTemporaryFile() as file:
        write_csv(pd.DataFrame({"user": ["007"]}), file)
        file.seek(0)
        assert file.read() == b"user\n007\n"


def test_an_item_gets_its_commonest_title():
    titles = ["check", "Tea", "Jam", "Tea", "Gem"]
    orders = pd.DataFrame({"item": [*"aabab"], "title": titles})
    assert read_titles(orders).to_dict() == {"a": "Tea", "b": "Jam"}
