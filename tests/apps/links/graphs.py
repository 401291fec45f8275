"""Synthetic undirected graphs, and their splits."""

import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected


def graph_of(chance, seed=0):
    """Each pair is an edge with its `chance`."""
    draws = torch.rand(chance.shape, generator=torch.Generator().manual_seed(seed))
    edges = (draws < chance).triu(1).nonzero().T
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
