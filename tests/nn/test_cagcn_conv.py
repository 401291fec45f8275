import copy
import pickle
import warnings

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric import EdgeIndex
from torch_geometric.nn import HeteroConv, LGConv, to_hetero

from tests import oracle
from tests.graphs import (
    REV,
    TO,
    WORKED,
    assert_close,
    hetero,
    random_undirected,
)
from torch_geometric_cagcn import AddCIRWeights, CAGCNConv, cagcn_norm
from torch_geometric_cagcn.utils import cache, prepared

N = 14
FOUR_BY_SIX = torch.cat([WORKED, torch.tensor([[3, 3, 1], [4, 0, 4]])], dim=1)


def weighted(seed=0):
    return AddCIRWeights()(random_undirected(N, seed))


def dense(data, gamma=1.0, fusion="sum"):
    a = oracle.adjacency(data.edge_index, data.num_nodes)
    return torch.tensor(oracle.fused(a, oracle.cir(a), gamma, fusion)).float()


def features(*shape, device="cpu"):
    x = torch.randn(shape, generator=torch.manual_seed(1))
    return x.to(device).requires_grad_()


def assert_is_product(out, matrix, x):
    """Forward and backward."""
    assert_close(out, matrix @ x.cpu(), atol=1e-5)
    grad = torch.randn_like(out)
    assert_close(torch.autograd.grad(out, x, grad)[0], matrix.T @ grad.cpu(), atol=1e-5)


@pytest.mark.parametrize(
    ("fusion", "expected"),
    [
        ("sum", [0.769359, 0.666667, 0.882906]),
        ("replace", [0.476281, 0.439644, 0.403007]),
    ],
)
def test_worked_example(device, fusion, expected):
    store = AddCIRWeights()(hetero(WORKED, 3, 4).to(device))[REV]
    _, weight = cagcn_norm(store.edge_index, store.edge_weight, (4, 3), fusion=fusion)
    assert_close(weight[:3], expected)


@pytest.mark.parametrize("fusion", ["sum", "replace", lambda r, s: r * s + s])
@pytest.mark.parametrize("gamma", [0.7, torch.linspace(0, 2, N)])
@pytest.mark.parametrize("width", [1, 87])
def test_equals_the_oracle(device, gamma, fusion, width):
    data, x = weighted().to(device), features(N, width, device=device)
    out = CAGCNConv(gamma, fusion).to(device)(x, data.edge_index, data.edge_weight)
    assert_is_product(out, dense(data, gamma, fusion), x)


def test_an_integer_gamma_beyond_64_bits():
    data = weighted()
    weights = [
        cagcn_norm(data.edge_index, data.edge_weight, gamma=g)[1]
        for g in (10**30, 1e30)
    ]
    assert weights[0].equal(weights[1])


def test_gamma_zero_is_lgconv(device):
    data, x = weighted().to(device), features(N, 5, device=device)
    matrix = LGConv()(torch.eye(N), data.edge_index.cpu())
    assert_is_product(CAGCNConv(0)(x, data.edge_index, data.edge_weight), matrix, x)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert_is_product(CAGCNConv(0)(x, data.edge_index), matrix, x)


def sparse_tensor(edges, weight, size):
    torch_sparse = pytest.importorskip("torch_sparse")
    return torch_sparse.SparseTensor.from_edge_index(edges.flip(0), weight, size[::-1])


FORMS = {
    "edge_index": lambda edges, weight, size: (edges, weight),
    "int32": lambda edges, weight, size: (edges.int(), weight),
    "EdgeIndex": lambda edges, weight, size: (
        EdgeIndex(edges, sparse_size=size),
        weight,
    ),
    "csr": lambda edges, weight, size: (
        torch.sparse_coo_tensor(edges.flip(0), weight, size[::-1]).to_sparse_csr(),
    ),
    "SparseTensor": lambda *graph: (sparse_tensor(*graph),),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_non_square_graph(device, form):
    data = AddCIRWeights()(hetero(FOUR_BY_SIX, 4, 6))
    matrix = dense(data.to_homogeneous())[4:, :4]
    store, x = data.to(device)[TO], features(4, 3, device=device)
    graph = FORMS[form](store.edge_index, store.edge_weight, (4, 6))
    assert_is_product(CAGCNConv()((x, x.new_empty(6, 3)), *graph), matrix, x)
    assert_is_product(CAGCNConv()((x, None), *graph, size=(4, 6)), matrix, x)

    fused = cagcn_norm(*graph, num_nodes=(4, 6))
    fused = fused if isinstance(fused, tuple) else (fused,)
    conv = CAGCNConv(normalize=False)
    assert_is_product(conv((x, None), *fused, size=(4, 6)), matrix, x)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = CAGCNConv()

    def forward(self, x, edge_index, edge_weight):
        return self.conv(x, edge_index, edge_weight)


@pytest.mark.parametrize("wrapper", ["HeteroConv", "to_hetero"])
def test_heterogeneous_wrappers(device, wrapper):
    data = AddCIRWeights()(hetero(FOUR_BY_SIX, 4, 6))
    matrix = dense(data.to_homogeneous())
    if wrapper == "HeteroConv":
        model = HeteroConv({TO: CAGCNConv(), REV: CAGCNConv()})
    else:
        model = to_hetero(Net(), data.metadata())
    x, data = features(10, 3, device=device), data.to(device)
    arguments = {"user": x[:4], "item": x[4:]}, data.edge_index_dict
    out = model(*arguments, data.edge_weight_dict)
    assert_is_product(torch.cat([out["user"], out["item"]]), matrix, x)


@pytest.mark.real_device
def test_gradients_reach_gamma_fusion_and_weights(device):
    class Mix(torch.nn.Linear):
        def forward(self, r, s):
            return super().forward(torch.stack([r, s], dim=1)).squeeze(1)

    data = weighted().to(device)
    conv = CAGCNConv(torch.nn.Parameter(torch.ones(N)), Mix(2, 1)).to(device).double()
    names, parameters = zip(*conv.named_parameters(), strict=True)
    assert names == ("gamma", "fusion.weight", "fusion.bias")

    def run(x, weight, *values):
        state = dict(zip(names, values, strict=True))
        return torch.func.functional_call(conv, state, (x, data.edge_index, weight))

    x = features(N, 2, device=device).double()
    inputs = (x, data.edge_weight.double().requires_grad_(), *parameters)
    assert torch.autograd.gradcheck(run, inputs, fast_mode=True, nondet_tol=1e-9)
    assert torch.autograd.gradgradcheck(run, inputs, fast_mode=True, nondet_tol=1e-9)


def test_copies_of_an_edge_share_its_weight(device):
    data, x = weighted().to(device), features(N, 3, device=device)
    copies = torch.cat([torch.arange(data.num_edges), torch.tensor([0, 0, 5])])
    out = CAGCNConv(fusion="replace")(
        x, data.edge_index[:, copies], data.edge_weight[copies]
    )
    assert_is_product(out, dense(data, fusion="replace"), x)


def test_missing_weights_are_computed_with_one_warning(device):
    conv, x = CAGCNConv(), features(N, 3, device=device)
    with pytest.warns(UserWarning, match="AddCIRWeights") as caught:
        for data in (weighted(0), weighted(1)):
            assert_is_product(conv(x, data.edge_index.to(device)), dense(data), x)
    assert len(caught) == 1


def test_unweighted_sparse_input_warns():
    data = T.ToSparseTensor(layout=torch.sparse_csr)(random_undirected(N))
    with pytest.warns(UserWarning, match="All values"):
        CAGCNConv()(features(N, 3), data.adj_t)


def test_bad_input():
    data, x = weighted(), features(N, 3)
    edges, weight = data.edge_index, data.edge_weight
    adj_t = FORMS["csr"](edges, weight, (N, N))[0]
    for message, attempt in {
        "would be ignored": lambda: CAGCNConv()(x, adj_t, weight),
        "needs final weights": lambda: CAGCNConv(normalize=False)(x, edges),
        "one value for each": lambda: CAGCNConv()(x, edges, weight[1:]),
        "at least 0": lambda: CAGCNConv()(x, edges, -weight),
        "there are 5 nodes": lambda: CAGCNConv()(x[:5], edges, weight),
        "5 source nodes": lambda: CAGCNConv()(x[:5], adj_t),
        "lacks the source": lambda: CAGCNConv()((None, x), edges, weight),
        "has 3 values": lambda: CAGCNConv(torch.ones(3))(x, edges, weight),
        "ToUndirected": lambda: CAGCNConv()(x, torch.tensor([[0], [1]])),
        "'fusion' must be": lambda: CAGCNConv(fusion="mean"),
        "'gamma' must be": lambda: CAGCNConv(float("nan")),
    }.items():
        with pytest.raises(ValueError, match=message):
            attempt()


@pytest.mark.parametrize("chunk", [16, 2**20], ids=["large", "small"])
def test_weights_are_never_stale(device, chunk, monkeypatch):
    monkeypatch.setattr(cache, "_BYTES_PER_CHUNK", chunk)
    conv, x = CAGCNConv(), features(N, 3, device=device)
    first, second = weighted(0).to(device), weighted(1).to(device)
    for data in (first, second, first):
        assert_is_product(conv(x, data.edge_index, data.edge_weight), dense(data), x)
    edges, weight = first.edge_index, first.edge_weight
    if device.type == "cpu":  # This leaves the versions alone, and stops other devices.
        edges, weight = edges.data, weight.data
    edges.copy_(N - 1 - first.edge_index)
    assert_is_product(conv(x, first.edge_index, first.edge_weight), dense(first), x)
    weight[0] += 1
    conv.gamma = 2.0
    graph = first.edge_index, first.edge_weight
    assert conv(x, *graph).equal(CAGCNConv(2.0)(x, *graph))
    weight[0] += 1
    assert conv(x, *graph).equal(CAGCNConv(2.0)(x, *graph))


def test_cached_keeps_the_first_graph():
    conv, x = CAGCNConv(cached=True), features(N, 3)
    for data in (weighted(0), weighted(1)):
        out = conv(x, data.edge_index, data.edge_weight)
        assert_is_product(out, dense(weighted(0)), x)
    conv.reset_parameters()
    assert_is_product(conv(x, data.edge_index, data.edge_weight), dense(data), x)


def test_an_unchanged_graph_is_prepared_once(monkeypatch):
    built, original = [], prepared.Csr.from_edges
    data, x = weighted(seed=77), features(N, 3)
    monkeypatch.setattr(
        prepared.Csr, "from_edges", lambda *args: built.append(1) or original(*args)
    )
    for conv in [CAGCNConv(), CAGCNConv()] * 2:
        conv(x, data.edge_index.clone(), data.edge_weight.clone())
    assert len(built) == 1


@pytest.mark.filterwarnings("ignore:Got no edge weights")
def test_the_default_cir_outlasts_many_changes_of_gamma(monkeypatch):
    calls, original = [], prepared.cir
    monkeypatch.setattr(
        prepared, "cir", lambda *args: calls.append(1) or original(*args)
    )
    conv, x, edges = CAGCNConv(), features(N, 3), weighted(seed=78).edge_index
    for gamma in range(1, 30):
        conv.gamma = gamma
        conv(x, edges)
    assert len(calls) == 1


@pytest.mark.real_device
def test_copies_precisions_and_inference_mode(device):
    data, conv = weighted().to(device), CAGCNConv(torch.nn.Parameter(torch.ones(N)))
    x, graph = features(N, 3, device=device), (data.edge_index, data.edge_weight)
    with torch.inference_mode():
        assert_close(conv.to(device)(x, *graph), dense(data) @ x.cpu())
    for twin in (conv, copy.deepcopy(conv), pickle.loads(pickle.dumps(conv))):
        assert_is_product(twin(x, *graph), dense(data), x)
    for dtype, tolerance in ((torch.float64, 1e-6), (torch.bfloat16, 0.1)):
        out = conv.to(dtype)(x.to(dtype), *graph)
        assert out.dtype == dtype
        assert_close(out, dense(data) @ x.cpu(), atol=tolerance)


@pytest.mark.real_device
def test_compiles_as_one_graph(device):
    data, x = weighted().to(device), features(N, 3, device=device)
    conv = CAGCNConv(torch.nn.Parameter(torch.ones(N))).to(device)
    compiled = torch.compile(conv, fullgraph=True, backend="aot_eager")
    graph = data.edge_index, data.edge_weight
    assert_is_product(compiled(x, *graph), dense(data), x)
    grads = [
        torch.autograd.grad(f(x, *graph).sum(), conv.gamma) for f in (compiled, conv)
    ]
    assert_close(grads[0][0], grads[1][0])


def test_message_passing_options(device):
    data, x = weighted().to(device), features(N, 3, device=device)
    edges, weight, matrix = data.edge_index, data.edge_weight, dense(data)
    batch = features(2, N, 3, device=device)
    assert_is_product(CAGCNConv()(batch, edges, weight), matrix, batch)

    for flow, graph in (
        ("source_to_target", edges),
        ("target_to_source", edges.flip(0)),
    ):
        conv, messages = CAGCNConv(flow=flow), []
        assert_is_product(conv(x, graph, weight), matrix, x)
        conv.register_message_forward_hook(lambda *args, m=messages: m.append(args[2]))
        assert_is_product(conv(x, graph, weight), matrix, x)
        assert messages[0].shape == (data.num_edges, 3)


@pytest.mark.parametrize("form", ["edge_index", "csr"])
def test_a_hook_changes_nothing_in_a_bipartite_graph_against_the_flow(form):
    data = AddCIRWeights()(hetero(FOUR_BY_SIX, 4, 6))
    matrix, store = dense(data.to_homogeneous())[4:, :4], data[TO]
    x, targets = features(4, 3), torch.zeros(6, 3)
    if form == "csr":
        arguments = (
            (x, targets),
            *FORMS[form](store.edge_index, store.edge_weight, (4, 6)),
        )
    else:
        arguments = (targets, x), store.edge_index.flip(0), store.edge_weight
    # Under torch 2.5, compiling any layer writes to the globals of its module.
    torch.compile(CAGCNConv(), backend="eager")(
        (x, targets), store.edge_index, store.edge_weight
    )
    conv = CAGCNConv(flow="target_to_source")
    assert_is_product(conv(*arguments), matrix, x)
    conv.register_message_forward_hook(lambda *_: None)
    assert_is_product(conv(*arguments), matrix, x)
