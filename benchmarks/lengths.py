"""Do longer paths help as an edge weight, once the lengths are balanced?

python -m benchmarks.lengths --root DIR [--model embeddings] [NAME...]

Nothing is tuned but the epoch, on validation pairs. A seed decides the split and the
training, and all weights share it, so that differences are paired.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy import stats
from torch_geometric.data import HeteroData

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


def interval(values: np.ndarray, sign: str = "") -> str:
    """The mean over seeds, with its 95% Student interval."""
    reach = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{values.mean():{sign}.4f} ± {reach:.4f}"


def recall(test: HeteroData, weights: str, model: str, seed: int) -> float:
    data = test.clone()
    del data["to"].edge_label_index
    scorer = PathScore()
    if model == "embeddings":
        scorer = CAGCN(data["user"].num_nodes, data["item"].num_nodes, num_layers=2)
        settings = TrainSettings(seed=seed, **SCHEDULE)
        Trainer(scorer, settings, WEIGHTS[weights]).fit(data)
    lists = scorer.recommend(WEIGHTS[weights](data))[0]
    return ranking_metrics(lists, test).mean()["recall@20"]


def short_share(data: HeteroData) -> float:
    """The median share of the two-step term in an ``L=2`` weight, at ``beta=1``."""
    short, whole = (
        torch.cat([store.edge_weight for store in WEIGHTS[name](data).edge_stores])
        for name in ("L=1", "L=2")
    )
    return float((short / whole).median())


def compare(name: str, root: Path, model: str, seeds: int) -> None:
    scores = {weights: np.zeros(seeds) for weights in WEIGHTS}
    for seed in range(seeds):
        train, held_out = train_and_test(name, root, seed)
        test = train.to_data()
        test["to"].edge_label_index = torch.as_tensor(held_out.edge_index).long()
        for weights, values in scores.items():
            values[seed] = recall(test, weights, model, seed)
    for weights, values in scores.items():
        gaps = (interval(values - scores[other], "+") for other in (CONTROL, "L=1"))
        row(name, weights, interval(values), *gaps)
    row(name, f"At beta=1, two steps are {short_share(test):.4%} of L=2", "", "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(FILES))
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--model", choices=["paths", "embeddings"], default="paths")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    header("Data", "Weights", "Recall@20", "Less the control", "Less L=1")
    for name in args.names:
        compare(name, args.root, args.model, args.seeds)
