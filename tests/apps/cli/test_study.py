import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch

from tests.clicks import clicks
from tests.graphs import TO
from tests.release import format_2
from torch_geometric_cagcn.apps.compare.study import (
    FinishedRun,
    finish_runs,
    recipes,
    study_table,
)
from torch_geometric_cagcn.data import RandomUserSplit, synthetic_graph
from torch_geometric_cagcn.gate import model as gate_model
from torch_geometric_cagcn.training import Trainer
from torch_geometric_cagcn.training.store import RunStore

BRIEF = {"epochs": 4, "eval_every": 2, "lr": 0.02, "k": 5}
MODELS = ["LightGCN", "CAGCN", "CAGCN*", "CAGCN*, uniform"]


@pytest.fixture(scope="module")
def split():
    return RandomUserSplit(0.0, 0.3)(synthetic_graph(80, 120, 1500))[2]


def test_the_command_writes_a_figure_and_a_table_and_resumes(
    cagcn, log, tmp_path, monkeypatch
):
    out = tmp_path / "out"
    command = "study", log, "--out", out, "--epochs", 2, "--seeds", 1, "--lr", 0.05
    status, text, _ = cagcn(*command)
    assert status == 0 and "clean protocol, 1 seed" in text
    assert (out / "study.png").read_bytes().startswith(b"\x89PNG")
    table = pd.read_csv(out / "study.csv")
    overall = table.query(
        "part == 'train_degree' & group == 'all' & metric == 'recall'"
    )
    assert list(overall["model"]) == MODELS
    assert (overall["value"] > overall["expected"]).all()

    (out / "study.csv").unlink()
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    assert cagcn(*command)[0] == 0
    assert pd.read_csv(out / "study.csv").equals(table)  # The same times, too.

    for other in ("--groups", "5,9"), ("--lr", 0.01), ("--seeds", 2):
        assert "another choice of options" in cagcn(*command, *other)[2]
    clicks(seed=1).to_csv(tmp_path / "other.csv", index=False)
    errors = cagcn("study", tmp_path / "other.csv", *command[2:])[2]
    assert "another data" in errors and "--overwrite" in errors
    assert pd.read_csv(out / "study.csv").equals(table)
    assert cagcn(*command, "--groups", "5,9", "--overwrite")[0] == 0
    assert not pd.read_csv(out / "study.csv").equals(table)


def test_the_gate_can_join_the_papers_models(cagcn, log, tmp_path, monkeypatch):
    monkeypatch.setattr(gate_model, "STEPS", 2)
    monkeypatch.setattr(
        "matplotlib.figure.Figure.savefig", lambda self, path, **_: path.touch()
    )
    command = "study", log, "--out", tmp_path / "out", "--preset", "cagcn-gate"
    assert "clean" in cagcn(*command, "--protocol", "published")[2]
    assert cagcn(*command, "--epochs", 1, "--seeds", 1)[0] == 0
    gains = pd.read_csv(tmp_path / "out" / "study.csv").query("part == 'gain'")
    assert list(gains["model"].unique()) == [*MODELS[1:], "CAGCN, gated"]


def test_the_command_refuses_before_training(cagcn, log, tmp_path):
    own = log.rename(tmp_path / "study.csv")
    for flags, message in (
        ((), "is not empty"),
        (("--overwrite",), "is an input"),
        (("--overwrite", "--device", "abacus"), "Cannot use the device"),
        (("--overwrite", "--test", own), "Every test pair is in the training"),
        (("--groups", "ten"), "degrees at which groups start"),
    ):
        status, _, error = cagcn("study", own, "--out", tmp_path, *flags)
        assert status == 2 and message in error
    assert not list(tmp_path.rglob("*.safetensors"))


def test_recipes_follow_the_paper():
    light, plain, star, control = recipes("loseit", 1, "published", batch_size=8192)
    assert (control.architecture, control.settings) == (
        star.architecture,
        star.settings,
    )
    assert [r.architecture["num_layers"] for r in (light, plain, star)] == [1, 3, 2]
    assert (light.architecture["gamma"], plain.architecture["fusion"]) == (0, "replace")
    assert (light.settings.l2, star.settings.l2, star.settings.lr) == (1e-4, 1e-3, 2e-3)


@pytest.mark.parametrize("protocol", ["clean", "published"])
def test_a_stopped_run_goes_on(device, split, protocol, tmp_path, monkeypatch):
    def save_and_stop(self):
        if self.path is not None:
            self.save()
            raise KeyboardInterrupt

    planned = recipes(None, 1, protocol, **BRIEF)[-1:]
    (expected,) = finish_runs(tmp_path / "whole", split, planned, device)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunStore, "save_if_due", save_and_stop)
        finish_runs(tmp_path, split, planned, device)
    (file,) = tmp_path.glob("*.checkpoint")
    saved = next(iter(RunStore(file, True, kind="trainer-checkpoint").states.values()))
    (resumed,) = finish_runs(tmp_path, split, planned, device)
    assert resumed.lists.equal(expected.lists) and not file.exists()
    # Even the seconds are the same, so that epoch was not run again.
    assert resumed.history[:1] == saved.history


def test_copies_share_the_runs(split, tmp_path, monkeypatch):
    def fit(self, data, checkpoint=None, **options):
        if checkpoint is not None:  # Otherwise it only warms up.
            trained.append(checkpoint)
        return []

    def finish(_):
        return finish_runs(tmp_path, split, planned, torch.device("cpu"))

    trained, planned = [], recipes(None, 2, "clean")
    monkeypatch.setattr(Trainer, "fit", fit)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(finish, range(3)))
    assert len(trained) == len(set(trained)) == 8
    assert [len(result) for result in results] == [8, 8, 8]


def test_the_table_equals_a_count_by_hand(split):
    seen, held_out = (
        [set(pairs[1, pairs[0] == user].tolist()) for user in range(80)]
        for pairs in (split[TO].edge_index, split[TO].edge_label_index)
    )
    scores, runs = torch.rand(8, 80, 120, generator=torch.manual_seed(0)), []
    scores[:, split[TO].edge_index[0], split[TO].edge_index[1]] = -1
    curves = [0.1, 0.3, 0.2], [0.1, 0.1, 0.2], [0.3, 0.4, 0.5], [0.2, 0.3, 0.3]
    for place, recipe in enumerate(recipes(None, 2, "published", k=5)):
        history = [
            {"epoch": epoch, "seconds": 10.0 * epoch, "recall@5": recall}
            for epoch, recall in enumerate(curves[place % 4], 1)
        ]
        lists = scores[place].topk(5).indices
        runs.append(FinishedRun(recipe, lists, history, cir_seconds=place % 4))
    table = study_table(split, runs, starts=[12])

    def recall(model, user):
        hits = [
            held_out[user] & set(run.lists[user].tolist()) for run in runs[model::4]
        ]
        return sum(map(len, hits)) / 2 / len(held_out[user])

    heavy = [user for user in range(80) if len(seen[user]) >= 12 and held_out[user]]
    gains = pd.Series([recall(2, user) - recall(0, user) for user in heavy])
    rows = table.query("metric == 'recall' & model == 'CAGCN*'").groupby("part").last()
    gain, score = rows.loc["gain"], rows.loc["train_degree"]
    assert (gain["users"], gain["value"]) == (len(heavy), pytest.approx(gains.mean()))
    assert gain["high"] - gain["value"] == pytest.approx(2 * gains.sem(), rel=0.05)
    chance = [5 / (120 - len(seen[user])) for user in heavy]
    assert score["expected"] == pytest.approx(sum(chance) / len(heavy))

    times = table.query("part == 'run' & seed == 1").set_index(["model", "metric"])[
        "value"
    ]
    assert times["LightGCN", "seconds_to_match"] == 20
    assert math.isclose(times["CAGCN*", "time_saved"], 1 - 12 / 20)
    assert "time_saved" not in times["CAGCN"]


def test_new_users_are_not_counted_as_light_ones(cagcn, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    rows = clicks()
    is_test = (rows.index % 4 == 0) | rows["user"].isin(["u1", "u2", "u3"])
    rows[~is_test].to_csv(tmp_path / "train.csv", index=False)
    rows[is_test].to_csv(tmp_path / "test.csv", index=False)
    files = tmp_path / "train.csv", "--test", tmp_path / "test.csv"
    with pytest.warns(UserWarning, match="3 test users have no training"):
        cagcn("study", *files, "--epochs", 1, "--seeds", 1, "--out", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/study.csv")
    assert table["users"].max() == rows[is_test]["user"].nunique() - 3


def test_a_study_of_the_last_release_goes_on(cagcn, tmp_path, monkeypatch):
    def run(self, *args, state=None, **options):
        if "avoid" in options:  # Otherwise it only warms up.
            started.append((options["label"], state.epoch))
        return train(self, *args, state=state, **options)

    started, train = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", run)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    shutil.copytree(format_2.FIXTURES / "study-runs", tmp_path / "out/study-runs")
    command = "study", tmp_path / "log.csv", "--out", tmp_path / "out"
    format_2.small_log().to_csv(tmp_path / "log.csv", index=False)
    assert cagcn(*command, *format_2.STUDY.split())[0] == 0
    assert started == [("CAGCN*, seed 0", 2), ("CAGCN*, uniform, seed 0", 0)]
    assert pd.read_csv(tmp_path / "out/study.csv")["model"].nunique() == 4


def test_results_that_no_study_recorded_are_not_replaced(cagcn, log, tmp_path):
    (tmp_path / "out/study-runs").mkdir(parents=True)
    (tmp_path / "out/study.csv").write_text("mine")
    assert "holds other results" in cagcn("study", log, "--out", tmp_path / "out")[2]
    assert (tmp_path / "out/study.csv").read_text() == "mine"
