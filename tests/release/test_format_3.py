"""What release 0.3 wrote opens, and answers as it did there.

The fixtures are synthetic, and must never be written again. Their rankers, gates and
embeddings were kept whatever their checks said.
"""

import json
import shutil

import pandas as pd
import pytest

from tests.release.format_2 import CHECKPOINT_JOB, TRAINER_SETTINGS, assert_answers
from tests.release.format_3 import (
    FAST_JOB,
    FIXTURES,
    FORGOTTEN,
    JOBS,
    LINK_JOBS,
    UNTIMED,
    link_answers,
)
from torch_geometric_cagcn import CAGCN, AddCIRWeights, LinkPredictor, Recommender
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.storage import container
from torch_geometric_cagcn.training import Trainer, TrainSettings

EXPECTED = json.loads((FIXTURES / "answers.json").read_text())


def close_to(values):
    return pytest.approx(values, rel=1e-3, abs=1e-4)


def assert_as_released(model, job):
    assert model.understanding.startswith(EXPECTED[job]["understanding"])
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
    day = JOBS[job][1].tail(8).assign(user="newcomer")
    assert len(model.update(day).recommend("newcomer", k=5)) == 5
    assert model.last_update.added > 0 and model.settings.rerank


def test_a_model_keeps_its_cold_items_and_whom_it_forgot():
    model = Recommender.load(FIXTURES / "content-model.safetensors")
    assert model.recommend("u3", allow=["i63"])["title"].tolist() == ["hose no63"]
    log = JOBS["content"][1]
    with pytest.warns(UserWarning, match="forgotten"):
        model.update(pd.concat([log[log["user"] == FORGOTTEN], log.tail(1)]))
    assert FORGOTTEN not in model.user_ids


@pytest.mark.usefixtures("kept_second_stage")
@pytest.mark.parametrize(
    ("name", "job"), [("checkpoint", CHECKPOINT_JOB), ("fast-checkpoint", FAST_JOB)]
)
def test_the_weights_in_a_checkpoint_go_on_training(name, job, tmp_path):
    path = shutil.copy(FIXTURES / f"{name}.safetensors", tmp_path)
    header, _ = container.read(tmp_path / path, "checkpoint", 3, "")
    earlier = header["states"][0]["history"]
    model = Recommender(**job)
    model.fit(UNTIMED, test_size=0.1, checkpoint=path, resume=True)
    # Even the seconds are the same, so those epochs were not run again.
    assert earlier and model.history[: len(earlier)] == earlier


def test_a_trainers_checkpoint_ends_with_the_released_losses(tmp_path):
    path = shutil.copy(FIXTURES / "trainer-checkpoint.safetensors", tmp_path)
    header, _ = container.read(tmp_path / path, "trainer-checkpoint", 3, "")
    earlier = header["states"][0]["history"]
    data = read_interactions(UNTIMED).to_data()
    model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, 4)
    trainer = Trainer(model, TrainSettings(**TRAINER_SETTINGS), AddCIRWeights())
    history = trainer.fit(data, checkpoint=path, resume=True)
    assert earlier and history[: len(earlier)] == earlier
    assert [each["loss"] for each in history] == close_to(EXPECTED["trainer-losses"])


@pytest.mark.parametrize("job", LINK_JOBS)
def test_a_link_predictor_answers_as_released_and_after_saving_again(job, tmp_path):
    predictor = LinkPredictor.load(FIXTURES / f"{job}-links.safetensors")
    predictor.save(tmp_path)
    for each in predictor, LinkPredictor.load(tmp_path):
        for question, values in link_answers(each).items():
            assert values == close_to(EXPECTED[f"{job}-links"][question]), question
