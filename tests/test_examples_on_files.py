"""Every example also takes a user's own file."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.graphs import TO
from torch_geometric_cagcn.data import synthetic_graph

EXAMPLES = sorted(Path(__file__).parent.parent.glob("examples/*.py"))
FLAGS = {
    "edge_study": ["--epochs", "2"],
    "node_classification": ["--runs", "2", "--epochs", "2"],
    "random_recommender_bias": ["--draws", "2"],
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_on_a_file(path, tmp_path, monkeypatch, capsys):
    if path.stem == "neighbor_loader":
        pytest.importorskip("torch_sparse")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr("torch_geometric_cagcn.gate.paths.STEPS", 5)
    monkeypatch.setattr("torch_geometric_cagcn.apps.links.network.STEPS", 5)
    user, item = synthetic_graph(40, 60, 400)[TO].edge_index.numpy()
    num_nodes, file = len(set(user)) + len(set(item)), "orders.csv"
    columns = {"customer": [f"c{n}" for n in user], "product": [f"p{n}" for n in item]}
    pd.DataFrame(columns).assign(timestamp=1e9 + np.arange(len(user))).to_csv(
        file, index=False
    )
    if path.stem == "node_classification":
        x, file = np.eye(num_nodes), "graph.npz"
        np.savez(file, x=x, y=np.arange(num_nodes) % 3, edge_index=[user, item])
    if path.stem in ("link_audit", "link_prediction"):
        nodes = np.unique([user, 40 + item], return_inverse=True)[1].reshape(2, -1)
        file = "edges.txt"
        np.savetxt(file, nodes.T, "%d")

    monkeypatch.setattr(sys, "argv", [str(path), file, *FLAGS.get(path.stem, [])])
    names = runpy.run_path(str(path), run_name="__main__")
    if "log" in names:
        names["data"] = names["log"].to_data()
    assert names["data" if "data" in names else "graph"].num_nodes == num_nodes
    output = capsys.readouterr().out
    assert output and "nan" not in output and "ynthetic" not in output
