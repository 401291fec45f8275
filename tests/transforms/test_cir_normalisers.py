"""The whole formula, against paths that are listed one by one."""

import math

import numpy as np
import pytest
import torch
from torch_geometric.data import Data, HeteroData

from tests import oracle
from tests.graphs import REV, TO, assert_close, hetero, random_hetero, random_undirected
from torch_geometric_cagcn import AddCIRWeights, InputError
from torch_geometric_cagcn.apps.recommender.ops.request_cir import cir_for_new_node
from torch_geometric_cagcn.ops.cir import cost
from torch_geometric_cagcn.ops.csr import Csr


def one(*_):
    return 1


def union(i, j):
    return len(i | j)


# The transform's arguments, and the oracle's functions of the ends and of inner nodes.
NORMALISERS = {
    "jc": ({}, union, one),
    "sc": ({"metric": "sc"}, lambda i, j: math.sqrt(len(i) * len(j)), one),
    "ra": ({"metric": "ra"}, one, float),
    "aa": ({"metric": "aa"}, one, math.log1p),
    "jc and inner": ({"inner": torch.sqrt}, union, math.sqrt),
    "lhn and inner": (
        {"metric": "lhn", "inner": lambda d: d + 2},
        lambda i, j: len(i) * len(j),
        lambda d: d + 2,
    ),
    "ra and inner": ({"metric": "ra", "inner": torch.sqrt}, one, lambda d: d**1.5),
    "own ends": ({"metric": torch.maximum}, lambda i, j: max(len(i), len(j)), one),
    "own, asymmetric": (
        {"metric": lambda d_i, d_j: d_i + 3 * d_j, "inner": torch.square},
        lambda i, j: len(i) + 3 * len(j),
        lambda d: d * d,
    ),
}


def weighted(data, device, **options):
    """The matrix of `phi[u, j]`."""
    out = AddCIRWeights(**options)(data.clone().to(device)).cpu()
    out = out.to_homogeneous() if isinstance(out, HeteroData) else out
    phi = np.zeros((out.num_nodes, out.num_nodes))
    phi[tuple(out.edge_index.flip(0).numpy())] = out.edge_weight.numpy()
    return phi


def adjacency(data):
    data = data.to_homogeneous() if isinstance(data, HeteroData) else data
    return oracle.adjacency(data.edge_index, data.num_nodes)


@pytest.mark.parametrize("name", NORMALISERS)
@pytest.mark.parametrize(("length", "walks"), [(1, True), (2, True), (2, False)])
def test_against_enumeration(device, name, length, walks):
    """The second graph has triangles and self-loops."""
    options, *functions = NORMALISERS[name]
    for data in (random_hetero(17, 9, seed=1), random_undirected(18, seed=2)):
        terms = oracle.enumerated_lengths(adjacency(data), length, *functions, walks)
        assert terms[-1].any()
        expected = sum(0.7 ** (2 + 2 * k) * term for k, term in enumerate(terms))
        found = weighted(data, device, L=length, beta=0.7, walks=walks, **options)
        assert_close(found, expected, atol=0)


@pytest.mark.parametrize("name", NORMALISERS)
def test_hubs_and_twins_by_the_sparse_product(device, monkeypatch, name):
    monkeypatch.setattr(cost, "dense_is_cheaper", lambda _: False)
    matrix = torch.rand(30, 40, generator=torch.manual_seed(0)) < 0.04
    matrix[:2, :30] = matrix[5:, 39] = True
    data, (options, *functions) = hetero(matrix.nonzero().T, 30, 40), NORMALISERS[name]
    expected = oracle.enumerated_lengths(adjacency(data), 1, *functions)[0]
    assert_close(weighted(data, device, **options), expected, atol=0)


@pytest.mark.parametrize("name", ["jc", "ra", "own, asymmetric"])
@pytest.mark.parametrize(("length", "walks"), [(2, True), (2, False), (3, True)])
def test_auto_balances_the_median_edge(device, name, length, walks):
    data, (options, *functions) = random_hetero(7, 8, seed=3), NORMALISERS[name]
    terms = oracle.enumerated_lengths(adjacency(data), length, *functions, walks)
    ratios = np.sort(terms[0][terms[-1] > 0] / terms[-1][terms[-1] > 0])
    decay = ratios[(len(ratios) - 1) // 2] ** (1 / (length - 1))
    expected = sum(decay ** (1 + k) * term for k, term in enumerate(terms))
    options = {**options, "L": length, "beta": "auto", "walks": walks}
    for form in (data, data.to_homogeneous()):
        assert_close(weighted(form, device, **options), expected, atol=0)
    one_way = AddCIRWeights(**options, edge_types=TO)(data)[TO].edge_weight
    assert_close(one_way, AddCIRWeights(**options)(data)[TO].edge_weight)


@pytest.mark.parametrize("metric", ["jc", "aa"])
def test_without_longer_paths_auto_gives_the_short_ones(device, metric):
    """In a complete graph of 2 and 2 nodes, or of 4, any four steps repeat a node."""
    pairs = torch.cartesian_prod(torch.arange(4), torch.arange(4)).T
    square = hetero(pairs[:, (pairs < 2).all(0)], 2, 2)
    for data in (square, Data(edge_index=pairs, num_nodes=4)):
        found = weighted(data, device, L=2, metric=metric, beta="auto", walks=False)
        assert_close(found, weighted(data, device, metric=metric, beta="auto"))
        assert_close(found, weighted(data, device, metric=metric))


def test_paths_in_a_relation_within_one_type_and_with_a_repeated_edge():
    data, knows = random_undirected(18, seed=2), ("user", "knows", "user")
    transform = AddCIRWeights(L=2, walks=False)
    copies = torch.cat([torch.arange(data.num_edges), torch.zeros(9, dtype=torch.long)])
    typed = HeteroData({"user": {"num_nodes": 18}})
    typed[knows].edge_index = data.edge_index[:, copies]
    with pytest.warns(UserWarning, match="repeats 9 edges"):
        found = transform(typed)[knows].edge_weight
    assert_close(found, transform(data).edge_weight[copies])


@pytest.mark.parametrize("name", ["jc", "sc", "ra", "aa"])
@pytest.mark.parametrize("length", [1, 2])
def test_an_outsider_gets_the_ratios_of_its_twin(device, name, length):
    data = random_hetero(9, 13).to(device)
    items, users = data[REV].edge_index
    phi = AddCIRWeights(length, name, 0.7)(data)[REV].edge_weight
    by_item = Csr.from_edges(data[REV].edge_index, (13, 9))[0]
    is_twin = users == users[0]
    assert_close(
        cir_for_new_node(by_item, items[is_twin], length, name, 0.7), phi[is_twin]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inner": torch.log}, "'inner' must give finite .* gives 0 at degree 1"),
        ({"metric": torch.sub}, "'metric' must give finite .* at degree 1 and 1"),
        ({"inner": lambda d: d[:2]}, "'inner' must give a value for each degree"),
    ],
)
def test_bad_functions(device, options, message):
    with pytest.raises(InputError, match=message):
        AddCIRWeights(**options)(random_hetero().to(device))
