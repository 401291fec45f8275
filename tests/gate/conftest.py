import pytest

from torch_geometric_cagcn.gate import paths
from torch_geometric_cagcn.training import gating


@pytest.fixture
def few_steps(monkeypatch):
    monkeypatch.setattr(paths, "STEPS", 8)
    monkeypatch.setattr(gating, "STEPS", 4)
