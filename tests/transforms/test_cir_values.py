import shutil

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.utils import add_remaining_self_loops

from tests import oracle
from tests.graphs import (
    REV,
    TO,
    WORKED,
    assert_close,
    hetero,
    random_hetero,
    random_pairs,
    random_undirected,
)
from torch_geometric_cagcn import AddCIRWeights
from torch_geometric_cagcn.ops import use_backend
from torch_geometric_cagcn.ops.cir import cir, cost, spgemm, sums

METRICS = ["jc", "sc", "lhn", "cn"]


def assert_equals_oracle(data, *options):
    num_users, num_items = data["user"].num_nodes, data["item"].num_nodes
    pairs = data[TO].edge_index
    phi = oracle.cir(oracle.bipartite_adjacency(pairs, num_users, num_items), *options)
    out = AddCIRWeights(*options)(data)
    users, items = pairs.cpu().numpy()
    assert_close(out[TO].edge_weight, phi[num_users + items, users], atol=0)
    assert_close(out[REV].edge_weight, phi[users, num_users + items], atol=0)


@pytest.mark.parametrize(
    ("options", "into_u0", "into_i1"),
    [
        ((1, "jc", 1), [0.722222, 0.666667, 0.611111], [0.638889, 0.666667, 0.527778]),
        ((1, "sc", 1), [0.841201, 0.797949, 0.761486], [0.741582, 0.772166, 0.636083]),
        ((1, "lhn", 1), [0.444444, 0.333333, 0.611111], [0.277778, 0.361111, 0.305556]),
        ((1, "cn", 1), [1.666667, 2, 1], [2, 1.666667, 1.333333]),
        ((2, "jc", 1), [4.277778, 4.222222, 3.111111], [4, 4.055556, 2.777778]),
        ((2, "sc", 0.5), [0.471264, 0.46938, 0.398697], [0.435711, 0.442848, 0.343557]),
    ],
)
def test_worked_example(device, options, into_u0, into_i1):
    out = AddCIRWeights(*options)(hetero(WORKED, 3, 4).to(device))
    assert_close(out[REV].edge_weight[:3], into_u0)
    assert_close(out[TO].edge_weight[[1, 4, 5]], into_i1)


@pytest.mark.parametrize("metric", [*METRICS, "uniform"])
@pytest.mark.parametrize("length", [1, 2, 3])
def test_bipartite_graphs_equal_the_oracle(device, length, metric):
    for seed in range(3):
        data = random_hetero(21, 38, seed).to(device)
        assert_equals_oracle(data, length, metric, 0.7)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("length", [1, 2, 3])
def test_graphs_with_odd_cycles_and_loops_equal_the_oracle(device, length, metric):
    data = random_undirected(25).to(device)
    source, target = data.edge_index.cpu().numpy()
    assert (source == target).any()
    phi = oracle.cir(oracle.adjacency(data.edge_index, 25), length, metric)
    weight = AddCIRWeights(length, metric, beta=1)(data).edge_weight
    assert_close(weight, phi[target, source])


@pytest.mark.parametrize("metric", METRICS)
def test_hubs_and_twins(device, metric):
    matrix = torch.rand(30, 40, generator=torch.manual_seed(0)) < 0.04
    matrix[:2, :30] = matrix[5:, 39] = True
    assert_equals_oracle(hetero(matrix.nonzero().T, 30, 40).to(device), 1, metric)


@pytest.mark.parametrize("num_edges", [0, 1, 30, 900])
def test_dense_products_equal_the_portable_path(num_edges):
    """With repeated edges, and with nodes that have none."""
    edges = torch.randint(20, (2, num_edges), generator=torch.manual_seed(0))
    found = cir(edges, (23, 31), backward=True)
    with use_backend("portable"):
        torch.testing.assert_close(found, cir(edges, (23, 31), backward=True))


def test_rows_with_equal_sums_are_not_twins(device):
    rows = [
        [0, 1, 4],
        [0, 2, 3],
        [0, 1, 2, 3, 4],
        [0, 1, 2, 3, 4, 5],
        [0, 1, 2],
        [0, 1],
    ]
    pairs = torch.tensor([(u, i) for u, row in enumerate(rows) for i in row]).T
    assert_equals_oracle(hetero(pairs, 6, 6).to(device), 1, "jc")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from(METRICS), st.integers(1, 2))
def test_relabelling_and_shuffling_only_permute(seed, metric, length):
    pairs, generator = random_pairs(17, 23, seed), torch.manual_seed(seed)
    users, items, order = (
        torch.randperm(n, generator=generator) for n in (17, 23, pairs.size(1))
    )
    moved = torch.stack([users[pairs[0]], items[pairs[1]]])[:, order]
    transform = AddCIRWeights(length, metric)
    before, after = transform(hetero(pairs, 17, 23)), transform(hetero(moved, 17, 23))
    for relation in (TO, REV):
        assert_close(after[relation].edge_weight, before[relation].edge_weight[order])


@pytest.mark.parametrize(("length", "metric"), [(1, "jc"), (1, "sc"), (2, "jc")])
def test_threads_blocks_and_path_change_nothing(
    length, metric, set_threads, monkeypatch
):
    data = random_hetero(150, 200)

    def weights():
        out = AddCIRWeights(length, metric)(data)
        return torch.cat([out[TO].edge_weight, out[REV].edge_weight])

    set_threads(1)
    expected = weights()
    set_threads(3)
    monkeypatch.setattr(sums, "_ENTRIES_PER_CHUNK", 7)
    assert weights().equal(expected)
    monkeypatch.setattr(sums, "_BLOCK_ENTRIES", 1500)
    monkeypatch.setattr(spgemm, "BLOCK_SIZE", 20_000)
    for is_dense in (False, True):
        monkeypatch.setattr(cost, "dense_is_cheaper", lambda _, dense=is_dense: dense)
        with use_backend("portable"):
            assert_close(weights(), expected, atol=0)


@pytest.mark.parametrize("metric", METRICS)
def test_loseit_equals_the_authors_values(real_data, metric):
    folder = real_data / "loseit"
    numbers = (folder / "train1.txt").read_text().split()
    pairs = torch.tensor(list(map(int, numbers))).view(-1, 2).T
    out = AddCIRWeights(metric=metric)(hetero(pairs, 5334, 54595))
    name = f"co_ratio_edge_weight_{metric.replace('cn', 'co')}.pt"
    expected = torch.load(folder / name, weights_only=True)
    actual = torch.cat([out[TO].edge_weight, out[REV].edge_weight])
    assert_close(actual, expected, atol=0)


@pytest.mark.parametrize(
    ("name", "metric"),
    [("Cora", "sc"), ("CiteSeer", "jc"), ("CiteSeer", "sc"), ("CiteSeer", "lhn")],
)
def test_citation_graphs_equal_the_authors_values(real_data, tmp_path, name, metric):
    folder = real_data / "planetoid" / name
    shutil.copytree(folder / "raw", tmp_path / name / "raw")
    data = Planetoid(tmp_path, name)[0]
    edge_index, _ = add_remaining_self_loops(data.edge_index.flip(0))
    out = AddCIRWeights(metric=metric)(Data(edge_index=edge_index, x=data.x))
    expected = torch.load(folder / f"cir_{metric}.pt", weights_only=True)
    assert_close(out.edge_weight, expected, atol=0)


@pytest.mark.parametrize("length", [2, 3, 4])
@pytest.mark.parametrize("metric", ["jc", "sc"])
@pytest.mark.parametrize("paths", [0, 1000], ids=["wide", "narrow"])
def test_compiled_walks_on_a_long_graph_equal_the_oracle(
    length, metric, paths, monkeypatch
):
    """A block's walks reach only a small part of it."""
    monkeypatch.setattr(sums, "_MIN_PATHS_PER_SOURCE", paths)
    nodes = torch.randperm(900, generator=torch.manual_seed(0))
    edges = torch.cat(
        [
            torch.stack([nodes[:-1], nodes[1:]]),
            torch.stack([nodes[:-2:5], nodes[2::5]]),
        ],
        dim=1,
    )
    data = Data(edge_index=torch.cat([edges, edges.flip(0)], dim=1), num_nodes=900)
    phi = oracle.cir(oracle.adjacency(data.edge_index, 900), length, metric, 0.7)
    found = AddCIRWeights(length, metric, 0.7)(data).edge_weight
    assert_close(found, phi[tuple(data.edge_index.flip(0))], atol=0)


@pytest.mark.parametrize(
    "options", [{}, {"metric": torch.maximum, "inner": torch.sqrt}]
)
def test_compiled_sources_that_share_hubs_go_in_lanes(options, monkeypatch):
    chance = torch.full((200, 60), 0.03)
    chance[:100, :12] = 1
    pairs = (torch.rand(200, 60, generator=torch.manual_seed(0)) < chance).nonzero().T
    data, launch, shared = hetero(pairs, 200, 60), sums._launch_walks, []
    with use_backend("portable"):
        expected = AddCIRWeights(**options)(data)
    monkeypatch.setattr(sums, "_MIN_PATHS_FOR_LANES", 0)
    monkeypatch.setattr(
        sums,
        "_launch_walks",
        lambda *args: (shared.append(len(args[0])), launch(*args)),
    )
    found = AddCIRWeights(**options)(data)
    assert 0 < shared[0] < 200
    for key in TO, REV:
        assert_close(found[key].edge_weight, expected[key].edge_weight, atol=0)
