import math
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch

from tests.clicks import clicks
from tests.graphs import TO
from torch_geometric_cagcn.analysis.comparing.study import runs as study_runs
from torch_geometric_cagcn.analysis.comparing.study.runs import (
    FinishedRun,
    RunFolder,
    recipes,
)
from torch_geometric_cagcn.analysis.comparing.study.table import study_table
from torch_geometric_cagcn.data import RandomUserSplit, synthetic_graph
from torch_geometric_cagcn.training.store import RunStore

BRIEF = {"epochs": 4, "eval_every": 2, "lr": 0.02, "k": 5}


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
    assert list(overall["model"]) == ["LightGCN", "CAGCN", "CAGCN*"]
    assert (overall["value"] > overall["expected"]).all()

    (out / "study.csv").unlink()
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    assert cagcn(*command)[0] == 0
    assert pd.read_csv(out / "study.csv").equals(table)  # The same times, too.

    for other in ("--groups", "5,9"), ("--lr", 0.01), ("--seeds", 2):
        assert "a study with other options" in cagcn(*command, *other)[2]
    clicks(seed=1).to_csv(tmp_path / "other.csv", index=False)
    errors = cagcn("study", tmp_path / "other.csv", *command[2:])[2]
    assert "a study of other data" in errors and "--overwrite" in errors
    assert pd.read_csv(out / "study.csv").equals(table)
    assert cagcn(*command, "--groups", "5,9", "--overwrite")[0] == 0
    assert not pd.read_csv(out / "study.csv").equals(table)


def test_the_command_refuses_before_training(cagcn, log, tmp_path):
    own = log.rename(tmp_path / "study.csv")
    for flags, message in (
        ((), "is not empty"),
        (("--overwrite",), "is an input"),
        (("--overwrite", "--device", "abacus"), "Cannot use the device"),
        (("--overwrite", "--test", own), "no pair that is not also in the training"),
        (("--groups", "ten"), "degrees at which groups start"),
    ):
        status, _, error = cagcn("study", own, "--out", tmp_path, *flags)
        assert status == 2 and message in error
    assert not list(tmp_path.rglob("*.safetensors"))


def test_recipes_follow_the_paper():
    light, plain, star = recipes("loseit", 1, "published", batch_size=8192)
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
    (expected,) = RunFolder(tmp_path / "whole", split, device, False).finish(planned)
    folder = RunFolder(tmp_path / "stopped", split, device, False)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunStore, "save_if_due", save_and_stop)
        folder.finish(planned)
    epochs = []
    monkeypatch.setattr(
        RunStore,
        "save_if_due",
        lambda store: epochs.append(next(iter(store.states.values())).epoch),
    )
    assert folder.finish(planned)[0].lists.equal(expected.lists)
    assert epochs[0] == 2


def test_copies_share_the_runs(split, tmp_path, monkeypatch):
    def train(self, recipe, file):
        trained.append(file)
        header, lists = {"history": [], "cir_seconds": 0}, {"lists": torch.zeros(1)}
        study_runs.storage.write(file, "study-run", 1, header, lists)

    trained, planned = [], recipes(None, 2, "clean")
    monkeypatch.setattr(RunFolder, "_train", train)
    folders = [RunFolder(tmp_path, split, torch.device("cpu"), False) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda folder: folder.finish(planned), folders))
    assert len(trained) == len(set(trained)) == 6
    assert [len(result) for result in results] == [6, 6, 6]


def test_the_table_equals_a_count_by_hand(split):
    seen, held_out = (
        [set(pairs[1, pairs[0] == user].tolist()) for user in range(80)]
        for pairs in (split[TO].edge_index, split[TO].edge_label_index)
    )
    scores, runs = torch.rand(6, 80, 120, generator=torch.manual_seed(0)), []
    scores[:, split[TO].edge_index[0], split[TO].edge_index[1]] = -1
    curves = [0.1, 0.3, 0.2], [0.1, 0.1, 0.2], [0.3, 0.4, 0.5]
    for place, recipe in enumerate(recipes(None, 2, "published", k=5)):
        history = [
            {"epoch": epoch, "seconds": 10.0 * epoch, "recall@5": recall}
            for epoch, recall in enumerate(curves[place % 3], 1)
        ]
        lists = scores[place].topk(5).indices
        runs.append(FinishedRun(recipe, lists, history, cir_seconds=place % 3))
    table = study_table(split, runs, starts=[12])

    def recall(model, user):
        hits = [
            held_out[user] & set(run.lists[user].tolist()) for run in runs[model::3]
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
