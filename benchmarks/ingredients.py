"""What each part of a trained blend adds on the test set, and how fast it serves.

python -m benchmarks.ingredients NAME DIR [--root DIR]

DIR is the output of `cagcn train NAME`. Nothing is trained or chosen here.
"""

import argparse
from dataclasses import replace

import torch

from benchmarks.harness import duration, header, measure, row
from torch_geometric_cagcn import AddCIRWeights, Recommender
from torch_geometric_cagcn.data import align, load_benchmark
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.nn import PathScore
from torch_geometric_cagcn.recommender import model_file
from torch_geometric_cagcn.recommender.splitting import labelled

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("name")
parser.add_argument("folder")
parser.add_argument("--root", help="the folder of the benchmark data sets")
args = parser.parse_args()

train, test = load_benchmark(args.name, args.root)
data, split = train.to_data(), labelled(*align(train, test))
trained = model_file.load(model_file.locate(args.folder))[0]
ranker = trained.ranker


def paths(gamma: float, metric: str) -> torch.Tensor:
    return PathScore(gamma).recommend(AddCIRWeights(metric=metric)(data))[0]


header("Score", "Recall@20", "NDCG@20")
for label, lists in {
    "Popularity": lambda: trained.by_popularity(trained.seen).recommend()[0],
    "Paths, LightGCN weights": lambda: paths(0, "uniform"),
    "Paths, CAGCN* jc": lambda: paths(1, "jc"),
    "Paths, CAGCN* uniform": lambda: paths(1, "uniform"),
    "Paths, as tuned": lambda: replace(ranker, item_embedding=None).recommend()[0],
    "Embeddings, as tuned": lambda: replace(ranker, paths=None).recommend()[0],
}.items():
    means = ranking_metrics(
        lists(), split, src_index=torch.arange(train.num_users)
    ).mean()
    row(label, f"{means['recall@20']:.4f}", f"{means['ndcg@20']:.4f}")

model = Recommender.load(args.folder)
users = iter(model.user_ids[torch.randperm(train.num_users).repeat(9).numpy()])
print(
    "\nOne user's top 20:",
    duration(measure(lambda: model.recommend(next(users))).median),
)
