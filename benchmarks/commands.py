"""Whole runs of `cagcn train` on Gowalla.

python -m benchmarks.commands [quickest] [bound] [ranks] [--root DIR]

quickest: the quickest way to the paper's best Recall@20, against one epoch of PyG's
    LightGCN, which is timed over a few of its steps.
bound: what `--num-neighbors` costs in Recall.
ranks: two ranks of one thread, against one process of one thread.
"""

import argparse
import math
import tempfile
from functools import cache
from pathlib import Path

import torch
from torch_geometric.nn import LightGCN

from benchmarks.harness import (
    Run,
    duration,
    header,
    measure,
    row,
    train,
    training_graph,
)

QUICKEST = (  # What `fast` chooses on validation data, and a shorter schedule.
    "--preset fast --no-audit --num-val 0 --blend 0.65 --metric uniform "
    "--path-popularity -0.1 --epochs 24 --lr 0.015"
)
BATCH_SIZE = 2048


@cache
def run(flags: str, root: str | None, ranks: int | None = None) -> Run:
    options = [*flags.split(), *(["--data-root", root] if root else [])]
    with tempfile.TemporaryDirectory() as name:
        found = train("gowalla", *options, out=Path(name), ranks=ranks)
    scores = (f"{found.metrics[name]:.4f}" for name in ("recall@20", "ndcg@20"))
    row(flags, ranks or "", " / ".join(scores), *found.costs)
    return found


def pyg_epoch(root: str | None) -> float:
    graph = training_graph("gowalla", root).to_homogeneous()
    model = LightGCN(graph.num_nodes, 64, 3)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> None:
        pairs = graph.edge_index[:, torch.randint(graph.num_edges, (2 * BATCH_SIZE,))]
        optimizer.zero_grad()
        scores = model(graph.edge_index, pairs).chunk(2)
        model.recommendation_loss(*scores, pairs.unique()).backward()
        optimizer.step()

    return measure(step, 10).median * math.ceil(graph.num_edges / 2 / BATCH_SIZE)


def quickest(root: str | None) -> str:
    ours, peer = run(QUICKEST, root).seconds, pyg_epoch(root)
    return (
        f"The quickest run takes {ours / peer:.3f} of PyG's epoch of {duration(peer)}"
    )


def bound(root: str | None) -> str:
    whole, bounded = (
        run(f"--preset fast{flags}", root, 1).metrics["recall@20"]
        for flags in ("", " --num-neighbors 100")
    )
    return f"The bound changes Recall@20 by {bounded / whole - 1:+.1%}"


def ranks(root: str | None) -> str:
    found = []
    for flags in "--preset fast", "--preset fast --no-audit":
        one, two = (run(flags, root, count).seconds for count in (1, 2))
        found.append(f"With {flags}, two ranks are {one / two:.2f} times as fast")
    return "\n".join(found)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quickest, bound, ranks)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--root", help="the folder of the benchmark data sets")
    args = parser.parse_args()
    header("Flags", "Ranks", "Recall@20 / NDCG@20", "Time", "CPU time", "Peak")
    findings = [parts[name](args.root) for name in args.parts]
    print("", *findings, sep="\n")
