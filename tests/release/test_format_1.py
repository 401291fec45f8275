"""Version-1 models and checkpoints open, and answer as when they were written.

The fixtures are synthetic, and must never be written again.
"""

import json
import shutil
from dataclasses import asdict

import pytest

from tests.release.jobs import FIXTURES, JOBS, SPLITS, answers, log, log_with_baskets
from torch_geometric_cagcn import Recommender

EXPECTED = json.loads((FIXTURES / "answers.json").read_text())


def assert_as_released(model, job, tolerance):
    expected = EXPECTED[job]
    settings = asdict(model.settings)
    assert {name: settings[name] for name in expected["settings"]} == (
        expected["settings"]
    )
    assert model.metrics["recall@5"] == pytest.approx(expected["recall@5"])
    for question, table in answers(model).items():
        for column, values in expected["answers"][question].items():
            if column in ("score", "contribution"):
                values = pytest.approx(values, rel=tolerance)
            assert table[column] == values, question


@pytest.mark.parametrize("job", JOBS)
def test_a_model_answers_as_released_and_after_saving_again(job, tmp_path):
    model = Recommender.load(FIXTURES / f"{job}-model.safetensors")
    assert_as_released(model, job, 1e-5)
    model.save(tmp_path)
    assert_as_released(Recommender.load(tmp_path), job, 1e-5)


@pytest.mark.parametrize("job", JOBS)
def test_a_checkpoint_from_mid_search_ends_with_the_released_model(job, tmp_path):
    path = shutil.copy(FIXTURES / f"{job}-checkpoint.safetensors", tmp_path)
    model = Recommender(**JOBS[job])
    model.fit(log(), test_size=0.2, checkpoint=path, resume=True)
    assert_as_released(model, job, 2e-3)


@pytest.mark.filterwarnings("ignore:.*repeat a user's earlier item")
@pytest.mark.parametrize("split", SPLITS)
def test_a_checkpoint_on_baskets_and_repeats_keeps_its_split(split, tmp_path):
    path = shutil.copy(FIXTURES / f"{split}-checkpoint.safetensors", tmp_path)
    model = Recommender(**JOBS["bpr"])
    options = {"split": split, "test_size": 0.2, "checkpoint": path, "resume": True}
    model.fit(log_with_baskets(), **options)
    expected = json.loads((FIXTURES / "split-answers.json").read_text())[split]
    assert model.metrics["recall@5"] == pytest.approx(expected["recall@5"])
    assert model.recommend(["u3", "u20"], k=4)["item"].tolist() == expected["items"]
