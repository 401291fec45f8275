"""Link prediction on the published protocols, beside a control and a GCN.

python -m benchmarks.links --root DIR [NAME...] [--seeds 10] [--part valid] [--quick]

Scores are in percent, with 95% intervals over the seeds. A seed decides the fit and,
unless one is published, the split. Times are CPU times; the GCN runs for one seed.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import torch
from scipy.stats import t as student
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GCN
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.harness import header, row
from benchmarks.link_datasets import CITATIONS, FIXED, SMALL, Task, load_task
from torch_geometric_cagcn import LinkPredictor
from torch_geometric_cagcn.apps.links.features import GROUPS
from torch_geometric_cagcn.metrics import link_metrics

Score = Callable[[Tensor], Tensor]


def gcn(data: Data, epochs: int = 200) -> Score:
    """PyG's usual recipe: two layers, inner products, and new negatives each epoch."""
    torch.manual_seed(0)
    size, x = data.num_nodes, data.x
    x = torch.nn.Parameter(torch.randn(size, 128)) if x is None else x
    model = GCN(x.size(1), 128, 2, 64, cached=True)
    adj_t = to_torch_csr_tensor(data.edge_index, size=size)
    optimizer = torch.optim.Adam([*model.parameters(), x], lr=0.01)
    edges = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    for _ in range(epochs):
        true = edges[:, torch.randperm(edges.size(1))[:65_536]]
        pairs = torch.cat([true, torch.randint(size, true.shape)], dim=1)
        z, labels = model(x, adj_t), torch.arange(pairs.size(1)) < true.size(1)
        logits = (z.index_select(0, pairs[0]) * z.index_select(0, pairs[1])).sum(1)
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(logits, labels.float()).backward()
        optimizer.step()
    z = model(x, adj_t).detach()
    return lambda pairs: (z[pairs[0]] * z[pairs[1]]).sum(1)


def measure(task: Task, fit: Callable[[Data], Score]) -> dict[str, float]:
    start = time.process_time()
    score = fit(task.train)
    found, of_edges = {"seconds": time.process_time() - start}, score(task.positives)
    for kind, pairs in task.negatives.items():
        of_others = score(pairs.flatten(1)).view(pairs.shape[1:])
        found[kind] = 100 * link_metrics(of_edges, of_others)[task.metric]
    return found


def with_interval(values: pd.Series, style: str = ".1f") -> str:
    if len(values) == 1:
        return format(values.mean(), style)
    reach = student.ppf(0.975, len(values) - 1) * values.sem()
    return f"{values.mean():{style}} ± {reach:.1f}"


def run(name: str, args: argparse.Namespace) -> None:
    ours, control = [], []
    for seed in range(args.seeds):
        task = load_task(name, args.root, seed, args.part)
        ours.append(measure(task, lambda d, s=seed: LinkPredictor(s).fit(d).predict))
        if not args.quick:
            left_out = ("cir", "content") if task.train.x is None else ("cir",)
            plain = LinkPredictor(seed, [g for g in GROUPS if g not in left_out])
            control.append(measure(task, lambda d, p=plain: p.fit(d).predict))
    found, peer = pd.DataFrame(ours), {} if args.quick else measure(task, gcn)
    seconds = found["seconds"].median()
    for kind in task.negatives:
        cells = [
            name + kind,
            task.metric,
            with_interval(found[kind]),
            f"{seconds:.1f} s",
        ]
        if not args.quick:
            cells.append(
                with_interval(found[kind] - pd.DataFrame(control)[kind], "+.1f")
            )
            cells += [f"{peer[kind]:.1f}", f"{seconds / peer['seconds']:.2f}"]
        row(*cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[*SMALL, *CITATIONS, *FIXED])
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--part", choices=("test", "valid"), default="test")
    parser.add_argument("--quick", action="store_true", help="no control, and no GCN")
    args = parser.parse_args()
    LinkPredictor().fit(KarateClub()[0])  # Loads the kernels.
    others = () if args.quick else ("CIR adds", "GCN", "Our time over its")
    header("Graph", "Metric", "Ours", "Fit", *others)
    for name in args.names:
        run(name, args)
