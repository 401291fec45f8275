"""`cagcn train FILE` beside implicit's ALS and item-kNN, tuned on the same split.

python -m benchmarks.baselines --root DIR [NAME...]
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import torch
from implicit import nearest_neighbours as knn
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits
from torch_geometric.data import HeteroData

from benchmarks.datasets import FILES
from benchmarks.harness import duration, header, row, timed
from torch_geometric_cagcn.data import RandomUserSplit, read_interactions
from torch_geometric_cagcn.metrics import ranking_metrics

NAMES = ("recall@20", "ndcg@20")
PEERS = {
    "ALS": [
        partial(AlternatingLeastSquares, factors, penalty, alpha, random_state=0)
        for factors, penalty, alpha in itertools.product(
            (16, 64, 256), (1, 10, 100), (1, 5, 25)
        )
    ],
    "item-kNN": [
        partial(kind, K=size)
        for kind in (knn.CosineRecommender, knn.TFIDFRecommender, knn.BM25Recommender)
        for size in (10, 20, 50, 100, 200, 500, 1000)
    ],
}


def score(make: partial, split: HeteroData) -> list[float]:
    edges, shape = split["to"].edge_index.numpy(), split["to"].size()
    matrix = sp.csr_matrix((np.ones(edges.shape[1]), tuple(edges)), shape=shape)
    model = make()
    model.fit(matrix, show_progress=False)
    lists = model.recommend(np.arange(shape[0]), matrix, N=20)[0]
    means = ranking_metrics(torch.from_numpy(lists).long(), split).mean()
    return [means[name] for name in NAMES]


def ours(path: Path) -> tuple[list[float], float]:
    with tempfile.TemporaryDirectory() as out:
        command = [
            sys.executable,
            "-m",
            "torch_geometric_cagcn",
            "train",
            path,
            "--out",
            out,
        ]
        seconds, _ = timed(
            lambda: subprocess.run(command, check=True, stdout=sys.stderr)
        )
        metrics = json.loads(Path(out, "metrics.json").read_text())
    return [metrics[name] for name in NAMES], seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(FILES))
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--only", choices=["ours", "peers"])
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="implicit")
    header("Data", "Model", *NAMES, "Time, or chosen settings")
    for name in args.names:
        if args.only != "peers":
            scores, seconds = ours(args.root / FILES[name])
            row(name, "ours", *(f"{value:.4f}" for value in scores), duration(seconds))
        if args.only == "ours":
            continue
        # The split that `cagcn train` makes by default.
        data = read_interactions(args.root / FILES[name]).to_data()
        _, val, test = RandomUserSplit(0.1, 0.2, seed=0)(data)
        for peer, grid in PEERS.items():
            with threadpool_limits(1, "blas"):
                best = max(grid, key=lambda make: sum(score(make, val)))
                scores = score(best, test)
            chosen = f"{best.func.__name__} {best.args or best.keywords}"
            row(name, peer, *(f"{value:.4f}" for value in scores), chosen)
