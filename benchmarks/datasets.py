"""The real data sets of the accuracy benchmarks, as training and test interactions."""

from dataclasses import replace
from pathlib import Path

from torch_geometric_cagcn.data import (
    Interactions,
    RandomUserSplit,
    load_benchmark,
    read_interactions,
)

FILES = {
    "citeulike-a": "citeulike-a/users.dat",
    "filmtrust": "filmtrust/ratings.txt",
    "ml-latest-small": "ml-latest-small/ratings.csv",
}


def train_and_test(
    name: str, root: Path, seed: int = 0
) -> tuple[Interactions, Interactions]:
    """The published split, or else 20% of each user's items for test."""
    if name not in FILES:
        return load_benchmark(name, root)
    whole = read_interactions(root / FILES[name])
    store = RandomUserSplit(0, 0.2, seed)(whole.to_data())[2]["to"]
    train, test = (
        replace(whole, edge_index=edges.numpy(), time=None)
        for edges in (store.edge_index, store.edge_label_index)
    )
    return train, test
