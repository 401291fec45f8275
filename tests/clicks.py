"""A small synthetic log of clicks, and settings that train on it in a moment."""

import pandas as pd

from tests.graphs import TO
from torch_geometric_cagcn.data import synthetic_graph

QUICK = {"epochs": 4, "eval_every": 2, "embedding_dim": 8, "num_negatives": 32}
FIXED = QUICK | {"tune": ()}


def clicks(seed=0):
    users, items = synthetic_graph(80, 120, 1500, seed=seed)[TO].edge_index.tolist()
    return pd.DataFrame(
        {
            "user": [f"u{user}" for user in users],
            "item": [f"i{item}" for item in items],
            "time": [(7919 * row) % 1009 for row in range(len(users))],
        }
    )
