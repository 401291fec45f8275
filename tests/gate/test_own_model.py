"""``CIRGate.fit(val, model=)`` through models of PyG's own layers."""

import copy
import warnings

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data
from torch_geometric.nn import GCN, GraphConv, HeteroConv, LGConv, LightGCN
from torch_geometric.utils import remove_self_loops, to_undirected

from tests import oracle
from tests.gate import dense
from tests.graphs import REV, TO, assert_close, hetero, random_undirected
from torch_geometric_cagcn import (
    AddCIRWeights,
    CAGCNConv,
    CAGCNNorm,
    CIRGate,
    InputError,
)
from torch_geometric_cagcn.data import RandomUserSplit, synthetic_graph
from torch_geometric_cagcn.gate import model as fitting
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.training import Trainer, TrainSettings

pytestmark = pytest.mark.usefixtures("few_steps")

USERS, ITEMS = 40, 50
FOLLOWS = "user", "follows", "user"


@pytest.fixture
def always_kept(monkeypatch):
    monkeypatch.setattr(fitting, "_is_better", lambda before, after: True)


def validation_graph():
    torch.manual_seed(0)
    val = RandomUserSplit(0.2, 0)(synthetic_graph(USERS, ITEMS, 500))[1]
    return CAGCNNorm(gamma=0)(val)


def numbered_together(val):
    """As in PyG's example of LightGCN: the users and then the items, with no types."""
    offset = torch.tensor([[0], [USERS]])
    data = Data(edge_index=to_undirected(val[TO].edge_index + offset))
    data.num_nodes, data.edge_label_index = (
        USERS + ITEMS,
        val[TO].edge_label_index + offset,
    )
    return data


class TwoRelations(torch.nn.Module):
    def __init__(self, users=USERS, items=ITEMS):
        super().__init__()
        self.users = torch.nn.Parameter(torch.randn(users, 8))
        self.items = torch.nn.Parameter(torch.randn(items, 8))
        self.conv = CAGCNConv(normalize=False)

    def forward(self, data):
        return tuple(
            self.conv(
                (x, own),
                data[key].get("edge_index", data[key].get("adj_t")),
                data[key].get("edge_weight"),
            )
            for key, x, own in (
                (REV, self.items, self.users),
                (TO, self.users, self.items),
            )
        )

    get_embedding = forward


def expected_factors(gate, val):
    a = oracle.bipartite_adjacency(val[TO].edge_index.cpu(), USERS, ITEMS)
    factors = dense.factor_matrix(a, dense.as_leaves(gate.network), USERS).detach()
    assert factors[a > 0].std() > 0.01
    return factors


def test_it_multiplies_the_weights_and_passes_gradients(device, always_kept):
    val, model = validation_graph().to(device), TwoRelations().to(device)
    gate = CIRGate().fit(val, model=model)
    users, items = val[TO].edge_index.cpu()
    factors, gated = expected_factors(gate, val), gate(val)
    for key, own in (
        (TO, factors[USERS + items, users]),
        (REV, factors[users, USERS + items]),
    ):
        assert_close(
            gated[key].edge_weight, own * val[key].edge_weight.cpu(), rtol=1e-3
        )
    model(gated)[0].square().sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in gate.parameters())


@pytest.mark.parametrize("form", ["numbered", "typed", "items first"])
def test_users_and_items_in_one_table(always_kept, form):
    val, is_flipped = validation_graph(), form == "items first"
    data = numbered_together(val)
    order = torch.arange(USERS + ITEMS)
    if form == "typed":  # Users and items are mixed.
        order = torch.randperm(USERS + ITEMS)
        data.node_type = (order.argsort() < USERS).long()
    elif is_flipped:
        order = order.roll(-ITEMS)
    source, target = data.edge_index
    data.edge_index, data.edge_label_index = (
        order[data.edge_index],
        order[data.edge_label_index],
    )
    model = LightGCN(USERS + ITEMS, 8, 2)
    gate = CIRGate().fit(
        data, lambda g: model.get_embedding(g.edge_index, g.edge_weight)
    )
    del data.edge_label_index
    expected = expected_factors(gate, val)[target, source]
    for each in gate, CIRGate.from_state_dict(gate.state_dict()):
        assert_close(each(data).edge_weight, expected, rtol=1e-3)


def test_a_gcn_keeps_its_state_and_the_weights_of_its_self_loops(always_kept):
    edges = remove_self_loops(random_undirected(80).edge_index)[0]
    whole = Data(torch.randn(80, 6), edges)
    val = T.GCNNorm()(T.RandomLinkSplit(0.2, is_undirected=True)(whole)[1])
    model = GCN(6, 8, 2, dropout=0.5, norm="batch_norm", normalize=False)
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()

    def embed(graph):
        return model(graph.x, graph.edge_index, graph.edge_weight)

    gate = CIRGate().fit(val, embed)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(each.training for each in model.modules())
    assert all(each.requires_grad and each.grad is None for each in model.parameters())
    assert torch.get_rng_state().equal(random_state)
    model.eval()
    with torch.inference_mode():
        assert repr(CIRGate().fit(val, embed)) == repr(gate)

    source, target = val.edge_index
    a = oracle.adjacency(val.edge_index[:, source != target], 80)
    factors = dense.factor_matrix(a, dense.as_leaves(gate.network)) + torch.eye(80)
    expected = factors[target, source] * val.edge_weight
    assert_close(gate(val).edge_weight, expected, rtol=1e-3)


def test_only_the_labelled_relation_of_several_is_gated(always_kept):
    val = validation_graph()
    tagged = "tag", "marks", "item"
    val["tag"].num_nodes = 5
    val[FOLLOWS].edge_index = torch.randint(USERS, (2, 60))
    val[tagged].edge_index = torch.stack([torch.arange(ITEMS) % 5, torch.arange(ITEMS)])
    val[tagged].edge_weight = torch.rand(ITEMS)
    conv = HeteroConv({key: GraphConv(4, 4) for key in val.edge_types})
    x = {kind: torch.randn(val[kind].num_nodes, 4) for kind in val.node_types}
    gate = CIRGate().fit(
        val, lambda g: conv(x, g.edge_index_dict, edge_weight_dict=g.edge_weight_dict)
    )
    del val[TO].edge_label_index
    gated = CIRGate.from_state_dict(gate.state_dict())(val)
    users, items = val[TO].edge_index
    factors = expected_factors(gate, val)[USERS + items, users]
    assert_close(gated[TO].edge_weight, factors * val[TO].edge_weight, rtol=1e-3)
    assert gated[tagged].edge_weight is val[tagged].edge_weight
    assert "edge_weight" not in gated[FOLLOWS]


def test_a_sparse_graph_gives_the_same_gate(always_kept):
    val, model = validation_graph(), TwoRelations()
    sparse = T.ToSparseTensor(layout=torch.sparse_csr)(val)
    found, expected = (
        model(CIRGate().fit(each, model)(each)) for each in (sparse, val)
    )
    assert_close(found[0], expected[0], rtol=1e-2, atol=1e-3)


def test_a_gate_that_does_not_help_changes_nothing():
    torch.manual_seed(0)
    val = RandomUserSplit(0.2, 0)(synthetic_graph(200, 100, 3000))[1]
    val, outcomes = CAGCNNorm(gamma=0)(val), set()
    for seed in range(8):
        with warnings.catch_warnings(record=True, action="always") as caught:
            gate = CIRGate(seed=seed).fit(val, TwoRelations(200, 100))
        assert any("left out" in str(w.message) for w in caught) != gate.check["kept"]
        before, after = (sum(gate.check[key].values()) for key in ("without", "with"))
        assert gate.check["kept"] == (after > before)
        assert gate(val)[TO].edge_weight.equal(val[TO].edge_weight) != (after > before)
        outcomes.add(after > before)
    assert outcomes == {True, False}


def test_it_beats_no_gate_and_the_control_where_some_edges_are_noise(monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 30)
    torch.manual_seed(0)
    train, val, test = RandomUserSplit(0.15, 0.2)(synthetic_graph(400, 600, 10_000))
    noise = torch.stack([torch.randint(n, (3000,)) for n in (400, 600)])
    noisy = hetero(torch.cat([train[TO].edge_index, noise], 1).unique(dim=1), 400, 600)
    noisy[TO].edge_label_index = val[TO].edge_label_index
    noisy, x = CAGCNNorm(gamma=0)(noisy), torch.randn(1000, 256)

    def embed(graph):  # Needs no training: random features, smoothed twice.
        conv = LGConv(normalize=False)
        offset = torch.tensor([[0], [400]])
        edges = graph[TO].edge_index + offset, graph[REV].edge_index + offset.flip(0)
        weight = torch.cat([graph[TO].edge_weight, graph[REV].edge_weight])
        once = conv(x, torch.cat(edges, 1), weight)
        return (once + conv(once, torch.cat(edges, 1), weight)).split([400, 600])

    @torch.no_grad()
    def recall(graph):
        users, items = embed(graph)
        scores = (users @ items.T).index_put(
            tuple(test[TO].edge_index), torch.tensor(-9e9)
        )
        return ranking_metrics(scores.topk(20).indices, test).mean()["recall@20"]

    cir, degree = (
        recall(CIRGate(f).fit(noisy, embed)(noisy)) for f in ("cir", "degree")
    )
    assert cir > max(recall(noisy), degree) + 0.02


def test_the_trainer_fits_it_through_any_module(always_kept):
    data, gate = synthetic_graph(USERS, ITEMS, 500), CIRGate()
    transform = T.Compose([AddCIRWeights(), CAGCNNorm()])
    trainer = Trainer(TwoRelations(), TrainSettings(epochs=2), transform, gate=gate)
    trainer.fit(data)
    users, items = data[TO].edge_index
    expected = expected_factors(gate, data)[USERS + items, users]
    weighted = transform(data)
    assert_close(
        gate(weighted)[TO].edge_weight / weighted[TO].edge_weight, expected, rtol=1e-3
    )
    assert trainer.gate_check["kept"]


def test_what_cannot_be_fitted_names_the_cure():
    val, model = validation_graph(), TwoRelations()
    unlabelled, learned = copy.copy(val), copy.copy(val)
    del unlabelled[TO].edge_label_index
    learned[TO].edge_label_index = val[TO].edge_index
    cached, x = CAGCNConv(normalize=False, cached=True), torch.randn(USERS + ITEMS, 4)
    for data, embed, message in (
        (val, lambda graph: model(val), "do not follow"),
        (val, torch.no_grad()(model), "do not follow"),
        (
            numbered_together(val),
            lambda g: cached(x, g.edge_index, g.edge_weight),
            "cached",
        ),
        (val, lambda graph: model(graph)[0], "as a pair or a dictionary"),
        (val, lambda graph: model(graph)[::-1], "40 'user' and the 50 'item'"),
        (val, lambda graph: [z * torch.nan for z in model(graph)], "NaN"),
        (val, "LightGCN", "function"),
        (unlabelled, model, "edge_label_index"),
        (learned, model, "validation part"),
    ):
        with pytest.raises(InputError, match=message):
            CIRGate().fit(data, embed)


def test_a_damaged_state_dict_is_refused():
    state = CIRGate().fit(validation_graph(), TwoRelations()).state_dict()
    with_nan = state | {"network.hidden_bias": state["network.hidden_bias"] * torch.nan}
    flat = state | {"network.spread": state["network.spread"] * 0}
    for damaged in {}, with_nan, flat, {"network.mean": state["network.mean"]}:
        for load in CIRGate.from_state_dict, CIRGate().load_state_dict:
            with pytest.raises(InputError, match="state_dict"):
                load(damaged)
