import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData

from tests import oracle
from tests.graphs import (
    REV,
    TO,
    WORKED,
    assert_close,
    hetero,
    random_hetero,
    random_undirected,
)
from torch_geometric_cagcn import AddCIRFeatures, InputError
from torch_geometric_cagcn.ops.cir import cost

METRICS = ("jc", "sc", "lhn", "cn")


def all_pairs(num_sources, num_targets):
    pairs = torch.cartesian_prod(torch.arange(num_sources), torch.arange(num_targets))
    return pairs[torch.randperm(len(pairs), generator=torch.manual_seed(0))].T


def expected(a, pairs, metric="jc", offset=0):
    rows = [oracle.pair_features(a, u, j + offset, metric) for u, j in pairs.T.tolist()]
    return np.array(rows)


def test_worked_example(device):
    """Item terms 2/3 and 0; user terms 1/4 and 1/3."""
    data, transform = hetero(WORKED, 3, 4), AddCIRFeatures()
    data[TO].edge_label_index = torch.tensor([[2], [0]])
    row = transform(data.to(device))[TO].edge_label_attr[0].tolist()
    found = dict(zip(transform.columns, row, strict=True))
    for side, values in {
        "item": [1 / 3, 2 / 3, 2 / 9, 1 / 2],
        "user": [7 / 24, 1 / 3, 7 / 36, 1],
    }.items():
        names = [f"{side}_{name}" for name in ("mean", "max", "top3", "reach")]
        assert [found[name] for name in names] == pytest.approx(values)
    assert "edge_label_attr" not in data[TO]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(3))
def test_every_pair_of_a_bipartite_graph(device, metric, seed):
    data, pairs = random_hetero(9, 13, seed), all_pairs(9, 13)
    a = oracle.bipartite_adjacency(data[TO].edge_index, 9, 13)
    data[TO].edge_label_index, data[REV].edge_label_index = pairs, pairs.flip(0)
    out, right = AddCIRFeatures(metric)(data.to(device)), expected(a, pairs, metric, 9)
    assert_close(out[TO].edge_label_attr, right)
    assert_close(out[REV].edge_label_attr.roll(8, dims=1), right)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(3))
def test_every_pair_of_a_graph_with_triangles_and_self_loops(device, metric, seed):
    data, pairs = random_undirected(14, seed), all_pairs(14, 14)
    loops = torch.arange(0, 14, 2).expand(2, -1)  # Some of them repeat an edge.
    data.edge_index = torch.cat([data.edge_index, loops], dim=1)
    data.edge_label_index = pairs
    right = expected(oracle.adjacency(data.edge_index, 14), pairs, metric)
    transform = AddCIRFeatures(metric)
    assert_close(transform(data.to(device)).edge_label_attr, right)

    typed, knows = HeteroData(), ("user", "knows", "user")
    typed["user"].num_nodes = 14
    typed[knows].edge_index = data.edge_index
    typed[knows].edge_label_index = data.edge_label_index
    assert_close(transform(typed)[knows].edge_label_attr, right)


def test_a_hub_with_more_items_than_a_matrix_could_pair(device):
    """User 0 has every item, and user `1 + i` has item `i` alone."""
    size = 200_000
    items = torch.arange(size)
    edges = torch.stack([torch.cat([0 * items, 1 + items]), items.repeat(2)])
    data = hetero(edges, size + 1, size)
    data[TO].edge_label_index = torch.tensor([[1, 0], [1, 1]])
    out = AddCIRFeatures()(data.to(device))[TO].edge_label_attr
    assert_close(out[0, [0, 1, 8, 9]], [1 / 3, 1 / 3, 0.5 / size, 1 / size], atol=0)
    assert not out[1].any()  # Without its edge, item 1 is cut off from user 0.


def test_after_a_link_split_and_in_a_batch():
    torch.manual_seed(0)
    split = T.RandomLinkSplit(0.2, 0.2, edge_types=TO, rev_edge_types=REV)
    parts = T.Compose([split, AddCIRFeatures(attr_name="cir")])(random_hetero(20, 30))
    for part in parts:
        a = oracle.bipartite_adjacency(part[TO].edge_index, 20, 30)
        assert_close(part[TO].cir, expected(a, part[TO].edge_label_index, offset=20))
    batch = Batch.from_data_list(list(parts))
    assert_close(AddCIRFeatures()(batch)[TO].edge_label_attr, batch[TO].cir)


@pytest.mark.parametrize("form", [torch.Tensor.int, EdgeIndex, lambda t: t[:, :0]])
def test_forms_of_the_pairs(device, form):
    data = random_undirected()
    data.edge_label_index = all_pairs(14, 14).contiguous()
    right = AddCIRFeatures()(data.to(device)).edge_label_attr
    data.edge_label_index = form(data.edge_label_index)
    found = AddCIRFeatures()(data).edge_label_attr
    assert_close(found, right[: data.edge_label_index.size(1)])


def test_overwriting_warns():
    data = random_undirected()
    data.edge_label_index, data.edge_label_attr = data.edge_index, torch.zeros(1)
    with pytest.warns(UserWarning, match="Overwriting 'edge_label_attr'"):
        AddCIRFeatures()(data)


def test_slow_work_is_announced(device, monkeypatch):
    monkeypatch.setattr(cost, "WARN_SECONDS", 0)
    data = random_undirected()
    data.edge_label_index = data.edge_index
    with pytest.warns(UserWarning, match="CIR features takes about .* fewer pairs"):
        AddCIRFeatures()(data.to(device))


def test_bad_input():
    def labelled(pairs, reverse=WORKED):
        data = hetero(WORKED, 3, 4)
        data[TO].edge_label_index, data[REV].edge_index = pairs, reverse.flip(0)
        return data

    for data, message in [
        (hetero(WORKED, 3, 4), "no 'edge_label_index'"),
        (labelled(WORKED.T), "must have shape"),
        (labelled(WORKED.float()), "must hold int64"),
        (labelled(torch.tensor([[0], [4]])), r"edge_label_index\[1\]' holds 4"),
        (labelled(WORKED, WORKED[:, 1:]), "hold different pairs"),
        (Data(edge_index=WORKED, edge_label_index=WORKED, num_nodes=4), "undirected"),
        ([labelled(WORKED)], "Compose"),
    ]:
        with pytest.raises(InputError, match=message):
            AddCIRFeatures()(data)
    with pytest.raises(InputError, match="'metric'"):
        AddCIRFeatures("uniform")
