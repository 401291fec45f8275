import pytest

from torch_geometric_cagcn.apps.links import network


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(network, "STEPS", 60)
