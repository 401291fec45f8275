import pytest
import torch

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.ops import favour_novel


def fame(popularity, item):
    percentile = (popularity < popularity[item]).float().mean()
    return ((1 + popularity[item]) * (3 * percentile).exp()).sqrt()


@pytest.mark.parametrize("novelty", [0, 0.3, 2])
def test_lists_follow_the_formula(device, novelty):
    torch.manual_seed(0)
    lists, popularity = torch.rand(20, 50).argsort()[:, :30], torch.rand(50) * 100
    found, scores = favour_novel(lists.to(device), popularity, novelty, 10)
    for row, best in zip(lists.tolist(), found.tolist(), strict=True):
        cost = {i: r * fame(popularity, i) ** novelty for r, i in enumerate(row, 1)}
        assert best == sorted(row, key=cost.get)[:10]
    assert (scores.diff() <= 0).all()


def test_padding_stays_last():
    lists, popularity = torch.tensor([[0, 1, -1]]), torch.tensor([99, 9, 0])
    items, scores = favour_novel(lists, popularity, 1, k=5)
    assert items.tolist() == [[1, 0, -1]] and scores[0, 2] == -torch.inf


@pytest.mark.parametrize("novelty", [-1, float("nan"), "high"])
def test_a_bad_novelty(novelty):
    with pytest.raises(InputError, match="'novelty' must be"):
        favour_novel(torch.tensor([[0]]), torch.ones(1), novelty, 1)
