import numpy as np
import pytest
import torch

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import synthetic_graph


def edges(*args, **options):
    return synthetic_graph(*args, **options)["user", "item"].edge_index


def test_distinct_pairs_near_the_asked_count():
    found = edges()
    assert 59_940 <= found.unique(dim=1).size(1) == found.size(1) <= 60_000
    assert found[0].unique().numel() == 2_000


def test_the_seed_decides():
    assert torch.equal(edges(50, 50, 300), edges(50, 50, 300))
    assert not torch.equal(edges(50, 50, 300), edges(50, 50, 300, seed=1))


@pytest.mark.parametrize("side", [0, 1])
def test_skew_makes_hubs(side):
    flat, skewed = (edges(skew=skew)[side].bincount() for skew in (0, 1))
    assert flat.max() < 3 * flat.median()
    assert skewed.max() > 8 * skewed.median()


def test_communities_make_users_overlap():
    def spread_of_overlap(num_communities):
        matrix = torch.zeros(300, 300)
        matrix[*edges(300, 300, 4_000, num_communities, skew=0)] = 1
        return (matrix @ matrix.t()).fill_diagonal_(0).var()

    assert spread_of_overlap(10) > 1.5 * spread_of_overlap(1)


def test_more_edges_than_pairs():
    with pytest.raises(InputError, match="only 4 pairs"):
        synthetic_graph(2, 2, 5)


def test_numpy_whose_default_integer_has_32_bits(monkeypatch):
    """As NumPy 1 on Windows. The pairs' keys go far beyond that."""
    arange, size = np.arange, (70_000, 70_000, 80_000)
    right = synthetic_graph(*size)["to"].edge_index

    def narrow_arange(*args, dtype=np.int32):
        return arange(*args, dtype=dtype)

    monkeypatch.setattr(np, "arange", narrow_arange)
    assert synthetic_graph(*size)["to"].edge_index.equal(right)
