import numpy as np
import pytest
import torch

from tests.graphs import assert_close, random_pairs
from torch_geometric_cagcn.ops import topk
from torch_geometric_cagcn.ops.csr import Csr


def sorted_by_hand(scores, hidden, allowed, k):
    lists = []
    for row, values in enumerate(scores.tolist()):
        banned = set(hidden[1, hidden[0] == row].tolist())
        ranked = sorted(set(allowed) - banned, key=lambda item: (-values[item], item))
        lists.append((ranked + [-1] * k)[:k])
    return lists


@pytest.mark.parametrize(
    ("users", "items", "k"), [(3, 5, 4), (70, 64, 1), (133, 201, 30)]
)
@pytest.mark.parametrize("step", [1, 3])
def test_equals_a_full_sort(device, users, items, k, step, monkeypatch):
    """The scores are exact, and many of them are equal."""
    monkeypatch.setattr(topk, "BLOCK_SCORES", 2000)
    generator = torch.manual_seed(0)
    x, y = (
        torch.randint(-4, 5, (n, 7), generator=generator) / 2 for n in (users, items)
    )
    pairs, allowed = random_pairs(users, items), range(0, items, step)
    hidden = Csr.from_edges(pairs.to(device), (users, items))[0]
    subset = None if step == 1 else torch.tensor(allowed, device=device)
    scores = x @ y.T
    for found, values in (
        topk.top_products(x.to(device), y.to(device), k, hidden, subset),
        topk.top_scores(scores.to(device), k, hidden, subset),
    ):
        assert found.tolist() == sorted_by_hand(scores, pairs, allowed, k)
        found = found.cpu()
        assert_close(
            values, scores.gather(1, found.clamp(min=0)).where(found >= 0, -np.inf)
        )


def test_ties_go_to_the_lower_item_at_any_thread_count(set_threads):
    x, y = torch.ones(300, 2), (torch.arange(400) % 3).float()[:, None].expand(-1, 2)
    for threads in (1, 3):
        set_threads(threads)
        assert (topk.top_products(x, y, 4)[0] == torch.tensor([2, 5, 8, 11])).all()


def test_each_row_is_ranked_once_by_competing_threads(set_threads):
    set_threads(4)
    scores = torch.rand(400, 3000, dtype=torch.float64)
    expected = scores.topk(20).indices
    assert all(topk.top_scores(scores, 20)[0].equal(expected) for _ in range(20))


def test_nan_is_never_recommended(device):
    scores = torch.tensor([[1.0, torch.nan, 2.0]], device=device)
    assert topk.top_scores(scores, 3)[0].tolist() == [[2, 0, -1]]


@pytest.mark.parametrize("k", [1, 20, 200])
def test_long_rows_of_awkward_scores(k):
    """Long enough for the kernel to look for a score to beat before it starts."""
    generator, num_items = torch.manual_seed(0), 3001
    noise = torch.randn(8, num_items, generator=generator)
    scores = noise.clone()
    scores[1] = noise[1].round()
    scores[2] = noise[2].where(noise[2] > 2.5, 0)
    scores[3] = noise[3].where(noise[3] > 2, -torch.inf)
    scores[4] = noise[4].where(noise[4] > 0, torch.nan)
    scores[5] = noise[5].where(noise[5] < 3, torch.inf)
    scores[6] = (10 * noise[6]).exp()
    scores[7] = 1
    # As in a recommender, the hidden items are the very best.
    best = noise.topk(150).indices[:, ::2]
    pairs = torch.stack([torch.arange(8).repeat_interleave(75), best.flatten()])
    expected = scores.nan_to_num(-torch.inf, torch.inf, -torch.inf)
    expected[pairs[0], pairs[1]] = -torch.inf
    values, items = expected.sort(descending=True, stable=True)
    found = topk.top_scores(scores, k, Csr.from_edges(pairs, scores.shape)[0])
    assert found[0].equal(items.where(values > -torch.inf, -1)[:, :k])
    assert found[1].equal(values[:, :k])
