"""Training on sampled batches beside training on the whole graph, by Recall@20.

It needs the extra `sparse`. All runs take the same batches of pairs, for as many
epochs.
"""

import warnings
from pathlib import Path

import click
import pandas as pd
import torch
from torch_geometric import seed_everything
from torch_geometric.data import HeteroData
from torch_geometric.loader import LinkNeighborLoader

from benchmarks.datasets import root_option, train_and_test
from benchmarks.harness import header, interval, row
from torch_geometric_cagcn import CAGCN, AddCIRWeights, CAGCNNorm, ScaleSampledEdges
from torch_geometric_cagcn.data import align
from torch_geometric_cagcn.metrics import ranking_metrics

TO = "user", "to", "item"
RECIPES = "Whole graph", "Final weights", "Raw CIR", "Final weights, scaled"


def recall(recipe: str, data: HeteroData, fan_out: int, epochs: int) -> float:
    """``data`` has raw CIR, and the test pairs as its labels."""
    is_raw, is_whole = recipe == "Raw CIR", recipe == "Whole graph"
    data = data if is_raw else CAGCNNorm()(data)
    size = data["user"].num_nodes, data["item"].num_nodes
    model = CAGCN(*size, num_layers=2, normalize=is_raw)
    optimizer = torch.optim.Adam(model.parameters(), 0.01, fused=True)
    loader = LinkNeighborLoader(
        data,
        [0] if is_whole else [fan_out] * 2,
        edge_label_index=(TO, data[TO].edge_index),
        neg_sampling="triplet",
        batch_size=4096,
        shuffle=True,
        transform=ScaleSampledEdges(data) if recipe.endswith("scaled") else None,
    )
    for _ in range(epochs):
        for batch in loader:
            user, item = batch["user"], batch["item"]
            users = user.src_index.repeat(2)
            items = torch.cat([item.dst_pos_index, item.dst_neg_index])
            whole = torch.stack([user.n_id[users], item.n_id[items]])
            scores = (
                model(data, whole)
                if is_whole
                else model(batch, torch.stack([users, items]))
            )
            penalised = user.n_id[user.src_index], whole[1]
            optimizer.zero_grad()
            model.recommendation_loss(*scores.chunk(2), *penalised, l2=1e-3).backward()
            optimizer.step()
    return ranking_metrics(model.recommend(data)[0], data).mean()["recall@20"]


@click.command(help=__doc__)
@click.argument("name", default="citeulike-a")
@root_option
@click.option("--fan-out", default=10)
@click.option("--epochs", default=20)
@click.option("--seeds", default=3)
def main(name: str, root: Path, fan_out: int, epochs: int, seeds: int) -> None:
    warnings.filterwarnings("ignore", "A sampled batch|Using 'NeighborSampler'")
    results = pd.DataFrame(index=range(seeds), columns=RECIPES, dtype=float)
    for seed in range(seeds):
        train, test = align(*train_and_test(name, root, seed))
        data = AddCIRWeights()(train.to_data())
        data[TO].edge_label_index = test.to_data()[TO].edge_index
        for recipe in RECIPES:
            seed_everything(seed)
            results.loc[seed, recipe] = recall(recipe, data, fan_out, epochs)
    header("Weights", "Recall@20", "Beside the whole graph, in percent")
    for recipe, values in results.items():
        change = 100 * (values / results["Whole graph"] - 1)
        row(recipe, f"{values.mean():.4f}", interval(change, 1))


if __name__ == "__main__":
    main()
