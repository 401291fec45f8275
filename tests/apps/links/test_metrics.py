import itertools
import math

import pytest
import torch
from torch_geometric.data import Data

from tests.apps.links.graphs import communities, graph_of, split
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import sample_non_edges
from torch_geometric_cagcn.metrics import link_metrics, ranking_metrics


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def as_set(pairs):
    return {frozenset(pair) for pair in pairs.T.tolist()}


@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_metrics_follow_their_definitions_under_ties(is_shared, seed):
    generator = torch.Generator().manual_seed(seed)
    pos = torch.randint(2, 9, (12,), generator=generator)
    neg = torch.randint(8, (15,) if is_shared else (12, 15), generator=generator)
    cases = list(zip(pos.tolist(), neg.expand(12, 15).tolist(), strict=True))
    ahead = [sum((n > p) + (n >= p) for n in row) / 2 for p, row in cases]
    expected = {
        "auc": mean(1 - count / 15 for count in ahead),
        "ap": mean(
            int((pos >= p).sum()) / int((pos >= p).sum() + (neg >= p).sum())
            for p in pos
        ),
        "mrr": mean(1 / (1 + count) for count in ahead),
        "hits@3": mean(p > sorted(row)[-3] for p, row in cases),
        "hits@15": mean(p > min(row) for p, row in cases),
    }
    if not is_shared:
        expected |= {f"hits@{k}": mean(1 + n <= k for n in ahead) for k in (3, 15)}
    assert link_metrics(pos, neg, [3, 15]) == pytest.approx(expected)


def test_a_constant_model_scores_no_hit():
    found = link_metrics(torch.zeros(5), torch.zeros(50), [20, 100])
    assert (found["auc"], found["hits@20"]) == (0.5, 0) and math.isnan(
        found["hits@100"]
    )
    for pos, neg in ([math.nan], [0]), ([], [0]), ([1, 2], [[0]]):
        with pytest.raises(InputError):
            link_metrics(pos, neg)


@pytest.mark.parametrize("by", ["degree", "uniform"])
def test_non_edges_avoid_both_directions_and_held_out_edges(by):
    whole = communities(60, 20, inside=0.8)
    test, avoid = split(whole)[1], torch.tensor([[59, 58], [0, 0]])
    test.edge_index = test.edge_index[:, test.edge_index[0] < test.edge_index[1]]
    free = {frozenset(pair) for pair in itertools.combinations(range(60), 2)}
    free -= as_set(whole.edge_index) | as_set(avoid)
    some = sample_non_edges(test, 500, by, avoid)
    assert len(as_set(some)) == 500 and as_set(some) <= free
    assert some.equal(sample_non_edges(test, 500, by, avoid))
    assert not some.equal(sample_non_edges(test, 500, by, avoid, seed=1))
    assert as_set(sample_non_edges(test, len(free), by, avoid)) == free
    with pytest.raises(InputError, match=f"only {len(free):,} non-edges"):
        sample_non_edges(test, len(free) + 1, by, avoid)


def test_sampling_ends_on_a_nearly_complete_graph():
    chance = torch.ones(700, 700)
    chance[3, 500] = chance[8, 9] = 0
    assert as_set(sample_non_edges(graph_of(chance), 2)) == {
        frozenset((3, 500)),
        frozenset((8, 9)),
    }


def test_degree_tells_edges_from_uniform_negatives_only():
    weight = torch.arange(1, 1501).pow(-0.5)
    data = graph_of(torch.outer(weight, weight) * 2)
    test = split(data)[1]
    degree = test.edge_index[0].bincount(minlength=1500)
    edges = test.edge_label_index[:, test.edge_label > 0]

    def auc(by):
        others = sample_non_edges(test, 3000, by)
        return link_metrics(degree[edges].prod(0), degree[others].prod(0))["auc"]

    assert auc("uniform") > 0.7 and 0.42 < auc("degree") < 0.55


def test_a_held_out_edge_counts_for_both_ends():
    data = Data(edge_index=torch.tensor([[0, 1, 2], [1, 0, 2]]), num_nodes=5)
    data.edge_label_index = torch.tensor([[0, 3], [2, 0]])
    found = ranking_metrics(torch.tensor([[2], [3], [0], [1], [0]]), data, k=1)
    assert found.users.tolist() == [0, 2, 3]
    assert found.per_user["recall@1"].tolist() == [0.5, 1, 0]
    assert found.chance["recall@1"].tolist() == pytest.approx([1 / 3, 1 / 4, 1 / 4])
