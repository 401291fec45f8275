"""Columns and headers are told by their contents as well as their names."""

import numpy as np
import pandas as pd
import pytest

from tests.data.helpers import pairs_of, skips_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_interactions

pytestmark = pytest.mark.filterwarnings("error")

N = np.arange(120)
LOG = pd.DataFrame({"user": N // 4, "item": N * 7 % 31})
SECONDS = 10**9 + 86_400 * N
DATES = SECONDS.astype("datetime64[s]").astype(str)
FORMS = {
    "frame": lambda frame, write: frame,
    "csv": lambda frame, write: write(frame.to_csv(index=False)),
    "json": lambda frame, write: write(frame.to_json(orient="records", lines=True)),
    "parquet": lambda frame, write: write(frame.to_parquet()),
}


@pytest.fixture(params=FORMS)
def read(request, write):
    save = FORMS[request.param]
    return lambda frame, **options: read_interactions(save(frame, write), **options)


@pytest.mark.parametrize(
    "columns",
    [
        {"seen": DATES},
        {"time": N % 9, "seen": DATES},
        {"shipped": DATES[::-1], "order_date": DATES},
        {"visited_at": SECONDS},
        {"released": DATES[LOG.item], "birthday": DATES[LOG.user], "seen": DATES},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_the_time_is_found_whatever_its_name(read, columns):
    data = read(LOG.assign(**columns))
    assert data.summary.sources[0].columns["time"] == list(columns)[-1]
    assert sorted(data.time) == SECONDS.tolist()


def test_of_several_dates_without_a_usual_name_it_asks(read):
    log = LOG.assign(paid=DATES, shipped=DATES)
    with pytest.raises(InputError, match=r"'paid' or 'shipped'.*'time_column'"):
        read(log)
    assert read(log, time_column="paid").time is not None
    assert read(log, in_order=True).is_row_order


def test_days_in_digits_are_dates_unless_named_as_ids(read):
    days = 20240301 + N % 28
    assert sorted(read(LOG.assign(invoice_no=days, seen=days)).time) == sorted(days)


def test_a_version_is_no_date(read):
    assert read(LOG.assign(build=[f"4.{13 + n % 3}.10" for n in N])).time is None


def test_what_may_be_a_time_is_noted(read):
    returned = np.where(N % 5, "", DATES)
    for column in {"phone": SECONDS}, {"released": DATES[LOG.item]}, {"back": returned}:
        data = read(LOG.assign(**column))
        assert data.time is None
        assert f"not used: {next(iter(column))}" in data.summary.describe()[0]


@pytest.mark.parametrize(
    "names", [("Venue", "Goods"), ("artist", "track_name"), ("Place", "Lineitem name")]
)
def test_a_handful_of_values_does_not_win_over_many(read, names):
    few, many = [f"shop {n % 3}" for n in N], "tea " + LOG.item.astype(str)
    log = pd.DataFrame({"email": LOG.user, names[0]: few, names[1]: many})
    with pytest.raises(InputError, match=rf"{names[0]}.*{names[1]}.*'item_column'"):
        read(log)
    assert read(log, item_column=names[0]).num_items == 3


def test_nor_in_silence_over_a_column_without_a_usual_name(read):
    log = pd.DataFrame({"client": N % 2, "sku": LOG.item, "card": 500 + LOG.user})
    with pytest.warns(UserWarning, match="'client', which has only 2.*'card'"):
        read(log)


@pytest.mark.parametrize("place", [1, 5, 20])
def test_a_row_that_looks_like_a_header_is_a_row(write, place):
    rows = [(user, item) for user in "abcdefg" for item in ("owl", "fox", "elk")]
    rows.insert(place, ("reader", "song"))
    data = read_interactions(write("".join(f"{u},{i}\n" for u, i in rows)))
    assert pairs_of(data) == sorted(rows)


def test_titles_as_wide_as_the_table(write):
    numbers = read_interactions(write("Shop,York\nDay,2024-05-01\nuser,item\n1,2\n"))
    assert (pairs_of(numbers), skips_of(numbers)) == ([("1", "2")], [])
    with pytest.warns(UserWarning, match="1 row with text above the header"):
        words = read_interactions(write("Shop,York\nuser,item\nann,tea\n"))
    assert pairs_of(words) == [("ann", "tea")]
