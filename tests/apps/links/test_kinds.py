"""Types, sides, batches, direction and times, through every call that takes a graph."""

import re

import pandas as pd
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import to_undirected

from tests.apps.links.graphs import (
    TO,
    communities,
    draw,
    graph_of,
    split,
    typed_split,
    users_and_items,
)
from torch_geometric_cagcn import InputError, LinkPredictor
from torch_geometric_cagcn.analysis import audit_links
from torch_geometric_cagcn.apps.links import whole_graph
from torch_geometric_cagcn.data import sample_non_edges, synthetic_graph
from torch_geometric_cagcn.metrics import link_metrics, ranking_metrics

pytestmark = pytest.mark.filterwarnings("ignore:.*have no edge and no features")


def typed_noise():
    return users_and_items(0.06, 0.06).to_homogeneous()


def bipartite_noise():
    order = torch.randperm(500, generator=torch.manual_seed(0))
    data = Data(edge_index=order[typed_noise().edge_index], num_nodes=500)
    return data.update({"y": order.argsort() >= 200})


def batch_noise():
    return Batch.from_data_list(
        [graph_of(torch.full((40, 40), 0.15), seed) for seed in range(20)]
    )


def directed_noise():
    return Data(
        edge_index=draw(torch.full((400, 400), 0.015).fill_diagonal_(0)), num_nodes=400
    )


# For each kind: a random graph, and which of some pairs can be edges in it.
KINDS = {
    "typed": (typed_noise, lambda data, pairs: data.node_type[pairs].sum(0) == 1),
    "bipartite": (bipartite_noise, lambda data, pairs: data.y[pairs].sum(0) == 1),
    "batch": (batch_noise, lambda data, pairs: data.batch[pairs].diff(dim=0)[0] == 0),
    "directed": (directed_noise, lambda data, pairs: pairs[0] != pairs[1]),
}


def held_out(data, directed):
    return split(
        data,
        is_undirected=not directed,
        add_negative_train_samples=False,
        neg_sampling_ratio=0,
    )[1]


def auc(predictor, edges, non_edges, **options):
    return link_metrics(*(predictor.predict(x, **options) for x in (edges, non_edges)))[
        "auc"
    ]


def recall(predictor, test, **options):
    return ranking_metrics(predictor.top_k()[0], test, **options).mean()["recall@20"]


def listed_pairs(lists):
    return torch.stack([(lists >= 0).nonzero()[:, 0], lists[lists >= 0]])


def assert_survives_saving(predictor, folder):
    predictor.save(folder)
    for found, expected in zip(
        LinkPredictor.load(folder).top_k(), predictor.top_k(), strict=True
    ):
        assert found.equal(expected)


@pytest.mark.parametrize("kind", KINDS)
def test_noise_scores_chance_on_possible_pairs(kind, tmp_path):
    make, is_possible = KINDS[kind]
    directed = kind == "directed"
    test = held_out(make(), directed)
    predictor = LinkPredictor(directed=directed).fit(test)
    negatives = sample_non_edges(test, 2000, "uniform", directed=directed)
    assert is_possible(test, negatives).all()
    assert is_possible(test, sample_non_edges(test, 2000, directed=directed)).all()
    assert is_possible(test, listed_pairs(predictor.top_k()[0])).all()
    assert auc(predictor, test.edge_label_index, negatives) == pytest.approx(
        0.5, abs=0.05
    )
    assert_survives_saving(predictor, tmp_path)


@pytest.mark.parametrize("kind", ["typed", "bipartite", "batch"])
def test_the_audit_gives_nothing_for_knowing_the_possible_pairs(kind):
    make, is_possible = KINDS[kind]
    test = held_out(make(), False)
    result = audit_links(test, lambda pairs: is_possible(test, pairs).float())
    assert result.links.scores.query("model == 'model'")["auc"].tolist() == [0.5, 0.5]
    everything = (
        torch.ones(test.num_nodes, test.num_nodes).fill_diagonal_(0).nonzero().T
    )
    partners = everything[0, is_possible(test, everything)].bincount()
    own = result.per_user
    assert (own["candidates"] + own["train_degree"]).tolist() == partners[
        own["user"].astype(int).tolist()
    ].tolist()


def test_impossible_pairs_score_lowest_with_a_warning():
    predictor = LinkPredictor().fit(users_and_items().to_homogeneous())
    with pytest.warns(UserWarning, match="1 of the pairs cannot be edges"):
        scores = predictor.predict(torch.tensor([[0, 0], [10, 201]]))
    assert scores[0] < scores[1] - 100


@pytest.mark.parametrize("min_edges", [20_000, 500])
def test_a_relation_and_its_homogeneous_form_give_the_same_lists(
    min_edges, monkeypatch, tmp_path
):
    monkeypatch.setattr(whole_graph, "_MIN_EDGES", min_edges)
    train, test = typed_split(users_and_items())
    predictor = LinkPredictor(groups=["nodes"] if min_edges == 500 else None).fit(train)
    assert predictor.embedding_check["kept"] == (min_edges == 500)
    assert recall(predictor, test) > 0.7
    joined = LinkPredictor(groups=predictor.groups).fit(
        train.to_homogeneous(edge_attrs=[])
    )
    assert (joined.top_k(torch.arange(200))[0] - 200).equal(predictor.top_k()[0])
    negatives = sample_non_edges(test, 500, "uniform")
    assert negatives[0].max() < 200 <= negatives[1].max() < 300
    assert audit_links(test, predictor).links.scores["auc"][0] > 0.85
    assert_survives_saving(predictor, tmp_path)


@pytest.mark.parametrize("evidence", ["tags", "x", "friends"])
def test_other_relations_and_features_are_evidence(evidence, tmp_path):
    data = users_and_items(0.05, 0, (400, 600))
    train, test = typed_split(data)
    without = recall(LinkPredictor().fit(train), test)
    community = torch.eye(10)[torch.arange(600) % 10]
    if evidence == "tags":
        train["tag"].num_nodes = 10
        train["item", "has", "tag"].edge_index = community.nonzero().T
    elif evidence == "x":
        train["item"].x = community
    else:
        friends = draw(0.3 * community[:400] @ community[:400].T)
        train["user", "knows", "user"].edge_index = friends
    predictor = LinkPredictor().fit(train, TO)
    assert recall(predictor, test) > without + 0.04
    assert_survives_saving(predictor, tmp_path)


def test_several_relations_need_a_choice():
    data = users_and_items()
    data["user", "saw", "item"].edge_index = data[TO].edge_index[:, ::2]
    with pytest.raises(InputError, match="edge_type"):
        LinkPredictor().fit(data)


def test_a_relation_within_one_type_is_a_plain_graph():
    data, typed = communities(), HeteroData()
    typed["paper"].num_nodes = 200
    typed["paper", "cites", "paper"].edge_index = data.edge_index
    assert (
        LinkPredictor()
        .fit(typed)
        .top_k()[0]
        .equal(LinkPredictor().fit(data).top_k()[0])
    )


def test_direction_is_learned():
    nodes = torch.arange(300)
    is_forward = (nodes[:, None] // 30 == nodes // 30) & (nodes[:, None] < nodes)
    data = Data(edge_index=draw(0.5 * is_forward), num_nodes=300)
    test = held_out(data, True)
    with pytest.raises(InputError, match="directed=True"):
        LinkPredictor().fit(test)
    predictor, edges = LinkPredictor(directed=True).fit(test), test.edge_label_index
    assert (
        predictor.predict(edges) > predictor.predict(edges.flip(0))
    ).float().mean() > 0.9
    assert recall(predictor, test, directed=True) > 0.9


def messages(is_noise, count=6000):
    """Each goes to a node of a window that moves with time, or to any node."""
    generator, time = torch.manual_seed(0), torch.arange(count)
    source = torch.randint(400, (count,), generator=generator)
    target = torch.randint(400 if is_noise else 30, (count,), generator=generator)
    edges = torch.stack([source, (target + time // 40) % 400])
    past = count - count // 20
    data = Data(edge_index=edges[:, :past], time=time[:past], num_nodes=400)
    return data.update({"edge_label_index": edges[:, past:]})


def test_times_tell_what_comes_next(tmp_path):
    data = messages(is_noise=False)
    predictor = LinkPredictor(directed=True).fit(data)
    assert_survives_saving(predictor, tmp_path)
    del data.time
    untimed = LinkPredictor(directed=True).fit(data)
    assert (
        recall(predictor, data, directed=True)
        > 0.4
        > 2 * recall(untimed, data, directed=True)
    )


def test_noise_with_times_scores_chance():
    data = messages(is_noise=True)
    is_new = ~torch.isin(
        *(400 * x[0] + x[1] for x in (data.edge_label_index, data.edge_index))
    )
    negatives = sample_non_edges(data, 2000, "uniform", directed=True)
    found = auc(
        LinkPredictor(directed=True).fit(data),
        data.edge_label_index[:, is_new],
        negatives,
    )
    assert found == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("name", ["edge_weight", "edge_attr", "timestamp"])
def test_unused_attributes_are_named(name):
    data = communities()
    data[name] = data.edge_index.sum(0).float()
    with pytest.warns(UserWarning, match=f"do not use '{name}'"):
        LinkPredictor().fit(data)


@pytest.mark.parametrize("name", ["time", "edge_weight"])
@pytest.mark.parametrize("key", [("item", "rev_to", "user"), ("item", "of", "brand")])
def test_unused_attributes_of_other_relations_are_named(name, key):
    data, items = users_and_items(), torch.arange(300)
    data["brand"].num_nodes = 7
    data["item", "of", "brand"].edge_index = torch.stack([items, items % 7])
    data[key][name] = data[key].edge_index.sum(0).float()
    with pytest.warns(UserWarning, match=re.escape(f"do not use '{name}' of {key}")):
        LinkPredictor().fit(data, edge_type=TO)


def test_useless_times_are_said_and_broken_ones_refused():
    data = users_and_items()
    data[TO].time = torch.zeros(data[TO].num_edges)
    with pytest.warns(UserWarning, match="all the same"):
        LinkPredictor().fit(data)
    data[TO].time = data[TO].time[:-7]
    with pytest.raises(InputError, match="for each of the"):
        LinkPredictor().fit(data)


def test_two_distinct_times_tell_the_rest_of_the_later():
    data = messages(is_noise=False)
    data.time = 2020 + (data.time > 4500).long()
    assert recall(LinkPredictor(directed=True).fit(data), data, directed=True) > 0.25


def test_a_mirror_under_any_name_is_no_evidence_and_a_stale_one_is_refused():
    cites, cited = ("paper", "cites", "paper"), ("paper", "cited_by", "paper")
    data = HeteroData(paper={"num_nodes": 400})
    data[cites].edge_index = directed_noise().edge_index
    expected = LinkPredictor(directed=True).fit(data).top_k()[0]
    data[cited].edge_index = data[cites].edge_index.flip(0)
    assert LinkPredictor(directed=True).fit(data, cites).top_k()[0].equal(expected)
    with pytest.raises(InputError, match="rev_edge_types"):
        LinkPredictor(directed=True).fit(
            split(data, is_undirected=False, edge_types=cites)[0], cites
        )


def test_a_graph_that_lost_an_x_is_refused():
    data = users_and_items()
    data["user"].x, data["item"].x = torch.eye(200)[:, :50], torch.eye(300)[:, :50]
    predictor = LinkPredictor(groups=["nodes", "content"]).fit(data)
    del data["item"].x
    with pytest.raises(InputError, match="features than"):
        predictor.top_k(data=data)


def test_the_audit_applies_a_predictor_to_the_test_graph():
    train, _, test = T.RandomLinkSplit(0.4, 0.1, is_undirected=True)(communities())
    predictor = LinkPredictor().fit(train)
    models = {"a": predictor, "b": lambda pairs: predictor.predict(pairs, test)}
    found = audit_links(test, models).links.scores.set_index("model")["auc"]
    assert found["a"].tolist() == found["b"].tolist()


def test_a_fitted_predictor_serves_a_grown_graph():
    grown = communities(260)
    predictor = LinkPredictor().fit(grown.subgraph(torch.arange(200)))
    test = held_out(grown, False)
    lists = predictor.top_k(data=test)[0]
    new = torch.arange(200, 260)
    assert ranking_metrics(lists[new], test, src_index=new).mean()["recall@20"] > 0.85
    assert (
        auc(
            predictor,
            test.edge_label_index,
            sample_non_edges(test, 500, "uniform"),
            data=test,
        )
        > 0.9
    )
    assert len(predictor.top_k()[0]) == 200
    with pytest.raises(InputError, match="fitted on a 'Data'"):
        predictor.top_k(data=users_and_items())


def test_validation_edges_in_lists_are_pointed_out():
    train, _, test = T.RandomLinkSplit(is_undirected=True)(communities())
    predictor = LinkPredictor().fit(train)
    with pytest.warns(UserWarning, match="top_k.data=test"):
        ranking_metrics(predictor.top_k()[0], test)
    listed = listed_pairs(predictor.top_k(data=test)[0])
    assert not torch.isin(*(200 * x[0] + x[1] for x in (listed, test.edge_index))).any()


def test_gaps_in_the_numbering_are_no_negatives():
    data = graph_of(torch.full((300, 300), 0.04))
    test = held_out(Data(edge_index=10 * data.edge_index, num_nodes=3000), False)
    with pytest.warns(UserWarning, match="2,700 of the 3,000 nodes"):
        negatives = sample_non_edges(test, 2000, "uniform")
    assert (negatives % 10 == 0).all()
    assert auc(
        LinkPredictor().fit(test), test.edge_label_index, negatives
    ) == pytest.approx(0.5, abs=0.06)


def test_an_x_that_was_computed_from_the_edges_does_no_harm():
    test = held_out(communities(900, 30, inside=0.15, outside=0.0007), False)
    pairs = test.edge_label_index, sample_non_edges(test, 3000)
    without = auc(LinkPredictor().fit(test), *pairs)
    test.x = torch.eye(900).index_put(tuple(test.edge_index), torch.tensor(1.0))
    with pytest.warns(UserWarning, match="computed from"):
        predictor = LinkPredictor().fit(test)
    assert auc(predictor, *pairs) > without - 0.015


@pytest.mark.parametrize("scale", [1e-25, 1e38])
@pytest.mark.parametrize("density", [0.1, 1])
def test_an_extreme_row_of_x_gives_finite_scores(scale, density, tmp_path):
    data, generator = communities(), torch.manual_seed(0)
    data.x = torch.rand(200, 40, generator=generator) * (
        torch.rand(200, 40, generator=generator) < density
    )
    data.x[3] *= scale
    predictor = LinkPredictor().fit(data)
    assert predictor.top_k()[1].isfinite().all()
    assert_survives_saving(predictor, tmp_path)


def test_a_star_needs_no_list_of_all_its_leaves():
    edges = torch.stack([torch.zeros(30_000).long(), torch.arange(1, 30_001)])
    predictor = LinkPredictor().fit(
        Data(edge_index=to_undirected(edges), num_nodes=30_001)
    )
    lists = predictor.top_k(torch.arange(3))[0]
    assert (lists[0] == -1).all() and (lists[1:] > 0).all()


def test_a_filtered_column_gives_the_metrics():
    table = pd.DataFrame({"score": [0.1, 0.9, 0.2, 0.8], "label": [0, 1, 0, 1]})
    is_edge = table["label"] == 1
    assert link_metrics(table["score"][is_edge], table["score"][~is_edge])["auc"] == 1


def test_the_report_speaks_of_nodes(tmp_path):
    test = held_out(communities(), False)
    audit_links(test, {"user model": torch.eye(10).repeat_interleave(20, 0)}).save(
        tmp_path
    )
    page = (tmp_path / "report.html").read_text()
    prose = re.sub("<style>[^<]*|<[^>]*>|user model", " ", page)
    assert "user model" in page and not re.search(r"\b(users?|items?)\b", prose, re.I)


def test_a_graph_in_the_place_of_another_argument_names_the_cure():
    data = synthetic_graph(40, 50, 400)
    with pytest.raises(InputError, match="'edge_type' must be one of"):
        LinkPredictor().fit(data, data)
    with pytest.raises(InputError, match="'edge_label_index' takes pairs"):
        LinkPredictor().fit(data).predict(data)
