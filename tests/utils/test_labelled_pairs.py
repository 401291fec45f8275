"""Whatever takes labelled pairs takes each form that `RandomLinkSplit` gives them."""

import warnings

import pytest
import torch
import torch_geometric.transforms as T

from tests.graphs import REV, TO, assert_close, hetero, random_hetero, random_undirected
from torch_geometric_cagcn import CAGCN, AddCIRFeatures, AddCIRWeights, InputError
from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.data import RandomUserSplit
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.training import Trainer, TrainSettings
from torch_geometric_cagcn.utils.relations import interaction_type

SIZE = 20, 30


def link_split(edge_type=TO, reverse=REV, **options):
    torch.manual_seed(0)
    relations = {"edge_types": edge_type, "rev_edge_types": reverse}
    return T.RandomLinkSplit(0.1, 0.2, **relations, **options)(random_hetero(*SIZE))


def joined(data):
    """The same graph, as without `split_labels`."""
    data = data.clone()
    store = data.edge_stores[0]
    for name in ("edge_label_index", "edge_label"):
        parts = [store.pop(f"{prefix}_{name}") for prefix in ("pos", "neg")]
        store[name] = torch.cat(parts, dim=-1)
    return data


def test_features_of_split_labels():
    undirected = T.RandomLinkSplit(is_undirected=True, split_labels=True)
    for data in (*link_split(split_labels=True), undirected(random_undirected(30))[2]):
        store = AddCIRFeatures()(data).edge_stores[0]
        found = torch.cat([store.pos_edge_label_attr, store.neg_edge_label_attr])
        right = AddCIRFeatures()(joined(data)).edge_stores[0].edge_label_attr
        assert_close(found, right)


def test_the_model_scores_positive_and_then_negative_pairs():
    data, model = AddCIRWeights()(link_split(split_labels=True)[2]), CAGCN(*SIZE, 8)
    assert_close(model(data), model(joined(data)))


def test_only_positive_pairs_are_the_truth():
    split = link_split(split_labels=True)[2]
    bare, column = hetero(split[TO].edge_index, *SIZE), joined(split)
    bare[TO].edge_label_index = split[TO].pos_edge_label_index
    column[TO].edge_label = column[TO].edge_label[:, None]
    scores = torch.rand(SIZE)
    lists = scores.topk(5).indices
    right = audit_split(bare, {"model": scores}, k=5)
    for data in (split, joined(split), column):
        found = ranking_metrics(lists, data, k=5).mean()
        assert found == ranking_metrics(lists, bare, k=5).mean()
        audit = audit_split(data, {"model": scores}, k=5)
        assert audit.per_user.equals(right.per_user)


def test_labels_that_do_not_match_the_pairs_are_refused():
    data = link_split()[2]
    data[TO].edge_label = data[TO].edge_label[1:]
    with pytest.raises(InputError, match="one number for each"):
        ranking_metrics(torch.zeros(20, 1, dtype=torch.long), data)


def test_split_labels_mark_the_relation():
    assert interaction_type(link_split(REV, TO, split_labels=True)[2]) == REV


def trained_table(data, **options):
    model = CAGCN(*SIZE, 8)
    Trainer(model, TrainSettings(epochs=3, lr=0.05)).fit(data, **options)
    return model.embedding.weight


@pytest.mark.parametrize("split_labels", [False, True])
@pytest.mark.parametrize("negatives", [False, True])
def test_the_trainer_learns_supervision_pairs(split_labels, negatives):
    train, val, _ = link_split(
        disjoint_train_ratio=0.3,
        split_labels=split_labels,
        add_negative_train_samples=negatives,
    )
    with pytest.warns(UserWarning, match="Also learning") as caught:
        found = trained_table(train)
    assert len(caught) == 1
    assert found.equal(trained_table(hetero(val[TO].edge_index, *SIZE)))


def test_a_checkpoint_knows_the_supervision_pairs(tmp_path):
    train, path = link_split(disjoint_train_ratio=0.3)[0], tmp_path / "checkpoint"
    trained_table(hetero(train[TO].edge_index, *SIZE), checkpoint=path)
    with pytest.warns(UserWarning), pytest.raises(InputError, match="another data"):
        trained_table(train, checkpoint=path, resume=True)


def test_the_trainer_learns_neither_negatives_nor_our_own_test_pairs():
    test = RandomUserSplit(0, 0.3)(random_hetero(*SIZE))[2]
    for data in (test, link_split()[0], link_split(split_labels=True)[0]):
        with warnings.catch_warnings(action="error"):
            found = trained_table(data)
        assert found.equal(trained_table(hetero(data[TO].edge_index, *SIZE)))


def test_a_split_keeps_no_old_labels_and_counts_lost_pairs():
    train = AddCIRFeatures()(link_split(split_labels=True, disjoint_train_ratio=10)[0])
    with pytest.warns(UserWarning, match="drops 10 labelled pairs"):
        parts = RandomUserSplit()(train)
    assert all(set(part[TO]) == {"edge_index", "edge_label_index"} for part in parts)
