import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from tests import oracle
from tests.apps.links import dense
from tests.apps.links.graphs import communities, split
from tests.graphs import assert_close, random_hetero, random_undirected
from torch_geometric_cagcn import AddLinkFeatures, InputError
from torch_geometric_cagcn.apps.links import features


def words(num_nodes, width):
    draws = torch.rand(num_nodes, width, generator=torch.Generator().manual_seed(0))
    return (8 * draws - 6).floor().clamp(min=0)


def described(data, pairs, **options):
    data, transform = data.clone(), AddLinkFeatures(**options)
    data.edge_label_index = pairs
    rows = transform(data).edge_label_attr
    return dict(zip(transform.columns, rows.T, strict=True))


def assert_follows_the_oracle(data, x, pairs, **limits):
    a, found = oracle.adjacency(data.edge_index, data.num_nodes), described(data, pairs)
    expected = [dense.features(a, x, u, v, **limits) for u, v in pairs.T.tolist()]
    assert set(found) == set(expected[0])
    for name, column in found.items():
        values = [each[name] for each in expected]
        assert column.tolist() == pytest.approx(values, rel=1e-4, abs=1e-5), name


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("hub", [2500, 4])
def test_each_compiled_column_follows_its_oracle(seed, hub, monkeypatch):
    monkeypatch.setattr(features, "HUB_DEGREE", hub)
    data = random_undirected(14, seed)
    data.x = words(14, 9) * (1 + torch.arange(14 * 9).view(14, 9).sin() / 2)  # No ties.
    pairs = torch.triu_indices(14, 14, 1)
    assert_follows_the_oracle(
        data, dense.tf_idf(data.x.double().numpy()), pairs, hub=hub
    )


def test_compiled_walks_are_pruned_as_the_oracle_says(device):
    data = communities(300, 60, inside=0.5, outside=0.01)
    data.x = torch.randn(300, 5, generator=torch.Generator().manual_seed(0)) + 3
    x = data.x.double().numpy()
    pairs = torch.cat(
        [data.edge_index[:, ::3000], torch.tensor([[0, 7], [299, 150]])], 1
    )
    a = oracle.adjacency(data.edge_index, 300)
    assert dense.walk(a, 0, 2003)[-1].sum() < 0.5
    x = dense.unit_rows((x - x.mean(0)) / x.std(0))
    assert_follows_the_oracle(data.to(device), x, pairs.to(device))


def test_wide_content_is_symmetric_and_leaves_the_edge_out():
    data = communities(160)
    data.x = words(160, 300)
    x, edges = dense.tf_idf(data.x.double().numpy()), data.edge_index
    pairs = edges[:, ::150]
    found, turned = described(data, pairs), described(data, pairs.flip(0))
    assert all(found[name].equal(turned[name]) for name in found)
    assert_close(found["cosine"], (x[pairs[0]] * x[pairs[1]]).sum(1))
    assert np.corrcoef(found["cosine"], found["reduced_cosine"])[0, 1] > 0.9
    for column, pair in enumerate(pairs.T[:, :, None]):
        is_own = (edges == pair).all(0) | (edges == pair.flip(0)).all(0)
        without = described(Data(data.x.to_sparse(), edges[:, ~is_own]), pair)
        for name in found:
            assert_close(found[name][column], without[name][0])


def test_compiled_columns_of_whole_words_follow_the_oracle():
    # Some nodes have over 64 neighbours.
    data = communities(100, 50, inside=0.9, outside=0.5)
    data.x = words(100, 200)
    pairs = torch.cat([data.edge_index[:, ::700], torch.arange(20).view(2, 10)], 1)
    a, x = oracle.adjacency(data.edge_index, 100), dense.tf_idf(data.x.double().numpy())
    found = described(data, pairs)
    expected = [dense.features(a, x, u, v) for u, v in pairs.T.tolist()]
    for name in found:
        if "words" in name or name.endswith(("linked", "shared", "alike_arrival")):
            assert_close(found[name], [each[name] for each in expected])


def test_two_large_hubs_are_no_trouble():
    leaves = torch.arange(2, 100_002)
    edges = torch.stack([leaves.repeat(2), torch.arange(2).repeat_interleave(100_000)])
    data = Data(edge_index=to_undirected(edges), num_nodes=100_002)
    pairs = torch.cat([edges[:, :5000], leaves[:10_000].view(2, -1)], dim=1)
    found = described(data, pairs)
    assert found["common_neighbours"].tolist() == [0] * 5000 + [2] * 5000
    assert found["heavy_degree"][0] == 99_999


def test_groups_labels_and_sparse_graphs():
    data = split(communities(), split_labels=True)[1]
    transform = AddLinkFeatures(["nodes", "overlap"])
    found = transform(data)
    assert transform.columns[:2] == ("light_degree", "light_neighbours_degree")
    assert (
        found.pos_edge_label_attr[:, 4].mean()
        > 3 * found.neg_edge_label_attr[:, 4].mean()
    )
    sparse = transform(T.ToSparseTensor(layout=torch.sparse_csr)(data))
    assert sparse.pos_edge_label_attr.equal(found.pos_edge_label_attr)
    none = described(communities(), torch.zeros(2, 0).long())
    assert {len(column) for column in none.values()} == {0}


def test_bad_input_names_the_cure():
    data, pair = communities(), torch.tensor([[0], [1]])
    for call, message in (
        (lambda: AddLinkFeatures(["katz"]), "overlap"),
        (lambda: AddLinkFeatures([]), "overlap"),
        (lambda: AddLinkFeatures()(data), "edge_label_index"),
        (lambda: AddLinkFeatures()(random_hetero()), "to_homogeneous"),
        (
            lambda: AddLinkFeatures()(split(data, is_undirected=False)[0]),
            "is_undirected",
        ),
        (lambda: described(data, pair, groups=["content"]), "set 'x'"),
        (lambda: described(data, pair + 199), "200 nodes"),
        (
            lambda: described(
                Data(torch.full((200, 2), torch.nan), data.edge_index), pair
            ),
            "NaN",
        ),
    ):
        with pytest.raises(InputError, match=message):
            call()
