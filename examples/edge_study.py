"""Do edges of high CIR matter most? Drop or keep edges by rank, or at random.

python examples/edge_study.py [FILE|gowalla|loseit|...] [--root DIR]

LightGCN is trained once. Then, for every node, the weight of one incoming edge is set
to zero, or the weights of all but a few, and the same embeddings are propagated again.
"""

import argparse

import torch
from torch import Tensor
from torch_geometric.utils import group_argsort

from torch_geometric_cagcn import CAGCN, AddCIRWeights, CAGCNConv, cagcn_norm
from torch_geometric_cagcn.data import (
    BENCHMARKS,
    BenchmarkDataset,
    RandomUserSplit,
    read_interactions,
    synthetic_graph,
)
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.training import Trainer, TrainSettings

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument(
    "name", nargs="?", help="a file, or a data set; else synthetic data"
)
parser.add_argument("--root", default="data", help="where data sets are kept")
parser.add_argument("--epochs", type=int, default=60)
args = parser.parse_args()

if args.name in BENCHMARKS:
    data = BenchmarkDataset(args.root, args.name)[0]  # The test edges are its labels.
else:
    whole = (
        read_interactions(args.name).to_data()
        if args.name
        else synthetic_graph(300, 400, 6000)
    )
    _, _, data = RandomUserSplit(0, 0.2)(whole)
size = data["user"].num_nodes, data["item"].num_nodes
model = CAGCN(*size, gamma=0)
settings = TrainSettings(batch_size=131_072, lr=0.03, epochs=args.epochs, num_val=0)
Trainer(model, settings, progress=True).fit(data)

graph = AddCIRWeights()(data).to_homogeneous(edge_attrs=["edge_weight"])
edge_index, weight = cagcn_norm(graph.edge_index, graph.edge_weight, sum(size), gamma=0)
conv, final = CAGCNConv(normalize=False), CAGCN(*size, num_layers=0)


@torch.no_grad()
def recall(is_kept: Tensor) -> str:
    layers = [model.embedding.weight]
    for _ in range(model.num_layers):
        layers.append(conv(layers[-1], edge_index, weight * is_kept))
    final.embedding.weight.copy_(torch.stack(layers).mean(0))
    return f"{ranking_metrics(final.recommend(data)[0], data).mean()['recall@20']:.4f}"


def ranks(key: Tensor) -> Tensor:
    """Each edge's place among those into its target, from 0 for the highest key."""
    return group_argsort(key.double(), edge_index[1], descending=True, stable=True)


torch.manual_seed(0)
by_cir, by_chance = ranks(graph.edge_weight), ranks(torch.rand(len(weight)))
lowest = ranks(-graph.edge_weight)
print(f"{args.name or 'Synthetic data'}, all edges: Recall@20 {recall(by_cir >= 0)}")
for place in (0, 1, 4):
    print(
        f"Without each node's edge of rank {place + 1}:",
        f"by CIR {recall(by_cir != place)},",
        f"at random {recall(by_chance != place)}",
    )
for count in (2, 5):
    print(
        f"With only {count} edges a node: highest CIR {recall(by_cir < count)},",
        f"at random {recall(by_chance < count)}, lowest CIR {recall(lowest < count)}",
    )
