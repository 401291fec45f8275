"""Training CAGCN* with BPR on a file, one of the paper's data sets, or synthetic data.

python examples/train_benchmark.py [FILE|gowalla|loseit|...] [--root DIR]
"""

import argparse

from torch_geometric_cagcn import CAGCN, AddCIRWeights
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
args = parser.parse_args()

if args.name in BENCHMARKS:
    data = BenchmarkDataset(args.root, args.name)[0]  # With its test edges.
else:
    whole = (
        read_interactions(args.name).to_data()
        if args.name
        else synthetic_graph(300, 400, 6000)
    )
    _, _, data = RandomUserSplit(0, 0.2)(whole)

transform = AddCIRWeights(L=1, metric="jc")
model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, gamma=1.2)
settings = TrainSettings(batch_size=65_536, lr=0.01, l2=1e-3, epochs=150, patience=30)
# The test edges have no `edge_label`, so they are not learned.
Trainer(model, settings, transform, progress=True).fit(data)

lists, _ = model.recommend(transform(data), k=20)
print(args.name or "Synthetic data", ranking_metrics(lists, data, k=20).mean())
