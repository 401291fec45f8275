"""A random recommender's metrics against test degree, beside their closed forms.

Random lists serve nobody, yet every metric rises with a user's activity. Recall alone
stays level, until a user has seen so many items that few candidates are left.

python examples/random_recommender_bias.py [FILE|gowalla|loseit|...] [--root DIR]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

from torch_geometric_cagcn.data import (
    BENCHMARKS,
    GivenSplit,
    RandomUserSplit,
    align,
    load_benchmark,
    read_interactions,
    synthetic_graph,
)
from torch_geometric_cagcn.metrics import ranking_metrics

K = 20

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument(
    "name", nargs="?", help="a file, or a data set; else synthetic data"
)
parser.add_argument("--root", help="where data sets are kept")
parser.add_argument("--draws", type=int, default=50, help="random lists for each user")
args = parser.parse_args()

name = Path(args.name or "synthetic").stem
if args.name in BENCHMARKS:
    train, test = align(*load_benchmark(args.name, args.root))
    data = GivenSplit(test.edge_index)(train.to_data())[2]
elif args.name:
    data = RandomUserSplit(0.0, 0.2)(read_interactions(args.name).to_data())[2]
else:
    data = RandomUserSplit(0.0, 0.2)(synthetic_graph(1000, 1000, 40_000))[2]
edges = data["user", "item"]
num_users, num_items = data["user"].num_nodes, data["item"].num_nodes
train_degree = np.bincount(edges.edge_index[0], minlength=num_users)
seen_items = np.split(edges.edge_index[1].numpy(), train_degree.cumsum()[:-1])

rng = np.random.default_rng(0)
lists = np.full((args.draws, num_users, K), -1)
for user, seen in enumerate(seen_items):
    unseen = np.delete(np.arange(num_items), seen)
    length = min(K, len(unseen))
    for draw in lists:
        draw[user, :length] = rng.choice(unseen, length, replace=False)

results = (ranking_metrics(torch.from_numpy(draw), data, K) for draw in lists)
first = ranking_metrics(torch.from_numpy(lists[0]), data, K)
test_degree = edges.edge_label_index[0].bincount()[first.users].numpy()
group = pd.Index(2 ** np.log2(test_degree).astype(int), name="test degree from")


def group_means(per_user):
    return pd.DataFrame(per_user).groupby(group).mean()


draws = pd.concat(group_means(result.per_user) for result in results).groupby(level=0)
measured, error, exact = draws.mean(), draws.sem(), group_means(first.chance)
table = pd.concat({"measured": measured, "exact": exact}, axis=1)
print(table.swaplevel(axis=1)[exact.columns].to_string(float_format="{:.5f}".format))

figure = Figure(figsize=(13, 5.5), layout="constrained")
figure.suptitle(f"A random recommender on {name} data", parse_math=False)
degree = group_means(test_degree)[0]
for axes, metric in zip(figure.subplots(2, 4).flat, exact, strict=True):
    axes.plot(degree, exact[metric], label="closed form")
    bars = measured[metric], 2 * error[metric]
    axes.errorbar(degree, *bars, fmt="o", label="measured, ± 2 standard errors")
    axes.set(xscale="log", xlabel="Test degree", ylabel=metric, ylim=0)
figure.axes[0].legend()
figure.savefig(f"random_recommender_{name}.png", dpi=150)
print(f"Wrote random_recommender_{name}.png")
