import pytest
import torch

from tests.graphs import assert_close
from torch_geometric_cagcn.ops import csr, spmm
from torch_geometric_cagcn.ops.csr import Csr


@pytest.mark.parametrize("length", [1, 3, 4, 128])
@pytest.mark.parametrize("density", [0, 0.5, 1])
def test_a_product_in_pieces_equals_the_dense_one(device, length, density, monkeypatch):
    monkeypatch.setattr(csr, "_ENTRIES_PER_PIECE", length)
    torch.manual_seed(0)
    dense = torch.rand(9, 12) * (torch.rand(9, 12) < density)
    dense[[0, 4, 8]] = 0
    pattern = Csr.from_edges(dense.nonzero().T.to(device), dense.shape)[0]
    matrix, x = spmm.Matrix(pattern, dense[dense > 0].to(device)), torch.randn(12, 5)
    assert_close(matrix.product_in_pieces(x.to(device)), dense @ x)


@pytest.mark.parametrize("width", [1, 16, 37])
def test_sampled_products_equal_the_dense_ones(device, width):
    torch.manual_seed(0)
    is_entry, x, y = (
        torch.rand(9, 12) < 0.4,
        torch.randn(9, width),
        torch.randn(12, width),
    )
    pattern = Csr.from_edges(is_entry.nonzero().T.to(device), is_entry.shape)[0]
    matrix = spmm.Matrix(pattern, torch.ones(len(pattern.col), device=device))
    found = matrix.sampled_products(x.to(device), y.to(device))
    assert_close(found, (x @ y.T)[is_entry], atol=1e-5)
