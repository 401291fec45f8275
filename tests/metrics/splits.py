import torch
from torch_geometric.data import HeteroData


def split_of(truth, num_items, seen=()):
    """A split in which user ``u`` holds out ``truth[u]`` and has seen ``seen[u]``."""
    data = HeteroData()
    data["user"].num_nodes = len(truth)
    data["item"].num_nodes = num_items
    data["user", "to", "item"].edge_index = _pairs(seen)
    data["user", "to", "item"].edge_label_index = _pairs(truth)
    return data


def _pairs(item_sets):
    pairs = [(user, item) for user, items in enumerate(item_sets) for item in items]
    return torch.tensor(pairs, dtype=torch.long).view(-1, 2).t()
