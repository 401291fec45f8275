"""The gate in models of PyG's own layers, which are trained in their own loops.

A seed decides the training and, unless one is published, the split. A model trains
without the validation edges, and the gates are fitted on those. The test graph has
them.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import pandas as pd
import torch
import torch_geometric.transforms as T
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, softplus
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GCN, LightGCN
from torch_geometric.utils import negative_sampling, to_undirected

from benchmarks.datasets import root_option, train_and_test
from benchmarks.harness import CPU, duration, header, interval, row, timed
from benchmarks.links import CITATIONS, planetoid
from torch_geometric_cagcn import CIRGate
from torch_geometric_cagcn.data import align
from torch_geometric_cagcn.metrics import LinkPredByDegree, link_metrics

Model = Callable[[Data], Tensor]
Score = Callable[[Model, Data], dict[str, float]]
NORM = T.GCNNorm(add_self_loops=False)


def split(name: str, root: Path, seed: int, part: str) -> tuple[Data, Data, int]:
    """The validation graph, the test graph, and the number of users, who come first.

    For the ``part`` "valid", an eighth of the training pairs stand in for the test.
    """
    train, test = align(*train_and_test(name, root, seed))
    users, items = len(train.user_ids), len(train.item_ids)
    offset = torch.tensor([[0], [users]])
    known, future = (torch.tensor(rows.edge_index) + offset for rows in (train, test))
    generator = torch.Generator().manual_seed(seed)
    known = known[:, torch.randperm(known.size(1), generator=generator)]
    eighth = known.size(1) // 8
    if part == "valid":
        future, known = known[:, :eighth], known[:, eighth:]

    def graph(edges: Tensor, held_out: Tensor) -> Data:
        data = Data(edge_index=to_undirected(edges), num_nodes=users + items)
        return NORM(data).update({"edge_label_index": held_out})

    return graph(known[:, eighth:], known[:, :eighth]), graph(known, future), users


def train_light_gcn(data: Data, num_users: int, loss: str, steps: int = 120) -> Model:
    """Two layers, 64 wide, on the whole graph in each step."""
    model = LightGCN(data.num_nodes, 64, 2, normalize=False)
    user, item = data.edge_index[:, data.edge_index[0] < num_users]
    degree = user.bincount(minlength=num_users)

    def embed(graph: Data) -> Tensor:
        z = model.get_embedding(graph.edge_index, graph.edge_weight)
        return z if loss == "bpr" else normalize(z)

    def bpr(z: Tensor) -> Tensor:
        negative = torch.randint(num_users, len(z), item.shape)
        gap = z.index_select(0, negative) - z.index_select(0, item)
        squares = model.embedding.weight.square().sum(1)
        penalty = (squares[user] + squares[item] + squares[negative]).mean()
        return softplus((z.index_select(0, user) * gap).sum(1)).mean() + 5e-5 * penalty

    def softmax(z: Tensor, temperature: float = 0.15) -> Tensor:
        negatives = z[torch.randint(num_users, len(z), (1024,))]
        totals = (z[:num_users] / temperature @ negatives.T).logsumexp(1)
        positive = (z.index_select(0, user) * z.index_select(0, item)).sum()
        return ((totals * degree).sum() - positive / temperature) / len(user)

    optimizer = torch.optim.Adam(model.parameters(), 0.05 if loss == "bpr" else 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        (bpr if loss == "bpr" else softmax)(embed(data)).backward()
        optimizer.step()
    return embed


@torch.no_grad()
def recall(model: Model, data: Data, num_users: int) -> dict[str, float]:
    z, metric = (
        model(data),
        LinkPredByDegree(
            20,
            data.edge_index[0].bincount(minlength=num_users)[:num_users],
            data.num_nodes - num_users,
        ),
    )
    for users in torch.arange(num_users).split(1024):
        seen, truth = (
            pairs[:, (pairs[0] >= users[0]) & (pairs[0] <= users[-1])]
            - torch.tensor([[users[0]], [num_users]])
            for pairs in (data.edge_index, data.edge_label_index)
        )
        scores = z[users] @ z[num_users:].T
        scores[seen[0], seen[1]] = -torch.inf
        metric.update(scores.topk(20).indices, truth, users)
    return {"Recall@20": float(metric.compute()["recall@20"])}


def citation_split(name: str, root: Path, part: str) -> tuple[Data, Data]:
    """PyG's split, at 70/10/20."""
    parts = T.RandomLinkSplit(0.1, 0.2, is_undirected=True)(planetoid(name, root))
    if part == "valid":
        known = Data(parts[2].x, parts[2].edge_index)
        parts = T.RandomLinkSplit(0.125, 0.125, is_undirected=True)(known)
    return T.GCNNorm()(parts[1]), T.GCNNorm()(parts[2])


def train_gcn(data: Data, steps: int = 100) -> Model:
    """PyG's example of link prediction."""
    model = GCN(data.num_features, 128, 2, 64, normalize=False)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    edges = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    labels = (torch.arange(2 * edges.size(1)) < edges.size(1)).float()
    for _ in range(steps):
        negatives = negative_sampling(data.edge_index, data.num_nodes, edges.size(1))
        z = model(data.x, data.edge_index, data.edge_weight)
        logits = z[torch.cat([edges, negatives], 1)].prod(0).sum(1)
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(logits, labels).backward()
        optimizer.step()
    return lambda graph: model(graph.x, graph.edge_index, graph.edge_weight)


@torch.no_grad()
def link_scores(model: Model, data: Data) -> dict[str, float]:
    scores = model(data)[data.edge_label_index].prod(0).sum(1)
    found = link_metrics(scores[data.edge_label > 0], scores[data.edge_label == 0])
    return {"AUC": found["auc"], "Hits@100": found["hits@100"]}


def run(
    train: Callable[[], Model], val: Data, test: Data, score: Score, seed: int
) -> pd.DataFrame:
    """By metric: the scores without a gate and with each, and the CPU times."""
    model, training = timed(train, CPU)
    results = {"none": score(model, test)}
    for features in "degree", "cir":
        gate, fit = timed(partial(CIRGate(features, seed).fit, val, model), CPU)
        with torch.no_grad():
            results[features] = score(model, gate(test))
    return pd.DataFrame(results).assign(
        training=training, fit=fit, kept=gate.check["kept"]
    )


def show(label: str, runs: list[pd.DataFrame]) -> None:
    for metric, table in pd.concat(runs).groupby(level=0):
        row(
            label,
            metric,
            f"{table['none'].mean():.4f}",
            interval(table["cir"] - table["none"]),
            interval(table["cir"] - table["degree"]),
            f"{table['kept'].sum()} of {len(table)}",
            duration(table["training"].median()),
            f"{(table['fit'] / table['training']).median():.2f}",
        )


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@root_option
@click.option("--seeds", default=3)
@click.option("--part", type=click.Choice(["test", "valid"]), default="test")
def main(names: tuple[str, ...], root: Path, seeds: int, part: str) -> None:
    CIRGate().fit(KarateClub()[0])  # Loads the kernels.
    gains = "The gate adds", "Over the degree gate"
    header("Data", "Metric", "No gate", *gains, "Kept", "Training", "Fit over training")
    for name in names or (
        "citeulike-a",
        "ml-latest-small",
        "beauty",
        "gowalla",
        "Cora",
    ):
        for loss in ["GCN"] if name in CITATIONS else ["bpr", "softmax"]:
            runs = []
            for seed in range(seeds):
                seed_everything(seed)
                if loss == "GCN":
                    val, test = citation_split(name, root, part)
                    train, score = partial(train_gcn, val), link_scores
                else:
                    val, test, users = split(name, root, seed, part)
                    train = partial(train_light_gcn, val, users, loss)
                    score = partial(recall, num_users=users)
                runs.append(run(train, val, test, score, seed))
            show(f"{name}, {loss}", runs)


if __name__ == "__main__":
    main()
