from dataclasses import asdict

import pandas as pd
import pytest
import torch

from tests.clicks import FIXED, QUICK, shop
from tests.graphs import assert_close
from tests.release import jobs
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.recommender.migrate import solve_for_table
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.model_file import FORMAT_VERSION
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.config.presets import make_settings
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.storage import container

pytestmark = [
    pytest.mark.usefixtures("kept_second_stage"),
    pytest.mark.filterwarnings("ignore:.*'repeats'"),
]
LOG = shop()
LOG.loc[2950:, "user"] = LOG.user[2950:].str.replace("u1", "new")
LOG.loc[2900::3, "item"] = "fresh"
OLD, NEW = LOG[:2800], LOG[2800:]


def scores(model):
    return model.recommend(k=1000).set_index(["user", "item"]).score.sort_index()


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("columns", [["user", "item", "time"], ["user", "item"]])
def test_closed_form_scorers_end_as_if_fitted_on_everything(columns, repeats):
    options = {"tune": (), "repeats": repeats, "half_life": 0.25, "path_sharpen": 0.5}
    options |= {"ease_share": 0.3, "trend_share": 0.2, "recency": 4.0}
    # Without times, an update cannot tell a further row of a pair from a known one.
    rows = (
        LOG if "time" in columns else LOG[LOG.groupby(["user", "item"]).cumcount() < 1]
    )
    model = Recommender("paths", **options).fit(rows.loc[:2799, columns])
    model.update(rows.loc[2700:, columns])
    expected = scores(Recommender("paths", **options).fit(rows[columns]))
    pd.testing.assert_series_equal(scores(model), expected, atol=1e-4)


def test_new_users_and_items_are_served_and_a_rerun_changes_nothing(tmp_path, device):
    model = Recommender(**FIXED, trend_share=0.3, device=device)
    model.fit(OLD, titles={"i3": "Three"}).update(NEW, titles={"fresh": "Fresh"})
    assert model.settings.rerank
    assert model.recommend("new2", k=3).user.tolist() == ["new2"] * 3
    assert {"Three", "Fresh"} <= set(model.recommend(k=40).title)
    model.save(tmp_path / "once")
    again = Recommender.load(tmp_path / "once", device=device)
    again.update(NEW).update(LOG[::7]).save(tmp_path / "twice")
    assert (tmp_path / "once").read_bytes() == (tmp_path / "twice").read_bytes()


@pytest.mark.parametrize("layers", range(5))
@pytest.mark.parametrize("fusion", ["sum", "replace"])
def test_the_table_that_older_files_lack_is_solved_for(layers, fusion, device):
    popularity = 0.2 if layers else None
    options = {"num_layers": layers, "fusion": fusion, "popularity": popularity}
    settings = make_settings(**FIXED, **options, blend=0.0, gamma=1.0)
    graph = Graph(Log.from_rows(read_interactions(OLD), None, False, False), device)
    table = torch.randn(sum(graph.log.size), 8, generator=torch.manual_seed(0))
    weights = {"embeddings": {"table": table.to(device)}}
    scorer = Model.fit(graph, settings, weights).blend.embeddings
    assert_close(solve_for_table(scorer, graph), table, atol=5e-3)


@pytest.mark.parametrize("job", jobs.JOBS)
def test_a_version_1_model_takes_an_update(job):
    model = Recommender.load(jobs.FIXTURES / f"{job}-model.safetensors")
    before = model.recommend("u3", k=5).item
    model.update(
        pd.DataFrame({"user": ["u3", "x", "x"], "item": [before[0], "i5", "y"]})
    )
    after = model.recommend("u3", k=100).item
    assert before[0] not in set(after)
    assert set(after[:8]) >= set(before[1:4])
    assert "y" in set(after) and len(model.recommend("x", k=3)) == 3


def test_rows_without_times_or_in_another_unit():
    model = Recommender("paths", tune=()).fit(OLD)
    with pytest.raises(ValueError, match="same unit"):
        model.update(NEW.assign(time=NEW.time * 1000))
    assert "fresh" not in model.item_ids
    with pytest.warns(UserWarning, match="no times"):
        once = scores(model.update(NEW[["user", "item"]]))
        assert scores(model.update(NEW[["user", "item"]])).equals(once)


def test_a_refit_keeps_the_settings():
    model = Recommender(**QUICK, tune=("blend", "trend_share")).fit(OLD)
    chosen = model.settings
    fresh = Recommender(**asdict(chosen)).fit(LOG)
    assert model.update(NEW, refit=True).settings == chosen == fresh.settings
    assert set(model.item_ids) == set(LOG.item)


@pytest.mark.parametrize("seconds", [1, 60])
def test_a_log_of_one_moment_takes_the_next_week(seconds):
    first = OLD.assign(time=1_600_000_000 + OLD.index % seconds)
    model = Recommender("paths", tune=()).fit(first)
    assert "fresh" in model.update(NEW.assign(time=1_600_600_000)).item_ids


def test_seconds_are_refused_by_a_model_in_milliseconds():
    model = Recommender("paths", tune=()).fit(OLD.assign(time=OLD.time * 1000))
    with pytest.raises(ValueError, match="same unit"):
        model.update(NEW)


def test_a_refit_keeps_the_split_by_row_order():
    model = Recommender("paths", tune=()).fit(OLD, split="order")
    assert model.update(NEW, refit=True).metrics["split"] == "order"


def test_a_graph_that_brings_only_items_without_rows(tmp_path):
    graph = read_interactions(OLD[["user", "item"]]).to_data()
    model = Recommender(**FIXED, blend=0.0).fit(graph)
    graph["item"].num_nodes += 2
    model.update(graph).save(tmp_path)
    assert len(Recommender.load(tmp_path).embeddings()[1]) == graph["item"].num_nodes


def scorers(model, path):
    model.save(path)
    return container.read(path, "model", FORMAT_VERSION, "")[0]["scorers"]


def test_a_refit_builds_the_scorers_that_have_no_share(tmp_path):
    model = Recommender(**QUICK, tune=("ease_share",), search_seconds=0).fit(OLD)
    assert model.settings.ease_share == 0 and "ease" in scorers(model, tmp_path / "m")
    refitted = Recommender.load(tmp_path / "m").update(NEW, refit=True)
    assert scorers(refitted, tmp_path / "r") == scorers(model, tmp_path / "m")


def test_a_refit_says_that_it_left_out_the_second_stage_and_tries_again(tmp_path):
    few = OLD.user.isin([f"u{n}" for n in range(30)])
    model = Recommender(**FIXED).fit(OLD[few])
    with pytest.warns(UserWarning, match="left out the second stage, since too few"):
        model.update(None, refit=True).save(tmp_path)
    assert not model.settings.rerank
    assert Recommender.load(tmp_path).update(LOG, refit=True).settings.rerank


@pytest.mark.parametrize("held_out", [{"test_size": 0.1}, {"test": NEW}, {}])
def test_a_refit_is_tested_if_the_fit_was(held_out):
    model = Recommender("paths", tune=()).fit(OLD, **held_out).update(NEW, refit=True)
    assert ("recall@20" in model.metrics) == bool(held_out)
    if held_out:
        expected = Recommender(**asdict(model.settings)).fit(LOG, test_size=0.1)
        assert model.metrics["recall@20"] == pytest.approx(
            expected.metrics["recall@20"], abs=0.01
        )
