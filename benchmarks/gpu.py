"""The Triton kernels beside their peers on one GPU, on a synthetic graph by default.

Each result is checked against Triton's. The share of the bandwidth counts
the bytes that the work must move at least, against a plain copy on the same card.
With TRITON_INTERPRET=1, `--device cpu --edges 60` tries the command without a GPU.
"""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from unittest.mock import patch

import click
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn import LGConv
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.harness import WALL, duration, header, median_time, row, timed
from torch_geometric_cagcn import AddCIRWeights, LightCAGCN, Recommender, cagcn_norm
from torch_geometric_cagcn.apps.recommender.ops.request_cir import candidate_features
from torch_geometric_cagcn.data import load_benchmark, synthetic_graph
from torch_geometric_cagcn.ops import use_backend
from torch_geometric_cagcn.ops.csr import Csr

Work = Callable[[], Tensor]
LAYERS, WIDTH = 3, 64
# By name, so that the command can start without Triton, and say so.
CIR, SPMM = (f"torch_geometric_cagcn.ops.triton.{name}" for name in ("cir", "spmm"))
TILES = [
    {"TILE": {"ROWS": rows, "LANES": lanes, "num_warps": warps}}
    for rows, lanes, warps in product((4, 16), (32, 128), (1, 4))
]


@dataclass
class Bench:
    device: str
    tunes: bool
    profiles: bool

    def clock(self) -> float:
        """The time at which the device has finished its work."""
        if self.device != "cpu":
            torch.cuda.synchronize(self.device)
        return WALL()

    def measure(self, work: Work, seconds: float = 2.0) -> tuple[Tensor, float]:
        """The result of a first call, and the median time of later ones."""
        return work(), median_time(work, seconds, self.clock)

    @cached_property
    def bandwidth(self) -> float:
        """The bytes that a plain copy moves in a second."""
        block = torch.empty(2**28, dtype=torch.uint8, device=self.device)
        return 2 * len(block) / self.measure(block.clone, 0.5)[1]

    def compare(
        self, title: str, num_bytes: float, work: Work, peers: dict[str, Work]
    ) -> None:
        """Times ``work`` on Triton and on the portable path, and then the ``peers``."""
        with use_backend("triton"):
            results = {"Triton": self.measure(work)}
            if self.profiles:
                with torch.profiler.profile() as profile:
                    self.measure(work, 0.1)
                averages = profile.key_averages()
                print(averages.table("self_device_time_total", row_limit=12))
        with use_backend("portable"):
            results["portable"] = self.measure(work)
        results |= {name: self.measure(peer) for name, peer in peers.items()}
        expected, ours = results["Triton"]
        for name, (result, seconds) in results.items():
            share = f"{num_bytes / seconds / self.bandwidth:.1%}"
            row(title, name, duration(seconds), f"{seconds / ours:.1f}", share)
            torch.testing.assert_close(result, expected, rtol=1e-3, atol=1e-4)

    def tune(self, title: str, work: Work, module: str, choices: list[dict]) -> None:
        """Times ``work`` with each choice of values for constants of the ``module``."""
        for choice in choices if self.tunes else ():
            plans = patch.dict(f"{SPMM}._plans", clear=True)
            with plans, patch.multiple(module, **choice), use_backend("triton"):
                row(title, choice, duration(self.measure(work, 0.2)[1]), "", "")


def ratios(data: HeteroData, bench: Bench) -> None:
    def work() -> Tensor:
        return AddCIRWeights()(data)["to"].edge_weight

    degrees = [ends.bincount().double() for ends in data["to"].edge_index]
    paths = sum(float(degree.square().sum()) for degree in degrees)
    bench.compare("CIR", 8 * paths, work, {})  # An index and a count for each path.
    bench.tune("CIR", work, CIR, TILES)


def features(data: HeteroData, bench: Bench) -> None:
    size = data["user"].num_nodes, data["item"].num_nodes
    graph = Csr.from_edges(data["to"].edge_index, size)[0]
    users = torch.arange(min(4096, size[0]), device=bench.device)
    shape = len(users), min(200, size[1])
    candidates = graph.col[torch.randint(len(graph.col), shape)].long()
    histories = graph.select(users)[0]
    work = partial(candidate_features, graph, histories, candidates, own_rows=users)
    terms = graph.transposed[0].degree[candidates].sum() + shape[1] * len(histories.col)
    bench.compare("Pair features", 8 * float(terms), work, {})
    bench.tune("Pair features", work, CIR, TILES)


def layers(data: HeteroData, bench: Bench) -> None:
    graph = data.to_homogeneous()
    edges, size = graph.edge_index, graph.num_nodes
    weight = cagcn_norm(edges, torch.ones_like(edges[0]).float(), size, gamma=0)[1]
    model = LightCAGCN(size, WIDTH, LAYERS, normalize=False).to(bench.device)
    table, grad = model.embedding.weight, torch.randn(size, WIDTH, device=bench.device)
    conv, matrix = LGConv(normalize=False), to_torch_csr_tensor(edges, weight, size)
    int32_matrix = torch.sparse_csr_tensor(
        matrix.crow_indices().int(),
        matrix.col_indices().int(),
        matrix.values(),
        matrix.shape,
    )

    def summed(layer: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        total = x
        for _ in range(LAYERS):
            x = layer(x)
            total = total + x
        return total / (LAYERS + 1)

    def gradient(forward: Work) -> Tensor:
        return torch.autograd.grad(forward(), table, grad)[0]

    def through(layer: Callable[[Tensor], Tensor]) -> Work:
        return partial(gradient, partial(summed, layer, table))

    @torch.no_grad()
    def by_cusparse() -> Tensor:
        """Its best case: the matrix is symmetric, so nothing is transposed."""
        summed(int32_matrix.mm, table)
        return summed(int32_matrix.mm, grad)

    peers = {
        "`LGConv`, `edge_index`": through(lambda x: LGConv()(x, edges)),
        "`LGConv`, CSR": through(lambda x: conv(x, matrix)),
        "cuSPARSE": by_cusparse,
    }
    work = partial(gradient, lambda: model.get_embedding(edges, weight))
    moved = 2 * LAYERS * (8 * edges.size(1) + 3 * 4 * size * WIDTH)
    bench.compare("3 layers, forward and backward", moved, work, peers)
    names = "ENTRIES_PER_PIECE", "ENTRIES", "WARPS"
    choices = product((128, 512), (8, 16, 32), (1, 2, 4))
    bench.tune(
        "3 layers", work, SPMM, [dict(zip(names, c, strict=True)) for c in choices]
    )


def fit(data: HeteroData, bench: Bench) -> None:
    for backend in "triton", "compiled":
        model = Recommender(device=bench.device)
        with use_backend(backend):
            seconds = timed(partial(model.fit, data.clone().cpu()))[1]
        recall = model.metrics.get("validation", {}).get("recall@20", float("nan"))
        name = f"{backend}; validation Recall@20 {recall:.4f}"
        row("The default fit", name, duration(seconds), "", "")


PARTS = {part.__name__: part for part in (ratios, features, layers, fit)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--root", type=Path, help="Take Gowalla, from this folder of data sets.")
@click.option("--device", default="cuda")
@click.option("--edges", default=800_000, help="The size of the synthetic graph.")
@click.option("--tune", is_flag=True, help="Try other tiles too.")
@click.option("--profile", is_flag=True, help="List the time by kernel.")
def main(
    parts: tuple[str, ...],
    root: Path | None,
    device: str,
    edges: int,
    tune: bool,
    profile: bool,
) -> None:
    has_gpu = device.startswith("cuda") and torch.cuda.is_available()
    if not has_gpu and (device, os.environ.get("TRITON_INTERPRET")) != ("cpu", "1"):
        raise click.ClickException(
            f"torch {torch.__version__} finds no GPU as {device!r}. To try the command "
            "without one, set TRITON_INTERPRET=1 and pass --device cpu --edges 60"
        )
    if not find_spec("triton"):
        raise click.ClickException("This needs Triton; pip install triton")
    warnings.filterwarnings("ignore", "Sparse ")
    if root is None:
        nodes = max(edges // 25, 10)
        data = synthetic_graph(nodes, nodes, edges, num_communities=2)
    else:
        data = load_benchmark("gowalla", root)[0].to_data()
    data, bench = data.to(device), Bench(device, tune, profile)
    card = torch.cuda.get_device_name(device) if has_gpu else "Triton's interpreter"
    print("Gowalla" if root else "Synthetic", f"graph, {data['to'].num_edges:,} edges")
    print(f"torch {torch.__version__} on {card}")
    print(f"A copy moves {bench.bandwidth / 1e9:,.0f} GB/s")
    header("Work", "By", "Median", "Times Triton's", "Of the bandwidth")
    for name in parts or PARTS:
        PARTS[name](data, bench)


if __name__ == "__main__":
    main()
