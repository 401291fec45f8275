"""What a PyG user writes out of habit gives the right result, or says why not."""

import warnings

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Batch
from torch_geometric.nn import HeteroConv

from tests.clicks import clicks
from tests.graphs import REV, TO, assert_close, random_hetero, random_undirected
from torch_geometric_cagcn import (
    AddCIRFeatures,
    AddCIRWeights,
    AddLinkFeatures,
    CAGCNConv,
    CAGCNNorm,
    CIRGate,
    InputError,
    Recommender,
    ScaleSampledEdges,
    cagcn_norm,
    progress,
)
from torch_geometric_cagcn.gate import paths


def test_longer_walks_are_balanced_by_default():
    data = random_undirected(40)
    short, both = (AddCIRWeights(L)(data).edge_weight for L in (1, 2))
    beta_squared = (both / short).median() / 2
    by_hand = AddCIRWeights(2, beta=float(beta_squared.sqrt()))(data).edge_weight
    assert_close(both, by_hand, rtol=1e-3)
    assert repr(AddCIRWeights()) == repr(AddCIRWeights(beta=1.0))
    assert repr(AddCIRWeights(2)) != repr(AddCIRWeights(2, beta=1.0))


def test_a_recommender_balances_them_too():
    def beta(**given):
        model = Recommender("paths", metric="jc", tune=(), **given)
        return model.fit(clicks(), split="random").settings.beta

    assert beta(L=2) < 0.5 and beta(L=2, beta=1.0) == beta() == 1


@pytest.mark.parametrize("L", [2, 3])
def test_each_graph_of_a_batch_gets_the_weights_that_it_gets_alone(device, L):
    add = AddCIRWeights(L)
    for graphs in (
        [random_undirected(n, seed=n) for n in (8, 30, 15)],
        [random_hetero(n, n + 3, seed=n) for n in (6, 25)],
    ):
        found = add(Batch.from_data_list(graphs).to(device))
        expected = Batch.from_data_list([add(graph) for graph in graphs])
        for own, right in zip(found.edge_stores, expected.edge_stores, strict=True):
            assert_close(own.edge_weight, right.edge_weight, rtol=1e-4)


def run_layers(data):
    x = {"user": torch.ones(20, 2), "item": torch.ones(30, 2)}
    conv = HeteroConv({TO: CAGCNConv(), REV: CAGCNConv()})
    conv(x, data.edge_index_dict, edge_weight_dict=data.edge_weight_dict)


def test_weights_that_were_copied_to_the_reverse_edges_earn_a_warning():
    one_way = random_hetero(20, 30)
    del one_way[REV]
    uses = {
        "layer": lambda g: CAGCNConv()(torch.ones(30, 2), g.edge_index, g.edge_weight),
        "norm": lambda g: cagcn_norm(g.edge_index, g.edge_weight),
    }
    split = T.RandomLinkSplit(edge_types=TO, rev_edge_types=REV)
    cases = [
        (use, random_undirected(30), T.RandomLinkSplit(is_undirected=True))
        for use in uses.values()
    ]
    for use in run_layers, CAGCNNorm():
        cases += [(use, random_hetero(20, 30), split), (use, one_way, T.ToUndirected())]
    for use, data, step in cases:

        def first(result):
            return result[0] if isinstance(result, tuple) else result

        with pytest.warns(UserWarning, match="Both directions"):
            use(first(step(AddCIRWeights()(data))))
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Both directions")
            use(AddCIRWeights()(first(step(data))))


def test_the_first_argument_of_lgconv_is_not_taken_for_gamma():
    with pytest.raises(InputError, match="normalize=False"):
        CAGCNConv(False)


def test_a_directed_relation_is_named_with_the_way_to_leave_it_out():
    data = random_hetero()
    data["user", "follows", "user"].edge_index = torch.tensor([[0], [1]])
    with pytest.raises(InputError, match=r"follows.*edge_types="):
        AddCIRWeights()(data)
    assert "edge_weight" in AddCIRWeights(edge_types=[TO, REV])(data)[REV]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_terminal_shows_progress_unasked(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(progress, "on_terminal", lambda: is_terminal)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(paths, "STEPS", 2)
    data = random_undirected(130)  # A smaller graph's weights need no bar.
    data.edge_label_index = data.edge_index[:, :5]
    for call in AddCIRWeights(), AddCIRFeatures(), AddLinkFeatures(), CIRGate().fit:
        call(data)
        assert bool(capsys.readouterr().err) == is_terminal


def test_scaled_samples_average_to_the_whole_graphs_sum():
    data = T.Compose([AddCIRWeights(), CAGCNNorm()])(random_hetero(12, 9))
    scale, (user, item) = ScaleSampledEdges(data), data[TO].edge_index
    whole = torch.zeros(9).index_add(0, item, data[TO].edge_weight)
    mean, generator = torch.zeros(9), torch.Generator().manual_seed(0)
    for _ in range(400):  # Two edges into each item, with the items in reverse.
        draws = torch.rand(len(item), generator=generator)
        is_kept = ((draws < draws[:, None]) & (item == item[:, None])).sum(1) < 2
        batch = data.clone()
        batch["user"].n_id, batch["item"].n_id = (
            torch.arange(12),
            torch.arange(9).flip(0),
        )
        batch[TO].edge_index = torch.stack([user, 8 - item])[:, is_kept]
        batch[TO].edge_weight = data[TO].edge_weight[is_kept]
        mean.index_add_(0, item[is_kept], scale(batch)[TO].edge_weight / 400)
    assert_close(mean, whole, rtol=0.04)
    with pytest.raises(InputError, match="n_id"):
        scale(data)
    with pytest.raises(InputError, match="CAGCNNorm"):
        ScaleSampledEdges(random_hetero())
