"""Time and peak memory of each stage, on synthetic skewed graphs of growing size.

python -m benchmarks.scale [--millions 1 10 50]

Each size runs in a new process, with 50 edges a user and 100 an item. Linux only.
"""

import argparse
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from benchmarks.harness import duration, header, memory, reset_peak, row, timed
from torch_geometric_cagcn import CAGCN, AddCIRWeights
from torch_geometric_cagcn.data import read_interactions, synthetic_graph, write_csv
from torch_geometric_cagcn.training import Trainer, TrainSettings

SAMPLE = 10_000


def write(path: Path, edges: int, skew: float) -> None:
    data = synthetic_graph(edges // 50, edges // 100, edges, edges // 50_000 + 1, skew)
    users, items = data["to"].edge_index.numpy()
    write_csv(pd.DataFrame({"user": users, "item": items}), path)


def stages(path: Path, label: str | None) -> None:
    def stage(name: str, work: Callable[[], Any], amount: float, unit: str) -> Any:
        reset_peak()
        seconds, result = timed(work)
        if label:
            peak, rate = memory("VmHWM") / 1e9, seconds / amount * 1e9
            work_done = f"{amount:.2g} {unit}"
            row(
                label,
                name,
                duration(seconds),
                f"{peak:.1f} GB",
                work_done,
                f"{rate:.3g}",
            )
        return result

    data = stage(
        "Reading",
        lambda: read_interactions(path).to_data(),
        path.stat().st_size,
        "bytes",
    )
    pairs = data["to"].edge_index
    users, items = pairs[0].bincount(), pairs[1].bincount()
    paths = float(users.square().sum() + items.square().sum())
    ordered = float(torch.minimum(users[pairs[0]], items[pairs[1]]).sum())
    stage("CIR jc", lambda: AddCIRWeights()(data) and None, paths, "paths")
    data = stage(
        "CIR sc", lambda: AddCIRWeights(metric="sc")(data), ordered, "ordered paths"
    )

    model = CAGCN(len(users), len(items), num_layers=1)
    stage("Fusing", lambda: model.fused_matrix(data), pairs.size(1), "edges")
    trainer = Trainer(model, TrainSettings(loss="softmax", lr=0.01, epochs=1))
    stage("Softmax epoch", lambda: trainer.run(data) and None, pairs.size(1), "edges")
    sample = torch.randperm(len(users))[:SAMPLE]
    stage(
        "Top 20, sample",
        lambda: model.recommend(data, sample),
        len(sample) * len(items),
        "scores",
    )


def run(folder: Path, label: str) -> None:
    stages(folder / "small.csv", None)  # Compiles.
    stages(folder / "large.csv", label)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10, 50])
    parser.add_argument("--skew", type=float, default=0.5)
    args = parser.parse_args()
    header("Edges", "Stage", "Time", "Process peak", "Work", "ns a unit")
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        write(Path(name, "small.csv"), 20_000, args.skew)
        for millions in args.millions:
            pool.submit(
                write, Path(name, "large.csv"), millions * 10**6, args.skew
            ).result()
            pool.submit(run, Path(name), f"{millions}M").result()
