"""Small graphs for the tests."""

import torch
from torch_geometric.data import Data, HeteroData

TO, REV = ("user", "to", "item"), ("item", "rev_to", "user")

# u0 = {i0, i1, i2}, u1 = {i0, i1}, u2 = {i1, i3}
WORKED = torch.tensor([[0, 0, 0, 1, 1, 2, 2], [0, 1, 2, 0, 1, 1, 3]])


def random_pairs(num_users, num_items, seed=0, density=0.3):
    """Distinct pairs in random order, with skewed degrees on both sides."""
    generator = torch.Generator().manual_seed(seed)
    users, items = (torch.rand(n, generator=generator) for n in (num_users, num_items))
    chance = 4 * density * torch.outer(users, items)
    pairs = (torch.rand(chance.shape, generator=generator) < chance).nonzero().T
    return pairs[:, torch.randperm(pairs.size(1), generator=generator)]


def hetero(pairs, num_users, num_items):
    data = HeteroData()
    data["user"].num_nodes, data["item"].num_nodes = num_users, num_items
    data[TO].edge_index, data[REV].edge_index = pairs, pairs.flip(0)
    return data


def random_hetero(num_users=9, num_items=13, seed=0):
    return hetero(random_pairs(num_users, num_items, seed), num_users, num_items)


def random_undirected(num_nodes=14, seed=0):
    """It has odd cycles and self-loops."""
    pairs = random_pairs(num_nodes, num_nodes, seed, density=0.2)
    edge_index = torch.cat([pairs, pairs.flip(0)], dim=1).unique(dim=1)
    order = torch.randperm(edge_index.size(1), generator=torch.manual_seed(seed))
    return Data(edge_index=edge_index[:, order], num_nodes=num_nodes)


def assert_close(actual, expected, rtol=1e-5, atol=1e-6):
    actual, expected = (torch.as_tensor(t).detach().cpu() for t in (actual, expected))
    torch.testing.assert_close(actual.double(), expected.double(), rtol=rtol, atol=atol)
