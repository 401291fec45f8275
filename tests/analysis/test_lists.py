import numpy as np
import pytest
import torch

from tests.graphs import TO
from torch_geometric_cagcn.analysis.auditing import lists
from torch_geometric_cagcn.data import interaction_graph
from torch_geometric_cagcn.metrics.truth import GroundTruth


@pytest.mark.parametrize("block", [1, 7, 10**6])
def test_cleaning_in_blocks_equals_a_walk_down_each_list(monkeypatch, block):
    rng = np.random.default_rng(0)
    part = rng.integers(6, size=(20, 9))  # 0 was seen, and 1 is held out.
    data = interaction_graph(np.stack(np.nonzero(part == 0)), *part.shape)
    data[TO].edge_label_index = torch.tensor(np.stack(np.nonzero(part == 1)))
    users, items = np.sort(rng.integers(20, size=120)), rng.integers(-1, 9, size=120)
    monkeypatch.setattr(lists, "_ENTRIES_PER_BLOCK", block)
    found = lists.clean_lists(lists.Entries(users, items), GroundTruth(data), 3)

    kept, hits = [], []
    for row, user in enumerate(u for u in np.unique(users) if 1 in part[u]):
        own = []
        for item in items[users == user]:
            if item < 0 or (part[user, item] and item not in own):
                own.append(item)
        kept += own
        hits += [(row, p) for p, i in enumerate(own) if i >= 0 and part[user, i] == 1]
    assert found.item.tolist() == kept
    assert (
        list(zip(found.hits.row.tolist(), found.hits.place.tolist(), strict=True))
        == hits
    )
    dropped = found.counts["repeats"] + found.counts["seen_items"]
    assert dropped + len(kept) == (part[users] == 1).any(1).sum()
