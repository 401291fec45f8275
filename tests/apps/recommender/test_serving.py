from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

from tests import oracle
from tests.clicks import FIXED, clicks
from tests.graphs import assert_close
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.config.presets import make_settings
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.log import Log

KINDS = {
    "blend": {"gamma": 1.0, "blend": 0.4, "path_popularity": 0.2},
    "embeddings": {"blend": 0.0, "popularity": None, "gamma": 0.5, "num_layers": 3},
    "long walks": {"blend": 0.0, "fusion": "replace", "metric": "sc", "L": 2},
    "paths": {"blend": 1.0},
    "sharpened": {"blend": 0.6, "path_sharpen": 0.8, "path_popularity": 0.3},
}
LOG = clicks().drop(columns="time")
HISTORY = LOG.item[LOG.user == "u3"].tolist()


@cache
def fitted(kind="blend"):
    return Recommender(**FIXED | KINDS[kind]).fit(LOG)


def test_scores_equal_the_oracle(device):
    options = {"popularity": 0.3, "path_activity": 0.2, "path_sharpen": 0.7}
    settings = make_settings(**FIXED | KINDS["blend"] | options, num_layers=2)
    log, table = read_interactions(LOG), torch.randn(200, 8)
    users, items = log.num_users, log.num_items
    table = table[: users + items]
    fitted_on = Graph(Log.from_rows(log, None, False, False), torch.device(device))
    model = Model.fit(fitted_on, settings, {"embeddings": {"table": table.to(device)}})

    a = oracle.bipartite_adjacency(torch.tensor(log.edge_index), users, items)
    weight, degree = oracle.fused(a, oracle.cir(a)), a.sum(0)[users:]
    z = oracle.embeddings(weight, table.numpy(), 2)
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    expected = 0
    for share, part in (
        (0.6, z[:users] @ z[users:].T * degree**0.3),
        (0.4, oracle.path_scores(a, weight, users, 0.2, 0.7) * degree**0.2),
    ):
        unseen = np.where(a[:users, users:] > 0, -np.inf, part)
        scale = np.abs(np.sort(unseen)[:, -20:]).mean(1, keepdims=True)
        expected = expected + share * part / scale
    everyone = model.users(torch.arange(users))
    found, scores = model.recommend(everyone, items, Rules(exclude_seen=False))
    assert_close(
        torch.empty_like(scores).scatter_(1, found, scores), expected, atol=1e-5
    )


@pytest.mark.parametrize("kind", KINDS)
def test_lists(kind):
    lists = fitted(kind).recommend(k=5)
    assert list(lists) == ["user", "item", "rank", "score"]
    assert set(lists.user) == set(LOG.user)
    assert lists.merge(LOG, on=["user", "item"]).empty
    assert (lists.groupby("user").score.diff().dropna() <= 0).all()
    one = fitted(kind).recommend("u3", k=5)
    assert one["rank"].tolist() == [1, 2, 3, 4, 5]
    assert_close(one.score.tolist(), lists.score[lists.user == "u3"].tolist())


def test_allow_block_and_seen_items():
    model = fitted()
    full = model.recommend("u3", k=10**9)
    assert len(full) == LOG.item.nunique() - len(HISTORY)
    assert len(model.recommend("u3", 10**9, exclude_seen=False)) == LOG.item.nunique()
    allow = [*full.item[[9, 4, 2]], HISTORY[0]]
    with pytest.warns(UserWarning, match="does not know 1 of the 2 items in 'block'"):
        chosen = model.recommend("u3", allow=allow, block=[full.item[4], "nothing"])
    assert chosen.item.tolist() == full.item[[2, 9]].tolist()
    assert chosen.score.tolist() == full.score[[2, 9]].tolist()
    assert model.recommend(allow=[]).empty
    assert model.recommend([]).empty


def test_unknown_users():
    with pytest.raises(ValueError, match=r"does not know the user 'x'.*popular"):
        fitted().recommend(["u3", "x"])
    lists = fitted().recommend(["x", "u3"], k=2, unknown="popular")
    assert lists.user.tolist() == ["x", "x", "u3", "u3"]
    assert lists.source.tolist() == ["popular"] * 2 + ["model"] * 2
    assert lists.score[:2].tolist() == LOG.item.value_counts()[:2].tolist()
    assert lists.item[2:].tolist() == fitted().recommend("u3", k=2).item.tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_users_score_is_the_sum_of_its_explanation(kind):
    best = fitted(kind).recommend(history=HISTORY[:6], k=3)
    assert not set(best.item) & set(HISTORY[:6])
    parts = fitted(kind).explain(item=best.item[2], history=HISTORY[:6], k=None)
    assert set(parts.item) == set(HISTORY[:6])
    assert parts.contribution.is_monotonic_decreasing
    assert_close(parts.contribution.sum(), best.score[2], atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_user_is_a_known_user_without_their_own_row(kind):
    item = fitted(kind).recommend("u3", k=1).item[0]
    known = fitted(kind).explain("u3", item, k=None).set_index("item").contribution
    new = fitted(kind).explain(item=item, history=HISTORY, k=None).set_index("item")
    new = new.contribution[known.index]
    if 0 < KINDS[kind]["blend"] < 1:  # The row changes each part's own scale.
        assert known.corr(new) > 0.95
    else:
        scale = known.sum() / new.sum() if kind == "long walks" else 1
        assert_close(known.tolist(), (new * scale).tolist(), rtol=1e-4)


def test_what_explain_leaves_out_is_the_users_own_row():
    log = read_interactions(LOG)
    table = torch.randn(log.num_users + log.num_items, 8)
    settings = make_settings(**FIXED | KINDS["embeddings"])
    weights = {"embeddings": {"table": table}}
    model = Model.fit(Graph(Log.from_rows(log, None, False, False)), settings, weights)
    users, items = model.blend.embeddings.user_table, model.blend.embeddings.item_table
    explained = model.contributions(model.users(torch.tensor([3])), 7).sum()
    assert_close(explained + table[3] @ items[7] / 4, users[3] @ items[7])


def test_new_user_errors():
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="no item"):
        fitted().recommend(history=["nothing"])
    with pytest.raises(ValueError, match="either"):
        fitted().recommend("u3", history=HISTORY)
    with pytest.raises(ValueError, match="Matrix factorisation"):
        Recommender("mf", **FIXED).fit(LOG).recommend(history=HISTORY)


def test_exported_embeddings_give_the_scores():
    users, items = fitted("embeddings").embeddings()
    lists = fitted("embeddings").recommend("u3", k=4)
    assert_close(
        (items.loc[lists.item] @ users.loc["u3"]).tolist(), lists.score.tolist()
    )
    with pytest.warns(UserWarning, match="only their part"):
        fitted("blend").embeddings()
    with pytest.raises(ValueError, match="no embeddings"):
        fitted("paths").embeddings()


def test_similar_items():
    items = fitted("embeddings").embeddings()[1]
    items = items.div(np.linalg.norm(items, axis=1), axis=0)
    expected = (items @ items.loc["i5"]).drop("i5").nlargest(3)
    found = fitted("embeddings").similar_items("i5", k=3)
    assert found.item.tolist() == expected.index.tolist()
    assert_close(found.score.tolist(), expected.tolist())
    nearest = fitted("paths").similar_items("i5", k=3).item
    assert nearest.equals(fitted("paths").recommend(history=["i5"], k=3).item)


def test_evaluate_counts_unknown_items_and_users():
    top = fitted().recommend("u3", k=2).item
    popular = LOG.item.value_counts().index[0]
    test = pd.DataFrame(
        {"user": ["u3", "u3", "x"], "item": [top[1], "unknown", popular]}
    )
    scores = fitted().evaluate(test, k=[1, 2])
    assert (scores["recall@1"], scores["recall@2"]) == (0.5, 0.75)
    with pytest.raises(ValueError, match="in the training data too"):
        fitted().evaluate(LOG)


def test_titles_and_integer_ids():
    log = LOG.assign(
        user=LOG.user.str[1:].astype(int), item=LOG.item.str[1:].astype(int)
    )
    model = Recommender("paths", tune=()).fit(
        log, titles={n: f"Film {n}" for n in range(120)}
    )
    lists = model.recommend(["3", 4], k=2)
    assert lists.user.tolist() == [3, 3, 4, 4]
    assert lists.title.tolist() == [f"Film {item}" for item in lists.item]
    with pytest.raises(ValueError, match="none of the log's items"):
        Recommender().fit(log, titles={"x": "y"})
