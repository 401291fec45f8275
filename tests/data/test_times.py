"""Bad times cost only themselves, and a log's own irregularities cost nothing."""

import numpy as np
import pandas as pd
import pytest

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import interaction_graph, read_interactions

pytestmark = pytest.mark.filterwarnings("error")

DAY, YEAR = 86_400, 365 * 86_400
SECONDS = 1_400_000_400 + 4 * 3_600 * np.arange(400)  # 67 days of 2014.
YEAR_9999 = 253_402_214_400


def written(seconds, format):
    if format is None:
        return list(map(str, seconds))
    return [each.strftime(format) for each in seconds.astype("datetime64[s]").tolist()]


def log(times):
    return pd.DataFrame({"user": range(len(times)), "item": "tea", "time": times})


def as_csv(times):
    return log(times).to_csv(index=False)


@pytest.mark.parametrize(
    "format",
    [
        None,
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%d %I:%M %p",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d. %m. %Y, %H:%M",
        "%d %B %Y %H:%M",
        "%a %b %d %H:%M:%S +0000 %Y",
    ],
)
@pytest.mark.parametrize("junk", ["?", "NULL", "0000-00-00", "31/04/2014 10:00", "12x"])
def test_junk_costs_only_its_own_time(write, small_blocks, format, junk):
    cells = written(SECONDS[::8], format)
    cells[0] = cells[30] = junk
    with pytest.warns(UserWarning, match="line 2.*2 such rows count without a time"):
        data = read_interactions(write(as_csv(cells)))
    expected = np.where(np.isin(range(50), [0, 30]), np.nan, SECONDS[::8])
    np.testing.assert_array_equal(data.time, expected)
    assert "2 with a time that cannot be read" in data.summary.describe()[1]


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("%Y-%m-%d", "05/20/2014"),
        ("%Y-%m-%d", "1400000000"),
        ("%d/%m/%Y", "05/20/2014"),
        ("%d/%m/%Y", "2014-05-20"),
        ("%d.%m.%Y", "May 20, 2014"),
        (None, "2014-05-20"),
    ],
)
def test_another_format_is_no_junk(write, usual, other):
    path = write(as_csv([*written(SECONDS, usual), other]))
    with pytest.raises(InputError, match=r"line 402.*another format.*'time_format'"):
        read_interactions(path)


def test_empty_times_are_counted_without_a_warning(write):
    described = read_interactions(write(as_csv(["5", "", "7"]))).summary.describe()
    assert "1 with an empty time (first at line 3)" in described[1]
    described = read_interactions(write(as_csv(["", ""]))).summary.describe()
    assert described[0].endswith("not used: time")
    assert described[-1] == "  Times are not used, since their column is empty"


def test_a_stated_format_settles_a_mix(write):
    path = write(as_csv(["02/01/1970", "1970-01-03", "04/01/1970 12:00"]))
    times = read_interactions(path, time_format="%d/%m/%Y").time
    assert times.tolist() == [DAY, 2 * DAY, 3.5 * DAY]


def test_many_cells_that_cannot_be_read(write):
    cells = written(SECONDS, "%Y-%m-%d")
    with pytest.raises(InputError, match=r"line 302.*99 more"):
        read_interactions(write(as_csv(cells[:300] + ["week 20"] * 100)))
    with pytest.warns(UserWarning, match="Times are not used.*'week 20'"):
        data = read_interactions(write(as_csv(["week 20"] * 400)))
    assert data.time is None
    assert "time" not in data.summary.sources[0].columns


@pytest.mark.parametrize("options", [{}, {"time_column": "time"}])
def test_a_file_without_times_among_several(write, options):
    timed, plain = write(as_csv([5, 6]), "a"), write("user,item\n2,tea\n", "b")
    with pytest.warns(UserWarning, match="b' has no times"):
        data = read_interactions([plain, timed], **options)
    np.testing.assert_array_equal(data.time, [5, 6, np.nan])
    with pytest.raises(InputError, match="no single column 'hour'"):
        read_interactions([plain, timed], time_column="hour")


def test_one_file_shows_the_order_of_anothers_dates(write):
    first = write("user,item,date\na,x,02/01/1970\n", "a")
    second = write("user,item,date\nb,x,13/01/1970\n", "b")
    assert read_interactions([first, second]).time.tolist() == [DAY, 12 * DAY]


def test_a_short_year_is_not_put_in_the_future(write):
    days = ["15/01/99", "20/02/99", "21/03/99", "22/04/99"]
    assert read_interactions(write(as_csv(days))).profile.time_format == "%d/%m/%y"


@pytest.mark.parametrize(
    "mistake",
    [SECONDS[7] * 1_000, SECONDS[7] + 3 * YEAR, YEAR_9999, SECONDS[7] // 1_000, 0],
)
@pytest.mark.parametrize("form", ["numbers", "milliseconds", "frame", "graph"])
def test_a_few_far_times_cost_only_themselves(write, form, mistake):
    unit = 1_000 if form == "milliseconds" else 1
    times = SECONDS * unit
    times[[7, 90]] = mistake * unit
    if form == "graph":
        edges = np.array([range(400), [0] * 400])
        source = interaction_graph(edges, 400, 1, times.tolist())
    elif form == "frame":
        source = log(times.astype("datetime64[s]"))
    else:
        source = write(as_csv(times))
    with pytest.warns(UserWarning, match=r"far from the others.* 2 "):
        data = read_interactions(source)
    expected = np.where(np.isin(range(400), [7, 90]), np.nan, SECONDS * unit)
    np.testing.assert_array_equal(data.time, expected)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_many_times_in_another_unit_are_refused(share):
    times = SECONDS.copy()
    times[: int(400 * share)] *= 1_000
    with pytest.raises(InputError, match="another unit, such as milliseconds"):
        read_interactions(log(times))


@pytest.mark.parametrize("other", [SECONDS[:2] * 1_000, [20140513, 20140514], [1, 2]])
def test_files_in_different_units_are_refused(write, other):
    with pytest.raises(InputError, match=r"small', line 2.*another unit"):
        read_interactions([write(as_csv(other), "small"), write(as_csv(SECONDS))])


def test_days_beside_seconds_are_refused():
    with pytest.raises(InputError, match="another unit"):
        read_interactions(log(np.r_[41_700 + np.arange(300), SECONDS[:100]]))


@pytest.mark.parametrize(
    "times",
    [
        np.r_[SECONDS[:398], SECONDS[398:] + 200 * DAY],
        np.r_[SECONDS[:388], SECONDS[388:] + 4 * YEAR],
        np.r_[SECONDS[:200], SECONDS[200:] + 9 * YEAR],
        np.r_[SECONDS[:3] - 12 * YEAR, SECONDS[3:]],
        np.r_[[20141230] * 200, [20141231] * 198, [20150101] * 2],
        np.r_[np.repeat(SECONDS[0] + YEAR * np.arange(5), 50), SECONDS[0] + 5 * YEAR],
        np.arange(400) ** 4,
        np.arange(400) * 4_000_000,
    ],
    ids=[
        "a pause of months",
        "a pause of years",
        "two eras",
        "a slow start",
        "New Year in digits",
        "yearly",
        "a counter that speeds up",
        "a counter as large as dates",
    ],
)
def test_real_logs_stay_untouched(times):
    np.testing.assert_array_equal(read_interactions(log(times)).time, times)
