import json
from functools import partial

from torch_geometric_cagcn import data


def test_demo(cagcn, tmp_path, monkeypatch):
    """On a smaller graph; `scripts/check-wheel` runs it at its own size."""
    smaller = partial(data.synthetic_graph, 200, 400, 4000)
    monkeypatch.setattr(data, "synthetic_graph", smaller)
    status, out, _ = cagcn("demo", "--out", tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert status == 0
    assert "Synthetic" in out
    assert metrics["recall@20"] > 2 * metrics["popularity"]["recall@20"]
