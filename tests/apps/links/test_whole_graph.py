import numpy as np
import torch

from tests import oracle
from tests.apps.links import dense
from tests.apps.links.graphs import TO, communities, users_and_items
from tests.graphs import assert_close
from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.features import LinkFeatures
from torch_geometric_cagcn.apps.links.gated_paths import GatedPaths
from torch_geometric_cagcn.apps.links.ridge import Ridge
from torch_geometric_cagcn.gate.inputs import Edges
from torch_geometric_cagcn.gate.network import INTO_ITEMS, INTO_USERS
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.utils.link_graph import LinkRelation


@torch.no_grad()
def fitted(kind, data):
    edges = LinkFeatures.of(data, LinkRelation.of(data, None), None, False).edges
    return kind.of(edges, torch.Generator(), False)


def test_embeddings_are_the_leading_eigenvectors():
    data = communities(400, 50, inside=0.7, outside=0.05)
    a = oracle.adjacency(data.edge_index, 400)
    scale = a.sum(1, keepdims=True) ** -0.25
    values, vectors = np.linalg.eigh(scale * a * scale.T)
    leading = np.argsort(-abs(values))[:8]
    table = vectors[:, leading] / scale
    pairs = torch.randint(400, (2, 50), generator=torch.manual_seed(0))
    expected = (table * values[leading] @ table.T)[tuple(pairs)]
    assert_close(fitted(Embeddings, data).features(pairs)[:, 0], expected, atol=1e-3)


def test_the_ridge_regresses_each_column_twice():
    data = communities(60, 20, inside=0.85, outside=0.05)
    a = oracle.adjacency(data.edge_index, 60)
    first = dense.ridge(a, a.sum(1))
    completed = np.maximum(a, (first + first.T > 0.9) * (1 - np.eye(60)))
    assert completed.sum() > a.sum()
    expected = [
        choose(each, each.T)
        for each in (first, dense.ridge(completed, a.sum(1)))
        for choose in (np.minimum, np.maximum)
    ]
    pairs = torch.ones(60, 60).nonzero().T
    found = fitted(Ridge, data).features(pairs)
    assert_close(found, np.stack(expected, axis=2).reshape(-1, 4), atol=1e-4)


def test_gated_paths_sum_the_weights_of_three_steps():
    data = users_and_items(size=(150, 40))
    model, edges = fitted(GatedPaths, data), data[TO].edge_index
    factors = model.gate(Edges(Csr.from_edges(edges, (150, 40))[0]).inputs("cir"))
    a, into_items, into_users = np.zeros((3, 150, 40))
    a[tuple(edges)] = 1
    weights = (a.sum(1)[edges[0]] * a.sum(0)[edges[1]]) ** -0.5
    into_items[tuple(edges)] = weights * factors[:, INTO_ITEMS].detach().numpy()
    into_users[tuple(edges)] = weights * factors[:, INTO_USERS].detach().numpy()
    scores = a @ into_items.T @ into_users
    best = np.sort(scores * (1 - a))[:, -20:].mean(1, keepdims=True)
    expected = np.stack([scores, scores / np.where(best > 0, best, 1)], axis=2)
    pairs = torch.ones(150, 40).nonzero().T + torch.tensor([[0], [150]])
    for given in pairs, pairs.flip(0):
        assert_close(model.features(given), expected.reshape(-1, 2), rtol=1e-3)
