from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tests import oracle
from tests.graphs import assert_close, random_pairs
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.apps.recommender.ops.request_cir import candidate_features
from torch_geometric_cagcn.ops.cir import spgemm
from torch_geometric_cagcn.ops.cir.features import COLUMNS, pair_features
from torch_geometric_cagcn.ops.csr import Csr


def sparse(matrix, device="cpu"):
    return Csr.from_edges(matrix.nonzero().T.to(device), matrix.shape)[0]


def dense(num_users, num_items, seed, density=0.3):
    matrix = torch.zeros(num_users, num_items, dtype=torch.float64)
    matrix[tuple(random_pairs(num_users, num_items, seed, density))] = 1
    return matrix


@pytest.mark.parametrize("block_size", [300, 2**21])
@pytest.mark.parametrize(
    ("num_users", "num_items", "density"),
    [(12, 17, 0.3), (40, 300, 0.01), (5, 2600, 0.6), (2600, 5, 0.6), (4, 4, 0)],
)
def test_against_the_oracle(
    device, monkeypatch, block_size, num_users, num_items, density
):
    """Known users, new ones, an empty history, padding, and items of the history."""
    monkeypatch.setattr(spgemm, "BLOCK_SIZE", block_size)
    torch.manual_seed(0)
    seen = dense(num_users, num_items, 0, density)
    new = dense(3, num_items, 1)
    history = torch.cat([seen[:4], new, torch.zeros_like(new[:1])])
    own_rows = torch.tensor([0, 1, 2, 3, 1, -1, -1, -1])
    candidates = torch.randint(num_items, (8, 12))
    candidates[torch.rand(8, 12) < 0.2] = -1
    weights = torch.rand(8, num_items, 2)

    found = candidate_features(
        sparse(seen, device),
        sparse(history, device),
        candidates.to(device),
        own_rows=own_rows.to(device),
        weights=weights[history > 0].to(device),
    )
    expected = np.zeros((8, 12, len(COLUMNS) + 4))
    for r, c in (candidates >= 0).nonzero().tolist():
        request = history[r].numpy(), int(own_rows[r]), int(candidates[r, c])
        expected[r, c] = oracle.candidate_features(
            seen.numpy(), *request, weights[r].numpy()
        )
    assert found.dtype == torch.float32
    assert_close(found, expected)


def test_batches_single_calls_and_threads_agree_exactly(set_threads):
    graph = sparse(dense(300, 200, 0, density=0.05))
    users = torch.arange(300)
    candidates = torch.randint(200, (300, 80), generator=torch.manual_seed(0))

    def features(rows):
        histories = graph.select(rows)[0]
        return candidate_features(graph, histories, candidates[rows], own_rows=rows)

    set_threads(1)
    whole = features(users)
    set_threads(3)
    assert features(users).equal(whole)
    with ThreadPoolExecutor(4) as pool:
        assert torch.cat(list(pool.map(features, users.split(1)))).equal(whole)


def test_known_users_get_the_features_of_their_pairs(device):
    seen = dense(15, 20, 2)
    graph, users = sparse(seen, device), torch.arange(15, device=device)
    candidates = torch.arange(20, device=device).expand(15, 20)
    found = candidate_features(graph, graph, candidates, own_rows=users)
    pairs = (seen == 0).nonzero().T.to(device)
    assert_close(found[tuple(pairs)], pair_features(graph, pairs, "jc"))


@pytest.mark.parametrize("shape", [(0, 4), (3, 0)])
def test_no_candidates(device, shape):
    graph = sparse(dense(3, 5, 0), device)
    users = torch.arange(shape[0], device=device)
    histories = graph.select(users)[0]
    candidates = torch.zeros(shape, dtype=torch.long, device=device)
    found = candidate_features(graph, histories, candidates, own_rows=users)
    assert found.shape == (*shape, 16)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("candidates", torch.full((3, 1), 5)),
        ("candidates", torch.full((3, 1), -2)),
        ("candidates", torch.zeros(2, 1).long()),
        ("own_rows", torch.tensor([0, 1, 3])),
        ("weights", torch.ones(99, 1)),
    ],
)
def test_bad_requests(name, value):
    graph = sparse(dense(3, 5, 0))
    request = {"candidates": torch.zeros(3, 1).long(), "own_rows": torch.arange(3)}
    request[name] = value
    with pytest.raises(InputError, match=f"'{name}'"):
        candidate_features(graph, graph, **request)
