"""An update checks its rows, and loses none in silence."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.clicks import shop
from torch_geometric_cagcn import InputError, Recommender

pytestmark = pytest.mark.filterwarnings("ignore:.*'repeats'")
DAY = 86_400
LOG = shop()
OLD, NEW = LOG[:2900], LOG[2900:]
CLOCKS = {
    "seconds": lambda time: time,
    "milliseconds": lambda time: time * 1000,
    "dates": lambda time: pd.to_datetime(time, unit="s").astype(str),
    "hours": lambda time: (time - LOG.time.min()) / 3600,
}
SLIPS = {
    "milliseconds": lambda time: time * 1000,
    "years ahead": lambda time: time + 1100 * DAY,
    "a year ahead": lambda time: time + 366 * DAY,
    "as a date": lambda time: time * 0 + 20201220,
    "zero": lambda time: time * 0,
}


def fitted(rows=OLD, **reading):
    options = {"trend_share": 0.3, "half_life": 1 / 16, "recency": 4.0}
    return Recommender("paths", tune=(), **options).fit(rows, **reading)


def with_slips(slip, count):
    """The rows with a slip come from users whom nothing else mentions."""
    wrong = NEW[:count].assign(time=slip(NEW.time[:count]), user="slip")
    return pd.concat([wrong, NEW[count:]])


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("slip", SLIPS)
def test_a_few_mistaken_times_are_set_aside_also_on_a_rerun(slip, count):
    model, expected = fitted(), fitted().update(NEW[count:]).recommend()
    for _ in range(2):
        with pytest.warns(UserWarning, match=f"Set aside {count} of the 100 rows"):
            model.update(with_slips(SLIPS[slip], count))
        assert model.last_update.mistimed == count
        assert model.recommend().equals(expected) and "slip" not in model.user_ids


@pytest.mark.parametrize("days", [40, 2000])
@pytest.mark.parametrize("clock", CLOCKS)
def test_one_row_ahead_is_set_aside_on_any_clock(clock, days):
    old, new = (
        rows.assign(time=CLOCKS[clock](rows.time))
        for rows in (OLD, with_slips(lambda time: time + days * DAY, 1))
    )
    with pytest.warns(UserWarning, match="Set aside 1 of"):
        lists = fitted(old).update(new).recommend()
    assert lists.equals(fitted(old).update(new[1:]).recommend())


@pytest.mark.parametrize("count", [30, 100])
@pytest.mark.parametrize("slip", SLIPS)
def test_many_mistaken_times_are_refused(slip, count):
    model = fitted()
    with pytest.raises(InputError, match=f"{count} of the 100 new times"):
        model.update(with_slips(SLIPS[slip], count))
    assert model.recommend().equals(fitted().recommend())


@pytest.mark.filterwarnings("error:Set aside")
@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("earlier", [0, 50, 2900])
def test_a_real_pause_of_months_works_also_in_an_export_of_everything(clock, earlier):
    resumed = NEW.assign(time=NEW.time + 300 * DAY)
    old, new = (
        rows.assign(time=CLOCKS[clock](rows.time))
        for rows in (OLD, pd.concat([OLD.tail(earlier), resumed]))
    )
    assert fitted(old).update(new).last_update.added == len(NEW)


def test_older_rows_can_be_filled_in():
    earlier = NEW.assign(time=NEW.time - 3000 * DAY)
    assert fitted().update(earlier).last_update.added == len(NEW)


def test_foreign_ids_and_swapped_columns_are_refused_unless_the_check_is_off():
    foreign = NEW.assign(user="x" + NEW.user, item="x" + NEW.item)
    swapped = NEW.assign(user=NEW.item, item=NEW.user)
    late = NEW.assign(time=NEW.time + 2000 * DAY)
    for rows, cause in (foreign, "no user"), (swapped, "its users"), (late, "lie far"):
        model = fitted()
        with pytest.raises(InputError, match=f"{cause}.*check=False"):
            model.update(rows)
        assert model.update(rows, check=False).last_update.added == len(NEW)


@pytest.mark.parametrize("damage", ["0{}".format, "{} ".format, "U{}".format])
def test_an_id_that_looks_damaged_earns_a_warning(damage):
    prefix = "u" if damage(3) == "U3" else ""
    model = fitted(OLD.assign(user=prefix + OLD.user.str[1:]))
    with pytest.warns(UserWarning, match=f"looks like '{prefix}3'"):
        model.update(NEW[:1].assign(user=damage(3)))


def test_no_row_is_lost_to_a_core_of_one_day():
    day = NEW.assign(user=[f"new{n}" for n in range(len(NEW))])
    with pytest.warns(UserWarning, match="All rows are read"):
        model = fitted(k_core=3).update(day, k_core=3)
    assert set(day.user) <= set(model.user_ids)


rows = st.tuples(
    st.integers(0, 11), st.integers(0, 14), st.integers(1, 5), st.integers(0, 3)
)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.lists(rows, max_size=25), st.booleans()), max_size=4),
    st.booleans(),
)
def test_after_any_updates_the_model_holds_all_rows_but_those_reported(
    tmp_path_factory, days, is_timed
):
    def frame(rows, day):
        table = pd.DataFrame(rows, columns=["user", "item", "rating", "hour"])
        table["time"] = 1_700_000_000 + day * DAY + table.pop("hour") * 3600
        return table

    def as_given(table):
        return table if is_timed else table.drop(columns="time")

    first = frame([(u, (u + n) % 9, 3 + n, n) for u in range(8) for n in range(3)], 0)
    path, tables = tmp_path_factory.mktemp("model"), [first]
    with warnings.catch_warnings(action="ignore"):
        model = Recommender("paths", tune=(), num_val=0)
        model.fit(as_given(first), min_rating=4).save(path)
        for number, (rows, has_slip) in enumerate(days, start=1):
            day = frame(rows, number)
            used = int((day.rating >= 4).sum())
            slips = int(has_slip and is_timed and used > 1)
            slip = frame([(99, 99, 5, 0)] * slips, 5000)
            model = Recommender.load(path).update(as_given(pd.concat([day, slip])))
            model.save(path)
            tables.append(day)
            counts = model.last_update
            assert (counts.added + counts.already_held, counts.mistimed) == (
                used,
                slips,
            )

    model, everything = Recommender.load(path), pd.concat(tables)
    liked = everything[everything.rating >= 4]
    assert set(map(int, model.user_ids)) == set(liked.user)
    assert set(map(int, model.item_ids)) == set(liked.item)
    offered = model.recommend(k=99).astype({"user": int, "item": int})
    for user, own in liked.groupby("user"):
        learned = model.explain(user, model.item_ids[0], k=None).item
        assert set(map(int, learned)) == set(own.item)
        unseen = np.setdiff1d(liked.item, everything.item[everything.user == user])
        assert set(offered.item[offered.user == user]) == set(unseen)
