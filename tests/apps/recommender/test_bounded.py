"""The bound on neighbours, which keeps the whole model on for large graphs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from tests.clicks import FIXED, clicks
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.recommender.features.scales import cap_item_degree
from torch_geometric_cagcn.apps.recommender.model_file import FORMAT_VERSION
from torch_geometric_cagcn.apps.recommender.scorers import graph
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.storage import container

pytestmark = pytest.mark.usefixtures("kept_second_stage")
LOG = clicks()
OPTIONS = FIXED | {"num_candidates": 20, "trend_share": 0.1, "recency": 4.0}
REQUESTS = [
    {"users": ["u3", "u4"]},
    {"users": "u3", "block": ["i1", "i2"], "exclude_seen": False},
    {"users": "u3", "allow": [f"i{n}" for n in range(0, 60, 4)]},
    {"users": "u3", "allow": {"u3": ["i1", "i20", "i33"]}},
    {"history": ["i5", "i9"], "k": 10**6},
]


@pytest.fixture(scope="module")
def model(kept_second_stage):
    return Recommender(**OPTIONS, num_neighbors=5).fit(LOG)


def test_a_bound_that_nothing_reaches_changes_no_list():
    options = OPTIONS | {"rerank": False, "num_candidates": 1000}
    bounded, whole = (
        Recommender(**options, num_neighbors=count).fit(LOG) for count in (1000, 0)
    )
    for request in REQUESTS:
        found, expected = bounded.recommend(**request), whole.recommend(**request)
        pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    pd.testing.assert_frame_equal(
        bounded.explain("u3", "i5"), whole.explain("u3", "i5"), atol=1e-5
    )


def test_no_row_of_scores_is_stored(model, monkeypatch):
    for scorer in model._state.model.blend.scorers.values():
        monkeypatch.setattr(type(scorer), "scores", None)
    assert len(model.recommend(k=5)) == 5 * len(model.user_ids)


def test_it_is_saved_and_serves_on_any_path(model, device, tmp_path):
    model.save(tmp_path)
    loaded = Recommender.load(tmp_path, device=device)
    for request in REQUESTS:
        found, expected = loaded.recommend(**request), model.recommend(**request)
        pd.testing.assert_frame_equal(found, expected, atol=1e-3)


def test_a_saved_neighbour_outside_the_catalogue_is_refused(model, tmp_path):
    model.save(path := tmp_path / "model")
    header, tensors = container.read(path, "model", FORMAT_VERSION, "")
    tensors["paths/neighbors"][0, 0] = len(model.item_ids)
    container.write(path, "model", FORMAT_VERSION, header, tensors)
    with pytest.raises(ValueError, match=r"damaged.*neighbors"):
        Recommender.load(path)


def test_a_saved_negative_weight_never_reaches_a_kernel(model, tmp_path):
    model.save(path := tmp_path / "model")
    header, tensors = container.read(path, "model", FORMAT_VERSION, "")
    tensors["paths/weights"][0, 0] = -1
    container.write(path, "model", FORMAT_VERSION, header, tensors)
    with pytest.raises(ValueError, match=r"damaged.*weights"):
        Recommender.load(path)


def test_an_update_keeps_the_bound(model, tmp_path):
    model.save(tmp_path)
    rows = pd.DataFrame({"user": ["u3", "u4"], "item": "new", "time": LOG.time.max()})
    updated = Recommender.load(tmp_path).update(rows)
    assert updated.settings.num_neighbors == 5
    assert updated.recommend("u5", allow=["new"]).item.tolist() == ["new"]


@pytest.mark.parametrize(("given", "chosen"), [(None, 100), (0, 0), (7, 7)])
def test_a_large_graph_keeps_its_paths_and_its_second_stage(monkeypatch, given, chosen):
    monkeypatch.setattr(graph, "MANY_EDGES", 1)
    options = FIXED | {"tune": ("blend", "path_sharpen"), "num_neighbors": given}
    fitted = Recommender(**options).fit(LOG)
    assert fitted.settings.num_neighbors == chosen and fitted.settings.rerank
    assert "paths" in fitted._state.model.blend.scorers


def test_sharpening_with_a_bound_is_refused(model):
    with pytest.raises(ValueError, match="'path_sharpen' needs all paths"):
        replace(model.settings, path_sharpen=0.8)


def test_each_item_keeps_its_lightest_users(device):
    seen = np.random.default_rng(0).random((40, 12)) < np.linspace(0, 0.6, 12)
    edges = torch.tensor(np.stack(seen.nonzero()))
    kept = cap_item_degree(Csr.from_edges(edges, seen.shape)[0].to(device), 4)
    for item in range(12):
        users = sorted(seen[:, item].nonzero()[0], key=lambda user: seen[user].sum())
        assert kept.row[kept.col == item].tolist() == sorted(users[:4])


@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize("rules", [{}, {"block": ["i1", "i2"], "exclude_seen": False}])
def test_a_short_list_is_the_start_of_a_longer_one(rerank, rules, device):
    options = OPTIONS | {"rerank": rerank, "trend_share": 0.4, "device": device}
    fitted = Recommender(**options, num_neighbors=5).fit(LOG)
    whole = fitted.recommend(k=1000, **rules)
    assert not whole.duplicated(["user", "item"]).any()
    assert (whole.groupby("user").score.diff().dropna() <= 0).all()
    if rules:
        assert set(whole.groupby("user").size()) == {len(fitted.item_ids) - 2}
    for k in 5, 20, 33, 50:
        start = whole[whole["rank"] <= k].reset_index(drop=True)
        pd.testing.assert_frame_equal(fitted.recommend(k=k, **rules), start)


def test_a_sample_of_the_test_users_leaves_the_first_stage_as_it_is():
    whole, sampled = (
        Recommender("ease", max_test_users=count).fit(
            clicks(), split="random", test_size=0.2
        )
        for count in (0, 30)
    )
    assert sampled.recommend().equals(whole.recommend())
    assert (
        sampled.metrics["sampled_from_users"] == whole.metrics["known_users"]["users"]
    )
    some, every = (
        each.audit().per_user.query("model == 'model'").set_index("user").recall
        for each in (sampled, whole)
    )
    assert len(some) == 30 and some.equals(every[some.index])
    assert sampled.metrics["recall@20"] == pytest.approx(some.mean())
