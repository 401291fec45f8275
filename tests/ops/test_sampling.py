import pytest
import torch
from scipy.stats import chisquare

from tests.graphs import random_pairs
from torch_geometric_cagcn.ops import NegativeSampler, use_backend


def test_negatives_are_unseen_and_uniform(device):
    pairs = random_pairs(100, 5)
    seen = torch.zeros(100, 5, dtype=torch.bool).index_put_(
        tuple(pairs), torch.tensor(True)
    )
    users = (~seen).any(1).nonzero().flatten().repeat(600)
    items = NegativeSampler(pairs.to(device), (100, 5))(
        users.to(device), torch.manual_seed(0)
    )
    counts = (users * 5 + items.cpu()).bincount(minlength=500).view(100, 5).double()
    assert counts[seen].sum() == 0
    expected = (600 / (~seen).sum(1, keepdim=True).double()).expand(100, 5)
    assert chisquare(counts[~seen], expected[~seen], ddof=99).pvalue > 0.001


def test_users_who_lack_one_item_or_none(device):
    pairs = torch.tensor(
        [(u, i) for u in (0, 1) for i in range(50) if (u, i) != (1, 37)]
    )
    sampler = NegativeSampler(pairs.T.to(device), (2, 50))
    assert sampler(torch.tensor([0, 1, 1, 0], device=device)).tolist() == [
        -1,
        37,
        37,
        -1,
    ]
    with pytest.raises(ValueError, match="users"):
        sampler(torch.tensor([2], device=device))


def test_both_paths_draw_the_same():
    sampler, users = NegativeSampler(random_pairs(30, 40), (30, 40)), torch.arange(30)
    compiled = sampler(users.repeat(9), torch.manual_seed(3))
    with use_backend("portable"):
        assert sampler(users.repeat(9), torch.manual_seed(3)).equal(compiled)
