import numpy as np
import pytest
import torch

from tests.graphs import assert_close
from torch_geometric_cagcn.apps.neighbors import nearest_rows
from torch_geometric_cagcn.apps.neighbors.sparse_products import (
    similarities_at,
    weighted_products_at,
)
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.spmm import Matrix


def draws(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def sparse(x, device="cpu"):
    pattern = Csr.from_edges(x.nonzero().T, x.shape)[0]
    return Matrix(pattern.to(torch.device(device)), x[x != 0].to(device))


def dense(matrix):
    pattern = matrix.pattern
    x = np.zeros((pattern.num_rows, pattern.num_cols))
    x[pattern.row.cpu(), pattern.col.cpu()] = matrix.value.cpu()
    return x


def largest(products, count):
    products = (products.numpy() * (1 - np.eye(len(products)))).clip(min=0)
    return np.where(products >= np.sort(products)[:, -count, None], products, 0)


def test_nearest_rows_are_the_largest_products(device):
    x = (draws(90, 30) - 0.85).clamp(min=0)
    found = nearest_rows.nearest_sparse_rows(sparse(x, device), 7)
    assert_close(dense(found), largest(x @ x.T, 7))
    x = draws(90, 4) - 0.5
    assert_close(
        dense(nearest_rows.nearest_dense_rows(x.to(device), 7)), largest(x @ x.T, 7)
    )


def test_a_common_column_leads_to_its_heaviest_rows(monkeypatch):
    monkeypatch.setattr(nearest_rows, "_MAX_PATHS", 0)
    monkeypatch.setattr(nearest_rows, "_MIN_ROWS_PER_COLUMN", 5)
    x = (draws(60, 20) - 0.7).clamp(min=0)
    heaviest = x.where(x >= x.topk(5, dim=0).values[-1], 0)
    found = nearest_rows.nearest_sparse_rows(sparse(x), 4)
    assert_close(dense(found), largest(x @ heaviest.T, 4))


def test_clusters_keep_most_neighbours(monkeypatch):
    monkeypatch.setattr(nearest_rows, "_MAX_EXACT_ROWS", 200)
    x = torch.nn.functional.normalize(draws(1000, 3) - 0.5)
    found = dense(nearest_rows.nearest_dense_rows(x, 3))
    assert_close(found[found > 0], (x @ x.T)[found > 0])
    assert (found > 0)[largest(x @ x.T, 3) > 0].mean() > 0.8


def test_equal_rows_form_a_cluster_that_is_split(device, monkeypatch):
    monkeypatch.setattr(nearest_rows, "_MAX_EXACT_ROWS", 50)
    found = dense(nearest_rows.nearest_dense_rows(torch.ones(201, 2).to(device), 3))
    assert ((found == 2).sum(1) == 3).all() and not found.diagonal().any()


def test_neighbor_lists_of_some_rows_may_hold_the_diagonal(device):
    x, rows = draws(30, 8), torch.tensor([4, 9, 29])
    matrices = sparse(x, device), sparse(x.T, device)
    columns, values = nearest_rows.neighbor_lists(*matrices, rows.to(device), 30)
    assert columns.tolist() == [list(range(30))] * 3
    assert_close(values, x[rows] @ x.T)


@pytest.mark.parametrize("width", [1, 3])
def test_weighted_products_at_columns_that_repeat(device, width):
    pattern, second = draws(20, 30) > 0.8, (draws(30, 40, seed=1) - 0.6).clamp(min=0)
    weights, columns = draws(int(pattern.sum()), width), (40 * draws(20, 25)).long()
    found = weighted_products_at(
        sparse(pattern, device).pattern,
        weights.to(device),
        [sparse(second, device)],
        columns.to(device),
    )
    for place, weight in enumerate(weights.T):
        first = torch.zeros(20, 30).masked_scatter(pattern, weight)
        assert_close(found[..., place], (first @ second).gather(1, columns))


def test_similarities_of_weighted_rows(device):
    pattern, rows = draws(20, 30) > 0.8, (draws(30, 12, seed=1) - 0.6).clamp(min=0)
    weights, columns = draws(int(pattern.sum()), 2), (30 * draws(20, 25)).long()
    start = sparse(pattern, device).pattern, weights.to(device)
    found = similarities_at(*start, sparse(rows, device), columns.to(device))
    for place, weight in enumerate(weights.T):
        first = torch.zeros(20, 30).masked_scatter(pattern, weight)
        assert_close(found[..., place], (first @ rows @ rows.T).gather(1, columns))
