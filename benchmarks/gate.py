"""CIR as an edge weight: the gate, its cost, and longer paths.

A seed decides the training and, unless one is published, the split.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import pandas as pd
from torch import Tensor
from torch_geometric.data import HeteroData

from benchmarks.datasets import names_argument, root_option, train_and_test
from benchmarks.harness import (
    CPU,
    duration,
    gigabytes,
    header,
    interval,
    memory,
    row,
    timed,
)
from torch_geometric_cagcn import CAGCN, AddCIRWeights, CIRGate
from torch_geometric_cagcn.data import align
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.nn import PathScore
from torch_geometric_cagcn.training import Trainer, TrainSettings

SMALL = "citeulike-a", "ml-latest-small", "filmtrust"
GATES = {"Degree gate": "degree", "CIR gate": "cir"}
UNIFORM, JACCARD = AddCIRWeights(metric="uniform"), AddCIRWeights()
LENGTHS = {
    "Uniform": UNIFORM,
    "L=1": JACCARD,
    "L=2": AddCIRWeights(L=2),
    "L=2, beta=1": AddCIRWeights(L=2, beta=1),
    "L=2, no walks": AddCIRWeights(L=2, walks=False),
    "ra, L=2": AddCIRWeights(L=2, metric="ra"),
}
Lists = Iterator[tuple[str, Tensor]]

main = click.Group(help=__doc__)


def paths(data: HeteroData, seed: int) -> Lists:
    yield "Uniform", PathScore().recommend(UNIFORM(data))[0]
    yield "LightGCN", PathScore(gamma=0).recommend(data)[0]
    yield "Published CIR", PathScore().recommend(JACCARD(data))[0]
    for name, features in GATES.items():
        gate = CIRGate(features, seed).fit(data)
        yield name, PathScore(normalize=False).recommend(gate(data))[0]


def embeddings(data: HeteroData, seed: int) -> Lists:
    """The paper's model and loss, on a shorter schedule. Both gates are fitted to the
    table of the uniform weights.
    """
    size = data["user"].num_nodes, data["item"].num_nodes
    schedule = {"lr": 0.02, "epochs": 80, "patience": 20, "seed": seed}
    schedule["batch_size"] = max(data["to"].num_edges // 10, 2048)

    def lists(transform, gamma=1.0, l2=1e-3, gate=None, checkpoint=None) -> Tensor:
        model, settings = CAGCN(*size, gamma=gamma), TrainSettings(l2=l2, **schedule)
        trainer = Trainer(model, settings, transform, gate=gate)
        trainer.fit(data, checkpoint=checkpoint, resume=checkpoint is not None)
        return model.recommend(transform(data))[0]

    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "uniform")
        yield "Uniform", lists(UNIFORM, checkpoint=table)
        yield "LightGCN", lists(UNIFORM, gamma=0.0, l2=1e-4)
        yield "Published CIR", lists(JACCARD)
        for name, features in GATES.items():
            yield name, lists(UNIFORM, gate=CIRGate(features, seed), checkpoint=table)


def longer_paths(data: HeteroData, seed: int) -> Lists:
    for name, transform in LENGTHS.items():
        yield name, PathScore().recommend(transform(data))[0]


def recalls(name: str, root: Path, model, seeds: int) -> pd.DataFrame:
    """By seed and user: the training degree, and Recall@20 under each weighting."""
    tables = []
    for seed in range(seeds):
        train, test = align(*train_and_test(name, root, seed))
        data, truth = train.to_data(), train.to_data()
        truth["to"].edge_label_index = test.to_data()["to"].edge_index
        table = {}
        for label, lists in model(data, seed):
            scores = ranking_metrics(lists, truth, k=20)
            table[label] = scores.per_user["recall@20"].numpy()
        table["degree"] = data["to"].edge_index[0].bincount()[scores.users].numpy()
        tables.append(pd.DataFrame(table, scores.users.numpy()))
    return pd.concat(tables, keys=range(seeds), names=["seed", "user"])


@main.command()
@names_argument
@root_option
@click.option("--model", type=click.Choice(["paths", "embeddings"]), default="paths")
@click.option("--seeds", default=3)
def gains(names: tuple[str, ...], root: Path, model: str, seeds: int) -> None:
    """Gains in Recall@20 over uniform weights, with paired intervals over users."""
    others = "LightGCN", "Published CIR", *GATES
    thirds = "Lightest third", "Middle third", "Heaviest third"
    header("Data", "Uniform", *others, "Over the degree gate", *thirds)
    for name in names or (*SMALL, "loseit", "gowalla", "beauty"):
        table = recalls(name, root, paths if model == "paths" else embeddings, seeds)
        table = table.groupby("user").mean()
        uniform, gated = table["Uniform"], table["CIR gate"]
        third = pd.qcut(table["degree"].rank(method="first"), 3, labels=False)
        row(
            name,
            f"{uniform.mean():.4f}",
            *(interval(table[other] - uniform) for other in others),
            interval(gated - table["Degree gate"]),
            *(interval(part) for _, part in (gated - uniform).groupby(third)),
        )


@main.command()
@click.argument("name", default="gowalla")
@root_option
def cost(name: str, root: Path) -> None:
    """The CPU time of a fit, beside that of Jaccard CIR."""
    data = train_and_test(name, root)[0].to_data()
    JACCARD(data)  # Loads the kernels.
    jaccard, fit = (timed(partial(f, data), CPU)[1] for f in (JACCARD, CIRGate().fit))
    header("Jaccard CIR", "The fit", "Ratio", "Peak memory")
    row(duration(jaccard), duration(fit), f"{fit / jaccard:.0f}", gigabytes(memory()))


@main.command()
@names_argument
@root_option
@click.option("--seeds", default=5)
def lengths(names: tuple[str, ...], root: Path, seeds: int) -> None:
    """The path score with L=2 beside L=1, with paired intervals over seeds."""
    header("Data", "Weights", "Recall@20", "Over uniform", "Over L=1")
    for name in names or SMALL:
        table = recalls(name, root, longer_paths, seeds).groupby("seed").mean()
        for label in LENGTHS:
            over = (interval(table[label] - table[base]) for base in ("Uniform", "L=1"))
            row(name, label, interval(table[label], sign=""), *over)


if __name__ == "__main__":
    main()
