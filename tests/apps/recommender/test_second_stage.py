from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch

from tests.clicks import FIXED, QUICK, clicks, shop
from tests.graphs import assert_close
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.ranker.learning import train_ranker
from torch_geometric_cagcn.apps.recommender.fit import second_stage
from torch_geometric_cagcn.apps.recommender.fit.second_stage import RankerTrainer
from torch_geometric_cagcn.apps.recommender.model_file import FORMAT_VERSION
from torch_geometric_cagcn.config.presets import make_settings
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.storage import container

pytestmark = pytest.mark.usefixtures("kept_second_stage")
CHECK = RankerTrainer.check
LOG = clicks().drop(columns="time")
OPTIONS = FIXED | {"num_candidates": 30, "ease_share": 0.2}


@pytest.fixture(scope="module")
def model(kept_second_stage):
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


def test_it_is_saved_and_serves_on_any_path(model, device, tmp_path):
    model.save(tmp_path / "model")
    loaded = Recommender.load(tmp_path / "model", device=device)
    for request in {"users": ["u3", "u4"]}, {"history": ["i5", "i9"]}:
        found, expected = loaded.recommend(**request), model.recommend(**request)
        pd.testing.assert_frame_equal(found, expected, atol=1e-3)


def test_it_learns_only_from_pairs_that_its_first_stage_has_not_seen(
    monkeypatch, device
):
    seen, add = [], RankerTrainer.add

    def spy(self, fold, stage, model, extractor):
        seen.append((set(model.log.keys), set(fold.future.keys)))
        add(self, fold, stage, model, extractor)

    monkeypatch.setattr(RankerTrainer, "add", spy)
    fitted = Recommender(**OPTIONS, device=device).fit(LOG, test_size=0.2)
    known = fitted.audit().counts["train_interactions"]
    assert [len(past | future) for past, future in seen] == [known, known, len(LOG)]
    assert not any(past & future for past, future in seen)


def test_the_test_slice_teaches_the_saved_model_but_not_the_scored_one(monkeypatch):
    whole = Recommender(**OPTIONS).fit(LOG, test_size=0.2)
    monkeypatch.setattr(Splits, "test_is_slice", False)
    past = Recommender(**OPTIONS).fit(LOG, test_size=0.2)
    assert past.interactions().num_rows < whole.interactions().num_rows
    assert whole.metrics == past.metrics
    rankers = [each._state.model.second_stage.ranker for each in (whole, past)]
    assert not rankers[0].feature_weight.equal(rankers[1].feature_weight)


def test_a_saved_ranker_finds_its_features_by_name(model, tmp_path):
    model.save(path := tmp_path / "model")
    header, tensors = container.read(path, "model", FORMAT_VERSION, "")
    names = header["ranker"]["features"]["candidates"]
    order = [0, *range(len(names) - 1, 0, -1)]
    header["ranker"]["features"]["candidates"] = [names[at] for at in order]
    for kind in "feature", "context":
        for part, dim in ("shift", 0), ("scale", 0), ("weight", 1):
            tensor = tensors[f"ranker/{kind}_{part}"]
            index = torch.tensor(order + list(range(len(order), tensor.size(dim))))
            tensors[f"ranker/{kind}_{part}"] = tensor.index_select(dim, index)
    container.write(path, "model", FORMAT_VERSION, header, tensors)
    found = Recommender.load(path).recommend("u3")
    pd.testing.assert_frame_equal(found, model.recommend("u3"), atol=1e-4)

    header["ranker"]["features"]["candidates"][1] = "weather"
    container.write(path, "model", FORMAT_VERSION, header, tensors)
    with pytest.raises(ValueError, match="no feature 'weather'"):
        Recommender.load(path)


def test_sampled_candidates_estimate_the_whole_softmax():
    torch.manual_seed(0)
    logits, is_target = torch.randn(200), torch.arange(200) % 70 == 5
    index, offset = second_stage.sample_candidates(
        is_target.repeat(3000, 1), torch.rand(3000, 200)
    )
    assert is_target[index].sum(1).eq(3).all()
    estimate = (logits[index] + offset).exp().sum(1).mean()
    assert_close(estimate, logits.exp().sum(), rtol=0.02)


def test_a_ranker_that_loses_its_check_is_left_out(monkeypatch):
    def upside_down(ranker, *args):
        train_ranker(ranker, *args)
        ranker.skip_weight.data.fill_(-100)

    monkeypatch.setattr(RankerTrainer, "check", CHECK)
    monkeypatch.setattr(second_stage, "train_ranker", upside_down)
    options = QUICK | {"num_candidates": 30}
    fitted = Recommender("fast", **options).fit(LOG)
    check = fitted.metrics["second_stage"]
    assert check["second_stage"]["ndcg@20"] < check["first_stage"]["ndcg@20"]
    assert not check["kept"] and not fitted.settings.rerank
    assert fitted._state.model.second_stage is None


def test_resuming_ends_with_the_same_ranker(model, tmp_path, monkeypatch):
    options = {"checkpoint": tmp_path / "checkpoint"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(second_stage, "train_ranker", Mock(side_effect=KeyboardInterrupt))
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
    assert "ease" not in settings.possible_scorers()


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


def test_folds_may_know_different_numbers_of_few_items():
    log = shop(num_items=40).drop_duplicates(["user", "item"])
    model = Recommender(**FIXED).fit(log)
    lists = model.recommend(k=3)
    assert model.settings.rerank and len(lists) and np.isfinite(lists.score).all()
