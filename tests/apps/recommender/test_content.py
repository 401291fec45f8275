import numpy as np
import pandas as pd
import pytest
import torch

from tests.apps.links.dense import tf_idf, unit_rows
from tests.clicks import QUICK, by_topic, catalogue
from tests.graphs import assert_close
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.apps.recommender.content import describe_items
from torch_geometric_cagcn.data import read_items

pytestmark = pytest.mark.usefixtures("kept_second_stage")
COLD = [f"i{item}" for item in range(120, 130)]


def topics(ids):
    return set(pd.Series(ids).str[1:].astype(int) % 5)


@pytest.fixture(scope="module", params=["default", "ease"])
def model(request, kept_second_stage):
    settings = QUICK if request.param == "default" else {}
    return Recommender(request.param, **settings).fit(by_topic(), items=catalogue())


def test_a_cold_item_is_listed_allowed_asked_about_and_named(model):
    assert {"i121", "i126"} <= set(model.recommend("u1", 18).item)
    allowed = model.recommend("u2", 2, allow=COLD)
    assert set(allowed.title) == {"garden hose no122", "garden hose no127"}
    similar = model.similar_items("i123", 10)
    assert topics(similar.item) == {3} and similar.score.max() <= 1 + 1e-6
    assert topics(model.recommend(history=["i124"], k=10).item) == {4}
    assert len(model.similar_items(k=2)) == 2 * 130
    assert len(model.recommend("u1", 5, max_per_category=1)) == 1  # All are in "all".


def test_an_update_adds_and_changes_items(model, tmp_path):
    model.save(tmp_path)
    loaded = Recommender.load(tmp_path)
    assert loaded.recommend().equals(model.recommend())
    assert loaded.update(items=catalogue()).recommend().equals(model.recommend())
    changes = catalogue(131).tail(2).assign(title="wool socks", category="c1|all")
    loaded.update(items=changes.drop(columns="price"))
    assert set(loaded.recommend("u1", 4, allow=[*COLD, "i130"]).item) == {
        *("i121", "i126", "i129", "i130")
    }
    day = pd.DataFrame({"user": "new", "item": ["i130", "nameless"], "time": 1600})
    assert topics(loaded.update(day).recommend("new", 5).item.drop_duplicates()) <= {
        1,
        4,
    }
    assert len(loaded.update(refit=True).similar_items("i125", 3)) == 3


def test_cold_items_are_scored_apart():
    test = pd.DataFrame({"user": ["u0", "u1", "u2"], "item": ["i120", "i121", "i0"]})
    metrics = Recommender("ease").fit(by_topic(), test=test, items=catalogue()).metrics
    assert (metrics["cold_items"]["users"], metrics["warm_items"]["users"]) == (2, 1)
    assert metrics["cold_items"]["recall@20"] == 1
    assert metrics["cold_items"]["popularity"]["recall@20"] == 0


def test_nearest_items_are_by_the_cosine_of_tf_idf():
    rng = np.random.default_rng(0)
    has_word, kind = rng.random((40, 12)) < 0.4, rng.integers(4, size=40)
    text = [" ".join(f"Wörd{n}" for n in np.flatnonzero(row)) for row in has_word]
    table = read_items(pd.DataFrame({"item": range(40), "about": text, "kind": kind}))
    both = unit_rows(np.hstack([tf_idf(1.0 * has_word), np.eye(4)[kind]]))
    found = describe_items(table, {"about": "text", "kind": "label"}).similar.matmul(
        torch.eye(40)
    )
    assert_close(found, both @ both.T * (1 - np.eye(40)))


@pytest.mark.parametrize("kind", ["vectors", "chinese", "numbers"])
def test_other_kinds_of_content(kind):
    topic, rng = np.arange(130) % 5, np.random.default_rng(0)
    columns = {
        "vectors": dict(enumerate(np.eye(5)[:, topic] + rng.random((5, 130)) / 9)),
        "chinese": {
            "about": [
                "绿茶袜子水管唱片拼图"[2 * t : 2 * t + 2] + chr(0x5000 + n)
                for n, t in enumerate(topic)
            ]
        },
        "numbers": {"year": 1900 + 20 * topic + np.arange(130) / 20},
    }
    items = pd.DataFrame(columns[kind], catalogue().item)
    model = Recommender("ease").fit(by_topic(), items=items)
    assert topics(model.similar_items("i122", 3).item) == {2}


def test_bad_catalogues_name_the_cure():
    fit = Recommender("ease").fit
    with pytest.raises(InputError, match="none of the log's items"):
        fit(by_topic(), items=catalogue().assign(item=range(130)))
    with pytest.raises(InputError, match="No two items"):
        fit(by_topic(), items=catalogue()[["item"]].assign(url=lambda t: t.item))
    with pytest.raises(InputError, match="needs 'items'"):
        Recommender("ease", content_share=0.3).fit(by_topic())
    model = fit(by_topic())
    with pytest.raises(InputError, match="'refit'"):
        model.update(items=catalogue())
    assert topics(
        model.update(items=catalogue(), refit=True).similar_items("i121").item
    ) == {1}


@pytest.mark.parametrize("others", [["title", "price"], []])
def test_total_sales_do_not_leak_the_test_rows(others):
    rows, items = by_topic(), catalogue()[["item", *others]]
    sold = items.assign(sold=items.item.map(3 * rows.item.value_counts()).fillna(0))
    with pytest.warns(UserWarning, match=r"\['sold'\].*popularity"):
        model = Recommender("ease").fit(rows, items=sold, test_size=0.2)
    plain = Recommender("ease").fit(
        rows, items=items if others else None, test_size=0.2
    )
    assert model.metrics["recall@20"] == plain.metrics["recall@20"]
    assert model.profile.item_columns["sold"] == "ignore"
    stated = Recommender("ease").fit(rows, items=sold, item_columns={"sold": "number"})
    assert stated.profile.item_columns["sold"] == "number"
