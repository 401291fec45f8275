"""Link prediction on the published protocols, beside a control and PyG's LPFormer.

Scores are in percent, with 95% intervals over the seeds. A seed decides the fit and,
unless one is published, the split. Times are CPU times; LPFormer runs for one seed.
"""

import copy
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub, Planetoid
from torch_geometric.nn.models import LPFormer
from torch_geometric.utils import remove_self_loops, to_undirected

from benchmarks.datasets import root_option
from benchmarks.harness import CPU, duration, header, interval, row, timed
from torch_geometric_cagcn import LinkPredictor
from torch_geometric_cagcn.data import sample_non_edges
from torch_geometric_cagcn.metrics import link_metrics

CITATIONS, FIXED = ("Cora", "CiteSeer"), ("heart-citeseer", "ogbl-ddi")
GRAPHS = ("usair", "ns", "celegans", "power", *CITATIONS, *FIXED)
MAX_LPFORMER_EDGES = 100_000  # ogbl-ddi has two million.
Score = Callable[[Tensor], Tensor]


class Task(NamedTuple):
    """``negatives`` has pairs of shape ``[2, m]``, or ``[2, positives, m]``."""

    train: Data
    positives: Tensor
    negatives: dict[str, Tensor]
    metric: str


def load_task(name: str, root: Path, seed: int, part: str) -> Task:
    """``part`` is ``"test"`` or ``"valid"``. Neither is ever in the graph."""
    if name in FIXED:
        return _fixed_task(name, root, part)
    if name in CITATIONS:
        whole = planetoid(name, root)
    else:
        edges = torch.from_numpy(np.loadtxt(root / "links" / f"{name}.txt", np.int64)).T
        whole = Data(edge_index=to_undirected(edges), num_nodes=int(edges.max()) + 1)
    edges = whole.edge_index[:, whole.edge_index[0] < whole.edge_index[1]]
    count = edges.size(1)
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    test, valid, train = edges[:, order].tensor_split([count // 5, 3 * count // 10], 1)
    # The published negatives include nodes without an edge, which need an `x` here.
    with_x = Data(torch.ones(whole.num_nodes, 1), whole.edge_index)
    drawn = sample_non_edges(with_x, 2 * test.size(1), "uniform", seed=seed).chunk(2, 1)
    graph = Data(whole.x, to_undirected(train), num_nodes=whole.num_nodes)
    metric = "hits@100" if name in CITATIONS else "hits@50"
    if part == "test":
        return Task(graph, test, {"": drawn[0]}, metric)
    return Task(graph, valid, {"": drawn[1]}, metric)


def _fixed_task(name: str, root: Path, part: str) -> Task:
    file = np.load(root / "links" / f"{name}.npz")

    def pairs(key: str) -> Tensor:
        return torch.from_numpy(file[key]).long().movedim(-1, 0)

    edges = to_undirected(remove_self_loops(pairs("train"))[0])
    positives, negatives = pairs(f"{part}_pos"), {"": pairs(f"{part}_neg")}
    if name == "ogbl-ddi":
        return Task(
            Data(edge_index=edges, num_nodes=4267), positives, negatives, "hits@20"
        )
    negatives[", hard"] = pairs(f"{part}_hard")
    return Task(Data(planetoid("CiteSeer", root).x, edges), positives, negatives, "mrr")


def planetoid(name: str, root: Path) -> Data:
    with tempfile.TemporaryDirectory() as folder:  # PyG writes beside the raw files.
        shutil.copytree(root / "planetoid" / name / "raw", Path(folder, name, "raw"))
        return Planetoid(folder, name)[0]


class PrunedLPFormer(LPFormer):
    """The same model, faster: PageRank scores that its threshold for distant nodes
    would discard are dropped beforehand.
    """

    def get_non_1hop_ppr(self, batch: Tensor, adj: Tensor, ppr: Tensor) -> Tensor:
        is_large = ppr.values() >= self.thresh_non1hop / 2
        index, values = ppr.indices()[:, is_large], ppr.values()[is_large]
        large = torch.sparse_coo_tensor(index, values, ppr.shape).coalesce()
        return super().get_non_1hop_ppr(batch, adj, large)


def lpformer(data: Data, validation: Task) -> Score:
    """The better on validation data of one GNN layer and three."""
    runs = [train_lpformer(data, validation, layers) for layers in (1, 3)]
    return max(runs, key=lambda run: run[0])[1]


def train_lpformer(
    data: Data, validation: Task, layers: int, epochs: int = 30
) -> tuple[float, Score]:
    """The best epoch's validation score, and its model. An epoch has ten batches, and
    each batch's edges leave the graph.
    """
    torch.manual_seed(0)
    size, x, graph = data.num_nodes, data.x, data.edge_index
    x = torch.nn.Parameter(torch.randn(size, 64)) if x is None else x
    model = PrunedLPFormer(x.size(1), 128, num_gnn_layers=layers)
    threads = torch.get_num_threads()
    ppr = model.calc_sparse_ppr(graph, size).coalesce()
    torch.set_num_threads(threads)  # numba has reset it.
    optimizer = torch.optim.Adam([*model.parameters(), x], lr=1e-3)
    edges = graph[:, graph[0] < graph[1]]

    @torch.no_grad()
    def score(pairs: Tensor) -> Tensor:
        model.eval()
        parts = [model(part, x, graph, ppr).flatten() for part in pairs.split(8192, 1)]
        return torch.cat(parts)

    checks = []
    for _ in range(epochs):
        model.train()
        batch_of = torch.randperm(edges.size(1)) % 10
        for batch in range(10):
            true, rest = edges[:, batch_of == batch], edges[:, batch_of != batch]
            pairs = torch.cat([true, torch.randint(size, true.shape)], dim=1)
            labels = torch.arange(pairs.size(1)) < true.size(1)
            logits = model(pairs, x, to_undirected(rest), ppr).flatten()
            optimizer.zero_grad()
            binary_cross_entropy_with_logits(logits, labels.float()).backward()
            optimizer.step()
        scores = score(validation.positives), score(validation.negatives[""])
        weights = copy.deepcopy(model.state_dict()), x.detach().clone()
        checks.append((link_metrics(*scores)[validation.metric], *weights))
    best, state, x = max(checks, key=lambda check: check[0])
    model.load_state_dict(state)
    return best, score


def ours(data: Data, seed: int, with_cir: bool = True) -> Score:
    others = ["overlap", "walks", "nodes", *["content"] * (data.x is not None)]
    return LinkPredictor(seed, None if with_cir else others).fit(data).predict


def evaluate(task: Task, fit: Callable[[Data], Score]) -> dict[str, float]:
    """The seconds of the fit, and the metric against each kind of negatives."""
    score, seconds = timed(partial(fit, task.train), CPU)
    results, positives = {"seconds": seconds}, score(task.positives)
    for kind, pairs in task.negatives.items():
        negatives = score(pairs.flatten(1)).view(pairs.shape[1:])
        results[kind] = 100 * link_metrics(positives, negatives)[task.metric]
    return results


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(GRAPHS))
@root_option
@click.option("--seeds", default=10)
@click.option("--part", type=click.Choice(["test", "valid"]), default="test")
def main(names: tuple[str, ...], root: Path, seeds: int, part: str) -> None:
    LinkPredictor().fit(KarateClub()[0])  # Loads the kernels.
    peers = "LPFormer", "Ours on its split"
    header("Graph", "Metric", "Ours", "CIR adds", *peers, "Our fit", "LPFormer's")
    for name in names or GRAPHS:
        full, control = [], []
        for seed in range(seeds):
            task = load_task(name, root, seed, part)
            full.append(evaluate(task, partial(ours, seed=seed)))
            control.append(evaluate(task, partial(ours, seed=seed, with_cir=False)))
        peer = None
        if task.train.num_edges <= MAX_LPFORMER_EDGES:
            validation = load_task(name, root, seed, "valid")
            peer = evaluate(task, partial(lpformer, validation=validation))
        scores = pd.DataFrame(full)
        gains = scores - pd.DataFrame(control)
        for kind in task.negatives:
            row(
                name + kind,
                task.metric,
                interval(scores[kind], 1, sign=""),
                interval(gains[kind], 1),
                f"{peer[kind]:.1f}" if peer else "",
                f"{full[-1][kind]:.1f}" if peer else "",
                duration(scores["seconds"].median()),
                duration(peer["seconds"]) if peer else "",
            )


if __name__ == "__main__":
    main()
