import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data

from tests.apps.links.graphs import communities, graph_of, split
from tests.graphs import assert_close
from torch_geometric_cagcn import InputError, LinkPredictor
from torch_geometric_cagcn.apps.links import ridge, whole_graph
from torch_geometric_cagcn.metrics import link_metrics, ranking_metrics
from torch_geometric_cagcn.storage import container


def auc(predictor, test):
    scores, is_true = predictor.predict(test.edge_label_index), test.edge_label > 0
    return link_metrics(scores[is_true], scores[~is_true])["auc"]


def test_it_finds_planted_links_from_either_end(device):
    train, test = split(communities())
    state, pairs = torch.get_rng_state(), test.edge_label_index.to(device)
    predictor = LinkPredictor().fit(train.to(device))
    assert auc(predictor, test) > 0.9 and torch.get_rng_state().equal(state)
    scores = predictor.predict(pairs)
    assert scores.device == pairs.device
    assert scores.cpu().equal(predictor.predict(pairs.flip(0)).cpu())


def test_labels_shape_nothing():
    train, test = split(communities())
    with torch.inference_mode(), torch.autocast("cpu"):
        first = LinkPredictor().fit(test).predict(test.edge_label_index)
    assert first.equal(LinkPredictor().fit(train).predict(test.edge_label_index))


def test_content_finds_what_paths_cannot():
    data = communities(600, 20, inside=0.04, outside=0)
    topics = torch.eye(30).repeat_interleave(20, 0).repeat(1, 8)
    data.x = topics * (torch.rand(topics.shape, generator=torch.manual_seed(0)) < 0.7)
    train, test = split(data)
    predictor = LinkPredictor().fit(train)
    assert (
        auc(predictor, test)
        > 0.9
        > auc(LinkPredictor(groups=["walks"]).fit(train), test)
    )
    assert ranking_metrics(predictor.top_k()[0], test).mean()["recall@20"] > 0.75


@pytest.mark.parametrize(("size", "density"), [(800, 0.01), (500, 0.25)])
def test_a_random_graph_scores_chance(size, density):
    data = graph_of(torch.full((size, size), density))
    data.x = torch.randn(size, 8, generator=torch.manual_seed(0))
    train, test = split(data)
    predictor = LinkPredictor().fit(train)
    assert predictor.embedding_check["tried"] == (density > 0.1)
    assert auc(predictor, test) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("k", [5, 100])
def test_compiled_top_k_equals_scoring_all_pairs_on_a_small_graph(k):
    data = communities(60, 15, outside=0.03)
    data.num_nodes = 62  # The last two have no edge.
    predictor = LinkPredictor().fit(data)
    everything = predictor.predict(torch.cartesian_prod(*[torch.arange(62)] * 2).T)
    everything = everything.view(62, 62).fill_diagonal_(-torch.inf)
    everything[tuple(data.edge_index)] = -torch.inf
    nodes, scores = predictor.top_k(k=k)
    is_filled = nodes >= 0
    assert is_filled.sum(1).equal(everything.isfinite().sum(1).clamp(max=k))
    assert_close(
        scores,
        everything.gather(1, nodes.clamp(min=0)).where(is_filled, -torch.inf),
        atol=1e-4,
    )
    best = everything.sort(descending=True).values[:60, :5]
    assert (scores[:60, :5] - best).abs().lt(1e-4).float().mean() > 0.95
    assert all(len(set(row[row >= 0].tolist())) == (row >= 0).sum() for row in nodes)
    assert_close(
        predictor.top_k(torch.tensor([7, 7, 61]), k)[1], scores[[7, 7, 61]], atol=1e-4
    )


@pytest.mark.parametrize("max_nodes", [0, 300])
def test_a_saved_predictor_with_embeddings_and_words_answers_alike(
    tmp_path, monkeypatch, max_nodes
):
    monkeypatch.setattr(whole_graph, "_MIN_EDGES", 1000)
    monkeypatch.setattr(ridge, "MAX_NODES", max_nodes)
    # Each of ten groups links to its own few others, which overlap cannot see.
    group, generator = torch.arange(300) % 10, torch.manual_seed(0)
    is_joined = (torch.rand(10, 10, generator=generator) < 0.3).triu()
    data = graph_of(0.8 * (is_joined | is_joined.T)[group][:, group])
    data.x = (torch.rand(300, 200, generator=generator) < 0.05).float()
    train, test = split(data)
    predictor = LinkPredictor(groups=["nodes", "content"]).fit(train)
    assert predictor.embedding_check["kept"] and auc(predictor, test) > 0.9
    with pytest.warns(UserWarning, match="is_undirected"):
        predictor.predict(train.edge_index)

    predictor.save(f"{tmp_path}/new/")
    assert (tmp_path / "new").is_dir()
    loaded = LinkPredictor.load(tmp_path / "new")
    assert (loaded.groups, loaded.embedding_check) == (
        predictor.groups,
        predictor.embedding_check,
    )
    for found, expected in zip(loaded.top_k(), predictor.top_k(), strict=True):
        assert found.equal(expected)

    (file,) = (tmp_path / "new").iterdir()
    header, tensors = container.read(file, "link-predictor", 2, "")
    tensors["edges"][-1] = 300**2
    container.write(file, "link-predictor", 2, header, tensors)
    with pytest.raises(InputError, match="damaged"):
        LinkPredictor.load(file)


def test_a_split_in_one_direction_gets_advice_and_no_leak():
    data = graph_of(torch.full((500, 500), 0.01))
    train, test = split(data, is_undirected=False)
    with pytest.raises(InputError, match="is_undirected=True"):
        LinkPredictor().fit(train)
    # Mending the graph puts most test edges back into it.
    mended = T.ToUndirected()(Data(edge_index=train.edge_index, num_nodes=500))
    assert auc(LinkPredictor().fit(mended), test) == pytest.approx(0.5, abs=0.08)


def test_tiny_graphs_work_or_are_refused():
    one_edge = Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=3)
    predictor = LinkPredictor().fit(one_edge)
    assert predictor.top_k(k=2)[0][0].tolist() == [2, -1]
    assert predictor.predict(torch.zeros(2, 0).long()).shape == (0,)
    assert predictor.top_k(torch.zeros(0).long())[0].shape == (0, 20)
    assert LinkPredictor().fit(one_edge).predict([[0], [2]]).isfinite().all()
    for call, message in (
        (lambda: LinkPredictor().fit(graph_of(torch.ones(4, 4))), "nothing to learn"),
        (lambda: LinkPredictor().fit(graph_of(torch.zeros(4, 4))), "no edges"),
        (lambda: LinkPredictor().top_k(), "not fitted"),
        (lambda: predictor.top_k(torch.tensor([3])), "3 nodes"),
        (lambda: predictor.predict(torch.zeros(3, 2).long()), "shape"),
    ):
        with pytest.raises(InputError, match=message):
            call()
