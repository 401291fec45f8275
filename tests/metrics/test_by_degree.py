import pytest
import torch
from torch_geometric import metrics as pyg

from tests.graphs import TO, assert_close
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import RandomUserSplit, synthetic_graph
from torch_geometric_cagcn.metrics import LinkPredByDegree, ranking_metrics

TEST = RandomUserSplit(0, 0.3)(synthetic_graph(70, 40, 600))[2]
DEGREE = TEST[TO].edge_index[0].bincount(minlength=70)
LISTS = torch.rand(70, 40, generator=torch.Generator().manual_seed(0)).topk(12).indices


def batch(users):
    """The lists of some users, and their true pairs by row."""
    user, item = TEST[TO].edge_label_index
    row, pair = (users[:, None] == user).nonzero().T
    return LISTS[users], torch.stack([row, item[pair]])


def test_shuffled_batches_give_the_means_of_one_call(device):
    metric = LinkPredByDegree(10, DEGREE.float().to(device), 40, groups=[4, 5, 8])
    metric.update(*batch(torch.arange(9)))
    metric.reset()
    for users in torch.randperm(70).split(16):
        metric.update(*(each.to(device) for each in (*batch(users), users)))
    found, whole = metric.compute(), ranking_metrics(LISTS, TEST, k=10)
    bounds = {"0-3": (0, 3), "4": (4, 4), "5-7": (5, 7), "8+": (8, 40)}
    assert list(found["by_degree"]) == list(bounds)
    for label, (low, high) in {"all": (0, 40), **bounds}.items():
        means = found["by_degree"].get(label, found)
        is_in = (DEGREE[whole.users] >= low) & (DEGREE[whole.users] <= high)
        assert means["users"] == is_in.sum()
        for name, values in whole.per_user.items():
            assert_close(means[name], values[is_in].mean())
            assert_close(means[f"chance_{name}"], whole.chance[name][is_in].mean())


@pytest.mark.skipif(not hasattr(pyg, "LinkPredMetricCollection"), reason="an older PyG")
def test_in_a_collection_it_agrees_with_pygs_metrics():
    others = {
        "recall": pyg.LinkPredRecall,
        "ndcg": pyg.LinkPredNDCG,
        "map": pyg.LinkPredMAP,
    }
    members = {name: kind(10) for name, kind in others.items()}
    ours = LinkPredByDegree(10, DEGREE, 40)
    collection = pyg.LinkPredMetricCollection({**members, "ours": ours})
    for _ in range(2):
        collection.reset()
        for users in torch.arange(70).split(16):
            collection.update(*batch(users))
    found = collection.compute()
    for name in others:
        assert_close(found["ours"][f"{name}@10"], found[name])
    with pytest.raises(InputError, match="reset"):
        collection.update(*batch(users))
    with pytest.raises(InputError, match="edge_label_weight"):
        collection.update(*batch(users), torch.ones(batch(users)[1].size(1)))


def test_padding_and_copies_are_no_hits():
    metric = LinkPredByDegree(3, torch.tensor([1, 2]), 5)
    assert metric.compute()["users"] == 0
    lists = torch.tensor([[4, 4, -1], [-1, -1, -1]])
    metric.update(lists, (torch.tensor([0, 0, 0, 1]), torch.tensor([4, 4, 2, 0])))
    groups = metric.compute()["by_degree"]
    assert groups["1"]["recall@3"] == 0.5 and groups["2+"]["recall@3"] == 0
    assert groups["1"]["chance_recall@3"] == 3 / 4


def test_bad_input_is_refused():
    lists, pairs = batch(torch.arange(60, 70))
    metric = LinkPredByDegree(10, DEGREE, 40)
    for call, message in (
        (lambda: LinkPredByDegree(10, DEGREE - 99, 40), "degree"),
        (lambda: metric.update(lists, pairs + torch.tensor([[60], [0]])), "edge_label"),
        (lambda: metric.update(lists, pairs, torch.arange(3)), "10 lists"),
        (lambda: metric.update(lists + 40, pairs), "pred_index_mat"),
        (
            lambda: LinkPredByDegree(10, DEGREE + 40, 40).update(lists, pairs),
            "exclude_seen",
        ),
    ):
        with pytest.raises(InputError, match=message):
            call()
