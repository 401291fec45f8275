"""Whatever takes a graph gives the same result after `ToSparseTensor` as before."""

import warnings

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.nn import LightGCN

from tests.graphs import REV, TO, assert_close, hetero, random_hetero, random_undirected
from torch_geometric_cagcn import (
    CAGCN,
    AddCIRFeatures,
    AddCIRWeights,
    CAGCNNorm,
    InputError,
)
from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.data import (
    GivenSplit,
    Interactions,
    LeaveLastOutSplit,
    RandomUserSplit,
    TemporalSplit,
)
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.nn import PathScore
from torch_geometric_cagcn.training import Trainer, TrainSettings

LAYOUTS = {"csr": torch.sparse_csr, "coo": torch.sparse_coo, "SparseTensor": None}
SIZE = 20, 30


@pytest.fixture(params=[False, True], ids=["both_forms", "matrix_only"])
def remove_edge_index(request):
    return request.param


@pytest.fixture(params=LAYOUTS)
def to_sparse(request, remove_edge_index):
    if request.param == "SparseTensor":
        pytest.importorskip("torch_sparse")
    torch.manual_seed(0)
    layout = LAYOUTS[request.param]
    return T.ToSparseTensor(remove_edge_index=remove_edge_index, layout=layout)


def assert_same_stores(actual, expected):
    for found, right in zip(actual.edge_stores, expected.edge_stores, strict=True):
        assert set(found) == set(right)
        assert type(found.adj_t) is type(right.adj_t)
        assert getattr(found.adj_t, "layout", 0) == getattr(right.adj_t, "layout", 0)
        for key in set(right) - {"num_nodes"}:
            dense = [store[key].to_dense() for store in (found, right)]
            assert_close(*dense)


def timed_graph():
    data = random_hetero(*SIZE)
    data[TO].time = data[REV].time = torch.randperm(data[TO].num_edges)
    return data


@pytest.mark.parametrize("graph", [random_hetero, random_undirected])
@pytest.mark.parametrize(
    "transform",
    [
        AddCIRWeights(L=2),
        AddCIRWeights(attr_name="cir"),
        T.Compose([AddCIRWeights(), CAGCNNorm(1.5, "replace")]),
        CAGCNNorm(gamma=0),
    ],
)
def test_weights(to_sparse, graph, transform):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="torch_geometric_cagcn|tests")
        warnings.filterwarnings("ignore", "Sparse")
        found = transform(to_sparse(graph()))
    assert_same_stores(found, to_sparse(transform(graph())))


def test_a_repeated_edge_counts_once(to_sparse):
    data = random_hetero()
    repeated = hetero(torch.cat([data[TO].edge_index] * 2, dim=1)[:, :-5], 9, 13)
    transform = T.Compose([AddCIRWeights(), CAGCNNorm()])
    with warnings.catch_warnings(action="ignore"):
        found = transform(to_sparse(repeated))[TO].adj_t
    if not isinstance(found, torch.Tensor):
        found = found.coalesce()
    assert_close(found.to_dense(), to_sparse(transform(data))[TO].adj_t.to_dense())


def test_a_matrix_that_has_weights_is_overwritten_with_a_warning(to_sparse):
    data = to_sparse(AddCIRWeights(metric="cn")(random_undirected()))
    with pytest.warns(UserWarning, match="Overwriting"):
        AddCIRWeights()(data)
    with pytest.warns(UserWarning, match=r"drops the edge attributes \['edge_weight"):
        RandomUserSplit()(to_sparse(AddCIRWeights()(random_hetero())))


def undirected_training_part():
    data = random_undirected(30)
    data.edge_index = data.edge_index[:, data.edge_index[0] != data.edge_index[1]]
    return T.RandomLinkSplit(is_undirected=True)(data)[0]


def training_part_without_negatives():
    options = {"edge_types": TO, "rev_edge_types": REV}
    split = T.RandomLinkSplit(add_negative_train_samples=False, **options)
    return split(random_hetero(*SIZE))[0]


@pytest.mark.parametrize(
    "graph", [undirected_training_part, training_part_without_negatives]
)
def test_features_stay_with_their_pairs_in_either_order(to_sparse, graph):
    data, add = graph(), AddCIRFeatures()
    store = data.edge_stores[0]
    pairs = store.edge_label_index
    assert pairs.size(1) == store.num_edges
    try:
        to_sparse(data)
    except IndexError:
        pytest.skip("this PyG cannot convert a graph with as many pairs as edges")
    store.edge_attr = store.edge_index.T.clone()
    fewer = data.clone()
    fewer.edge_stores[0].edge_label_index = pairs[:, 1:]
    del fewer.edge_stores[0].edge_label
    right = add(fewer).edge_stores[0].edge_label_attr

    for out in (add(data), to_sparse(add(data)), add(to_sparse(data))):
        assert out.edge_stores[0].edge_label_index.equal(pairs)
        assert_close(out.edge_stores[0].edge_label_attr[1:], right)
    out = add(data).edge_stores[0]
    assert out.edge_attr.equal(out.edge_index.T)


def test_edges_keep_their_order_where_something_may_depend_on_it():
    data = undirected_training_part()
    data.cost = torch.rand(data.num_edges)
    with pytest.warns(UserWarning, match=r"\['cost'\] may belong to either"):
        assert AddCIRFeatures()(data).edge_index.equal(data.edge_index)

    data = random_undirected()
    data.edge_label_index = data.edge_index
    with pytest.warns(UserWarning, match="apply it before this transform"):
        assert AddCIRFeatures()(data).edge_index.equal(data.edge_index)
    with warnings.catch_warnings(action="error"):
        out = AddCIRFeatures(attr_name="edge_attr")(data)
    assert out.edge_index.equal(data.edge_index)


@pytest.mark.parametrize(
    "split",
    [
        RandomUserSplit(),
        TemporalSplit(),
        LeaveLastOutSplit(),
        GivenSplit(torch.tensor([[0, 1], [2, 3]]), num_val=0.1),
    ],
)
def test_splits_keep_the_form_of_the_graph(to_sparse, split):
    data = timed_graph()
    for found, right in zip(split(to_sparse(data)), split(data), strict=True):
        assert (
            found[TO].pop("edge_label_index").equal(right[TO].pop("edge_label_index"))
        )
        assert_same_stores(found, to_sparse(right))


def test_a_split_drops_the_attributes_of_a_labelled_matrix(to_sparse):
    data = random_hetero()
    data[TO].stars = torch.rand(data[TO].num_edges)
    data[TO].edge_label_index = torch.tensor([[0], [1]])
    with pytest.warns(UserWarning, match="stars"):
        assert "stars" not in RandomUserSplit()(to_sparse(data))[0][TO]


def test_times_of_merged_edges_are_refused():
    data = hetero(torch.tensor([[0, 0, 1], [1, 1, 0]]), 2, 2)
    data[TO].time = torch.arange(3)
    with pytest.raises(InputError, match="remove_edge_index=False"):
        TemporalSplit()(T.ToSparseTensor(layout=torch.sparse_csr)(data))


def test_interactions(to_sparse):
    data = timed_graph()
    found, right = map(Interactions.from_data, (to_sparse(data), data))
    assert (found.edge_index == right.edge_index).all()
    assert (found.time == right.time).all()


def test_models_metrics_and_audit(to_sparse):
    test = AddCIRWeights()(RandomUserSplit(0, 0.3)(random_hetero(*SIZE))[2])
    sparse = to_sparse(test)
    models = {"ours": CAGCN(*SIZE, 8), "paths": PathScore()}
    assert_close(models["ours"](sparse), models["ours"](test))
    for model in models.values():
        lists, scores = model.recommend(test, k=5)
        assert_close(model.recommend(sparse, k=5)[1], scores)

    found, right = (ranking_metrics(lists, data, k=5) for data in (sparse, test))
    assert found.counts == right.counts
    assert_close(found.chance["recall@5"], right.chance["recall@5"])

    models = {"ours": models["ours"], "theirs": LightGCN(sum(SIZE), 8, 2)}
    found, right = (audit_split(data, models, k=5) for data in (sparse, test))
    assert found.counts == right.counts
    assert found.per_user.equals(right.per_user)


def test_trainer(to_sparse, tmp_path):
    data, tables = random_hetero(*SIZE), []
    for graph in (data, to_sparse(data)):
        model = CAGCN(*SIZE, 8)
        trainer = Trainer(model, TrainSettings(epochs=3, lr=0.05))
        trainer.fit(graph, checkpoint=tmp_path / "checkpoint")
        tables.append(model.embedding.weight)
    assert_close(*tables, atol=1e-5)


def test_held_out_edges_left_in_the_reverse_are_still_an_error(to_sparse):
    train = to_sparse(T.RandomLinkSplit(edge_types=TO)(random_hetero())[0])
    for transform in (AddCIRWeights(), AddCIRFeatures(), PathScore().recommend):
        with (
            warnings.catch_warnings(action="ignore"),
            pytest.raises(InputError, match="rev_edge_types"),
        ):
            transform(train)
