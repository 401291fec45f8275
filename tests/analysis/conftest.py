import pytest
import torch

from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.data import RandomUserSplit, synthetic_graph


@pytest.fixture(scope="session")
def data():
    return RandomUserSplit(0.0, 0.3)(synthetic_graph(300, 120, 4000, 4))[2]


@pytest.fixture(scope="session")
def lists(data):
    """The 60 best unseen items of a good and of a random ranker."""
    store, generator = data["user", "item"], torch.Generator().manual_seed(0)
    ranked = {}
    for name, skill in (("good", 1.5), ("random", 0.0)):
        scores = torch.randn(300, 120, generator=generator)
        scores[tuple(store.edge_label_index)] += skill
        scores[tuple(store.edge_index)] = -torch.inf
        best = scores.topk(60)
        ranked[name] = best.indices.where(best.values.isfinite(), -1)
    return ranked


@pytest.fixture(scope="session")
def result(data, lists):
    return audit_split(data, lists, k=5)
