import os
import subprocess
import sys
import textwrap
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData

from tests.graphs import (
    REV,
    TO,
    WORKED,
    assert_close,
    hetero,
    random_hetero,
    random_undirected,
)
from torch_geometric_cagcn import AddCIRWeights
from torch_geometric_cagcn.ops import use_backend
from torch_geometric_cagcn.ops.cir import cost

RATES = ("reader", "rates", "book")


def books(pairs):
    data = HeteroData()
    data["reader"].num_nodes, data["book"].num_nodes = 9, 13
    data[RATES].edge_index = pairs
    return data


@pytest.mark.parametrize("name", ["rated_by", "rev_rates"])
def test_any_names_and_any_order_of_the_reverse(device, name):
    expected = AddCIRWeights()(random_hetero())
    pairs = expected[TO].edge_index
    order = torch.randperm(pairs.size(1))
    data = books(pairs)
    data[RATES].stars = torch.arange(pairs.size(1))
    data["book", name, "reader"].edge_index = pairs.flip(0)[:, order]

    out = AddCIRWeights()(data.to(device))
    assert_close(out[RATES].edge_weight, expected[TO].edge_weight)
    assert_close(out[name].edge_weight, expected[REV].edge_weight[order])
    assert out[RATES].edge_index.cpu().equal(pairs)
    assert out[RATES].stars is data[RATES].stars
    assert "edge_weight" not in data[RATES]


def test_one_direction_only(device):
    expected = AddCIRWeights()(random_hetero())
    out = AddCIRWeights()(books(expected[TO].edge_index).to(device))
    assert out.edge_types == [RATES]
    assert_close(out[RATES].edge_weight, expected[TO].edge_weight)


def test_each_relation_is_weighted_from_its_own_edges():
    data, other = random_hetero(seed=0), random_hetero(seed=1)
    data["user", "buys", "item"].edge_index = other[TO].edge_index
    out = AddCIRWeights()(data)
    assert out["buys"].edge_weight.equal(AddCIRWeights()(other)[TO].edge_weight)
    assert out[TO].edge_weight.equal(AddCIRWeights()(random_hetero())[TO].edge_weight)


def test_chosen_relations_and_name():
    out = AddCIRWeights(attr_name="cir", edge_types=[REV])(random_hetero())
    assert out[REV].cir.equal(AddCIRWeights()(random_hetero())[REV].edge_weight)
    assert list(out[TO]) == ["edge_index"]
    with pytest.raises(ValueError, match="no relation"):
        AddCIRWeights(edge_types=[RATES])(random_hetero())


def test_edge_index_types():
    expected = AddCIRWeights()(hetero(WORKED, 3, 4))[TO].edge_weight
    for pairs in (WORKED.int(), EdgeIndex(WORKED, sparse_size=(3, 4))):
        assert AddCIRWeights()(hetero(pairs, 3, 4))[TO].edge_weight.equal(expected)


def test_each_split_is_weighted_from_its_own_edges():
    data = random_hetero(20, 30)
    del data[REV]
    split = T.RandomLinkSplit(edge_types=TO, rev_edge_types=REV)
    parts = T.Compose([T.ToUndirected(), split, AddCIRWeights(L=2)])(data)
    assert parts[0][TO].num_edges < parts[2][TO].num_edges
    for part in parts:
        alone = AddCIRWeights(L=2)(hetero(part[TO].edge_index, 20, 30))
        assert part[TO].edge_weight.equal(alone[TO].edge_weight)
        assert part[REV].edge_weight.equal(alone[REV].edge_weight)


@pytest.mark.parametrize("name", ["rev_to", "liked_by"])
def test_held_out_edges_left_in_the_reverse_are_an_error(name):
    data = random_hetero()
    data["item", name, "user"].edge_index = data._edge_store_dict.pop(REV).edge_index
    with pytest.raises(ValueError, match="rev_edge_types"):
        T.Compose([T.RandomLinkSplit(edge_types=TO), AddCIRWeights()])(data)


def test_one_way_edges_are_an_error():
    with pytest.raises(ValueError, match="ToUndirected"):
        AddCIRWeights()(Data(edge_index=torch.tensor([[0], [1]]), num_nodes=2))


def test_repeated_edges_count_once(device):
    expected = AddCIRWeights()(hetero(WORKED, 3, 4))
    copies = torch.tensor([0, 1, 2, 3, 4, 5, 6, 0, 0, 4])
    with pytest.warns(UserWarning, match="repeats 3 edges") as caught:
        out = AddCIRWeights()(hetero(WORKED[:, copies], 3, 4).to(device))
    assert len(caught) == 1
    assert_close(out[REV].edge_weight, expected[REV].edge_weight[copies])


def test_existing_weights_are_overwritten():
    data = hetero(WORKED, 3, 4)
    data[TO].edge_weight = data[REV].edge_weight = torch.zeros(7)
    with pytest.warns(UserWarning, match="Overwriting") as caught:
        out = AddCIRWeights()(data)
    assert len(caught) == 1
    assert (out[TO].edge_weight > 0).all()


@pytest.mark.parametrize("options", [(1, "jc"), (1, "sc"), (2, "jc"), (1, "uniform")])
def test_empty_and_tiny_graphs(device, options):
    transform = AddCIRWeights(*options)
    for size in ((0, 0), (3, 4)):
        out = transform(hetero(WORKED[:, :0], *size).to(device))
        assert out[TO].edge_weight.shape == out[REV].edge_weight.shape == (0,)
    out = transform(hetero(torch.tensor([[1], [1]]), 3, 4).to(device))
    assert out[TO].edge_weight.tolist() == out[REV].edge_weight.tolist() == [options[0]]


def test_repr_shows_every_argument_that_shapes_the_result():
    changes = [{}, {"L": 2}, {"metric": "sc"}, {"beta": 0.5}, {"attr_name": "w"}]
    changes += [{"edge_types": [TO]}, {"walks": False}, {"L": 2, "beta": 1}]
    changes += [{"inner": torch.sqrt}, {"metric": torch.add}, {"metric": torch.maximum}]
    assert len({repr(AddCIRWeights(**change)) for change in changes}) == len(changes)


@pytest.mark.parametrize(
    "options",
    [
        {"L": 0},
        {"L": 1.5},
        {"L": 10**30},
        {"beta": 1e308},
        {"metric": "co"},
        {"beta": -1},
        {"beta": "best"},
        {"inner": "ra"},
        {"inner": torch.sqrt, "metric": "uniform"},
        {"walks": "no"},
        {"walks": False, "L": 3},
        {"beta": float("nan")},
    ],
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        AddCIRWeights(**options)


@pytest.mark.parametrize("pairs", [[[3], [0]], [[0], [4]], [[-1], [0]], [[0.0], [1.0]]])
def test_bad_indices(pairs):
    with pytest.raises(ValueError, match="edge_index"):
        AddCIRWeights()(hetero(torch.tensor(pairs), 3, 4))


def test_overflow_is_an_error():
    with pytest.raises(ValueError, match="lower 'L'"):
        AddCIRWeights(L=60, beta=1)(random_hetero())


def test_slow_work_is_announced_for_the_path_that_will_run(monkeypatch):
    with warnings.catch_warnings(action="error"):
        AddCIRWeights(L=2)(random_hetero())
    monkeypatch.setattr(cost, "WARN_SECONDS", 0)
    with use_backend("compiled"):
        with pytest.warns(UserWarning, match="steps on this graph.* threads; "):
            AddCIRWeights(L=2)(random_hetero())
        with warnings.catch_warnings(action="error"):
            AddCIRWeights(metric="sc")(random_hetero())
    with use_backend("portable"), pytest.warns(UserWarning, match="the portable path"):
        AddCIRWeights(metric="sc")(random_hetero())


@pytest.mark.parametrize("options", [{}, {"metric": "ra"}, {"L": 2, "walks": False}])
def test_cost_follows_the_nodes_that_have_edges(device, options):
    """An array over these nodes would take 8 GB."""
    transform, data = AddCIRWeights(**options), random_undirected().to(device)
    spread = Data(edge_index=data.edge_index * 70_000_000, num_nodes=10**9)
    assert_close(transform(spread).edge_weight, transform(data).edge_weight)
    data = random_hetero().to(device)
    spread = hetero(data[TO].edge_index * 70_000_000, 10**9, 10**9)
    spread[REV].edge_index = spread[REV].edge_index.flip(1)
    assert_close(transform(spread)[TO].edge_weight, transform(data)[TO].edge_weight)


class Weighted(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, seed):
        return AddCIRWeights()(random_hetero(150, 200, seed))[TO].edge_weight.clone()


def test_forked_workers_and_threads(set_threads):
    set_threads(2)
    dataset = Weighted()
    expected = [dataset[seed] for seed in range(4)]
    with ThreadPoolExecutor(2) as pool:
        assert all(map(torch.equal, pool.map(dataset.__getitem__, range(4)), expected))
    loader = torch.utils.data.DataLoader(
        dataset, None, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    assert all(map(torch.equal, loader, expected))
    assert torch.get_num_threads() == 2


def test_hostile_installation(tmp_path):
    """No cache folder can be written, and `torch_sparse` fails on import."""
    (tmp_path / "torch_sparse.py").write_text("raise OSError('undefined symbol')")
    script = """
        import sys, torch, torch_geometric
        from numba.core import caching
        caching.CacheImpl._locator_classes = []
        before = set(sys.modules)
        from torch_geometric_cagcn import AddCIRWeights, CAGCNConv
        loaded = set(sys.modules) - before
        assert not loaded & {"pandas", "pyarrow", "matplotlib", "click"}, loaded
        edges = torch.tensor([[0, 1], [1, 0]])
        data = torch_geometric.data.Data(edge_index=edges, num_nodes=2)
        print(AddCIRWeights(metric="cn")(data).edge_weight.tolist())
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "[1.0, 1.0]\n", done.stderr
