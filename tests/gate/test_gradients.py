"""The losses and their gradients equal those of dense autograd."""

import numpy as np
import pytest
import torch

from tests import oracle
from tests.gate import dense
from tests.graphs import TO, assert_close, hetero, random_pairs, random_undirected
from torch_geometric_cagcn import CAGCN, AddCIRWeights, CIRGate
from torch_geometric_cagcn.gate import learning
from torch_geometric_cagcn.gate.inputs import Edges
from torch_geometric_cagcn.gate.learning import Batch, users_with_both
from torch_geometric_cagcn.gate.model import embedding_loss
from torch_geometric_cagcn.gate.paths import Fold, PathLoss
from torch_geometric_cagcn.ops.csr import Csr


def random_gate(edges):
    gate, generator = CIRGate(), torch.Generator().manual_seed(0)
    gate.network.start(edges.inputs("cir"), 1.5, generator)
    for weight in gate.network.output_weight, gate.network.skip_weight:
        weight.copy_(0.2 * torch.randn(weight.shape, generator=generator))
    return gate.requires_grad_()


def as_csr(mask, device):
    return Csr.from_edges(torch.tensor(np.argwhere(mask).T).to(device), mask.shape)[0]


def whole_batch(seen, held_out, homogeneous=False):
    users = users_with_both(seen, held_out)
    return Batch.draw(
        Edges(seen, homogeneous), held_out, users, len(users), 0.5, torch.Generator()
    )


def assert_same_gradients(found, network, expected, leaves):
    assert_close(found, expected, rtol=1e-4)
    found.backward()
    expected.backward()
    for name, parameter in network.named_parameters():
        assert leaves[name].grad.abs().max() > 1e-4
        assert_close(parameter.grad, leaves[name].grad, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("homogeneous", [False, True])
def test_the_path_loss(device, homogeneous):
    if homogeneous:
        a, num_users = oracle.adjacency(random_undirected(16).edge_index, 16), None
    else:
        a, num_users = oracle.bipartite_adjacency(random_pairs(9, 13), 9, 13), 9
    rows, columns = slice(num_users), slice(num_users, None)
    is_seen = a[rows, columns] > 0
    is_held_out = ~is_seen & (np.random.default_rng(0).random(is_seen.shape) < 0.2)
    is_hidden = is_seen.copy()
    if homogeneous:
        np.fill_diagonal(is_held_out, False)
        is_hidden[np.diag_indices(16)] = is_seen.any(1)

    edges, held_out = (
        Edges(as_csr(is_seen, device), homogeneous),
        as_csr(is_held_out, device),
    )
    network, batch = (
        random_gate(edges).network,
        whole_batch(edges.pairs, held_out, homogeneous),
    )
    fold = Fold(
        edges, edges.inputs("cir"), edges.degree_weights(), held_out, batch.users
    )
    found = PathLoss(*torch.tensor([2.0, 0.1, 0.5]).log().to(device))(
        network, fold, batch
    )

    leaves = dense.as_leaves(network)
    weight = dense.factor_matrix(a, leaves, num_users) * dense.degree_weights(a)
    one_step = torch.tensor(a) @ weight
    scores = (one_step @ weight + 0.5 * one_step)[rows, columns]

    def logits(user, unseen):
        own = scores[user, unseen]
        return 2 * (own / own.mean().clamp(min=1e-30) + 0.1).log()

    expected = dense.loss(logits, is_seen.sum(0), is_hidden, is_held_out)
    assert_same_gradients(found, network, expected, leaves)


def test_the_embeddings_loss(device):
    pairs = random_pairs(9, 13)
    a = oracle.bipartite_adjacency(pairs, 9, 13)
    is_seen = a[:9, 9:] > 0
    is_held_out = ~is_seen & (np.random.default_rng(0).random(is_seen.shape) < 0.2)
    seen = as_csr(is_seen, device)
    torch.manual_seed(0)
    model = CAGCN(9, 13, 20, num_layers=2, gamma=1.2).to(device)
    model.cir_gate = random_gate(Edges(seen))
    data = AddCIRWeights()(hetero(pairs, 9, 13).to(device))
    batch = whole_batch(seen, as_csr(is_held_out, device))
    sharpness = torch.tensor(2.0, device=device)
    found = embedding_loss(*model.get_embedding(data), sharpness.log(), batch)

    leaves = dense.as_leaves(model.cir_gate.network)
    fused = torch.tensor(oracle.fused(a, oracle.cir(a), 1.2))
    weight = dense.factor_matrix(a, leaves, 9) * fused
    x = model.embedding.weight.detach().cpu().double()
    z = x + weight @ x + weight @ weight @ x

    def logits(user, unseen):
        own = z[9 + unseen] @ z[user]
        return 2 * (own - own.mean()) / own.std(correction=0)

    expected = dense.loss(logits, is_seen.sum(0), is_seen, is_held_out)
    assert_same_gradients(found, model.cir_gate.network, expected, leaves)


def test_sampled_items_stand_for_all_unseen_ones(monkeypatch):
    monkeypatch.setattr(learning, "_MIN_SAMPLED_ITEMS", 20)
    pairs = hetero(random_pairs(12, 200), 12, 200)[TO].edge_index
    seen, held_out = (
        Csr.from_edges(p, (12, 200))[0] for p in pairs.tensor_split([-6], 1)
    )
    users, generator = users_with_both(seen, held_out), torch.Generator().manual_seed(0)
    totals = torch.zeros(12)
    for _ in range(300):
        batch = Batch.draw(Edges(seen), held_out, users, 12, 0.5, generator)
        assert len(batch.items) < 100
        totals[batch.users] += batch.importance_weight.sum(0) / 300
    assert_close(totals[users], 200 - seen.degree[users], rtol=0.05)
