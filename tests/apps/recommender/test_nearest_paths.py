import numpy as np
import pytest
import torch

from tests.graphs import assert_close
from torch_geometric_cagcn.apps.recommender.ops.nearest_paths import NearestPaths
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.paths import Paths

USERS, ITEMS, COUNT = 30, 25, 6
RNG = np.random.default_rng(0)
SEEN = RNG.random((USERS, ITEMS)) < 0.12
SEEN[0], SEEN[:, 3] = False, False
TO_USERS, TO_ITEMS = (RNG.random(SEEN.shape) * SEEN for _ in range(2))
WHOLE = TO_USERS.T @ TO_ITEMS
NEAREST = WHOLE * (np.sort(WHOLE)[:, [-COUNT]] <= WHOLE)
WEIGHT = RNG.random(SEEN.shape) * SEEN
SCORES = WEIGHT @ NEAREST


def nearest_on(device, count=COUNT):
    def tensor(values):
        return torch.tensor(values, dtype=torch.float32).to(device)

    seen = Csr.from_edges(torch.tensor(np.stack(SEEN.nonzero())), SEEN.shape)[0]
    seen = seen.to(device)
    paths = Paths.over(seen, tensor(TO_USERS.T[SEEN.T]), tensor(TO_ITEMS[SEEN]))
    return NearestPaths.of(paths, count), seen, tensor(WEIGHT[SEEN])


@pytest.mark.parametrize(("count", "matrix"), [(COUNT, NEAREST), (10**9, WHOLE)])
def test_scores_come_from_the_largest_entries_of_each_row(device, count, matrix):
    nearest, seen, weight = nearest_on(device, count)
    factor = torch.linspace(0, 2, ITEMS)
    nearest, matrix = nearest.scaled(factor.to(device)), matrix * factor.numpy()
    out = weight.new_empty(USERS, ITEMS)
    assert_close(nearest.from_items(seen, out).cpu(), SEEN @ matrix)
    items = torch.randint(ITEMS, (USERS, 7), generator=torch.manual_seed(0))
    expected = np.take_along_axis(WEIGHT @ matrix, items.numpy(), 1)
    assert_close(nearest.at(seen, weight, items.to(device)).cpu(), expected)
    assert_close(nearest.to_item(5).cpu(), matrix[:, 5])


@pytest.mark.parametrize("allowed", [np.arange(ITEMS), np.arange(1, ITEMS, 3)])
@pytest.mark.parametrize("k", [1, 12, 40])
def test_lists_follow_the_rules_and_fill_up_with_unreached_items(device, allowed, k):
    nearest, seen, weight = nearest_on(device)
    lists = nearest.top(seen, weight, k, seen, torch.tensor(allowed).to(device))[0]
    for user, found in enumerate(lists.tolist()):
        unseen = [item for item in allowed.tolist() if not SEEN[user, item]]
        expected = sorted(unseen, key=lambda item: -SCORES[user, item])[:k]
        assert found == expected + [-1] * (k - len(expected))
