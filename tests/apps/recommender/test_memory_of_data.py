"""A saved model knows how its files were read, what it has seen, and its catalogue."""

import math

import numpy as np
import pandas as pd
import pytest

from tests.clicks import shop
from torch_geometric_cagcn import InputError, Recommender

pytestmark = pytest.mark.filterwarnings("ignore:.*'repeats'")
LOG = shop().drop_duplicates(["user", "item"]).reset_index(drop=True)
LOG["stars"] = np.random.default_rng(0).integers(1, 6, len(LOG))
OLD, NEW = LOG[:-200], LOG[-200:]
LIKED = NEW[NEW.stars >= 3]


def paths(**options):
    return Recommender("paths", tune=(), **options)


def export(rows, path):
    """With nothing that a reader could work out by itself."""
    columns = {"Wann": pd.to_datetime(rows.time, unit="s").dt.strftime("%d/%m/%y %X")}
    columns |= {"Wie": rows.stars, "Was": rows.item, "Wer": "ü" + rows.user}
    pd.DataFrame(columns).to_csv(path, index=False, encoding="cp850")
    return path


@pytest.fixture
def model(tmp_path):
    paths().fit(OLD, min_rating=3).save(tmp_path / "model")
    return Recommender.load(tmp_path / "model")


@pytest.mark.filterwarnings("ignore:.*also the ids")
def test_later_files_are_read_as_the_first_was(tmp_path):
    reading = {"user_column": "Wer", "item_column": "Was", "rating_column": "Wie"}
    reading |= {"time_column": "Wann", "time_format": "%d/%m/%y %H:%M:%S"}
    reading |= {"encoding": "cp850", "min_rating": 3}
    first = export(OLD, tmp_path / "first.csv")
    paths(recency=2.0).fit(first, **reading).save(tmp_path / "model")
    found = Recommender.load(tmp_path / "model")
    expected = paths(recency=2.0).fit(OLD.assign(user="ü" + OLD.user), min_rating=3)

    day, clean = export(NEW, tmp_path / "day.csv"), NEW.assign(user="ü" + NEW.user)
    assert found.evaluate(day) == expected.evaluate(clean, min_rating=3)
    for name in "history", "recent":
        lists = found.recommend(**{name: day}, unknown="popular")
        assert lists.equals(expected.recommend(**{name: clean}, unknown="popular"))
    assert found.update(day).last_update.added == len(LIKED)
    assert found.recommend().equals(expected.update(clean).recommend())


def test_a_flag_overrides_the_kept_filter_for_one_call(model):
    model.update(NEW[:100], min_rating=-math.inf)
    assert model.last_update.added == 100
    assert model.update(NEW[100:]).last_update.added == (NEW.stars[100:] >= 3).sum()


def test_the_filter_applies_to_tests_and_sessions_but_not_to_rules(model):
    assert model.evaluate(NEW) == model.evaluate(LIKED)
    liked = model.recommend(history=["i50"])
    session = pd.DataFrame({"user": "s", "item": ["i50", liked.item[0]]})
    found = model.recommend(history=session.assign(stars=[5, 1]), k=19)
    assert found.item.tolist() == liked.item[1:].tolist()
    with pytest.raises(InputError, match=r"history of 's'.*passes its filters"):
        model.recommend(history=session.assign(stars=1))
    block = model.recommend("u3", k=2)[["user", "item"]].assign(stars=1)
    assert model.recommend("u3", block=block).merge(block).empty


@pytest.mark.filterwarnings("error:.*has no ratings")
def test_a_day_without_the_filters_column_warns_and_a_session_does_not(model):
    clicks = NEW[:5].drop(columns="stars")
    assert len(model.recommend(history=clicks.assign(user="visit"))) == 20
    with pytest.warns(UserWarning, match="has no ratings"):
        assert model.update(clicks).last_update.added == 5


def test_a_pair_that_the_filter_left_out_is_still_seen(model):
    assert model.recommend(k=90).merge(OLD, on=["user", "item"]).empty
    shown = model.recommend(k=90, exclude_seen=False).merge(OLD, on=["user", "item"])
    assert (shown.stars < 3).any()
    with pytest.warns(UserWarning, match="Nothing is added"):
        model.update(NEW[NEW.stars < 3])
    assert model.update(LIKED).recommend(k=90).merge(LOG, on=["user", "item"]).empty


def test_it_is_seen_even_before_the_model_knows_the_user_or_the_item(model, tmp_path):
    def day(*rows):
        return pd.DataFrame(rows, columns=["user", "item", "stars"]).assign(
            time=LOG.time.max()
        )

    top = model.recommend("critic", k=1, unknown="popular").item[0]
    model.update(day(("critic", top, 1), ("u3", "novel", 2), ("u4", "i0", 5)))
    model.save(tmp_path)
    model = Recommender.load(tmp_path)
    assert top not in set(model.recommend("critic", unknown="popular").item)
    model.update(day(("critic", "novel", 5)))
    assert top not in set(model.recommend("critic", k=99).item)
    assert "novel" not in set(model.recommend("u3", k=99).item)
    assert "novel" in set(model.recommend("u4", k=99).item)


def test_a_test_file_scores_the_lists_that_are_served(model):
    lists = model.recommend(LIKED.user.unique(), unknown="popular")
    hits = lists.merge(LIKED, on=["user", "item"]).groupby("user").size()
    recall = (hits / LIKED.groupby("user").size()).fillna(0).mean()
    assert model.evaluate(NEW)["recall@20"] == pytest.approx(recall)
    metrics = paths().fit(OLD, test=NEW, min_rating=3).metrics
    assert metrics["recall@20"] == pytest.approx(recall)


def test_a_new_item_has_the_title_and_category_that_the_fit_was_given(tmp_path):
    items = [*LOG.item.unique(), "novel", "later"]
    titles, categories = (
        {item: item.upper() for item in items},
        dict.fromkeys(items, "a"),
    )
    paths().fit(OLD, titles=titles, categories=categories).save(tmp_path)
    for item in "novel", "later":
        Recommender.load(tmp_path).update(NEW[:5].assign(item=item)).save(tmp_path)
    model = Recommender.load(tmp_path)
    lists = model.recommend(history=["i3"], k=99)
    assert {"NOVEL", "LATER"} <= set(lists.title)
    assert len(model.recommend(history=["i3"], max_per_category=1)) == 1
    with pytest.warns(UserWarning, match="kept for new items"):
        model.update(None, titles={"last": "LAST"})
    model.update(NEW[:5].assign(item="last"))
    assert "LAST" in set(model.recommend(history=["i3"], k=99).title)
