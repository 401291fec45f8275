import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from tests import oracle
from tests.apps.links import dense
from tests.apps.links.graphs import TO, communities, draw, split, users_and_items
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


def assert_columns(found, expected):
    assert set(found) == set(expected[0])
    for name, column in found.items():
        values = [each[name] for each in expected]
        assert column.tolist() == pytest.approx(values, rel=1e-4, abs=1e-6), name


def ordered_pairs(size):
    return (~torch.eye(size, dtype=torch.bool)).nonzero().T


@pytest.mark.parametrize("seed", range(2))
def test_compiled_columns_of_direction_follow_the_oracle(seed):
    edges, pairs = draw(torch.full((12, 12), 0.3), seed), ordered_pairs(12)
    a = np.zeros((12, 12))
    a[tuple(edges)] = 1
    data = Data(edge_index=edges, num_nodes=12)
    found = described(data, pairs, groups=["direction"], directed=True)
    assert_columns(found, [dense.direction(a, u, v) for u, v in pairs.T.tolist()])


@pytest.mark.parametrize("seed", range(2))
def test_compiled_columns_of_time_follow_the_oracle(seed):
    generator = torch.Generator().manual_seed(seed)
    events = torch.randint(12, (3, 70), generator=generator).unique(dim=1)
    events, pairs = (
        events[:, torch.randperm(events.size(1), generator=generator)],
        ordered_pairs(12),
    )
    data = Data(edge_index=events[:2], time=1_700_000_000 + events[2], num_nodes=12)
    found = described(data, pairs, groups=["time", "replies"], directed=True)
    listed = events.T.tolist()
    assert_columns(found, [dense.time(listed, 12, u, v) for u, v in pairs.T.tolist()])


def test_compiled_columns_of_further_relations_follow_the_oracle():
    data, follows = users_and_items(0.8, 0.2, (8, 10)), ("user", "follows", "user")
    views = "item", "shown", "user"
    data[follows].edge_index = draw(torch.full((8, 8), 0.3).fill_diagonal_(0), 1)
    data[views].edge_index = draw(torch.full((10, 8), 0.3), 2)
    data[TO].edge_label_index = pairs = torch.ones(8, 10).nonzero().T
    transform = AddLinkFeatures(["relations"], edge_type=TO)
    rows = transform(data)[TO].edge_label_attr

    def matrix(key):
        a, first = (
            np.zeros((18, 18)),
            torch.tensor([[8 * (kind == "item")] for kind in key[::2]]),
        )
        a[tuple(data[key].edge_index + first)] = 1
        return np.maximum(a, a.T)

    expected = [
        {
            name.format("_".join(key)): value
            for key in (follows, views)
            for name, value in dense.relation(matrix(TO), matrix(key), u, 8 + i).items()
        }
        for u, i in pairs.T.tolist()
    ]
    assert_columns(dict(zip(transform.columns, rows.T, strict=True)), expected)


def test_the_ends_of_a_typed_pair_go_by_their_type():
    data = communities(30, 10)
    data.node_type = torch.arange(30) % 3
    pairs = torch.tensor([[2, 3, 4], [0, 7, 1]])
    found = described(data, pairs, groups=["types"])
    expected = [
        {
            f"{end}_type_{each}": each == kind
            for end, kind in zip(("source", "target"), kinds, strict=True)
            for each in range(3)
        }
        for kinds in ((0, 2), (0, 1), (1, 1))
    ]
    assert_columns(
        found, [{name: float(x) for name, x in each.items()} for each in expected]
    )


def test_a_third_type_counts_as_words():
    data, has = users_and_items(size=(20, 30)), ("item", "has", "tag")
    data[TO].edge_label_index = torch.ones(20, 30).nonzero().T
    tagged, tags = data.clone(), words(30, 9).sign()
    tags[:, 0] = 1
    tagged["tag"].num_nodes, tagged[has].edge_index = 9, tags.nonzero().T
    data["item"].x = tags
    rows = (
        AddLinkFeatures(edge_type=TO)(each)[TO].edge_label_attr
        for each in (data, tagged)
    )
    assert_close(*rows)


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
        (lambda: AddLinkFeatures()(random_hetero()), "edge_label_index"),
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
