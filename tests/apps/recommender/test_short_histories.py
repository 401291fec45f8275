"""Sessions, baskets and guests' orders."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from tests.clicks import QUICK
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.apps.cli.app import cagcn
from torch_geometric_cagcn.apps.recommender.fit.sessions import cut_sessions
from torch_geometric_cagcn.apps.recommender.scorers import baskets
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.job_splits import make_splits

pytestmark = pytest.mark.usefixtures("kept_second_stage")
BASKETS = QUICK | {"basket_share": 0.9}


def walks(num_users=200):
    """Synthetic visits of four items in a row, around a ring of 70."""
    rng, rows = np.random.default_rng(0), []
    for visit in range(5 * num_users):
        start = rng.integers(70)
        rows += [
            (visit % num_users, (start + step) % 70, 10 * visit + step)
            for step in range(4)
        ]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def orders():
    """Synthetic orders of an item and its partner, which is 30 further on."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{order % 100}", f"i{first + step}", f"o{order}", 1000 + order)
        for order, first in enumerate(rng.integers(30, size=800))
        for step in (0, 30)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "order_id", "time"])


def guests(time, items=("i0", "i7")):
    rows = [(None, item, f"g{n}", time) for n in range(200) for item in items]
    return pd.DataFrame(rows, columns=["user", "item", "order_id", "time"])


def best_for(model, item):
    return model.recommend(history=[item], k=1).item.item()


def test_a_cut_session_is_followed_by_its_target():
    fold = make_splits(read_interactions(walks()))[0].val
    sessions = cut_sessions(fold, 100, seed=0)
    assert sessions.past.size == (100, fold.past.size[1])
    future = fold.future.liked
    user, item = future.edge_index[:, future.first_time.argsort()].tolist()
    steps = set(zip(user, item, user[1:], item[1:], strict=False))
    follows = {(a, b) for first, a, second, b in steps if first == second}
    owner, item = sessions.past.edge_index[:, sessions.past.first_time.argsort()]
    last = dict(zip(owner.tolist(), item.tolist(), strict=True))
    targets = sessions.future.edge_index.T.tolist()
    assert len(targets) == 100
    assert all((last[owner], item) in follows for owner, item in targets)


def test_the_ranker_for_sessions_is_saved_and_outlives_an_update(tmp_path):
    model = Recommender(**QUICK).fit(walks())
    sessions = {f"s{item}": [(item + 30) % 70, item] for item in range(70)}
    lists = model.recommend(history=sessions, k=1)
    assert (lists.item == (np.arange(70) + 1) % 70).mean() > 0.9
    model.save(tmp_path)
    loaded = Recommender.load(tmp_path)
    assert loaded.recommend(history=sessions, k=1).equals(lists)
    loaded.update(pd.DataFrame({"user": [0], "item": [3], "time": [10_000]}))
    assert loaded._state.model.second_stage.session_ranker is not None


def test_a_cart_gets_what_is_bought_with_it():
    model = Recommender(**QUICK).fit(orders())
    carts = {f"cart {item}": [f"i{item}"] for item in range(30)}
    lists = model.recommend(history=carts, k=1)
    assert lists.item.tolist() == [f"i{item + 30}" for item in range(30)]
    with pytest.raises(InputError, match="order_column"):
        Recommender(**BASKETS).fit(orders().drop(columns="order_id"))


def test_the_basket_score_is_a_weighted_cosine_over_orders():
    groups = ["ab", "abc", "bcd", "ad", "ab"]
    rows = [(n % 2, item, n + 1) for n, items in enumerate(groups) for item in items]
    rows = pd.DataFrame(rows, columns=["user", "item", "order_id"])
    options = {"basket_share": 1.0, "rerank": False, "tune": (), "num_val": 0}
    lists = Recommender(**options).fit(rows).recommend(history=["a"], k=3)
    held = np.array([[item in items for item in "abcd"] for items in groups])
    common = held.T * held.sum(1) ** -0.5 @ held
    cosine = pd.Series(common[0] / np.sqrt(common.diagonal()), list("abcd"))[lists.item]
    np.testing.assert_allclose(
        lists.score / lists.score[0], cosine / cosine.max(), 1e-5
    )


def test_guests_count_for_baskets_and_are_saved_and_forgotten(tmp_path):
    model = Recommender(**BASKETS, rerank=False)
    model.fit(pd.concat([orders(), guests(1500)]))
    assert best_for(model, "i0") == "i7" and len(model.user_ids) == 100
    model.save(tmp_path)
    loaded = Recommender.load(tmp_path).forget(items=["i3"])
    assert best_for(loaded, "i0") == "i7"
    assert best_for(loaded.update(refit=True), "i0") == "i7"
    assert best_for(loaded.forget(items=["i7"]), "i0") == "i30"


def test_no_fold_sees_later_guests(monkeypatch):
    seen, together = [], baskets._together

    def spy(graph):
        seen.append(len(graph.guests))
        return together(graph)

    monkeypatch.setattr(baskets, "_together", spy)
    Recommender(**QUICK).fit(pd.concat([orders(), guests(1790)]), test_size=0.1)
    assert len(seen) > 2 and seen == [0] * (len(seen) - 1) + [400]


def test_an_update_of_guests_alone_is_learned(tmp_path):
    model = Recommender(**BASKETS, rerank=False).fit(orders())
    assert best_for(model, "i0") == "i30"
    (tmp_path / "model").mkdir()
    model.save(tmp_path / "model")
    guests(1801).to_csv(day := tmp_path / "day.csv", index=False)
    folder = str(tmp_path / "model")
    result = CliRunner().invoke(cagcn, ["update", folder, str(day), "--out", folder])
    assert result.exit_code == 0, result.output
    assert best_for(Recommender.load(folder), "i0") == "i7"
