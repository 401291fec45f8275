"""Synthetic undirected graphs, and their splits."""

import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_undirected


def graph_of(chance, seed=0):
    """Each pair is an edge with its `chance`."""
    edges = draw(chance.triu(1), seed)
    return Data(edge_index=to_undirected(edges), num_nodes=len(chance))


def communities(num_nodes=200, size=20, inside=0.3, outside=0.002):
    group = torch.arange(num_nodes) // size
    return graph_of(torch.where(group == group[:, None], inside, outside))


def split(data, **options):
    """The training part and the test part, which has the same edges."""
    torch.manual_seed(0)
    options = {"is_undirected": True, "num_val": 0, "num_test": 0.2} | options
    train, _, test = T.RandomLinkSplit(**options)(data)
    return train, test


TO, REV = ("user", "to", "item"), ("item", "rev_to", "user")


def draw(chance, seed=0):
    """The entries that are drawn, each with its `chance`."""
    draws = torch.rand(chance.shape, generator=torch.Generator().manual_seed(seed))
    return (draws < chance).nonzero().T


def users_and_items(inside=0.25, outside=0.002, size=(200, 300)):
    """Ten communities: user u and item i are in the same if u = i modulo 10."""
    users, items = (torch.arange(count) % 10 for count in size)
    data = HeteroData()
    data["user"].num_nodes, data["item"].num_nodes = size
    data[TO].edge_index = draw(torch.where(users[:, None] == items, inside, outside))
    return T.ToUndirected()(data)


def typed_split(data):
    return split(data, is_undirected=False, edge_types=TO, rev_edge_types=REV)
