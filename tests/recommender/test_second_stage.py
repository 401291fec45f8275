import numpy as np
import pandas as pd
import pytest
import torch

from tests.clicks import FIXED, QUICK, clicks
from tests.graphs import assert_close
from torch_geometric_cagcn import Recommender, storage
from torch_geometric_cagcn.recommender.reranking import learning
from torch_geometric_cagcn.recommender.tuning.presets import make_settings

pytestmark = pytest.mark.usefixtures("short_second_stage")
CHECK = learning._check
LOG = clicks().drop(columns="time")
OPTIONS = FIXED | {"num_candidates": 30, "ease_share": 0.2}


@pytest.fixture(scope="module")
def model(short_second_stage):
    return Recommender(**OPTIONS).fit(LOG)


def test_it_reorders_the_candidates_and_leaves_the_rest(model):
    first = Recommender(**OPTIONS, rerank=False).fit(LOG).recommend("u3", k=10**6)
    second = model.recommend("u3", k=10**6)
    assert set(second.item[:30]) == set(first.item[:30])
    assert second.item[:30].tolist() != first.item[:30].tolist()
    assert second.item[30:].tolist() == first.item[30:].tolist()
    assert second.score.is_monotonic_decreasing
    for k in 1, 30, 31:
        assert model.recommend("u3", k).equals(second[:k])


def test_candidates_are_drawn_after_the_rules_which_change_no_score(model):
    full = model.recommend("u3", k=10**6)
    blocked = model.recommend("u3", 30, block=full.item[:10].tolist())
    assert set(blocked.item) == set(full.item[10:40])
    scores = blocked.set_index("item").score[full.item[10:30]]
    assert_close(scores.tolist(), full.score[10:30].tolist(), atol=1e-5)
    assert set(model.recommend("u3", allow=full.item[-3:]).item) == set(full.item[-3:])


def test_it_is_saved_in_version_2_and_serves_on_any_path(model, device, tmp_path):
    model.save(tmp_path / "model")
    assert storage.read(tmp_path / "model", "model", 2, "")[0]["format_version"] == 2
    loaded = Recommender.load(tmp_path / "model", device=device)
    for request in {"users": ["u3", "u4"]}, {"history": ["i5", "i9"]}:
        found, expected = loaded.recommend(**request), model.recommend(**request)
        pd.testing.assert_frame_equal(found, expected, atol=1e-3)


def test_it_learns_only_from_pairs_that_its_first_stage_has_not_seen(
    monkeypatch, device
):
    seen, examples_of = [], learning.examples_of

    def spy(fold, maker, *args):
        seen.append((set(maker.log.keys), set(fold.future.keys)))
        return examples_of(fold, maker, *args)

    monkeypatch.setattr(learning, "examples_of", spy)
    fitted = Recommender(**OPTIONS, device=device).fit(LOG, test_size=0.2)
    assert len(seen) == 2
    for past, future in seen:
        assert future and not past & future
        assert len(past | future) == fitted.audit().counts["train_interactions"]


def test_a_member_learns_nothing_from_the_users_who_check_it():
    generator = torch.manual_seed(0)
    x, group = torch.randn(200, 8, 3, generator=generator), torch.arange(200) % 5
    target = torch.eye(8)[x[..., 1].argmax(1)]
    other = torch.where(group[:, None] == 0, target.roll(1, 1), target)
    networks = [
        learning.train_network(
            learning.Examples(x, x[:, 0], labels, torch.zeros(200, 8), group), 2, 0
        )
        for labels in (target, other)
    ]
    scores = [network(learning.Features(x, x[:, 0])) for network in networks]
    assert scores[0][0].equal(scores[1][0])
    assert not scores[0][1].allclose(scores[1][1])
    assert (scores[0][0].argmax(1) == target.argmax(1))[group == 0].float().mean() > 0.5


def test_sampled_candidates_estimate_the_whole_softmax():
    torch.manual_seed(0)
    logits, is_target = torch.randn(200), torch.arange(200) % 70 == 5
    index, offset = learning._sample(is_target.repeat(3000, 1), torch.rand(3000, 200))
    assert is_target[index].sum(1).eq(3).all()
    estimate = (logits[index] + offset).exp().sum(1).mean()
    assert_close(estimate, logits.exp().sum(), rtol=0.02)


def test_a_ranker_that_loses_its_check_is_left_out(monkeypatch):
    train = learning.train_network

    def upside_down(*args):
        network = train(*args)
        network.skip_weight.fill_(-100)
        return network

    monkeypatch.setattr(learning, "_check", CHECK)
    monkeypatch.setattr(learning, "train_network", upside_down)
    options = QUICK | {"num_candidates": 30}
    fitted = Recommender("fast", **options).fit(LOG)
    check = fitted.metrics["second_stage"]
    assert check["second_stage"]["ndcg@20"] < check["first_stage"]["ndcg@20"]
    assert not check["kept"] and not fitted.settings.rerank
    plain = Recommender("fast", **options, rerank=False).fit(LOG)
    assert fitted.settings == plain.settings
    assert fitted.recommend().equals(plain.recommend())


def test_resuming_ends_with_the_same_ranker(model, tmp_path, monkeypatch):
    options = {"checkpoint": tmp_path / "checkpoint"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            learning, "train_network", lambda *_: exec("raise KeyboardInterrupt")
        )
        Recommender(**OPTIONS).fit(LOG, **options)
    resumed = Recommender(**OPTIONS).fit(LOG, resume=True, **options)
    assert resumed.recommend().equals(model.recommend())


@pytest.mark.parametrize(
    "options",
    [{"rerank": False}, {"blend": 0.3}, {"preset": "paths"}, {"preset": "lightgcn"}],
)
def test_released_requests_get_no_second_stage_or_new_scorer(options):
    settings = make_settings(**options)
    assert not settings.rerank
    assert "ease" not in [kind.name for kind in settings.possible_scorers()]


def test_a_huge_k_costs_what_the_catalogue_does(monkeypatch):
    fitted = Recommender(**QUICK | {"tune": ()}, k=10**9).fit(LOG, test_size=0.2)
    assert fitted.metrics[f"recall@{10**9}"] == pytest.approx(1)
    unseen = fitted.recommend("u3", k=10**9)[-1:]
    assert fitted.evaluate(unseen[["user", "item"]], k=10**9)[f"recall@{10**9}"] == 1


def test_a_model_from_a_float64_default_loads(tmp_path):
    torch.set_default_dtype(torch.float64)
    try:
        saved = Recommender(**OPTIONS).fit(LOG)
        saved.save(tmp_path)
        expected = saved.recommend("u3")
    finally:
        torch.set_default_dtype(torch.float32)
    found = Recommender.load(tmp_path).recommend("u3")
    assert np.allclose(found.score, expected.score, atol=1e-4)
