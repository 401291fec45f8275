import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric import metrics as pyg

from tests.clicks import clicks
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.analysis import audit, audit_split, reorder
from torch_geometric_cagcn.analysis.auditing.exposure import (
    Exposure,
    suggest_novelty,
    tiers_of,
)
from torch_geometric_cagcn.data import Interactions


@pytest.fixture(scope="module")
def popular(data):
    """Lists of a ranker with some skill and a strong taste for popular items."""
    store = data["user", "item"]
    scores = torch.randn(300, 120, generator=torch.Generator().manual_seed(0))
    scores += 2 * store.edge_index[1].bincount(minlength=120).log1p()
    scores[tuple(store.edge_label_index)] += 2
    scores[tuple(store.edge_index)] = -torch.inf
    return scores.topk(40).indices


def test_coverage_gini_and_shares_equal_their_definitions(data, popular):
    result, store = audit_split(data, {"m": popular}, 5), data["user", "item"]
    top = popular[store.edge_label_index[0].unique(), :5]
    counts, found = (
        top.flatten().bincount(minlength=120),
        result.concentration().iloc[0],
    )
    pairs = (counts[:, None] - counts).abs().sum()
    assert found["gini"] == pytest.approx(float(pairs / (2 * 120 * counts.sum())))
    assert found["coverage"] == len(top.unique()) / 120
    if hasattr(pyg, "LinkPredCoverage"):
        coverage = pyg.LinkPredCoverage(5, 120)
        coverage.update(top, store.edge_label_index)
        assert found["coverage"] == pytest.approx(float(coverage.compute()))

    tail = result.exposure().iloc[0]
    items = store.edge_index[1].bincount(minlength=120).argsort()[: tail["items"]]
    assert tail["item_share"] == pytest.approx(0.8, abs=0.02)
    for column, taken in ("list_share", top), ("test_share", store.edge_label_index[1]):
        assert tail[column] == pytest.approx(torch.isin(taken, items).double().mean())


def test_equally_popular_items_share_a_tier():
    assert np.bincount(tiers_of(np.arange(200))).tolist() == [160, 38, 2]
    assert np.bincount(tiers_of(np.array([1] * 9 + [5]))).tolist() == [9, 0, 1]
    assert not tiers_of(np.ones(5, int)).any()


def test_intervals_allow_for_a_users_items_being_correlated():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(300):
        in_group = rng.binomial(10, rng.beta(0.3, 0.7, 150))
        pairs = sparse.csr_array(np.c_[in_group, 10 - in_group])
        share = Exposure(pairs, pairs).shares(np.arange(2)).iloc[0]
        covered += share["list_share_ci_low"] <= 0.3 <= share["list_share_ci_high"]
    assert 0.91 < covered / 300 < 0.99


def test_the_named_novelty_delivers_what_the_finding_says(data, popular):
    result = audit_split(data, {"m": popular}, 5)
    novelty, finding = result.suggested_novelty["m"], result.findings["m"][0]
    assert finding.topic == "items" and f"novelty {novelty:g}:" in finding.next_step

    users, places = np.indices(popular.shape).reshape(2, -1)
    table = pd.DataFrame({"user": users, "item": popular.flatten(), "score": -places})
    lists = reorder(table[::-1], Interactions.from_data(data), novelty, k=5)
    after = audit_split(data, {"m": lists}, 5)
    curve = result.novelty_curve().set_index(["users", "novelty"])
    for audited, row in (
        (result, curve.loc["all", 0]),
        (after, curve.loc["all", novelty]),
    ):
        assert row["recall"] == pytest.approx(audited.per_user["recall"].mean())
        assert row["tail_share"] == pytest.approx(audited.exposure()["list_share"][0])
    assert row["recall_change"] >= -0.03
    light = after.breakdown(groups="equal_users", num_groups=2)["mean"][0]
    assert curve.loc[("light", novelty), "recall"] == pytest.approx(light)


@pytest.mark.parametrize(
    ("changes", "test_share", "expected"),
    [
        ([0, -0.01, -0.05, 0], 0.9, 1),
        ([0, 0, 0, 0], 0.25, 2),
        ([0, 0, 0, 0], 0.05, None),
        ([0, -0.04, 0, 0], 0.9, None),
    ],
)
def test_the_suggestion_stops_at_the_test_share_or_at_the_cost(
    changes, test_share, expected
):
    columns = {"novelty": range(4), "tail_share": [0.1, 0.2, 0.3, 0.4]}
    curve = pd.DataFrame({"users": "all", "recall_change": changes, **columns})
    assert suggest_novelty(curve, test_share) == expected


def test_lists_that_end_at_the_cut_off_get_no_suggestion(data, popular):
    result = audit_split(data, {"m": popular[:, :5]}, 5)
    assert result.novelty_curve().empty and result.suggested_novelty == {"m": None}
    assert "Audit lists of 200" in result.findings["m"][0].next_step


def test_findings_are_ranked_and_name_a_better_reference(result):
    findings = result.findings["random"]
    assert [f.size for f in findings] == sorted(
        (f.size for f in findings), reverse=True
    )
    assert findings[0].topic == "accuracy" and "neighbourhood" in findings[0].sentence


def test_reordering_in_a_systems_own_ids():
    train = pd.DataFrame({"user": list("abcd"), "item": ["hit"] * 3 + ["007"]})
    lists = pd.DataFrame({"user": "x", "item": ["hit", "hit", "007", "new"]})
    lists["rank"] = range(4)
    assert reorder(lists, train, 0)["item"].tolist() == ["hit", "007", "new"]
    assert reorder(lists, train, 3, k=2)["item"].tolist() == ["new", "007"]
    with pytest.raises(InputError, match="No item of 'recs' is in 'train'"):
        reorder(lists[3:], train, 1)


def test_serving_with_novelty_gives_what_the_audit_predicts():
    train, test = clicks().drop(clicks().index[::4]), clicks()[::4]
    model = Recommender("paths", search_seconds=0, rerank=False).fit(train)
    curve = audit(train, test, {"m": model.recommend(k=200)}).novelty_curve()
    row = curve.set_index(["users", "novelty"]).loc["all", 0.5]
    served = audit(train, test, {"m": model.recommend(novelty=0.5)})
    assert row["recall"] == pytest.approx(served.per_user["recall"].mean())
    assert row["tail_share"] == pytest.approx(served.exposure()["list_share"][0])
    assert row["tail_share"] > curve["tail_share"][0]
