"""The gate beside published CIR and the controls, by the clean protocol.

python -m benchmarks.gate --root DIR [NAME...] [--model embeddings] [--seeds 3]

A seed decides the training and, unless one is published, the split. Cells are gains in
Recall@20, with paired 95% intervals over users, whose scores are means over the seeds.
With embeddings, both gates are fitted to the table of the uniform weights.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from torch import Tensor
from torch_geometric.data import HeteroData

from benchmarks.datasets import train_and_test
from benchmarks.harness import header, memory, row
from torch_geometric_cagcn import CAGCN, AddCIRWeights, CIRGate
from torch_geometric_cagcn.data import align
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.nn import PathScore
from torch_geometric_cagcn.training import Trainer, TrainSettings

GATES = {"Degree gate": "degree", "CIR gate": "cir"}
UNIFORM, JACCARD = AddCIRWeights(metric="uniform"), AddCIRWeights()
GROUPS = ("Lightest third", "Middle third", "Heaviest third")
Lists = Iterator[tuple[str, Tensor]]


def paths(data: HeteroData, seed: int) -> Lists:
    yield "Uniform", PathScore().recommend(UNIFORM(data))[0]
    yield "LightGCN", PathScore(gamma=0).recommend(data)[0]
    yield "Published CIR", PathScore().recommend(JACCARD(data))[0]
    for name, features in GATES.items():
        gate = CIRGate(features, seed).fit(data)
        yield name, PathScore(normalize=False).recommend(gate(data))[0]


def embeddings(data: HeteroData, seed: int) -> Lists:
    """The paper's model and loss, on a shorter schedule."""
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


def recalls(name: str, root: Path, model: str, seeds: int) -> pd.DataFrame:
    """Each user's training degree, and their Recall@20 under each weighting."""
    tables = []
    for seed in range(seeds):
        train, test = align(*train_and_test(name, root, seed))
        data, truth = train.to_data(), train.to_data()
        truth["to"].edge_label_index = test.to_data()["to"].edge_index
        table = {}
        for label, lists in MODELS[model](data, seed):
            scores = ranking_metrics(lists, truth, k=20)
            table[label] = scores.per_user["recall@20"].numpy()
        table["degree"] = data["to"].edge_index[0].bincount()[scores.users].numpy()
        tables.append(pd.DataFrame(table, scores.users.numpy()))
    return pd.concat(tables).groupby(level=0).mean()


def gain(change: pd.Series) -> str:
    return f"{change.mean():+.4f} ± {1.96 * change.sem():.4f}"


def cost(name: str, root: Path) -> None:
    data = train_and_test(name, root)[0].to_data()
    seconds = []
    for work in JACCARD, JACCARD, CIRGate().fit:  # The first call loads the kernels.
        start = time.process_time()
        work(data)
        seconds.append(time.process_time() - start)
    _, jaccard, fit = seconds
    peak = f"{memory('VmHWM') / 1e9:.2f} GB"
    row(name, f"{jaccard:.2f} s", f"{fit:.1f} s", f"{fit / jaccard:.0f}", peak)


MODELS = {"paths": paths, "embeddings": embeddings}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    names = [
        "citeulike-a",
        "ml-latest-small",
        "loseit",
        "gowalla",
        "beauty",
        "filmtrust",
    ]
    parser.add_argument("names", nargs="*", default=names)
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--model", choices=MODELS, default="paths")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cost", action="store_true", help="only time the fit")
    args = parser.parse_args()
    if args.cost:
        header("Data", "Jaccard CIR", "The fit", "Ratio", "Peak of the process")
        for name in args.names:
            cost(name, args.root)
        raise SystemExit
    others = "LightGCN", "Published CIR", *GATES
    header("Data", "Uniform", *others, "Less the degree gate", *GROUPS)
    for name in args.names:
        found = recalls(name, args.root, args.model, args.seeds)
        uniform, gated = found["Uniform"], found["CIR gate"]
        thirds = pd.qcut(
            found["degree"].rank(method="first"), len(GROUPS), labels=False
        )
        row(
            name,
            f"{uniform.mean():.4f}",
            *(gain(found[other] - uniform) for other in others),
            gain(gated - found["Degree gate"]),
            *(gain(part) for _, part in (gated - uniform).groupby(thirds)),
        )
