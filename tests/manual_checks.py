"""What each example, and each page's snippets, must have computed.

`example_NAME` gets the variables and the output of `examples/NAME.py`, and `page_NAME`
the variables that the snippets of a page leave. `tutorial_NAME` gets both. A new
example or page needs one here.
"""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_scipy_sparse_matrix

from tests.clicks import clicks
from tests.graphs import TO
from torch_geometric_cagcn import cagcn_norm


def decimals(text):
    return [float(number) for number in re.findall(r"\d+\.\d+", text)]


def recall_of(lists, data):
    """Counted with sets, and so independent of the package's metrics."""
    targets = {}
    for user, item in data[TO].edge_label_index.T.tolist():
        targets.setdefault(user, set()).add(item)
    shares = [len(t & set(lists[u].tolist())) / len(t) for u, t in targets.items()]
    return sum(shares) / len(shares)


def assert_far_above_chance(lists, data):
    assert recall_of(lists, data) > 3 * lists.size(1) / data["item"].num_nodes


def example_edge_study(_, output):
    whole, *_, highest, at_random, lowest = decimals(output)
    assert whole > at_random and highest > at_random > lowest


def example_false_edges(run, _):
    published, without_edge, gate = run.found.values()
    assert without_edge > published > 0.5 and gate > 0.7


def example_link_prediction(run, _):
    assert run.found["auc"] > 0.85 and (run.nodes < 20).sum() >= 4


def example_link_audit(run, _):
    auc = run.result.links.scores.set_index(["model", "negatives"])["auc"]
    assert auc["GCN", "uniform"] > 0.65 > 0.6 > auc["GCN", "degree"]


def page_links(run):
    """Members 0 and 1 of the club have seven common friends, and 0 and 33 four."""
    assert run.columns["common_neighbours"].tolist() == [7, 4]


def tutorial_links(run, _):
    assert run.found["auc"] > 0.85
    assert (run.nodes // 40 == torch.tensor([[0], [1]])).all()
    degree_alone = run.auc.loc["degree alone"]
    assert degree_alone["uniform"] > 0.65 > 0.55 > degree_alone["degree"]
    assert run.auc["degree"].idxmax() == "predictor"
    report = Path("audit/report.html").read_text()
    assert "degree alone" in report and "data:image/svg+xml;base64," in report


def tutorial_layer(run, _):
    assert min(run.recall.values()) > 10 * 20 / run.size[1]
    assert run.recall["gate"] > run.recall["no gate"]
    assert run.recall_on(run.gate(run.test)) == run.recall["gate"]
    assert_far_above_chance(run.lists, run.test)
    assert Path("gate.png").exists()


def tutorial_shop(run, output):
    assert run.lists["title"].str.startswith("Product").sum() == 3
    assert "P0" not in run.lists["item"].tolist()
    assert "144 added" in output and "does not beat" not in output
    assert pd.read_parquet("lists.parquet").groupby("user").size().eq(10).all()
    users = run.Recommender.load("shop").user_ids
    assert "7" not in users and "8" in users


def example_link_features(_, output):
    without, with_cir = decimals(output)
    assert with_cir > max(without + 0.1, 0.8)


def example_light_cagcn(run, output):
    lists = torch.cat(run.lists)
    assert decimals(output) == [pytest.approx(recall_of(lists, run.test), abs=1e-3)]
    assert_far_above_chance(lists, run.test)


def example_neighbor_loader(run, output):
    example_pipeline(run, output)


def example_node_classification(run, _):
    """The last model, with CIR, far exceeds the largest class's share of 38%."""
    assert sum(run.scores) / len(run.scores) > 75


def example_pipeline(run, output):
    assert decimals(output) == [pytest.approx(recall_of(run.lists, run.test), abs=1e-3)]
    assert_far_above_chance(run.lists, run.test)


def example_random_recommender_bias(run, _):
    assert ((run.measured - run.exact).abs() < 5 * run.error).all(axis=None)
    assert run.exact["precision@20"].is_monotonic_increasing


def example_simgcl(run, output):
    assert decimals(output)[0] > 3 * 20 / run.data["item"].num_nodes
    metrics = run.recommender.metrics
    assert metrics["recall@20"] > metrics["popularity"]["recall@20"]
    assert run.served.recommend(k=5).equals(run.recommender.recommend(k=5))


def page_readme(run):
    """The layer's output at a few nodes, from the formulas."""
    a = to_scipy_sparse_matrix(run.data.edge_index).tocsr().astype(float)
    degree = a.sum(1).A1
    plain = Data(edge_index=run.data.edge_index, num_nodes=len(degree))
    one, two = (run.AddCIRWeights(L, beta=1)(plain).edge_weight for L in (1, 2))
    beta_squared = float((one / (two - one)).median())
    assert run.gate.check["kept"] and run.gated.edge_weight.std() > 0.1
    is_edge = run.test[run.to].edge_label > 0
    assert (run.scores[is_edge, None] > run.scores[~is_edge]).float().mean() > 0.75
    for u in 0, 777, 4321:
        around = a[u].indices
        two_steps = a[around] @ a
        common = two_steps[:, around].toarray()
        union = degree[around, None] + degree[around] - common
        short = (common / union).mean(1)
        long = ((two_steps @ two_steps.T).toarray() / union).mean(1)
        phi = short + beta_squared * long
        weight = phi / phi.sum() + (degree[u] * degree[around]) ** -0.5
        expected = weight @ run.x.numpy()[around]
        assert run.out[u].numpy() == pytest.approx(expected, abs=1e-4)


def page_recommender(run):
    log = clicks()
    listed = set(run.model.recommend("u3", k=10, block={"u3": ["i7"]})["item"])
    assert len(listed) == 10
    assert not listed & {"i7", *log.loc[log["user"] == "u3", "item"]}


def page_data(run):
    assert run.orders.num_edges == 3 and "milk" not in run.orders.item_ids
    assert run.graph[TO].num_edges == 3


def page_pyg(run):
    assert run.pair_attr.size(1) == len(run.add_features.columns)
    fused = run.fused.to_homogeneous()
    raw = run.AddCIRWeights(L=2)(fused)
    expected = cagcn_norm(raw.edge_index, raw.edge_weight, gamma=1.2)[1]
    torch.testing.assert_close(fused.edge_weight, expected)
    assert run.out["item"].shape == (300, 16)
    assert_far_above_chance(run.lists, run.test)
    expected = pytest.approx(recall_of(run.lists, run.test))
    assert run.recall.compute() == expected and run.found["recall@20"] == expected


def page_audit(run):
    means = run.result.overall().set_index(["metric", "model"])["mean"]["recall"]
    unseen = run.scores["popular"].clone()
    unseen[tuple(run.test[TO].edge_index)] = -1
    expected = recall_of(unseen.topk(20).indices, run.test)
    assert means["popular"] == pytest.approx(expected, rel=0.02)  # Some items tie.
    assert means["arbitrary"] < expected / 2
    assert json.loads(Path("audit/audit.json").read_text())["k"] == 20
    assert set(pd.read_csv("audit/per_user.csv")["model"]) == set(run.scores)
    gain = run.comparison.differences().iloc[0]
    assert (gain["model"], gain["metric"]) == ("paths", "recall@20")
    assert gain["difference"] > 0.1


def example_web_endpoint(run, output):
    before, after = (
        [each["item"] for each in lists] for lists in (run.before, run.after)
    )
    assert before[0] not in after
    assert after == run.model.recommend(run.user, k=5)["item"].tolist()


def page_signals(run):
    assert run.similar.title.tolist() == ["green tea"] * 3
