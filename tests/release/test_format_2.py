"""Models and checkpoints that release 0.2 wrote open, and answer as they did there.

The fixtures are synthetic, and must never be written again. Their rankers were kept
whatever their checks said.
"""

import json
import shutil

import pandas as pd
import pytest

from tests.release.format_2 import (
    CHECKPOINT_JOB,
    COMPARISON,
    FIXTURES,
    JOBS,
    TRAINER_SETTINGS,
    WITH_RANKER,
    assert_answers,
    by_popularity,
    log,
)
from torch_geometric_cagcn import CAGCN, AddCIRWeights, InputError, Recommender
from torch_geometric_cagcn.analysis import compare
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.storage import container
from torch_geometric_cagcn.training import Trainer, TrainSettings

EXPECTED = json.loads((FIXTURES / "answers.json").read_text())


def assert_as_released(model, job):
    assert model.settings.rerank == (job in WITH_RANKER)
    assert model.metrics["recall@5"] == EXPECTED[job]["recall@5"]
    assert_answers(model, EXPECTED[job]["answers"])


@pytest.mark.parametrize("job", JOBS)
def test_a_model_answers_as_released_and_after_saving_again(job, tmp_path):
    model = Recommender.load(FIXTURES / f"{job}-model.safetensors")
    assert_as_released(model, job)
    model.save(tmp_path)
    assert_as_released(Recommender.load(tmp_path), job)


@pytest.mark.parametrize("job", [job for job in JOBS if job != "module"])
def test_a_model_takes_an_update(job):
    model = Recommender.load(FIXTURES / f"{job}-model.safetensors")
    day = pd.DataFrame({"user": "newcomer", "item": ["i5", "i9"]})
    if JOBS[job][1]:
        day["time"] = log()["time"].max() + 60
    lists = model.update(day).recommend("newcomer", k=5, exclude_seen=True)
    assert len(lists) == 5 and not lists["item"].isin(day["item"]).any()
    assert model.settings.rerank == (job in WITH_RANKER)


@pytest.mark.usefixtures("kept_second_stage")
def test_the_weights_in_a_checkpoint_go_on_training(tmp_path):
    path = shutil.copy(FIXTURES / "untimed-checkpoint.safetensors", tmp_path)
    header, _ = container.read(tmp_path / path, "checkpoint", 2, "")
    earlier = header["runs"][0]["history"]
    model = Recommender(**CHECKPOINT_JOB)
    model.fit(log(is_timed=False), test_size=0.1, checkpoint=path, resume=True)
    assert model.metrics["recall@5"] > model.metrics["popularity"]["recall@5"]
    # Even the seconds are the same, so those epochs were not run again.
    assert model.history[: len(earlier)] == earlier


def test_a_trainers_checkpoint_ends_with_the_released_losses(tmp_path):
    path = shutil.copy(FIXTURES / "trainer-checkpoint.safetensors", tmp_path)
    header, _ = container.read(tmp_path / path, "trainer-checkpoint", 1, "")
    earlier = header["runs"]["validated"]["history"]
    data = read_interactions(log(is_timed=False)).to_data()
    model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, 4)
    trainer = Trainer(model, TrainSettings(**TRAINER_SETTINGS), AddCIRWeights())
    history = trainer.fit(data, checkpoint=path, resume=True)
    assert history[: len(earlier)] == earlier
    assert [record["loss"] for record in history] == pytest.approx(
        EXPECTED["trainer-checkpoint"]["loss"], rel=1e-3
    )


def test_a_comparison_keeps_its_finished_runs(tmp_path):
    def counted(train, seed):
        fitted.append(seed)
        return by_popularity(train, seed)

    fitted, path = [], shutil.copy(FIXTURES / "comparison.json", tmp_path)
    options = COMPARISON | {"checkpoint": path, "resume": True}
    with pytest.raises(InputError, match="another data"):
        compare(log()[1:], {"popular": counted}, 3, **options)
    runs = compare(log(), {"popular": counted}, 3, **options).runs
    assert fitted == [2]
    # A split by time is the same for all seeds, so the new run equals the old ones.
    values = runs.pivot(index=["metric", "group"], columns="seed", values="value")
    assert values[2].tolist() == pytest.approx(values[0].tolist())
