import numpy as np
import pytest
import torch
from scipy import stats

from tests.metrics.splits import split_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.analysis.auditing.statistics import SCHEMES
from torch_geometric_cagcn.metrics import ranking_metrics


def test_the_audit_scores_clean_lists_as_the_metrics_module_does(data, lists, result):
    metrics = ranking_metrics(lists["good"], data, 5)
    rows = result.per_user.query("model == 'good'")
    assert rows["user"].tolist() == metrics.users.tolist()
    for key, values in metrics.per_user.items():
        name = key.removesuffix("@5")
        assert rows[name].tolist() == values.tolist()
        assert rows[f"chance_{name}"].tolist() == metrics.chance[key].tolist()
    assert rows["filtered_recall"].tolist() == metrics.filtered_recall(5)[0].tolist()


@pytest.mark.parametrize("by", ["train_degree", "test_degree", "mean_cir"])
@pytest.mark.parametrize("groups", [*SCHEMES, [0.2, 5, 20]])
def test_size_weighted_group_means_equal_the_overall_mean(result, by, groups):
    table = result.breakdown(by, groups, 5)
    assert table["thin"].equals(table["users"] < 30)
    assert table["mean"].between(table["ci_low"], table["ci_high"]).all()
    for (model, metric), rows in table.groupby(["model", "metric"]):
        values = result.per_user[metric][result.per_user["model"] == model]
        assert rows["users"].sum() == len(values)
        mean = np.average(rows["mean"], weights=rows["users"])
        assert mean == pytest.approx(values.mean())


def test_mean_cir_of_a_worked_example():
    data = split_of([[3], [3], [0], [0]], 4, seen=[[0, 1, 2], [0, 1], [1, 3], []])
    users = audit_split(data, {"m": torch.tensor([[3], [3], [0], [0]])}, 1).per_user
    # Jaccard: items 0 and 1 share 2/3, 0 and 2 share 1/2, 1 and 2 or 3 share 1/3.
    assert users["mean_cir"].tolist() == pytest.approx([2 / 3, 5 / 6, 2 / 3, 0])
    without_self = users["mean_cir_without_self"].tolist()
    assert without_self == pytest.approx([1 / 3, 1 / 3, 1 / 6, 0])


def test_items_by_popularity():
    data = split_of([[1, 2], [2], [0, 1]], 5, seen=[[0], [0, 1], [4]])
    lists = torch.tensor([[1, 3], [3, 2], [0, 3]])
    table = audit_split(data, {"m": lists}, 2).item_breakdown(groups=[1, 2])
    assert table["items"].tolist() == [2, 2, 1]  # {2, 3}, {1, 4} and {0}
    assert table["tested_items"].tolist() == [1, 1, 1]
    assert table["recall"].tolist() == [0.5, 0.5, 1]
    assert table["list_share"].tolist() == pytest.approx([4 / 6, 1 / 6, 1 / 6])
    assert table["test_share"].tolist() == pytest.approx([2 / 5, 2 / 5, 1 / 5])
    assert table["chance"].tolist() == pytest.approx([(2 / 4 + 2 / 3) / 2, 0.5, 0.5])


def test_item_tables_count_only_the_top_k_of_deeper_lists():
    held_out, k = [[1, 2], [2], [0, 1]], 2
    lists = [[1, 3, 2], [3, 4, 2], [0, 3, 1]]
    data = split_of(held_out, 5, seen=[[0], [0, 1], [4]])
    table = audit_split(data, {"m": torch.tensor(lists)}, k).item_breakdown([1, 2])

    def recall(item):
        users = [user for user, items in enumerate(held_out) if item in items]
        return np.mean([item in lists[user][:k] for user in users])

    shown = [item for items in lists for item in items[:k]]
    shares = [np.isin(shown, group).mean() for group in ([2, 3], [1, 4], [0])]
    assert table["list_share"].tolist() == pytest.approx(shares)
    assert table["recall"].tolist() == [recall(2), recall(1), recall(0)]


def test_comparisons_equal_scipys_paired_test(result):
    table = result.compare(groups=[8]).query("metric == 'ndcg'")
    good, random = (rows for _, rows in result.per_user.groupby("model"))
    degree = good["train_degree"].to_numpy()
    masks = degree >= 0, degree < 8, degree >= 8
    for row, mask in zip(table.itertuples(), masks, strict=True):
        expected = stats.ttest_rel(good["ndcg"][mask], random["ndcg"][mask])
        assert (row.model, row.baseline, row.significant) == ("good", "random", True)
        assert row.p_value == pytest.approx(expected.pvalue, rel=1e-6, abs=0)
        assert row.p_adjusted == pytest.approx(3 * expected.pvalue, rel=1e-6, abs=0)
        interval = expected.confidence_interval(1 - 0.05 / 3)
        assert (row.ci_low, row.ci_high) == pytest.approx(tuple(interval))


def test_comparisons_pair_only_users_that_both_models_serve(data, lists):
    partial = lists["good"].clone()
    partial[:100] = -1
    with pytest.warns(UserWarning, match="Test users without a list"):
        result = audit_split(data, {"all": lists["good"], "some": partial}, 5)
    table = result.compare()
    assert table["users"].max() == result.list_counts["some"]["scored_users"]
    assert (table["difference"] == 0).all() and (table["p_value"] == 1).all()


def test_two_equal_differences_are_not_significant():
    recs = {"right": torch.tensor([[0], [0]]), "wrong": torch.tensor([[1], [1]])}
    table = audit_split(split_of([[0], [0]], 2), recs, 1).compare()
    assert (table["difference"] == 1).all() and (table["p_value"] == 0.5).all()


def test_unknown_names_are_refused(result):
    with pytest.raises(InputError, match="'train_degree'"):
        result.breakdown("degree")
    with pytest.raises(InputError, match="'filtered_recall'"):
        result.plot("auc")
