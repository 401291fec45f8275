import pytest

from torch_geometric_cagcn.gate import model, paths


@pytest.fixture
def few_steps(monkeypatch):
    monkeypatch.setattr(paths, "STEPS", 8)
    monkeypatch.setattr(model, "STEPS", 4)
