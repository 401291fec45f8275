import copy
import math
import pickle

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.nn import LightGCN

from tests import oracle
from tests.graphs import REV, TO, assert_close, hetero, random_hetero
from torch_geometric_cagcn import CAGCN, AddCIRWeights
from torch_geometric_cagcn.nn import PathScore, bpr_loss, sampled_softmax_loss

USERS, ITEMS = 9, 13


@pytest.fixture
def data():
    return AddCIRWeights()(random_hetero(USERS, ITEMS))


def dense(data, gamma=1.0, fusion="sum"):
    a = oracle.bipartite_adjacency(data[TO].edge_index, USERS, ITEMS)
    return a, oracle.fused(a, oracle.cir(a), gamma, fusion)


@pytest.mark.parametrize("num_layers", [0, 1, 3])
@pytest.mark.parametrize(
    "options", [(1.2, "sum"), (0.8, "replace"), (torch.linspace(0, 2, 22), "sum")]
)
def test_embeddings_equal_the_oracle(device, data, num_layers, options):
    model = CAGCN(USERS, ITEMS, 5, num_layers, *options)
    table = model.embedding.weight.detach().numpy()
    expected = oracle.embeddings(dense(data, *options)[1], table, num_layers)
    assert_close(torch.cat(model.to(device).get_embedding(data.to(device))), expected)


def test_gamma_zero_equals_pygs_lightgcn(device):
    data = random_hetero(USERS, ITEMS).to(device)
    ours, peer = CAGCN(USERS, ITEMS, 8, 3, gamma=0), LightGCN(USERS + ITEMS, 8, 3)
    peer.embedding.load_state_dict(ours.embedding.state_dict())
    ours, peer = ours.to(device), peer.to(device)
    # PyG penalises each row once, so no node is in this batch twice.
    pairs = torch.tensor([[0, 1, 2, 0, 1, 2], [0, 1, 2, 3, 4, 5]], device=device)
    shifted = pairs + torch.tensor([[0], [USERS]], device=device)

    scores, expected = (
        ours(data, pairs),
        peer(data.to_homogeneous().edge_index, shifted),
    )
    assert_close(scores, expected)
    loss = ours.recommendation_loss(*scores.chunk(2), pairs[0, :3], pairs[1], l2=0.2)
    peer_loss = peer.recommendation_loss(
        *expected.chunk(2), shifted.unique(), lambda_reg=0.1
    )
    assert_close(loss, peer_loss)
    loss.backward(), peer_loss.backward()
    assert_close(ours.embedding.weight.grad, peer.embedding.weight.grad)


def test_links(data):
    model = CAGCN(USERS, ITEMS)
    scores = model(data)
    assert scores.equal(model(data, data[TO].edge_index))
    assert model.predict_link(data).equal((scores > 0).float())
    chances, labels = model.predict_link(data, prob=True), torch.ones(len(scores))
    assert_close(model.link_pred_loss(scores, labels), -chances.log().mean())
    with pytest.raises(ValueError, match="there are 13 nodes"):
        model(data, torch.tensor([[0], [13]]))


def test_recommend(device, data):
    model, data = CAGCN(USERS, ITEMS).to(device), data.to(device)
    users, items = model.get_embedding(data)
    scores, chosen = users @ items.T, torch.tensor([7, 2], device=device)
    found, values = model.recommend(data, chosen, k=3, exclude_seen=False)
    assert found.equal(scores[chosen].topk(3).indices)
    assert_close(values, scores[chosen].topk(3).values)
    scores[tuple(data[TO].edge_index)] = -torch.inf
    assert_close(model.recommend(data, k=3)[1], scores.topk(3).values)
    assert set(model.recommend(data, dst_index=chosen)[0].flatten().tolist()) == {
        -1,
        2,
        7,
    }


def test_padding_cannot_be_taken_for_an_item(device):
    data = AddCIRWeights()(
        hetero(torch.tensor([[0, 0, 0], [0, 2, 4]]), 1, 5).to(device)
    )
    found, scores = CAGCN(1, 5).to(device).recommend(data, k=4)
    assert sorted(found[0, :2].tolist()) == [1, 3]
    assert found[0, 2:].tolist() == [-1, -1]
    assert scores[0, 2:].tolist() == [-math.inf] * 2


def test_the_loss_is_a_mean_and_penalises_only_the_batch():
    small, large = CAGCN(3, 4, 2), CAGCN(3, 1004, 2)
    large.embedding.weight.data[:7] = small.embedding.weight.data
    batch = (
        torch.randn(2),
        torch.randn(2),
        torch.tensor([0, 0]),
        torch.tensor([1, 2, 3, 3]),
    )
    loss = small.recommendation_loss(*batch, l2=0.5)
    squares = small.embedding.weight[[0, 0, 4, 5, 6, 6]].square().sum()
    assert_close(
        loss, -(batch[0] - batch[1]).sigmoid().log().mean() + 0.25 * squares / 2
    )
    assert_close(small.recommendation_loss(*(t.repeat(3) for t in batch), l2=0.5), loss)
    assert_close(large.recommendation_loss(*batch, l2=0.5), loss)
    assert_close(small.recommendation_loss(batch[0], batch[0]), math.log(2))


def test_huge_gaps_stay_finite():
    scores = torch.tensor([1e4, -1e4], requires_grad=True)
    loss = bpr_loss(scores, torch.zeros(2))
    assert loss == 5000
    assert torch.autograd.grad(loss, scores)[0].tolist() == [0, -0.5]


def test_sampled_softmax_equals_its_formula():
    users, items = torch.randn(3, 4), torch.randn(5, 4)
    pairs, negatives, weights = [(0, 1), (0, 2), (2, 4)], [3, 0, 3], [1.0, 2.0, 5.0]

    def logit(user, item):
        return float(torch.cosine_similarity(users[user], items[item], dim=0)) / 0.2

    losses = [
        math.log(sum(math.exp(logit(u, j)) for j in negatives)) - logit(u, i)
        for u, i in pairs
    ]
    arguments = users, items, torch.tensor(pairs).T, torch.tensor(negatives), 0.2
    assert_close(sampled_softmax_loss(*arguments), sum(losses) / 3)
    weighted = sum(w * loss for w, loss in zip(weights, losses, strict=True)) / 8
    assert_close(sampled_softmax_loss(*arguments, torch.tensor(weights)), weighted)


@pytest.mark.parametrize("fusion", ["sum", "replace"])
@pytest.mark.parametrize("options", [{}, {"activity": 0.4, "sharpen": 0.8}])
def test_path_score_equals_the_oracle(device, data, fusion, options):
    a, weight = dense(data, 1.5, fusion)
    expected = oracle.path_scores(a, weight, USERS, **options)
    expected *= a.sum(0)[USERS:] ** 0.3
    scorer = PathScore(1.5, fusion, popularity=0.3, **options)
    items, scores = scorer.recommend(data.to(device), k=ITEMS, exclude_seen=False)
    scores = torch.empty_like(scores).scatter_(1, items, scores)
    assert_close(scores, expected, atol=1e-4 if options else 1e-6)


def test_one_direction_is_an_error(data):
    del data[REV]
    with pytest.raises(ValueError, match="ToUndirected"):
        CAGCN(USERS, ITEMS)(data)


def test_weights_added_too_early_earn_a_warning():
    one_way = random_hetero(USERS, ITEMS)
    del one_way[REV]
    split = T.RandomLinkSplit(edge_types=TO, rev_edge_types=REV, neg_sampling_ratio=0)
    for data in (
        T.Compose([AddCIRWeights(), T.ToUndirected()])(one_way),
        T.Compose([T.ToUndirected(), AddCIRWeights(), split])(one_way)[0],
    ):
        with pytest.warns(UserWarning, match="has to come after"):
            CAGCN(USERS, ITEMS)(data)


def test_missing_weights_are_computed_with_a_warning(data):
    model = CAGCN(USERS, ITEMS)
    expected = model(data)
    with pytest.warns(UserWarning, match="AddCIRWeights"):
        assert_close(model(random_hetero(USERS, ITEMS)), expected)


def test_weights_are_never_stale(data):
    model = CAGCN(USERS, ITEMS)
    before = model(data)
    data[REV].edge_weight.data[0] *= 3
    assert not model(data).equal(before)
    assert model(data).equal(copy.deepcopy(model)(data))
    other = AddCIRWeights()(random_hetero(USERS, ITEMS, seed=1))
    assert model(other).equal(copy.deepcopy(model)(other))


def test_copies_precision_inference_mode_and_compile(data):
    model = CAGCN(USERS, ITEMS, gamma=torch.nn.Parameter(torch.tensor(1.0)))
    with torch.inference_mode():
        expected = model(data)
    for twin in (
        model,
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model).to(torch.float64),
        torch.compile(copy.deepcopy(model), backend="aot_eager"),
    ):
        scores = twin(data)
        assert_close(scores, expected)
        assert torch.autograd.grad(scores.sum(), twin.gamma)[0] != 0


@pytest.mark.parametrize(
    "options", [{"embedding_dim": 0}, {"num_layers": -1}, {"alpha": [1]}, {"gamma": -1}]
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        CAGCN(USERS, ITEMS, **options)
