import pytest
import torch

from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.paths import Paths


def as_csr(dense):
    return Csr.from_edges(dense.nonzero().T, dense.shape)[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_row_scores_the_same_alone_and_in_a_block(set_threads, dtype, is_weighted):
    """On so dense a graph, a block goes through the kernel that takes rows in lanes."""
    set_threads(3)
    torch.manual_seed(0)
    is_seen, is_start = torch.rand(50, 150) < 0.3, torch.rand(37, 150) < 0.1
    is_seen[:, 7], is_seen[3], is_start[5] = False, False, False
    to_users, to_items = torch.rand(2, 50, 150, dtype=dtype) * is_seen
    start = is_start.to(dtype)
    if is_weighted:
        start *= torch.randn_like(start)
    paths = Paths.over(as_csr(is_seen), to_users.T[is_seen.T], to_items[is_seen])

    def scores(rows):
        weight = rows[rows != 0] if is_weighted else None
        return paths.from_items(as_csr(rows), torch.full_like(rows, torch.nan), weight)

    together = scores(start)
    torch.testing.assert_close(together, start @ to_users.T @ to_items)
    assert together.equal(torch.cat([scores(row) for row in start.split(1)]))
