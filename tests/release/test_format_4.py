"""What release 0.4 wrote opens, and answers as it did there.

The fixtures are synthetic, and must never be written again. Their rankers and global
models were kept whatever their checks said.
"""

import json
import shutil

import pytest
import torch

from tests.release import format_3, format_4, shops
from tests.release.format_2 import assert_answers
from tests.release.format_4 import FIXTURES, JOBS, LATER_STEP, LINK_JOBS, ORDERS
from tests.release.test_format_3 import close_to
from tests.release.test_shops import assert_gated_model
from torch_geometric_cagcn import CIRGate, LinkPredictor, Recommender
from torch_geometric_cagcn.storage import container

EXPECTED = json.loads((FIXTURES / "answers.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("job", JOBS)
def test_a_model_answers_as_released_and_after_saving_again(job, tmp_path):
    model = Recommender.load(FIXTURES / f"{job}-model.safetensors")
    model.save(tmp_path)
    for each in model, Recommender.load(tmp_path):
        assert each.understanding == EXPECTED[job]["understanding"]
        assert_answers(each, EXPECTED[job]["answers"])


@pytest.mark.parametrize("job", [job for job in JOBS if job != "module"])
def test_a_model_reads_later_rows_as_released(job):
    model = Recommender.load(FIXTURES / f"{job}-model.safetensors")
    model.update(JOBS[job][1][::LATER_STEP])
    assert model.last_update.added == EXPECTED[job]["added"]


def test_a_model_keeps_its_catalogue_and_whom_it_forgot():
    model = Recommender.load(FIXTURES / "orders-model.safetensors").update(ORDERS)
    lists = model.recommend("u3", allow=["i7", "i63"], exclude_seen=False)
    assert lists["title"].tolist() == ["hose no63"]
    assert format_4.FORGOTTEN not in model.user_ids


def test_the_weights_in_a_checkpoint_go_on_training(tmp_path):
    path = shutil.copy(FIXTURES / "checkpoint.safetensors", tmp_path / "work")
    earlier = container.read(path, "checkpoint", 3, "")[0]["states"][0]["history"]
    model = Recommender(**format_4.CHECKPOINT_JOB)
    model.fit(ORDERS, test_size=0.1, checkpoint=path, resume=True, **JOBS["orders"][2])
    # Even the seconds are the same, so those epochs were not run again.
    assert earlier and model.history[: len(earlier)] == earlier


@pytest.mark.parametrize("job", LINK_JOBS)
def test_a_link_predictor_answers_as_released_and_after_saving_again(job, tmp_path):
    predictor = LinkPredictor.load(FIXTURES / f"{job}-links.safetensors")
    predictor.save(tmp_path)
    for each in predictor, LinkPredictor.load(tmp_path):
        answers = format_3.link_answers(each, format_4.LINK_TARGETS)
        for question, values in answers.items():
            assert values == close_to(EXPECTED[f"{job}-links"][question]), question


def test_the_state_dict_of_a_gate_for_a_model():
    gate = CIRGate.from_state_dict(torch.load(FIXTURES / "model-gate.pt"))
    weights = shops.gate_weights(gate, format_4.weighted_graph())
    assert weights == pytest.approx(EXPECTED["model-gate"], rel=1e-3)


def test_a_gated_models_state_dict():
    assert_gated_model(FIXTURES / "gated-model.pt", EXPECTED["gated-model"])
