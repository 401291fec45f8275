import math

import pytest
import torch

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.metrics.validation import Validator
from torch_geometric_cagcn.ops.csr import Csr

SIZE = 40, 15


def random_targets():
    is_target = torch.rand(SIZE, generator=torch.manual_seed(0)) < 0.15
    return is_target, Csr.from_edges(is_target.nonzero().T, SIZE)[0]


@pytest.mark.parametrize("depth", [2, 4, 9])
def test_scores_equal_a_count_by_hand(depth):
    """The lists have padding, and items that are listed twice."""
    is_target, targets = random_targets()
    lists = torch.randint(-1, 15, (40, depth), generator=torch.manual_seed(1))
    validator = Validator(targets, k=4, max_users=100, seed=0)
    assert validator.users.tolist() == [u for u in range(40) if is_target[u].any()]
    recall, ndcg = [], []
    for user in validator.users:
        wanted, shown = is_target[user].nonzero()[:, 0].tolist(), lists[user].tolist()
        places = [shown.index(item) for item in wanted if item in shown[:4]]
        recall.append(len(places) / len(wanted))
        best = sum(1 / math.log2(place + 2) for place in range(min(len(wanted), 4)))
        ndcg.append(sum(1 / math.log2(place + 2) for place in places) / best)
    found = validator.per_user(lambda users: lists[users])
    assert found["recall@4"].tolist() == pytest.approx(recall)
    assert found["ndcg@4"].tolist() == pytest.approx(ndcg)
    means = validator(lambda users: lists[users])
    assert means["ndcg@4"] == pytest.approx(sum(ndcg) / len(ndcg))


def test_the_seed_decides_the_sample():
    targets = random_targets()[1]
    first, again, other = (Validator(targets, 4, 10, s).users for s in (0, 0, 1))
    assert len(first) == 10 and first.equal(again) and not first.equal(other)


def test_lists_that_do_not_fit_are_refused():
    validator = Validator(random_targets()[1], k=4, max_users=10, seed=0)
    with pytest.raises(InputError, match=r"holds 15, .* must lie between -1 and 14"):
        validator(lambda users: torch.full((10, 4), 15))
    with pytest.raises(InputError, match="Got 1 lists for 10 users"):
        validator(lambda users: torch.zeros(1, 4, dtype=torch.long))
