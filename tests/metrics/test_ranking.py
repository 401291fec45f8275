import math

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric import EdgeIndex
from torch_geometric import metrics as pyg
from torch_geometric.data import HeteroData

from tests.graphs import TO, hetero
from tests.metrics.splits import split_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.metrics import ranking_metrics


def score(lists, truth, k, num_items=10, seen=(), **options):
    data = split_of(truth, num_items, seen)
    return ranking_metrics(torch.tensor(lists), data, k, **options)


def test_means_leave_out_users_without_test_items():
    result = score([[0, 1], [2, 3], [0, 1]], [[0, 1, 2, 3], [3], []], k=2)
    expected = {"precision@2": 0.75, "recall@2": 0.75, "f1@2": 0.6667, "ndcg@2": 0.8155}
    assert {key: round(result.mean()[key], 4) for key in expected} == expected
    assert result.users.tolist() == [0, 1]
    assert result.counts["skipped_users"] == 1


def test_both_forms_of_ndcg():
    result = score([[0, 8, 9], [0, 8, 1], [0, 8, 9]], [[0, 1, 2], [0, 1, 2], [0]], k=3)
    ndcg, ndcg_full = result.per_user["ndcg@3"], result.per_user["ndcg_full@3"]
    assert ndcg.tolist() == pytest.approx([0.4693, 0.7039, 1], abs=5e-5)
    assert ndcg_full.tolist() == pytest.approx([0.4693, 0.7039, 0.4693], abs=5e-5)


def test_means_equal_pygs_on_a_split_with_sampled_negatives():
    torch.manual_seed(0)
    data = HeteroData()
    data["reader"].num_nodes, data["book"].num_nodes = 60, 40
    relation = ("reader", "likes", "book")
    data[relation].edge_index = (torch.rand(60, 40) < 0.2).nonzero().t()
    split = T.RandomLinkSplit(
        0.0, 0.3, edge_types=relation, rev_edge_types=("book", "rev_likes", "reader")
    )
    test = split(T.ToUndirected()(data))[2]
    truth = test[relation].edge_label_index[:, test[relation].edge_label > 0]
    lists = torch.rand(60, 40).argsort(dim=1)[:, :12]

    means = ranking_metrics(lists, test, k=[1, 3, 12]).mean()

    peers = {
        "recall": pyg.LinkPredRecall,
        "precision": pyg.LinkPredPrecision,
        "f1": pyg.LinkPredF1,
        "ndcg": pyg.LinkPredNDCG,
    }
    if hasattr(pyg, "LinkPredHitRatio"):  # An older PyG lacks these.
        peers["hit_rate"] = pyg.LinkPredHitRatio
        peers |= {"map": pyg.LinkPredMAP, "mrr": pyg.LinkPredMRR}
    for name, peer in peers.items():
        for k in (1, 3, 12):
            metric = peer(k)
            metric.update(lists[:, :k], truth)
            assert means[f"{name}@{k}"] == pytest.approx(float(metric.compute()))


def test_padding_is_not_the_previous_users_last_item():
    result = score([[-1, -1], [-1, -1]], [[9], [9]], k=2)
    assert result.per_user["recall@2"].tolist() == [0, 0]


def test_repeats_count_once():
    means = score([[5, 3, 3, 3]], [[3, 3]], k=4).mean()
    assert (means["recall@4"], means["precision@4"]) == (1, 0.25)
    assert means["ndcg@4"] == pytest.approx(1 / math.log2(3))


def test_irregular_splits_are_scored_by_rule_and_counted():
    result = score([[0, 1], [2, 0]], [[0, 1, 7], [2]], k=2, seen=[[0, 2, 2], []])
    assert result.per_user["recall@2"].tolist() == [0.5, 1]
    assert result.chance["recall@2"].tolist() == [2 / 8, 2 / 10]
    assert result.counts == {
        "scored_users": 2,
        "skipped_users": 0,
        "test_only_users": 1,
        "test_only_items": 2,
        "pairs_in_train_and_test": 1,
    }


def test_src_index_names_the_users_to_score():
    result = score([[2], [5]], [[0], [1], [2]], k=1, src_index=torch.tensor([2, 0]))
    assert result.users.tolist() == [2, 0]
    assert result.per_user["recall@1"].tolist() == [1, 0]


def test_edge_index_objects_and_32_bit_lists():
    data = split_of([[1], [2]], 3, seen=[[0], [0]])
    store = data["user", "item"]
    store.edge_index = EdgeIndex(store.edge_index.contiguous(), sparse_size=(2, 3))
    lists = torch.tensor([[1], [1]], dtype=torch.int32)
    assert ranking_metrics(lists, data, 1).mean()["recall@1"] == 0.5


def test_no_usable_test_pair_is_an_error():
    with pytest.raises(InputError, match="no pair to score against"):
        score([[0]], [[]], k=1)
    with pytest.raises(InputError, match="not also in the training data"):
        ranking_metrics(torch.tensor([[0]]), split_of([[0]], 2, seen=[[0]]))


def test_a_batch_of_users_without_test_pairs_has_no_mean():
    result = score([[0]], [[], [1]], k=1, src_index=torch.tensor([0]))
    assert result.adjusted["hit_rate@1"].numel() == 0
    with pytest.raises(InputError, match="no mean"):
        result.mean()


def test_repeats_are_targets_when_seen_items_are_not_excluded():
    lists, data = torch.tensor([[0, 1]]), split_of([[0, 4]], 10, seen=[[0, 1]])
    for exclude_seen, recall, candidates in (True, 0, 8), (False, 0.5, 10):
        result = ranking_metrics(lists, data, 2, exclude_seen=exclude_seen)
        assert result.mean()["recall@2"] == recall
        assert result.chance["recall@2"].item() == pytest.approx(2 / candidates)


def test_a_cut_off_far_beyond_the_catalogue():
    k = 300_000
    ideal = math.fsum(1 / math.log2(place + 2) for place in range(k))
    means = score([[0]], [[0]], k=[k, 10**15]).mean()
    assert means[f"ndcg_full@{k}"] == pytest.approx(1 / ideal, rel=1e-11, abs=0)
    assert means[f"precision@{10**15}"] == 1e-15


def test_adjusted_scores_run_from_chance_to_ceiling():
    lists, truth = [[0, 1], [0, 9], [8, 9], [0, 1]], [[0, 1, 2]] * 3 + [range(10)]
    adjusted = score(lists, truth, k=2).adjusted["precision@2"]
    assert adjusted.tolist() == pytest.approx([1, 0.2 / 0.7, -0.3 / 0.7, 0])


@pytest.mark.parametrize("depth", [3, 5, 8, 12])
def test_filtered_recall_bounds_hold_the_full_rankings_value(depth):
    torch.manual_seed(depth)
    k, rankings = 3, torch.rand(200, 12).argsort(dim=1)
    truth = [range(1 + user % 6) for user in range(200)]
    exact = torch.tensor(
        [
            sum(sum(other not in items for other in row[: row.index(item)]) < k
                for item in items) / len(items)
            for row, items in zip(rankings.tolist(), truth, strict=True)
        ],
        dtype=torch.float64,
    )  # fmt: skip

    result = ranking_metrics(rankings[:, :depth], split_of(truth, 12), k)
    lower, upper = result.filtered_recall(k)

    assert ((lower <= exact) & (exact <= upper)).all()
    assert torch.equal(lower, upper) == (depth >= k + 6 - 1)


@pytest.mark.parametrize(
    ("lists", "options", "message"),
    [
        ([[0], [1]], {"k": 0}, "'k' must be"),
        ([[0], [1]], {"k": 10**30}, "'k' must be below"),
        ([[0], [1]], {"k": []}, "'k' must be"),
        ([[0], [1]], {"k": 2.5}, "'k' must be"),
        ([[0], [10]], {}, "between -1 and 9"),
        ([[0.5], [1.0]], {}, "integer positions"),
        ([0, 1], {}, "2-dimensional"),
        ([[0]], {}, "1 lists for 2 users"),
        ([[0], [1]], {"src_index": torch.tensor([1, 1])}, "twice"),
        ([[0]], {"src_index": torch.tensor([2])}, "between 0 and 1"),
    ],
)
def test_bad_arguments(lists, options, message):
    with pytest.raises(InputError, match=message):
        score(lists, [[0], [1]], **{"k": 1, **options})


def test_an_unsplit_graph_is_refused():
    data = split_of([[0]], 2)
    del data["user", "item"].edge_label_index
    with pytest.raises(InputError, match="RandomLinkSplit"):
        ranking_metrics(torch.tensor([[0]]), data)


def test_the_manuals_call_keeps_pyg_from_counting_padding_as_a_hit():
    data = hetero(torch.tensor([[0], [0]]), 2, 3)
    data[TO].edge_label_index = truth = torch.tensor([[0, 1], [2, 1]])
    lists = torch.tensor([[2, 1], [0, -1]])
    recall = pyg.LinkPredRecall(k=2)
    recall.update(lists.where(lists >= 0, 3), truth)
    assert recall.compute() == ranking_metrics(lists, data, 2).mean()["recall@2"] == 0.5


def test_batches_give_the_scores_and_the_counts_of_one_call():
    generator = torch.manual_seed(0)
    data = HeteroData(user={"num_nodes": 50}, item={"num_nodes": 50})
    seen, held_out = torch.randint(50, (2, 2, 60), generator=generator)
    data["user", "to", "item"].update(
        {"edge_index": seen, "edge_label_index": held_out}
    )
    lists = torch.randint(50, (50, 20), generator=generator)
    whole = ranking_metrics(lists, data)
    batches = torch.arange(50).split(2)
    parts = [ranking_metrics(lists[each], data, src_index=each) for each in batches]
    assert min(len(part.users) for part in parts) == 0
    for name in "per_user", "chance":
        found = torch.cat([getattr(part, name)["ndcg@20"] for part in parts])
        assert found.equal(getattr(whole, name)["ndcg@20"])
    for name in "test_only_users", "test_only_items", "pairs_in_train_and_test":
        assert parts[0].counts[name] == whole.counts[name]
