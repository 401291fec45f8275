"""What release 0.3 stored of files opens, answers as it did, and takes the next day.

The fixtures were written by commit 7dcacc0, and must never be written again.
"""

import json
import shutil

import pytest
import torch

from tests.release import format_3, shops
from tests.release.shops import CHECKPOINTS, FIXTURES, FORGOTTEN, SHOPS
from tests.release.test_format_3 import close_to
from torch_geometric_cagcn import (
    CAGCN,
    AddCIRWeights,
    CIRGate,
    LinkPredictor,
    Recommender,
)
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.storage import container

EXPECTED = json.loads((FIXTURES / "answers.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_answers(model, expected):
    for question, table in shops.answers(model).items():
        assert table.pop("score") == close_to(expected[question]["score"]), question
        assert table.items() <= expected[question].items(), question


@pytest.mark.parametrize("shop", SHOPS)
def test_a_model_answers_as_released_and_reads_the_next_day(shop, tmp_path):
    model = Recommender.load(FIXTURES / f"{shop}-model.safetensors")
    assert_answers(model, EXPECTED[shop]["answers"])
    model.save(tmp_path)
    model = Recommender.load(tmp_path)
    assert_answers(model, EXPECTED[shop]["answers"])

    shops.write_files(shop, tmp_path)
    assert (
        model.update(tmp_path / "day.csv").last_update.added == EXPECTED[shop]["added"]
    )
    if "updated" in EXPECTED[shop]:
        assert_answers(model, EXPECTED[shop]["updated"])


def test_forgotten_ids_stay_out(tmp_path):
    shops.write_files("orders", tmp_path)
    model = Recommender.load(FIXTURES / "orders-model.safetensors")
    model.update(tmp_path / "log.csv")
    assert model.last_update.added == 0
    assert FORGOTTEN["users"] not in model.user_ids
    assert FORGOTTEN["items"] not in model.item_ids


@pytest.mark.usefixtures("kept_second_stage")
@pytest.mark.parametrize("shop", CHECKPOINTS)
def test_the_weights_in_a_checkpoint_go_on_training(shop, tmp_path):
    shops.write_files(shop, tmp_path)
    path = shutil.copy(FIXTURES / f"{shop}-checkpoint.safetensors", tmp_path / "work")
    earlier = container.read(path, "checkpoint", 3, "")[0]["states"][0]["history"]
    options = {
        "test_size": 0.1,
        "checkpoint": path,
        "resume": True,
        **CHECKPOINTS[shop],
    }
    model = Recommender(**shops.CHECKPOINT_JOB).fit(tmp_path / "log.csv", **options)
    # Even the seconds are the same, so those epochs were not run again.
    assert earlier and model.history[: len(earlier)] == earlier


@pytest.mark.parametrize("features", ["cir", "degree"])
def test_a_gates_state_dict(features):
    gate = CIRGate.from_state_dict(torch.load(FIXTURES / f"{features}-gate.pt"))
    weights = shops.gate_weights(gate, read_interactions(format_3.UNTIMED).to_data())
    assert weights == close_to(EXPECTED[f"{features}-gate"])


def assert_gated_model(path, expected):
    data = read_interactions(format_3.UNTIMED).to_data()
    model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, 4, 2)
    model.load_state_dict(torch.load(path))
    items, scores = model.recommend(AddCIRWeights()(data), k=3)
    assert model.cir_gate is not None
    assert items[:10].flatten().tolist() == expected["items"]
    assert scores[:10].flatten().tolist() == close_to(expected["scores"])


def test_a_gated_models_state_dict():
    assert_gated_model(FIXTURES / "gated-model.pt", EXPECTED["gated-model"])


def test_a_link_predictor():
    answers = format_3.link_answers(LinkPredictor.load(FIXTURES / "links.safetensors"))
    for question, values in answers.items():
        assert values == close_to(EXPECTED["links"][question]), question
