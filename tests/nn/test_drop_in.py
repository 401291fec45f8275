"""Calls that work on PyG's LGConv and LightGCN, made of ours beside them."""

import pytest
import torch
import torch_geometric
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import LGConv, LightGCN
from torch_geometric.utils import spmm, to_undirected

from tests.graphs import assert_close, random_undirected
from torch_geometric_cagcn import AddCIRWeights, CAGCNConv, LightCAGCN, cagcn_norm

N = 30
FORMS = ["edge_index", "coo", "csr", "csc", "SparseTensor"]

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSC", "ignore:.*torch.jit.trace")


@pytest.fixture
def graph():
    data = AddCIRWeights()(random_undirected(N))
    return data.edge_index, data.edge_weight


@pytest.fixture
def x():
    return torch.randn(N, 5, generator=torch.manual_seed(0))


def in_form(form, edge_index, weight):
    """The arguments that give this graph to a layer."""
    if form == "edge_index":
        return edge_index, weight
    if form == "SparseTensor":
        kind = pytest.importorskip("torch_sparse").SparseTensor
        return kind.from_edge_index(edge_index.flip(0), weight, (N, N)), None
    values = torch.ones(edge_index.size(1)) if weight is None else weight
    coo = torch.sparse_coo_tensor(edge_index.flip(0), values, (N, N)).coalesce()
    return coo.to_sparse(layout=getattr(torch, f"sparse_{form}")), None


@pytest.mark.parametrize("form", FORMS)
def test_the_layer_takes_each_form_of_a_directed_graph(form, graph, x):
    edges, weight = graph[0][:, ::2], graph[1][::2]
    a = torch.zeros(N, N).index_put_(tuple(edges.flip(0)), torch.tensor(1.0))
    phi = torch.zeros(N, N).index_put_(tuple(edges.flip(0)), weight)
    symmetric = a / (a.sum(1, keepdim=True) * a.sum(0)).sqrt().clamp(min=1)
    ratio = (phi / phi.sum(1, keepdim=True)).nan_to_num()
    assert_close(CAGCNConv()(x, *in_form(form, edges, weight)), (ratio + symmetric) @ x)
    assert_close(CAGCNConv(0)(x, *in_form(form, edges, None)), symmetric @ x)
    with pytest.raises(ValueError, match=r"ToUndirected.* To drop or sample edges"):
        CAGCNConv()(x, edges)


@pytest.mark.parametrize("form", FORMS)
def test_final_weights_are_lgconvs(form, graph, x):
    expected = LGConv(normalize=False)(x, *graph)
    assert_close(CAGCNConv(normalize=False)(x, *in_form(form, *graph)), expected)


def subclasses(base):
    class Aggregating(base):
        def aggregate(self, inputs, index, ptr=None, dim_size=None):
            return super().aggregate(inputs.relu(), index, ptr, dim_size)

    class Messaging(base):
        def message(self, x_i, x_j, edge_weight):
            return edge_weight.view(-1, 1) * (x_j - x_i)

    class Updating(base):
        def update(self, inputs):
            return inputs.tanh()

    class Propagating(base):
        def propagate(self, edge_index, size=None, **kwargs):
            return -super().propagate(edge_index, size=size, **kwargs)

    class Multiplying(base):
        def message_and_aggregate(self, adj_t, x):
            return 2 * spmm(adj_t, x)

    kinds = Aggregating, Messaging, Updating, Propagating, Multiplying
    return {kind.__name__: kind for kind in kinds}


@pytest.mark.parametrize("name", subclasses(LGConv))
def test_overrides_run_as_in_lgconv(name, graph, x):
    ours, peer = (subclasses(base)[name] for base in (CAGCNConv, LGConv))
    if name == "Propagating" and torch_geometric.__version__.startswith("2.5."):
        pytest.skip("this PyG replaces a subclass's own propagate")
    form = "csr" if name == "Multiplying" else "edge_index"
    expected = peer(normalize=False)(x, *in_form(form, *cagcn_norm(*graph, N)))
    assert_close(ours()(x, *in_form(form, *graph)), expected)
    assert not expected.allclose(CAGCNConv()(x, *graph))


@pytest.mark.filterwarnings("ignore:Got no edge weights")
@pytest.mark.parametrize("is_weighted", [True, False])
@pytest.mark.real_device
def test_function_transforms(device, graph, x, is_weighted):
    conv, x = CAGCNConv(), x.to(device)
    edges, weight = (torch.cat([t, t[..., :2]], dim=-1).to(device) for t in graph)
    matrix = conv(torch.eye(N, device=device), edges, weight)

    def layer(x):
        return conv(x, edges, weight if is_weighted else None)

    grad = torch.func.grad(lambda x: layer(x).square().sum() / 2)(x)
    assert_close(grad, matrix.T @ matrix @ x, atol=1e-5)
    stack = torch.stack([x, -2 * x])
    assert_close(torch.vmap(layer)(stack), matrix @ stack, atol=1e-5)
    assert_close(torch.func.jvp(layer, (x,), (x,))[1], matrix @ x, atol=1e-5)


def test_vmap_over_weights(graph, x):
    conv, weights = CAGCNConv(), torch.rand(3, len(graph[1]))
    found = torch.vmap(lambda weight: conv(x, graph[0], weight))(weights)
    assert_close(found, torch.stack([conv(x, graph[0], w) for w in weights]))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_trace_holds_for_another_graph(graph, x):
    conv, other = CAGCNConv(), AddCIRWeights()(random_undirected(N + 3, seed=1))
    traced = torch.jit.trace(conv, (x, *graph))
    arguments = torch.randn(N + 3, 5), other.edge_index, other.edge_weight
    assert_close(traced(*arguments), conv(*arguments))
    with pytest.raises(NotImplementedError, match=r"torch\.jit\.trace"):
        torch.jit.script(conv)


def models(alpha=None, **options):
    torch.manual_seed(0)
    peer = LightGCN(N, 8, num_layers=2, alpha=alpha)
    torch.manual_seed(0)
    return LightCAGCN(N, 8, num_layers=2, alpha=alpha, **options), peer


@pytest.mark.parametrize("alpha", [None, 0, 0.25, torch.tensor([0.5, 0.3, 0.1])])
@pytest.mark.parametrize("gamma", [0, 1.3])
def test_every_method_equals_lightgcns(device, graph, alpha, gamma):
    """Above 0, LightGCN is given the fused weights as final ones."""
    ours, peer = (model.to(device) for model in models(alpha, gamma=gamma))
    edges, weight = (tensor.to(device) for tensor in graph)
    weights = (None, None)
    if gamma:
        weights = weight, cagcn_norm(edges, weight, N, gamma)[1]
        for conv in peer.convs:
            conv.normalize = False
    pairs = torch.randint(N, (2, 20), device=device)
    first, last = torch.arange(N, device=device).chunk(2)

    def results(model, weight):
        scores = model(edges, pairs, weight)
        loss = model.recommendation_loss(*scores.chunk(2), pairs.unique(), 0.1)
        yield torch.autograd.grad(loss, model.embedding.weight)[0]
        yield from (scores, loss, model(edges, edge_weight=weight))
        yield model.recommendation_loss(*scores.chunk(2), lambda_reg=0)
        yield model.link_pred_loss(scores, pairs[0] % 2, reduction="sum")
        yield model.predict_link(edges, pairs, weight, prob=True)
        yield model.predict_link(edges, pairs, weight)
        yield model.recommend(edges, weight, k=2)
        yield model.recommend(edges, weight, first, last, k=2)

    for found, expected in zip(*map(results, (ours, peer), weights), strict=True):
        assert found.dtype == expected.dtype
        assert_close(found, expected)


@pytest.mark.parametrize("cached", [False, True])
def test_the_model_follows_changes_to_its_layers(graph, cached):
    model = models(cached=cached)[0].double()
    parameters = [model.embedding.weight]

    def check():
        found, expected = (
            model.get_embedding(*graph),
            LightGCN.get_embedding(model, *graph),
        )
        assert_close(found, expected)
        grads = [
            torch.autograd.grad(z.sin().sum(), parameters) for z in (found, expected)
        ]
        torch.testing.assert_close(*grads)
        found.mul_(2)  # The result is the caller's own.

    check()
    model.convs[1].gamma = 3.0
    check()
    model.convs[1].gamma = 1.0
    hook = model.convs[1].register_forward_hook(lambda *args: -args[2])
    check()
    hook.remove()
    for tensor in (model.alpha, graph[1]):
        parameters[1:] = [tensor.requires_grad_()]
        check()
        tensor.requires_grad_(False)


def test_state_and_text():
    ours, peer = models()
    torch.testing.assert_close(ours.state_dict(), peer.state_dict(), rtol=0, atol=0)
    assert str(ours) == "LightCAGCN(30, 8, num_layers=2)"
    assert str(ours.convs[0]) == "CAGCNConv(gamma=1.0, fusion='sum')"


@pytest.mark.parametrize("form", FORMS[1:])
def test_the_model_takes_sparse_matrices(form, graph):
    model, adj_t = models()[0], in_form(form, *graph)[0]
    assert_close(model.get_embedding(adj_t), model.get_embedding(*graph))
    assert_close(model(adj_t).sum(), model(graph[0], None, graph[1]).sum())


def test_the_model_takes_random_edges_with_repeats():
    edges = torch.randint(N, (2, 200), generator=torch.manual_seed(0))
    distinct, pair = edges.unique(dim=1, return_inverse=True)
    weight = torch.rand(distinct.size(1))
    model, plain = models()[0], models(gamma=0)[0]
    found = model.get_embedding(edges, weight[pair])
    assert_close(found, model.get_embedding(distinct, weight))
    assert_close(plain.get_embedding(edges), plain.get_embedding(distinct))
    with pytest.warns(UserWarning, match="Got no edge weights") as caught:
        model(to_undirected(edges))
    assert len({str(warning.message) for warning in caught}) == 1


@pytest.mark.real_device
def test_the_model_compiles_as_one_graph(device, graph):
    model, (edges, weight) = models()[0].to(device), (t.to(device) for t in graph)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    scores = [each(edges, None, weight) for each in (compiled, model)]
    assert_close(*scores)
    table = model.embedding.weight
    assert_close(*(torch.autograd.grad(s.sum(), table)[0] for s in scores), atol=1e-5)


def test_gnn_explainer_finds_what_it_finds_in_lightgcn(graph, x):
    class Scorer(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, x, edge_index):
            return self.model(edge_index, edge_index[:, :1])

    def mask(model):
        torch.manual_seed(0)
        task = {"mode": "regression", "task_level": "edge", "return_type": "raw"}
        explainer = Explainer(
            Scorer(model), GNNExplainer(5), "model", task, edge_mask_type="object"
        )
        return explainer(x, graph[0]).edge_mask

    found, expected = map(mask, models(gamma=0))
    assert expected.any()
    assert_close(found, expected, atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_the_norm_needs_no_weights_at_gamma_0():
    one_way = torch.tensor([[0, 0, 1], [1, 2, 2]])
    expected = torch.tensor([2.0, 4.0, 2.0]).rsqrt()  # Out-degree times in-degree.
    torch.testing.assert_close(cagcn_norm(one_way, gamma=0)[1], expected)
