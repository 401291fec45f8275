import pandas as pd
import pytest
import torch

from tests import oracle
from tests.clicks import clicks
from tests.gate import dense
from tests.graphs import REV, TO, assert_close, random_hetero
from torch_geometric_cagcn import CAGCN, AddCIRWeights, CIRGate, InputError, Recommender
from torch_geometric_cagcn.analysis import compare
from torch_geometric_cagcn.apps.recommender.fit import costs, planning
from torch_geometric_cagcn.config.presets import make_settings
from torch_geometric_cagcn.data import synthetic_graph
from torch_geometric_cagcn.gate import model as fitting
from torch_geometric_cagcn.nn import PathScore
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.training import Trainer, TrainSettings

pytestmark = pytest.mark.usefixtures("few_steps")

BRIEF = {"epochs": 4, "eval_every": 2, "lr": 0.05}
DATA = synthetic_graph(60, 80, 1200)


@pytest.fixture
def always_kept(monkeypatch):
    monkeypatch.setattr(fitting, "_is_better", lambda before, after: True)


def trained(gate, device="cpu"):
    fitter = Trainer(CAGCN(60, 80, 8, 2).to(device), TrainSettings(**BRIEF), gate=gate)
    fitter.fit(DATA.clone())
    return fitter


def test_the_model_uses_its_gate_over_the_same_table(device, always_kept):
    model = trained(CIRGate(), device).model
    table = model.embedding.weight.detach().cpu()
    assert_close(table, trained(None, device).model.embedding.weight)
    a = oracle.bipartite_adjacency(DATA[TO].edge_index, 60, 80)
    factors = dense.factor_matrix(a, dense.as_leaves(model.cir_gate.network), 60)
    assert factors[a > 0].std() > 0.01
    weight = factors.detach().numpy() * oracle.fused(a, oracle.cir(a))
    z = torch.tensor(oracle.embeddings(weight, table.numpy(), 2))

    loaded = CAGCN(60, 80, 8, 2).to(device)
    loaded.load_state_dict(model.state_dict())
    for each in model, loaded:
        items, scores = each.recommend(AddCIRWeights()(DATA.clone().to(device)), k=3)
        assert_close(scores, (z[:60] @ z[60:].T).gather(1, items.cpu()), 1e-3, 1e-5)


def test_the_check_decides_and_a_new_table_drops_the_gate():
    outcomes = set()
    for seed in range(6):
        fitter = trained(CIRGate(seed=seed))
        check, model = fitter.gate_check, fitter.model
        gain = sum(check["with"].values()) - sum(check["without"].values())
        assert (gain > 0) == check["kept"] == (model.cir_gate is not None)
        outcomes.add(check["kept"])
        Trainer(model, TrainSettings(epochs=1)).fit(DATA)
        assert model.cir_gate is None
    assert outcomes == {True, False}


def test_what_a_gate_cannot_do_is_refused(always_kept):
    for model, settings, message in (
        (CAGCN(60, 80, num_layers=0), None, "do not follow"),
        (CAGCN(60, 80), TrainSettings(num_val=0), "num_val"),
    ):
        with pytest.raises(InputError, match=message):
            Trainer(model, settings, gate=CIRGate()).fit(DATA)
    model, data = trained(CIRGate()).model, AddCIRWeights()(DATA)
    data[REV].edge_index, data[REV].edge_weight = (
        data[REV].edge_index[:, 1:],
        data[REV].edge_weight[1:],
    )
    with pytest.raises(InputError, match="both directions"):
        model.recommend(data)
    for changes in {"protocol": "published"}, {"num_layers": 0}:
        with pytest.raises(InputError, match="gate"):
            Recommender("cagcn-gate", **changes)


def test_few_users_leave_the_gate_out():
    fitter = Trainer(CAGCN(9, 30), TrainSettings(epochs=1), gate=CIRGate())
    with pytest.warns(UserWarning, match="gate is left out"):
        fitter.fit(random_hetero(9, 30))
    assert fitter.model.cir_gate is None


@pytest.mark.parametrize("popularity", [None, 0.2])
def test_a_recommender_keeps_its_gate(always_kept, popularity, tmp_path):
    options = BRIEF | {"embedding_dim": 8, "popularity": popularity}
    model = Recommender("cagcn-gate", **options).fit(clicks(), split="random")
    plain = Recommender("cagcn-gate", gate="none", **options).fit(
        clicks(), split="random"
    )
    assert model.metrics["gate"]["users"] > 0 and "gate" not in plain.metrics
    model.save(tmp_path / "model")
    loaded = Recommender.load(tmp_path / "model")
    for _ in range(2):
        lists = model.recommend("u1")
        pd.testing.assert_frame_equal(loaded.recommend("u1"), lists)
        assert (lists["score"] - plain.recommend("u1")["score"]).abs().max() > 1e-4
        for each in model, loaded, plain:
            each.update(clicks(seed=1)[:30])


def test_the_preset_can_be_compared(always_kept):
    models = {"gate": {"preset": "cagcn-gate", **BRIEF}}
    models["uniform"] = {"preset": "cagcn-star", "metric": "uniform", **BRIEF}
    means = compare(clicks(), models, 1).to_frame().query("metric == 'ndcg@20'")
    assert means["mean"].nunique() == 2


@pytest.mark.parametrize("num_neighbors", [None, 200])
def test_gated_paths_are_those_of_the_transform_after_an_update(
    num_neighbors, tmp_path
):
    options = {
        "path_gate": True,
        "tune": (),
        "num_val": 0,
        "num_neighbors": num_neighbors,
    }
    first = Recommender("paths", **options).fit(clicks(), split="random")
    gate = CIRGate().fit(first.interactions().to_data())
    first.save(tmp_path / "model")
    model = Recommender.load(tmp_path / "model")
    model.update(clicks(seed=1)[:30], check=False)
    grown = gate(model.interactions().to_data())
    expected = PathScore(normalize=False).recommend(grown, torch.tensor([0]), k=5)[1][0]
    found = torch.tensor(model.recommend(model.user_ids[0], k=5)["score"].to_numpy())
    assert_close(found / found[0], expected / expected[0], rtol=1e-4)


def test_the_default_gates_the_paths_of_a_larger_graph_unless_told_otherwise(
    monkeypatch,
):
    degrees = costs.Degrees(Csr.from_edges(DATA[TO].edge_index, (60, 80))[0])
    assert not planning.within_budget(degrees, make_settings()).path_gate
    monkeypatch.setattr(planning, "_MIN_GATED_EDGES", 100)
    assert planning.within_budget(degrees, make_settings()).path_gate
    for changes in {"metric": "sc"}, {"path_gamma": 2.0}, {"path_gate": False}:
        assert not planning.within_budget(degrees, make_settings(**changes)).path_gate
