"""Whole jobs on each device give what they give on the CPU's kernels."""

import subprocess
import sys
import traceback
from contextlib import nullcontext

import pandas as pd
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.data import Data

from tests import simulated_device
from tests.clicks import FIXED, clicks
from tests.graphs import TO, assert_close, random_hetero
from torch_geometric_cagcn import (
    CAGCN,
    AddCIRWeights,
    CIRGate,
    InputError,
    LinkPredictor,
    Recommender,
)
from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.apps.links import network as link_network
from torch_geometric_cagcn.apps.recommender.fit import costs
from torch_geometric_cagcn.data import (
    RandomUserSplit,
    sample_non_edges,
    synthetic_graph,
)
from torch_geometric_cagcn.gate import model as gate_model
from torch_geometric_cagcn.gate import paths
from torch_geometric_cagcn.metrics import LinkPredByDegree, ranking_metrics
from torch_geometric_cagcn.nn import PathScore
from torch_geometric_cagcn.ops import backend, use_backend
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import row_blocks
from torch_geometric_cagcn.training import Settings, Trainer, TrainSettings

pytestmark = pytest.mark.usefixtures("kept_second_stage")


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


def public_calls(device, folder):
    """A result of each public entry point, from inputs on ``device``."""
    train, _, test = RandomUserSplit(0, 0.2)(synthetic_graph(60, 80, 900))
    train, found = train.to(device), []
    for loss in "bpr", "softmax":
        model = CAGCN(60, 80, 8).to(device)
        settings = TrainSettings(loss=loss, epochs=2, eval_every=1)
        trainer = Trainer(model, settings, gate=CIRGate())
        trainer.fit(train, checkpoint=folder / loss)
        found.append(model.embedding.weight)
    lists = PathScore(normalize=False).recommend(CIRGate().fit(train)(train))[0]
    scores = ranking_metrics(lists, test)
    found += [scores.mean()["recall@20"], scores.adjusted["ndcg@20"]]
    found.append(audit_split(test, {"paths": lists}).per_user["recall"].mean())
    by_degree = LinkPredByDegree(20, train[TO].edge_index[0].bincount(), 80)
    by_degree.update(lists, test[TO].edge_label_index)
    found.append(by_degree.compute()["chance_ndcg@20"])

    graph = train.to_homogeneous()
    graph = Data(edge_index=graph.edge_index, num_nodes=140)
    LinkPredictor().fit(graph).save(folder / "links")
    predictor, pairs = LinkPredictor.load(folder / "links"), sample_non_edges(graph, 30)
    found += [predictor.predict(pairs), predictor.top_k(k=3)[1]]

    Recommender(device=device, **FIXED).fit(clicks()).save(folder / "model")
    recommender = Recommender.load(folder / "model", device=device)
    recommender.update(clicks(seed=1)[:50])
    return found + [each["score"].tolist() for each in answers(recommender)[:3]]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_accelerator_may_be_the_default_device(device, tmp_path, monkeypatch):
    if device.type == "cpu":
        pytest.skip("the CPU is the default")
    for module, steps in (paths, 3), (gate_model, 3), (link_network, 20):
        monkeypatch.setattr(module, "STEPS", steps)
    expected = public_calls(device, tmp_path / "before")
    torch.set_default_device(device)
    try:
        found = public_calls(device, tmp_path / "after")
    finally:
        torch.set_default_device(None)
    for own, right in zip(found, expected, strict=True):
        assert_close(own, right)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_accelerator_has_blocks_of_its_own_size(device, monkeypatch):
    if device.type == "cpu":
        pytest.skip("the CPU's blocks suit its caches")
    on_cpu, own = (
        row_blocks(9999, 2**15, each) for each in (torch.device("cpu"), device)
    )
    assert len(own[0]) == 4 * len(on_cpu[0])

    def results():
        data = AddCIRWeights(L=2)(random_hetero(30, 40).to(device))
        scores = PathScore().recommend(data)[1]
        return data[TO].edge_weight, scores, CIRGate().fit(data)(data)[TO].edge_weight

    monkeypatch.setattr(paths, "STEPS", 3)
    expected = results()
    monkeypatch.setattr(backend, "DEVICE_BLOCK_BYTES", 2**13)
    assert len(row_blocks(30, 40, device)) == 4
    for found, right in zip(results(), expected, strict=True):
        assert_close(found, right, atol=1e-4)


def test_the_gpu_benchmark_starts_without_extras_and_names_what_is_missing():
    absent = "xopen", "backports.zstd", "python_calamine", "xlsxwriter", "triton"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    code += "from benchmarks.gpu import main; main(['--device', 'meta'])"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.returncode == 1 and "finds no GPU" in run.stderr


class UnorderedSums(TorchDispatchMode):
    """Lists the operations that add floats in any order on CUDA."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if "index_add" in str(op) or "scatter_add" in str(op):
            out, _, index = args[:3]
            repeats = index.numel() > len(index.cpu().unique())
            if repeats and out.is_floating_point() and not out.is_cpu:
                self.found.add(traceback.extract_stack(limit=6)[0].name)
        return op(*args, **(kwargs or {}))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_accelerator_adds_in_a_fixed_order(device, tmp_path, monkeypatch):
    if device.type == "cpu":
        pytest.skip("the CPU always does")
    for module, steps in (paths, 3), (gate_model, 3), (link_network, 20):
        monkeypatch.setattr(module, "STEPS", steps)
    with UnorderedSums() as sums:
        public_calls(device, tmp_path)
        assert sums.found == set()
        ones = torch.ones(2).to(device)
        ones.index_add(0, ones.long(), ones)
    assert sums.found


def test_the_host_and_a_gpu_are_each_held_to_their_own_memory(monkeypatch):
    gpu, host = torch.device("cuda:0"), torch.device("cpu")
    degrees = costs.Degrees(Csr.from_edges(random_hetero()[TO].edge_index, (9, 13))[0])
    for limits, message in (
        ({host: 1e9, gpu: 1e8}, None),
        ({host: 1e8, gpu: 1e12}, "0.7 GB, and 0.1 GB"),
        ({host: 1e12, gpu: 1e3}, "on cuda:0"),
    ):
        monkeypatch.setattr(costs, "memory_limit", limits.get)
        with pytest.raises(InputError, match=message) if message else nullcontext():
            costs.check_memory(degrees, Settings(), gpu, ["embeddings"])
