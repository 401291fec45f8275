"""A 2-layer GCN with and without CIR weights, on Cora, CiteSeer or your own graph.

python examples/node_classification.py [Cora|CiteSeer|FILE.npz] [--root DIR]

A file holds the NumPy arrays `x`, `y` and `edge_index`, and gets CiteSeer's settings.
Without a name it makes a short run on Zachary's karate club, which ships with PyG.
"""

import argparse

import numpy as np
import torch
import torch_geometric.transforms as T
from torch import Tensor
from torch.nn.functional import cross_entropy, dropout, embedding_bag
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub, Planetoid

from torch_geometric_cagcn import AddCIRWeights, CAGCNConv

# The paper's gamma, dropout and weight decay.
SETTINGS = {"Cora": (0.8, 0.9, 8e-4), "CiteSeer": (0.55, 0.5, 0.01)}


class GCN(torch.nn.Module):
    def __init__(self, data: Data, gamma: float, rate: float) -> None:
        super().__init__()
        self.first = torch.nn.Linear(data.num_features, 64)
        self.second = torch.nn.Linear(64, int(data.y.max()) + 1)
        for layer in (self.first, self.second):  # As in GCNConv.
            torch.nn.init.xavier_uniform_(layer.weight)
            torch.nn.init.zeros_(layer.bias)
        self.conv, self.rate = CAGCNConv(gamma, cached=True), rate
        self.graph = data.edge_index, data.edge_weight
        self.words = data.x.to_sparse_csr()  # 99% of the features are zero.

    def forward(self) -> Tensor:
        words = self.words
        x = embedding_bag(
            words.col_indices(),
            self.first.weight.T.contiguous(),
            words.crow_indices()[:-1],
            mode="sum",
            per_sample_weights=dropout(words.values(), self.rate, self.training),
        )
        x = (self.conv(x, *self.graph) + self.first.bias).relu()
        x = dropout(x, self.rate, self.training) @ self.second.weight.T
        return self.conv(x, *self.graph) + self.second.bias


def accuracy(model: GCN, data: Data, decay: float, epochs: int) -> float:
    """On the test nodes, at the epoch of the lowest validation loss."""
    groups = [
        {"params": model.first.parameters(), "weight_decay": decay},
        {"params": model.second.parameters()},
    ]
    optimizer, results = torch.optim.Adam(groups, lr=1e-3, fused=True), []
    for _ in range(epochs):
        optimizer.zero_grad()
        out = model.train()()
        cross_entropy(out[data.train_mask], data.y[data.train_mask]).backward()
        optimizer.step()
        with torch.no_grad():
            out = model.eval()()
        loss = cross_entropy(out[data.val_mask], data.y[data.val_mask])
        is_right = (out.argmax(1) == data.y)[data.test_mask]
        results.append((float(loss), 100 * float(is_right.float().mean())))
    return min(results, key=lambda result: result[0])[1]


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("name", nargs="?")
parser.add_argument("--root", default="data", help="where data sets are kept")
parser.add_argument("--runs", type=int, help="by default 10, or 3 on the club")
parser.add_argument("--epochs", type=int, help="by default 1,000, or 200 on the club")
args = parser.parse_args()

if args.name in SETTINGS:
    data = Planetoid(args.root, args.name)[0]
elif args.name:
    x, y, edges = (
        torch.tensor(np.load(args.name)[k]) for k in ("x", "y", "edge_index")
    )
    data = T.ToUndirected()(Data(x.float(), edges.long(), y=y.long()))
    torch.manual_seed(0)
    data = T.RandomNodeSplit(num_val=0.2, num_test=0.2)(data)
else:
    data = KarateClub()[0]
    is_odd = torch.arange(data.num_nodes) % 2 == 1
    data.val_mask = ~data.train_mask & is_odd
    data.test_mask = ~data.train_mask & ~is_odd
gamma, rate, decay = SETTINGS.get(args.name, SETTINGS["CiteSeer"])
epochs = args.epochs or (1000 if args.name else 200)
runs = args.runs or (10 if args.name else 3)

MODELS = ("GCN", "uniform", 0), ("Uniform", "uniform", gamma), ("With CIR", "sc", gamma)
for label, metric, weight in MODELS:
    steps = [
        T.NormalizeFeatures(),
        T.AddRemainingSelfLoops(),
        AddCIRWeights(metric=metric),
    ]
    graph, scores = T.Compose(steps)(data), []
    for seed in range(runs):
        torch.manual_seed(seed)
        scores.append(accuracy(GCN(graph, weight, rate), graph, decay, epochs))
    spread, mean = torch.std_mean(torch.tensor(scores))
    print(f"{label}: accuracy {mean:.1f}, standard deviation {spread:.1f}", flush=True)
