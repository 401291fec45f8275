import pytest
import torch

from tests.graphs import assert_close
from torch_geometric_cagcn.ops import spmm
from torch_geometric_cagcn.ops.csr import Csr


@pytest.mark.parametrize("length", [1, 3, 4, 128])
@pytest.mark.parametrize("density", [0, 0.5, 1])
def test_a_product_in_pieces_equals_the_dense_one(device, length, density, monkeypatch):
    monkeypatch.setattr(spmm, "_ENTRIES_PER_PIECE", length)
    torch.manual_seed(0)
    dense = torch.rand(9, 12) * (torch.rand(9, 12) < density)
    dense[[0, 4, 8]] = 0
    pattern = Csr.from_edges(dense.nonzero().T.to(device), dense.shape)[0]
    matrix, x = spmm.Matrix(pattern, dense[dense > 0].to(device)), torch.randn(12, 5)
    assert_close(matrix.product_in_pieces(x.to(device)), dense @ x)
