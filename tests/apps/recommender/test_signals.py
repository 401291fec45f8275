import numpy as np
import pandas as pd
import pytest
import torch

from tests.clicks import QUICK, by_topic, catalogue, films, funnel, shop
from tests.graphs import assert_close
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.apps.recommender.scorers.dislikes import DislikeScorer
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.order import transitions
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.log import Log

pytestmark = pytest.mark.usefixtures("kept_second_stage")


def tastes(lists):
    """For each entry: 0 for the user's best genre, and 1 for their worst."""
    return (lists.item.str[1:].astype(int) // 20 - lists.user.str[1:].astype(int)) % 3


@pytest.fixture(scope="module")
def rated(kept_second_stage):
    return Recommender(**QUICK).fit(films(), split="random", test_size=0.2)


@pytest.fixture(scope="module")
def bought(kept_second_stage):
    options = {"split": "last", "test_size": 0.2, "target_events": "purchase"}
    return Recommender(k=1, **QUICK).fit(funnel(), **options)


def test_low_ratings_are_seen_and_count_against_their_like(rated):
    lists = rated.recommend(k=10)
    assert "above 2.5 is a like" in rated.understanding
    assert lists.merge(films()).empty
    assert (tastes(lists) == 1).mean() < 0.03
    similar = Recommender("ease").fit(films(), ratings="ignore")
    assert similar.understanding == ""
    assert (tastes(similar.recommend(k=10)) == 1).mean() > 0.2
    everything = rated.recommend(k=60, exclude_seen=False).merge(films())
    assert set(everything.rating) == {3, 5}


def test_only_likes_are_targets(rated):
    test = pd.DataFrame({"user": "u0", "item": rated.recommend("u0", 50).item})
    test["rating"] = [5] + [1] * (len(test) - 1)
    assert rated.evaluate(test, k=1)["recall@1"] == 1
    assert "recall@20" not in rated.evaluate(test[1:])


def test_updates_and_requests_take_a_like_back():
    model = Recommender("ease").fit(films().drop(columns="time"))
    item = films().query("user == 'u0' and rating == 5").item.iloc[0]
    day = pd.DataFrame({"user": ["u0", "grump"], "item": item, "rating": 1})
    asked = model.recommend("u0", 60, recent=day[:1], exclude_seen=False)
    assert item in set(model.recommend("u0", 60, exclude_seen=False).item)
    assert model.update(day).last_update.added == 2
    assert model.update(day).last_update.added == 0
    lists = model.recommend(["u0", "grump"], 60, exclude_seen=False)
    assert item not in {*lists.item, *asked.item}
    assert (lists.user == "grump").sum() == 59


def test_a_model_without_ratings_says_that_it_cannot_use_them():
    model = Recommender("ease").fit(films().drop(columns="rating"))
    with pytest.warns(UserWarning, match="trained without ratings"):
        model.update(films()[:50])


def test_a_count_is_a_strength():
    plays = by_topic().drop(columns="time").assign(plays=np.arange(1600) % 3 + 1)
    model = Recommender("ease", strength=1.0).fit(plays)
    for counts, topic in ([90, 1], 0), ([1, 90], 1):
        history = pd.DataFrame({"user": "new", "item": ["i0", "i1"], "plays": counts})
        assert int(model.recommend(history=history, k=1).item[0][1:]) % 5 == topic


def test_the_dislike_score_follows_its_formula(device):
    log = Log.from_rows(read_interactions(films(num_users=40)), None, False, False)
    seen = np.zeros(log.size)
    seen[tuple(log.edge_index)] = 1
    liked = seen.copy()
    liked[tuple(log.edge_index[:, log.is_disliked])] = 0
    unit = seen / np.sqrt(seen.sum(0))
    near = unit.T @ unit * (1 - np.eye(60))
    rate = (liked.sum(0) + 5 * liked.sum() / seen.sum()) / (seen.sum(0) + 5)
    expected = (liked @ near + rate / 2) / (seen @ near + 0.5)

    scorer, rows = DislikeScorer.fit(Graph(log, device), None, {}), torch.arange(40)
    users = Users(log, rows.to(device), (rows >= 0).to(device))
    assert_close(scorer.scores(users, torch.empty(40, 60).to(device)), expected)
    assert_close(
        scorer.scores_at(users, torch.arange(60).repeat(40, 1).to(device)), expected
    )


def test_the_cart_is_predicted_and_only_purchases_are_hidden(bought):
    scores = bought.metrics["known_users"]
    assert scores["users"] == 200 and scores["recall@1"] > 0.9
    assert "purchase to predict, view/cart to learn from" in bought.understanding
    listed = bought.recommend("u0", 90).merge(funnel())
    assert len(listed) == 16 and set(listed.event) == {"view"}
    first, second = bought.recommend("u0", 90).item[-2:]
    visit = {"user": "u0", "item": [first, second], "event": ["cart", "view"]}
    assert bought.recommend("u0", 1, recent=pd.DataFrame(visit)).item[0] == first
    assert first not in set(bought.recommend(history=[first], k=90).item)


def test_later_events_keep_their_kinds(bought, tmp_path):
    bought.save(tmp_path)
    model = Recommender.load(tmp_path)
    assert model.recommend().equals(bought.recommend())
    day = funnel().query("user == 'u0' and event == 'purchase'")[:1]
    model.update(day.assign(event="refund", time=28_000))
    assert "refund as no like" in model.understanding
    assert model.recommend("u0", 90, exclude_seen=False).merge(day).empty
    with pytest.warns(UserWarning, match="count as 'view'"):
        model.update(day.assign(time=28_001).drop(columns="event"))
    assert model.update(refit=True).metrics["known_users"]["recall@1"] > 0.9


@pytest.mark.parametrize("backward", [False, True])
def test_followers_are_the_decayed_counts(device, backward):
    rows = shop(num_rows=1200).drop_duplicates("time")
    data, counts = read_interactions(rows), np.zeros((90, 90))
    for _, own in rows.groupby("user"):
        items = data.item_ids.get_indexer(own.item)
        for step in range(1, 7):
            np.add.at(counts, (items[:-step], items[step:]), 0.7 ** (step - 1))
    size = data.num_items
    counts = (counts.T if backward else counts)[:size, :size] * (1 - np.eye(size))
    table = transitions(Graph(Log.from_rows(data, None, True, False), device), backward)
    found = table.matmul(torch.eye(size).to(device))
    assert_close(found, counts / np.sqrt(np.bincount(data.edge_index[1]))[:, None])


def test_a_session_gets_what_follows_its_last_item():
    rows = [(user, (user + step) % 70) for user in range(210) for step in range(6)]
    rows = pd.DataFrame(rows, columns=["user", "item"])
    model = Recommender(k=1, **QUICK).fit(rows, split="last", test_size=0.2)
    assert model.metrics["recall@1"] > 0.9
    sessions = {"a": [50, 20], "b": [20, 50]}
    assert model.recommend(history=sessions, k=1).item.tolist() == [21, 51]
    with pytest.raises(InputError, match="needs times"):
        Recommender(order_share=0.5).fit(rows)


@pytest.mark.parametrize("bound", [0, 30])
def test_all_signals_together_on_each_path(device, bound, tmp_path):
    rows = films(num_users=80)
    rows["event"] = np.where(rows.time % 3 > 0, "watch", "preview")
    options = {"device": device, "num_neighbors": bound, "ease_share": 0.0}
    model = Recommender(**QUICK | options | {"num_folds": 0}).fit(
        rows, split="last", items=catalogue(70), target_events="watch"
    )
    model.save(tmp_path)
    lists = model.recommend(["u0", "u1"], 70)
    assert (
        Recommender.load(tmp_path, device=device)
        .recommend(["u0", "u1"], 70)
        .equals(lists)
    )
    hidden = rows.query("user == 'u0' and (event == 'watch' or rating <= 2)")
    assert set(lists.item[lists.user == "u0"]) == set(catalogue(70).item) - set(
        hidden.item
    )
    assert len(model.explain("u0", "i65", None)) == len(
        rows.query("user == 'u0' and rating > 2")
    )


@pytest.mark.filterwarnings("ignore:The new rows have no times")
def test_a_rating_can_change_back_but_not_its_scale():
    model = Recommender("ease").fit(films())
    row = films().query("rating == 5")[:1].drop(columns="time")
    for rating in 1, 5, 1:
        lists = model.update(row.assign(rating=rating)).recommend(
            k=60, exclude_seen=False
        )
        assert len(lists.merge(row)) == (rating == 5)
    with pytest.raises(InputError, match="ratings of up to 100"):
        model.update(films().assign(rating=lambda rows: 20 * rows.rating))
