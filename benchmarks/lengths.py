"""Do longer paths help as an edge weight, once the lengths are balanced?

python -m benchmarks.lengths --root DIR [NAME...]

Nothing is tuned but the epoch, on validation pairs. A seed decides the split and the
training, and all weights share it, so that differences are paired.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import HeteroData

from benchmarks.controls import interval
from benchmarks.datasets import FILES, train_and_test
from benchmarks.harness import header, row
from torch_geometric_cagcn import CAGCN, AddCIRWeights
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.nn import PathScore
from torch_geometric_cagcn.training import Trainer, TrainSettings

CONTROL = "uniform"
WEIGHTS = {
    CONTROL: AddCIRWeights(metric="uniform"),
    "L=1": AddCIRWeights(),
    "L=2": AddCIRWeights(L=2),
    "L=2, auto": AddCIRWeights(L=2, beta="auto"),
    "L=2, auto, no walks": AddCIRWeights(L=2, beta="auto", walks=False),
    "ra, L=2, auto": AddCIRWeights(L=2, metric="ra", beta="auto"),
}
SCHEDULE = {"loss": "softmax", "temperature": 0.15, "lr": 0.01, "epochs": 30}


def recalls(data: HeteroData, test: HeteroData, weights: str, seed: int) -> list[float]:
    """Of the path score, and of trained embeddings."""
    model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, num_layers=2)
    Trainer(model, TrainSettings(seed=seed, **SCHEDULE), WEIGHTS[weights]).fit(data)
    weighted = WEIGHTS[weights](data)
    lists = (each.recommend(weighted)[0] for each in (PathScore(), model))
    return [ranking_metrics(found, test).mean()["recall@20"] for found in lists]


def short_share(data: HeteroData) -> float:
    """The median share of the two-step term in an ``L=2`` weight, at ``beta=1``."""
    short, whole = (
        torch.cat([store.edge_weight for store in WEIGHTS[name](data).edge_stores])
        for name in ("L=1", "L=2")
    )
    return float((short / whole).median())


def compare(name: str, root: Path, seeds: int) -> None:
    scores: dict[str, list] = {weights: [] for weights in WEIGHTS}
    for seed in range(seeds):
        train, held_out = train_and_test(name, root, seed)
        data, test = train.to_data(), train.to_data()
        test["to"].edge_label_index = torch.as_tensor(held_out.edge_index).long()
        for weights, found in scores.items():
            found.append(recalls(data, test, weights, seed))
    for weights, found in scores.items():
        values, gaps = np.array(found).T, (np.array(found) - scores[CONTROL]).T
        cells = [
            (interval(v), interval(g, "+")) for v, g in zip(values, gaps, strict=True)
        ]
        row(name, weights, *cells[0], *cells[1])
    row(name, f"At beta=1, two steps are {short_share(data):.4%} of L=2", *[""] * 4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(FILES))
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    gap = "Less the control"
    header("Data", "Weights", "Recall@20, paths", gap, "Recall@20, embeddings", gap)
    for name in args.names:
        compare(name, args.root, args.seeds)
