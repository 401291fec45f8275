"""Sessions in bulk, rules for each user, and serving from a web process."""

import json
import multiprocessing
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest

from tests.clicks import FIXED, shop
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue

LOG = shop().drop_duplicates(["user", "item"])
CATEGORIES = {f"i{n}": "" if n % 9 == 0 else f"c{n % 4}" for n in range(90)}
SESSIONS = {"a": ["i50", "i80"], "b": ["i80", "i50"], "c": ["i3"]}

assert_same = partial(pd.testing.assert_frame_equal, atol=1e-4)


@pytest.fixture(scope="module", params=["two stages", "embeddings"])
def model(request, kept_second_stage):
    options = {"trend_share": 0.2, "recency": 2.0, "num_candidates": 40, "gamma": 1.0}
    options = options if request.param == "two stages" else {"blend": 0.0}
    return Recommender(**FIXED, **options).fit(LOG, categories=CATEGORIES)


def of(lists, user):
    return lists[lists.user == user].drop(columns="user").reset_index(drop=True)


def test_a_batch_gives_the_lists_of_single_calls(model):
    batch = model.recommend(history=SESSIONS)
    assert batch.user.unique().tolist() == list(SESSIONS)
    for name, items in SESSIONS.items():
        single = model.recommend(history=items)
        assert_same(of(batch, name), single.drop(columns="user"))
    assert of(batch, "a").equals(of(batch, "b")) != model.settings.rerank


def test_a_frame_counts_by_its_times_or_else_by_its_order(model):
    expected = model.recommend(history={"a": ["i80", "i50"]})
    frame = pd.DataFrame({"user": "a", "item": ["i80", "i50"]})
    assert_same(model.recommend(history=frame), expected)
    timed = frame.assign(time=[LOG.time.max() + 1, LOG.time.max() + 2])[::-1]
    assert_same(model.recommend(history=timed), expected, atol=1e-3)
    with pytest.raises(InputError, match="same unit"):
        model.recommend(history=timed.assign(time=timed.time * 1000))


def test_a_session_never_takes_on_a_users_history(model):
    expected = model.recommend(history={"a": ["i77"], "b": ["i3"]})
    with pytest.warns(UserWarning, match=r"'u3', are also the ids.*'recent'") as caught:
        found = model.recommend(history={"u3": ["i77"], "u4": ["i3"]})
    assert len(caught) == 1
    assert_same(found.drop(columns="user"), expected.drop(columns="user"))


def test_a_known_user_brings_their_latest_items(model):
    before = model.recommend("u3", k=100)
    assert_same(model.recommend("u3", recent={"u3": []}, k=100), before)
    recent = {"u3": [before.item[0]]}
    after = model.recommend("u3", recent=recent, k=100)
    assert set(after.item) == set(before.item[1:])
    assert after.item.tolist() != before.item[1:].tolist()
    parts = model.explain("u3", after.item[0], k=None, recent=recent)
    assert before.item[0] in set(parts.item)

    frame = pd.DataFrame({"user": ["u3"], "item": recent["u3"]})
    everyone = model.recommend(recent=frame, k=100)
    assert_same(of(everyone, "u3"), of(after, "u3"))
    assert_same(of(everyone, "u4"), of(model.recommend("u4", k=100), "u4"))
    twice = model.recommend(["u3", "u4", "u3"], recent=recent, k=1)
    assert twice.item[0] == twice.item[2] == after.item[0]


@pytest.mark.parametrize("users", [None, "visitor"])
def test_the_latest_items_of_an_unknown_user_are_never_dropped(model, users):
    recent = {"visitor": ["i50", "i80"]}
    with pytest.raises(InputError, match="does not know the user 'visitor'"):
        model.recommend(users, recent=recent)
    found = model.recommend(users, recent=recent, unknown="popular")
    expected = model.recommend(history=recent, unknown="popular")
    assert_same(of(found, "visitor"), of(expected, "visitor"))


def test_an_empty_or_unknown_history_gets_what_is_popular_on_request(model):
    popular = of(model.recommend("nobody", unknown="popular"), "nobody")
    assert_same(of(model.recommend(history=[], unknown="popular"), "new"), popular)
    histories = {"x": ["what"], "a": ["i50"], "y": []}
    with pytest.warns(UserWarning, match="does not know 1 of the 2"):
        lists = model.recommend(history=histories, unknown="popular")
    assert lists.source[::20].tolist() == ["popular", "model", "popular"]
    assert_same(of(lists, "x"), popular)
    with pytest.raises(InputError, match=r"history of 'y'.*unknown='popular'"):
        model.recommend(history={"a": ["i50"], "y": []})


@pytest.mark.parametrize("as_frame", [False, True])
def test_rules_for_each_user_equal_those_of_single_calls(model, as_frame):
    users = ["u3", "u4", "stranger", "u5"]
    ask = partial(model.recommend, k=6, unknown="popular")
    top = ask(users).groupby("user").item.agg(list)
    block = {user: top[user][:2] for user in users[1:3]}
    allow = {"u3": top["u3"][3:], "u4": top["u4"][1:4]}
    rules = {"allow": allow, "block": block}
    if as_frame:
        rules = {
            name: pd.Series(rule).explode().rename_axis("user").reset_index(name="item")
            for name, rule in rules.items()
        }
    lists = ask(users, **rules)
    assert of(lists, "u4").item.tolist() == top["u4"][2:4]
    for user in users:
        single = ask(user, allow=allow.get(user), block=block.get(user))
        assert_same(of(lists, user), of(single, user))


def test_a_rule_for_everyone_beside_those_for_some(model):
    top = model.recommend("u3").item.tolist()
    lists = model.recommend("u3", block={None: top[:1], "u3": top[1:2], "u4": top[2:]})
    assert lists.item[0] == top[2]
    assert model.recommend("u3", allow={"u3": []}).empty
    with pytest.warns(UserWarning, match="1 of the 1 users.*'stranger'"):
        model.recommend("u3", block={"stranger": top})
    with pytest.raises(InputError, match="'U3', which looks like"):
        model.recommend("u3", block={"U3": top})


@pytest.mark.parametrize("k", [3, 12, 1000])
def test_a_cap_on_categories_keeps_the_first_of_each(model, k):
    full = model.recommend(["u3", "u4"], k=1000)
    category = full.item.map(CATEGORIES)
    kept = full[(full.groupby(["user", category]).cumcount() < 2) | (category == "")]
    capped = model.recommend(["u3", "u4"], k=k, max_per_category=2)
    assert capped.item.tolist() == kept.groupby("user").head(k).item.tolist()
    similar = dict.fromkeys(LOG.item, "one")
    assert len(model.recommend("u3", k, max_per_category=2, categories=similar)) == 2


GENRES = {
    f"i{n}": [f"g{g}" for g in range(7) if (n * 37 + 11) % 128 >> g & 1][:3]
    for n in range(90)
}


@pytest.mark.parametrize("cap", [1, 3])
@pytest.mark.parametrize(
    "write", [list, "|".join, "; ".join, ", ".join, str, json.dumps]
)
def test_an_item_counts_toward_each_of_its_categories(model, write, cap):
    expected, counts = [], Counter()
    for item in model.recommend("u3", k=1000).item:
        if all(counts[genre] < cap for genre in GENRES[item]):
            counts.update(GENRES[item])
            expected.append(item)
    categories = {item: write(genres) for item, genres in GENRES.items()}
    found = model.recommend(["u4", "u3"], categories=categories, max_per_category=cap)
    assert of(found, "u3").item.tolist() == expected[:20]


def test_categories_can_be_lists_in_a_table_or_rows_of_their_own(model):
    ask = partial(model.recommend, "u3", max_per_category=2)
    table = pd.Series(GENRES).rename_axis("item").reset_index(name="genre")
    for categories in table, table.explode("genre"):
        assert ask(categories=categories).equals(ask(categories=GENRES))


def test_a_comma_inside_a_name_makes_no_second_category(model):
    names = ["Home, Garden & Tools", "Home, Kitchen"]
    categories = {f"i{n}": names[n % 2] for n in range(90)}
    assert len(model.recommend("u3", categories=categories, max_per_category=1)) == 2


def test_similar_items_takes_many_items_and_the_filters(model):
    one = model.similar_items("i50", k=100)
    many = model.similar_items(["i3", "i50"], k=100, block={"i50": [one.item[0]]})
    assert many.item[many["query"] == "i50"].tolist() == one.item[1:].tolist()
    assert many.item[many["query"] == "i3"].equals(model.similar_items("i3", 100).item)
    assert model.similar_items("i50", allow=one.item[4:6]).item.tolist() == [
        *one.item[4:6]
    ]
    capped = model.similar_items("i50", max_per_category=1).item.map(CATEGORIES)
    assert sorted(capped[capped != ""]) == ["c0", "c1", "c2", "c3"]


def test_novelty_lowers_the_popularity_of_lists(model):
    degree = LOG.item.value_counts()
    assert model.recommend(novelty=0).equals(model.recommend())
    plain, novel = (model.recommend(k=5, novelty=x).item for x in (0, 2))
    assert degree[novel].mean() < 0.8 * degree[plain].mean()


@pytest.mark.parametrize(
    "arguments",
    [
        {"block": {"i3": 5.0}},
        {"allow": [("u3", "i3")]},
        {"history": [["i3"], ["i4"]]},
        {"history": {"a": {"i3": 1}}},
        {"history": pd.Series({"a": ["i3"]})},
        {"users": {"u3": 5}},
        {"users": LOG},
        {"categories": CATEGORIES},
        {"recent": ["i3"]},
        {"novelty": -1},
    ],
)
def test_any_other_shape_is_an_error_that_names_the_argument(model, arguments):
    with pytest.raises(InputError, match=f"'{next(iter(arguments))}"):
        model.recommend(**arguments)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_get_the_same_lists(model, tmp_path, set_threads):
    set_threads(2)
    model.save(tmp_path)
    loaded, users = Recommender.load(tmp_path), [f"u{n}" for n in range(24)]
    with ThreadPoolExecutor(6) as pool:
        lists = list(pool.map(loaded.recommend, users))
    assert all(map(pd.DataFrame.equals, lists, map(model.recommend, users)))

    everyone = loaded.recommend()  # Starts every pool of threads.
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(loaded.recommend(), everyone), daemon=True
    )
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_serving_imports_neither_pyg_nor_plots(kept_second_stage, tmp_path):
    Recommender(**FIXED, ease_share=0.2, repeats=True).fit(LOG).save(tmp_path)
    program = """
import sys, pandas
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue
model = Recommender.load(sys.argv[1])
model.recommend("u3", block={"u3": ["i3"]}, novelty=1), model.explain("u3", "i3")
model.recommend(history=pandas.DataFrame({"user": ["a"], "item": ["i3"]}))
model.similar_items("i3")
sys.exit(" ".join({"torch_geometric", "matplotlib"} & set(sys.modules)) or 0)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


def test_a_frame_without_users_is_told_which_columns_it_needs(model):
    with pytest.raises(InputError, match="head the column 'user'"):
        model.recommend("u3", recent=LOG[["item"]])


def test_a_long_list_that_changes_between_requests_is_read_again():
    catalogue = Catalogue(pd.Index([0]), pd.Index(range(5000, 0, -1)))
    stock = list(range(1, 3000))
    for _ in range(2):
        found = catalogue.find("item", stock)
        assert found.tolist() == [5000 - item for item in stock]
        found[:] = 0
    stock[7] = 5000
    assert catalogue.find("item", stock)[7] == 0
