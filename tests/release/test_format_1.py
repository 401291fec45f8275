"""Version-1 models and checkpoints open, and answer as when they were written.

The fixtures are synthetic, and must never be written again.
"""

import json
import shutil
from dataclasses import asdict

import pytest

from tests.release.jobs import FIXTURES, JOBS, answers, log, log_with_baskets
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.training.store import RunStore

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


def resume(name, job, rows, tmp_path, monkeypatch, **options):
    """Checks that each saved run is trained on, or else is left as it had ended."""
    path = shutil.copy(FIXTURES / f"{name}-checkpoint.safetensors", tmp_path)
    saved = RunStore(path, resume=True).states
    monkeypatch.setattr(RunStore, "save_if_due", RunStore.save)
    model = Recommender(**JOBS[job], rerank=False)
    model.fit(rows, test_size=0.2, checkpoint=path, resume=True, **options)
    now = RunStore(path, resume=True).states
    for key, state in saved.items():
        # Even the seconds are the same, so those epochs were not run again.
        assert now[key].history[: state.epoch] == state.history
        assert now[key].epoch == 4
    return model


@pytest.mark.parametrize("job", JOBS)
def test_the_weights_in_a_checkpoint_go_on_training(job, tmp_path, monkeypatch):
    with pytest.warns(UserWarning, match="goes on with a random split"):
        model = resume(job, job, log(), tmp_path, monkeypatch)
    assert model.metrics["split"] == "random"


@pytest.mark.filterwarnings("ignore:.*repeat a user's earlier item")
def test_a_checkpoint_that_was_split_by_time_goes_on(tmp_path, monkeypatch):
    rows = log_with_baskets()
    model = resume("time", "bpr", rows, tmp_path, monkeypatch, split="time")
    assert model.metrics["split"] == "time"


@pytest.mark.filterwarnings("ignore:.*repeat a user's earlier item")
def test_a_checkpoint_whose_baskets_were_cut_in_two_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="may have learned pairs that are now held"):
        resume("last", "bpr", log_with_baskets(), tmp_path, monkeypatch, split="last")
