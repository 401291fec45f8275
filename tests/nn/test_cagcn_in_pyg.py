"""The model among PyG's hooks, explainers, loaders and transforms."""

import copy
import warnings

import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.loader import LinkNeighborLoader
from torch_geometric.nn import LGConv

from tests import oracle
from tests.graphs import REV, TO, assert_close, random_hetero
from torch_geometric_cagcn import CAGCN, AddCIRWeights, CAGCNConv, CAGCNNorm

USERS, ITEMS = 19, 23

pytestmark = pytest.mark.filterwarnings("error::UserWarning:torch_geometric_cagcn")


@pytest.fixture
def data():
    return AddCIRWeights(L=2, beta=1)(random_hetero(USERS, ITEMS))


def dense(data, gamma=1.0, fusion="sum"):
    a = oracle.bipartite_adjacency(data[TO].edge_index, USERS, ITEMS)
    return torch.tensor(oracle.fused(a, oracle.cir(a, 2), gamma, fusion)).float()


def embeddings(model, data):
    return torch.cat(model.get_embedding(data))


def twin(model, **options):
    other = CAGCN(USERS, ITEMS, model.embedding_dim, model.num_layers, **options)
    other.embedding.load_state_dict(model.embedding.state_dict())
    return other.to(model.embedding.weight.device)


def test_hooks_reach_each_layer(data):
    model, outputs, messages = CAGCN(USERS, ITEMS, 4, 2), [], []
    expected, x = embeddings(model, data), model.embedding.weight
    model.convs[0].register_forward_hook(lambda *args: outputs.append(args[2]))
    model.convs[1].register_message_forward_hook(lambda *args: messages.append(args[2]))
    assert_close(embeddings(model, data), expected)
    assert_close(outputs[0], dense(data) @ x)
    assert messages[0].shape == (data.num_edges, 4)


def test_a_layer_can_be_replaced(data):
    model = CAGCN(USERS, ITEMS, 4, 2, alpha=[0, 0, 1])
    model.convs[0] = LGConv(normalize=False)
    model.convs[1] = CAGCNConv(0.5, "replace")
    expected = dense(data, 0.5, "replace") @ dense(data) @ model.embedding.weight
    assert_close(embeddings(model, data), expected)


def test_gnn_explainer_credits_only_edges_that_reach_the_pair(data):
    class Scorer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = CAGCN(USERS, ITEMS, 4, 1)

        def forward(self, x, edge_index):
            return self.model(data, data[TO].edge_index[:, :1])

    explainer = Explainer(
        Scorer(),
        GNNExplainer(epochs=3),
        "model",
        {"mode": "binary_classification", "task_level": "edge", "return_type": "raw"},
        edge_mask_type="object",
    )
    edge_index = data.to_homogeneous().edge_index
    mask = explainer(torch.zeros(USERS + ITEMS, 1), edge_index).edge_mask
    assert (mask > 0).equal(torch.isin(edge_index[1], edge_index[:, 0]))


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.real_device
def test_compiles_as_one_graph(device, data, learned):
    gamma = torch.nn.Parameter(torch.tensor(1.2)) if learned else 1.2
    model, data = CAGCN(USERS, ITEMS, 4, 2, gamma).to(device), data.to(device)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    found, expected = compiled(data), model(data)
    assert_close(found, expected)
    parameters = list(model.parameters())
    grads = [torch.autograd.grad(s.sum(), parameters) for s in (found, expected)]
    torch.testing.assert_close(*grads)


def test_functional_gradients(data):
    model = CAGCN(USERS, ITEMS, 4, 2, torch.nn.Parameter(torch.tensor(1.2)))
    found = torch.func.grad(lambda p: torch.func.functional_call(model, p, data).sum())(
        dict(model.named_parameters())
    )
    model(data).sum().backward()
    for name, parameter in model.named_parameters():
        assert_close(found[name], parameter.grad, atol=1e-5)


@pytest.mark.parametrize(
    "layout", [torch.sparse_csr, pytest.param(None, id="SparseTensor")]
)
def test_weights_survive_a_change_to_sparse_matrices(data, layout):
    if layout is None:
        pytest.importorskip("torch_sparse")
    model, sparse = CAGCN(USERS, ITEMS), T.ToSparseTensor(layout=layout)(data)
    assert "edge_weight" not in sparse[TO]
    assert_close(embeddings(model, sparse), embeddings(model, data))
    assert model.recommend(sparse, k=3)[0].equal(model.recommend(data, k=3)[0])
    assert_close(torch.compile(model, backend="eager")(sparse).sum(), model(data).sum())


def dropped(data):
    data, generator = copy.copy(data), torch.Generator().manual_seed(0)
    for store in data.edge_stores:
        is_kept = torch.rand(store.num_edges, generator=generator) > 0.3
        for name in list(store):
            store[name] = store[name][..., is_kept]
    return data


@pytest.mark.parametrize("gamma", [0, 0.7])
def test_each_direction_can_drop_its_own_edges(device, data, gamma):
    data = dropped(data if gamma else random_hetero(USERS, ITEMS))
    graph = data.to_homogeneous()
    phi = torch.zeros(USERS + ITEMS, USERS + ITEMS)
    phi[tuple(graph.edge_index.flip(0))] = graph.edge_weight if gamma else 1.0
    a = (phi > 0).float()
    symmetric = a / (a.sum(1, keepdim=True) * a.sum(0)).sqrt().clamp(min=1)
    matrix = gamma * (phi / phi.sum(1, keepdim=True)).nan_to_num() + symmetric
    model = CAGCN(USERS, ITEMS, 4, 1, gamma, alpha=[0, 1])
    expected = matrix @ model.embedding.weight
    assert_close(embeddings(model.to(device), data.to(device)), expected)


def test_dropout_without_weights_names_the_cure():
    with pytest.raises(ValueError, match="To drop or sample edges, apply 'AddCIR"):
        CAGCN(USERS, ITEMS)(dropped(random_hetero(USERS, ITEMS)))


def test_held_out_edges_in_the_reverse_relation_earn_a_warning():
    train = T.RandomLinkSplit(edge_types=TO)(random_hetero(USERS, ITEMS))[0]
    with pytest.warns(UserWarning, match="rev_edge_types"):
        CAGCN(USERS, ITEMS, gamma=0)(train)


@pytest.mark.parametrize("fusion", ["sum", "replace"])
def test_weights_can_be_fused_beforehand(device, data, fusion):
    gamma = torch.linspace(0, 2, USERS + ITEMS)
    expected = dense(data, gamma, fusion)
    by_type = {"user": gamma[:USERS], "item": gamma[USERS:]}
    for fused in (
        CAGCNNorm(by_type, fusion)(data.clone().to(device)).to_homogeneous(),
        CAGCNNorm(gamma, fusion)(data.to_homogeneous().to(device)),
    ):
        assert_close(fused.edge_weight, expected[tuple(fused.edge_index.cpu().flip(0))])


def test_misplaced_fusion_options(data):
    plain = random_hetero(USERS, ITEMS)
    with pytest.raises(ValueError, match="apply 'AddCIRWeights' before"):
        CAGCNNorm()(plain)
    with pytest.raises(ValueError, match="no value for nodes of type 'item'"):
        CAGCNNorm({"user": 1.0})(data)
    with pytest.raises(ValueError, match="needs final weights"):
        CAGCN(USERS, ITEMS, normalize=False)(plain)
    with pytest.warns(UserWarning, match="give them to 'CAGCNNorm'"):
        CAGCN(USERS, ITEMS, gamma=2, normalize=False)


def test_n_id_selects_the_rows_and_their_gamma(device, data):
    model = CAGCN(USERS, ITEMS, 4, 2, torch.linspace(0, 2, USERS + ITEMS)).to(device)
    order = {"user": torch.randperm(USERS), "item": torch.randperm(ITEMS)}
    shuffled = data.subgraph(order)
    for kind, n_id in order.items():
        shuffled[kind].n_id = n_id
    expected = model.get_embedding(data.to(device))
    found = model.get_embedding(shuffled.to(device))
    for own, whole, n_id in zip(found, expected, order.values(), strict=True):
        assert_close(own, whole[n_id])
    shuffled["user"].n_id += 1
    with pytest.raises(ValueError, match="'n_id' holds 19"):
        model(shuffled)


def batches(data, num_neighbors):
    pytest.importorskip("torch_sparse")
    with warnings.catch_warnings(action="ignore"):
        return list(
            LinkNeighborLoader(data, num_neighbors, edge_label_index=TO, batch_size=16)
        )


def test_neighbor_loader_batches_equal_the_whole_graph(data):
    whole = CAGCN(USERS, ITEMS, 4, 2, gamma=1.2)
    model, expected = twin(whole, normalize=False), whole(data)
    found = torch.cat([model(b) for b in batches(CAGCNNorm(1.2)(data), [-1, -1])])
    assert_close(found, expected)
    found.square().sum().backward()
    expected.square().sum().backward()
    assert_close(model.embedding.weight.grad, whole.embedding.weight.grad, atol=1e-5)


def test_neighbor_loader_batches_of_raw_weights_train_their_own_rows(data):
    model, batch = CAGCN(USERS, ITEMS, 4, 1), batches(data, [1])[-1]
    with pytest.warns(UserWarning, match="CAGCNNorm"):
        model(batch).sum().backward()
    rows = torch.cat([batch["user"].n_id, batch["item"].n_id + USERS])
    assert len(rows) < USERS + ITEMS
    assert model.embedding.weight.grad.any(1).nonzero()[:, 0].equal(rows.sort().values)
    assert batch[REV].num_edges > 0
