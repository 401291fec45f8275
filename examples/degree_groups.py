"""CAGCN against LightGCN in each group of training degree, beside the group's mean CIR.

CAGCN's authors report gains for light users and losses for heavy ones. Both models are
trained alike here, so they differ in their edge weights alone.

python examples/degree_groups.py [gowalla|loseit|...] [--root DIR]
"""

import argparse
import sys

from matplotlib.figure import Figure

from torch_geometric_cagcn import CAGCN, AddCIRWeights
from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.data import (
    GivenSplit,
    RandomUserSplit,
    align,
    load_benchmark,
    synthetic_graph,
)
from torch_geometric_cagcn.training import Trainer, TrainSettings

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("name", nargs="?", default="synthetic", help="a benchmark")
parser.add_argument("--root", help="the folder of the benchmarks")
parser.add_argument(
    "--starts", type=int, nargs="+", default=[10, 25, 50, 100, 200, 300]
)
parser.add_argument("--fusion", choices=["sum", "replace"], default="sum")
parser.add_argument("--gamma", type=float, default=1.0)
parser.add_argument("--layers", type=int, default=3)
parser.add_argument("--epochs", type=int, default=120)
parser.add_argument("--batch-size", type=int, default=32_768)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--l2", type=float, default=1e-4)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

if args.name == "synthetic":
    train, _, test = RandomUserSplit(0.0, 0.2)(synthetic_graph(400, 400, 8000, 8))
else:
    seen, held_out = align(*load_benchmark(args.name, args.root))
    train, _, test = GivenSplit(held_out.edge_index)(seen.to_data())

size = train["user"].num_nodes, train["item"].num_nodes
models = {
    "CAGCN": CAGCN(*size, num_layers=args.layers, gamma=args.gamma, fusion=args.fusion),
    "LightGCN": CAGCN(*size, num_layers=args.layers, gamma=0),
}
names = ("epochs", "batch_size", "lr", "l2", "seed")
settings = TrainSettings(**{name: getattr(args, name) for name in names})
for model in models.values():
    Trainer(model, settings, progress=sys.stderr.isatty()).fit(train)

result = audit_split(AddCIRWeights()(test), models, groups=args.starts)
cir = result.cir_breakdown().set_index("group")
means = result.breakdown().set_index(["metric", "model", "group"]).sort_index()["mean"]
gains = result.compare().set_index("group")
overall = result.overall().set_index(["metric", "model"])["mean"]

figure = Figure(figsize=(13, 4), layout="constrained")
figure.suptitle(f"CAGCN against LightGCN on {args.name} data")
*gain_axes, cir_axes = figure.subplots(1, 3)
for axes, metric in zip(gain_axes, ("recall", "ndcg"), strict=True):
    table = gains[gains["metric"] == metric]
    table = table[["users", "difference", "ci_low", "ci_high", "significant"]]
    for name in reversed(models):
        table.insert(1, name, means[metric, name])
        table.loc["all", name] = overall[metric, name]
    table = table.join(cir[["mean_cir", "mean_cir_without_self"]])
    print(f"{metric}@20 by training degree")
    print(table.to_string(float_format="{:.4f}".format, na_rep=""), end="\n\n")

    reach = table["ci_high"] - table["difference"]
    axes.errorbar(table.index, table["difference"], reach, fmt="o")
    axes.axhline(0, color="grey")
    axes.set(ylabel=f"Gain in {metric}@20")

cir_axes.plot(cir["mean_cir"], "o-", label="with the self term")
cir_axes.plot(cir["mean_cir_without_self"], "o-", label="without it")
cir_axes.set(ylabel="Mean CIR", ylim=0)
cir_axes.legend()
for axes in figure.axes:
    axes.set(xlabel="Training degree")
    axes.tick_params("x", labelrotation=45)
figure.savefig(f"degree_groups_{args.name}.png", dpi=150)
print(f"{result}\n\nWrote degree_groups_{args.name}.png")
