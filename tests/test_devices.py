"""Whole jobs on each device give what they give on the CPU's kernels."""

import pandas as pd
import pytest
import torch

from tests import simulated_device
from tests.clicks import FIXED, clicks
from tests.graphs import TO, assert_close, random_hetero
from torch_geometric_cagcn import CAGCN, Recommender
from torch_geometric_cagcn.ops import use_backend
from torch_geometric_cagcn.training import Trainer, TrainSettings

pytestmark = pytest.mark.usefixtures("short_second_stage")


@pytest.mark.skipif(not simulated_device.IS_AVAILABLE, reason="there is a real one")
def test_the_simulated_device_refuses_what_a_real_one_does():
    here = torch.ones(2, device=simulated_device.NAME)
    with pytest.raises(RuntimeError, match="same device"):
        here + torch.ones(2)
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2)[here.long()]
    with pytest.raises(TypeError, match="float64"):
        here.double()
    with pytest.raises((RuntimeError, TypeError)):
        here.numpy()
    assert (here[torch.tensor([1])] * torch.tensor(3)).tolist() == [3]


def test_a_trainer_takes_times_in_double_precision(device):
    def trained(device):
        data = random_hetero(30, 40)
        data[TO].time = 1.7e9 + torch.arange(data[TO].num_edges, dtype=torch.float64)
        model = CAGCN(30, 40, 8).to(device)
        Trainer(model, TrainSettings(epochs=2, eval_every=1)).fit(data)
        return model.embedding.weight

    with use_backend("compiled"):
        expected = trained("cpu")
    assert_close(trained(device), expected, atol=1e-4)


def answers(model):
    history = {"new": ["i1", "i5", "i7"], "other": ["i2"]}
    return [
        model.recommend(["u1", "u2"], k=3, block={"u1": ["i3"]}, novelty=0.1),
        model.recommend(k=3, history=history, allow=[f"i{n}" for n in range(40)]),
        model.recommend("nobody", k=3, unknown="popular"),
        model.similar_items("i1", k=3),
        model.explain("u1", "i9", k=2),
    ]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"split": "random", "ease_share": 0.2, "gamma": 1.0, "metric": "ra"},
        {"split": "time", "repeats": True, "recency": 0.5, "trend_share": 0.2},
    ],
    ids=["random", "time"],
)
def test_a_recommender_fits_serves_and_moves(device, options, tmp_path):
    settings = {name: value for name, value in options.items() if name != "split"}
    model = Recommender(device=device, **FIXED, **settings)
    model.fit(clicks(), test_size=0.2, split=options["split"])
    model.update(clicks(seed=1)[:50])
    assert 0 < model.evaluate(clicks(seed=2))["recall@20"] < 1
    model.save(tmp_path / "model")
    with use_backend("compiled"):
        expected = answers(Recommender.load(tmp_path / "model"))
    for each in (model, Recommender.load(tmp_path / "model", device=device)):
        for found, right in zip(answers(each), expected, strict=True):
            pd.testing.assert_frame_equal(found, right, rtol=1e-3, atol=1e-4)
