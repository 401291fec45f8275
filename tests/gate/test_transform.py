import copy

import pytest
import torch
import torch_geometric.transforms as T

from tests import oracle
from tests.gate import dense
from tests.graphs import (
    REV,
    TO,
    assert_close,
    hetero,
    random_hetero,
    random_pairs,
    random_undirected,
)
from torch_geometric_cagcn import AddCIRWeights, CAGCNConv, CIRGate, InputError
from torch_geometric_cagcn.analysis import plot_gate
from torch_geometric_cagcn.data import RandomUserSplit, synthetic_graph
from torch_geometric_cagcn.gate import paths
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.nn import PathScore

pytestmark = pytest.mark.usefixtures("few_steps")


def expected_weights(gate, a, num_users=None):
    factors = dense.factor_matrix(a, dense.as_leaves(gate.network), num_users)
    return (factors * dense.degree_weights(a)).detach()


@pytest.mark.parametrize("features", ["cir", "degree"])
def test_the_weights_of_a_grown_graph_follow_the_formula(device, features):
    gate = CIRGate(features).fit(random_hetero(12, 15).to(device))
    users, items = pairs = random_pairs(14, 19, seed=1)
    data, order = hetero(pairs, 14, 19), torch.arange(len(users)).flip(0)
    data[REV].edge_index = data[REV].edge_index[:, order]
    found = gate(data.to(device))
    a = oracle.bipartite_adjacency(pairs, 14, 19)
    weight = expected_weights(gate, a, 14)
    assert_close(found[TO].edge_weight, weight[14 + items, users], rtol=1e-4)
    assert_close(found[REV].edge_weight, weight[users, 14 + items][order], rtol=1e-4)
    assert "edge_weight" not in data[TO] and not found[TO].edge_weight.requires_grad

    lists, scores = PathScore(normalize=False).recommend(found, k=3)
    right = torch.tensor(oracle.path_scores(a, weight.numpy(), 14))
    assert_close(scores, right.gather(1, lists.cpu()), rtol=1e-4)


def test_a_homogeneous_graph_goes_through_the_layer(device):
    data = random_undirected(20)
    a, x = oracle.adjacency(data.edge_index, 20), torch.randn(20, 3)
    gate = CIRGate().fit(data.to(device))
    data = gate(data)
    out = CAGCNConv(normalize=False)(x.to(device), data.edge_index, data.edge_weight)
    assert_close(out, expected_weights(gate, a) @ x.double(), rtol=1e-4, atol=1e-5)


def test_a_fit_depends_on_the_pairs_and_the_seed_alone():
    data, state = random_hetero(20, 30), torch.get_rng_state()
    other = hetero(data[TO].edge_index.flip(1).repeat(1, 2), 20, 30)
    other[TO].edge_label_index = random_pairs(20, 30, seed=5)
    with torch.inference_mode(), torch.autocast("cpu"):
        same = CIRGate().fit(other)
    gate = CIRGate().fit(data)
    assert repr(gate) == repr(same) != repr(CIRGate())
    assert not gate.network.mean.equal(CIRGate(seed=1).fit(data).network.mean)
    assert torch.get_rng_state().equal(state)
    copies = gate(other)[TO].edge_weight.view(2, -1)
    assert_close(copies.sum(0).flip(0), gate(data)[TO].edge_weight)


def test_a_saved_gate_composes_and_takes_sparse_graphs():
    data = random_hetero(20, 30)
    gate, loaded = CIRGate().fit(data), CIRGate()
    loaded.load_state_dict(copy.deepcopy(gate.state_dict()))
    expected = PathScore(normalize=False).recommend(gate(data))
    sparse = T.ToSparseTensor(layout=torch.sparse_csr)
    for steps in [loaded], [sparse, loaded], [loaded, sparse]:
        found = PathScore(normalize=False).recommend(T.Compose(steps)(data))
        assert_close(found[1], expected[1])


def test_a_gate_beats_uniform_weights_where_some_edges_are_noise(monkeypatch):
    monkeypatch.setattr(paths, "STEPS", 60)
    train, _, test = RandomUserSplit(0, 0.2)(synthetic_graph(400, 600, 10_000))
    noise = torch.stack(
        [torch.randint(n, (3000,), generator=torch.manual_seed(n)) for n in (400, 600)]
    )
    noisy = hetero(torch.cat([train[TO].edge_index, noise], 1).unique(dim=1), 400, 600)

    def recall(lists):
        return ranking_metrics(lists, test, k=20).mean()["recall@20"]

    def gated(features):
        weighted = CIRGate(features).fit(noisy)(noisy)
        return recall(PathScore(normalize=False).recommend(weighted)[0])

    uniform = recall(PathScore().recommend(AddCIRWeights(metric="uniform")(noisy))[0])
    assert gated("cir") > max(uniform, gated("degree"))


def test_the_figure_has_a_row_for_each_direction():
    for data, rows in (random_hetero(20, 30), 2), (random_undirected(20), 1):
        gate = CIRGate("degree").fit(data)
        figure = plot_gate(gate, data)
        factors = gate.factors(gate.graph_of(data).edges)
        assert len(figure.axes) == 3 * rows
        for place, axes in enumerate(figure.axes):
            shown, own = axes.lines[0].get_ydata(), factors[:, place // 3]
            assert own.min() - 1e-6 <= shown.min() < shown.max() <= own.max() + 1e-6


def test_bad_input_names_the_cure():
    data, one_way = random_hetero(20, 30), random_hetero(20, 30)
    del one_way[REV]
    gate, lonely = CIRGate().fit(data), hetero(torch.arange(5).repeat(2, 1), 5, 5)
    for call, message in (
        (lambda: CIRGate("jc"), "degree"),
        (lambda: CIRGate()(data), "call 'fit'"),
        (lambda: CIRGate().fit(one_way), "ToUndirected"),
        (lambda: CIRGate().fit(lonely), "too few"),
        (lambda: CIRGate().fit(hetero(torch.zeros(2, 0).long(), 2, 2)), "too few"),
        (lambda: CIRGate().fit([data]), "HeteroData"),
        (lambda: gate(random_undirected()), "fit another gate"),
        (lambda: PathScore(normalize=False).recommend(data), "final weights"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    with pytest.warns(UserWarning, match="Overwriting"):
        gate(AddCIRWeights()(data))
