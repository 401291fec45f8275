"""The Triton kernels beside their peers on one GPU, in under eight minutes.

python -m benchmarks.gpu [PART...] [--root DIR] [--tune] [--profile]

Each result is checked against the first of its kind. The share of the bandwidth counts
the bytes that the work must move at least, against a plain copy on the same card.
With TRITON_INTERPRET=1, `--device cpu --edges 60` tries the command without a GPU.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch_geometric.nn import LGConv
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.harness import duration, header, row, training_graph
from torch_geometric_cagcn import AddCIRWeights, LightCAGCN, Recommender, cagcn_norm
from torch_geometric_cagcn.data import synthetic_graph
from torch_geometric_cagcn.ops import use_backend
from torch_geometric_cagcn.ops.cir.features import candidate_features
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.triton import cir, spmm

Work = Callable[[], Tensor]
LAYERS, WIDTH = 3, 64


def timed(work: Work, seconds: float = 2.0) -> tuple[Tensor, float]:
    """The result, and the median time after a first call."""
    result, times = work(), []
    while sum(times) < seconds and len(times) < 200:
        wait()
        start = time.perf_counter()
        work()
        wait()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def wait() -> None:
    if args.device != "cpu":
        torch.cuda.synchronize(args.device)


def on(backend: str, work: Work) -> Work:
    def run() -> Tensor:
        with use_backend(backend):
            return work()

    return run


def compare(title: str, size: float, peers: dict[str, Work], work: Work) -> None:
    """``size`` is the bytes to move."""
    expected, ours = timed(on("triton", work))
    row(title, "Triton", duration(ours), "", f"{size / ours / bandwidth:.1%}")
    for name, peer in {"portable": on("portable", work), **peers}.items():
        found, seconds = timed(peer)
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)
        share = f"{size / seconds / bandwidth:.1%}"
        row(title, name, duration(seconds), f"{seconds / ours:.1f}", share)
    if args.profile:
        with torch.profiler.profile() as profile:
            timed(on("triton", work), 0.1)
        print(profile.key_averages().table("self_device_time_total", row_limit=12))


def tune(title: str, work: Work, module: object, choices: list[dict]) -> None:
    for choice in choices if args.tune else ():
        before = {name: getattr(module, name) for name in choice}
        vars(module).update(choice)
        spmm._plans.clear()
        row(title, choice, duration(timed(on("triton", work), 0.2)[1]), "", "")
        vars(module).update(before)
    spmm._plans.clear()


TILES = [
    {"TILE": {"ROWS": rows, "LANES": lanes, "num_warps": warps}}
    for rows, lanes, warps in product((4, 16), (32, 128), (1, 4))
]


def ratios() -> None:
    def work() -> Tensor:
        return AddCIRWeights()(data)["to"].edge_weight

    degrees = [ends.bincount().double() for ends in data["to"].edge_index]
    paths = sum(float(degree.square().sum()) for degree in degrees)
    compare("CIR", 8 * paths, {}, work)  # An index and a count for each path.
    tune("CIR", work, cir, TILES)


def features() -> None:
    size = data["user"].num_nodes, data["item"].num_nodes
    graph = Csr.from_edges(data["to"].edge_index, size)[0]
    users = torch.arange(min(4096, size[0]), device=args.device)
    shape = len(users), min(200, size[1])
    candidates = graph.col[torch.randint(len(graph.col), shape)].long()
    histories = graph.select(users)[0]
    work = partial(candidate_features, graph, histories, candidates, own_rows=users)
    terms = graph.transposed[0].degree[candidates].sum() + shape[1] * len(histories.col)
    compare("Pair features", 8 * float(terms), {}, work)
    tune("Pair features", work, cir, TILES)


def layers() -> None:
    graph = data.to_homogeneous()
    edges, size = graph.edge_index, graph.num_nodes
    weight = cagcn_norm(edges, torch.ones_like(edges[0]).float(), size, gamma=0)[1]
    model = LightCAGCN(size, WIDTH, LAYERS, normalize=False).to(args.device)
    table, slope = model.embedding.weight, torch.randn(size, WIDTH, device=args.device)
    conv, matrix = LGConv(normalize=False), to_torch_csr_tensor(edges, weight, size)
    narrow = torch.sparse_csr_tensor(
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
        return torch.autograd.grad(forward(), table, slope)[0]

    def through(layer: Callable[[Tensor], Tensor]) -> Work:
        return partial(gradient, partial(summed, layer, table))

    @torch.no_grad()
    def by_cusparse() -> Tensor:
        """Its best case: the matrix is symmetric, so nothing is transposed."""
        summed(narrow.mm, table)
        return summed(narrow.mm, slope)

    peers = {
        "`LGConv`, `edge_index`": through(lambda x: LGConv()(x, edges)),
        "`LGConv`, CSR": through(lambda x: conv(x, matrix)),
        "cuSPARSE": by_cusparse,
    }
    work = partial(gradient, lambda: model.get_embedding(edges, weight))
    moved = 2 * LAYERS * (8 * edges.size(1) + 3 * 4 * size * WIDTH)
    compare("3 layers, forward and backward", moved, peers, work)
    names = "ENTRIES_PER_PIECE", "ENTRIES", "WARPS"
    choices = product((128, 512), (8, 16, 32), (1, 2, 4))
    tune("3 layers", work, spmm, [dict(zip(names, c, strict=True)) for c in choices])


def fit() -> None:
    for backend in "triton", "compiled":
        start = time.perf_counter()
        with use_backend(backend):
            model = Recommender(device=args.device).fit(data.clone().cpu())
        recall = model.metrics.get("validation", {}).get("recall@20", float("nan"))
        name = f"{backend}; validation Recall@20 {recall:.4f}"
        row("The default fit", name, duration(time.perf_counter() - start), "", "")


PARTS = {part.__name__: part for part in (ratios, features, layers, fit)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--root", help="the folder of the benchmark data sets")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--edges", type=int, help="a synthetic graph, and not Gowalla")
    parser.add_argument("--tune", action="store_true", help="try other tiles too")
    parser.add_argument("--profile", action="store_true")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse ")
    if args.edges:
        nodes = max(args.edges // 25, 10)
        data = synthetic_graph(nodes, nodes, args.edges, num_communities=2)
    else:
        data = training_graph("gowalla", args.root)
    data = data.to(args.device)
    block = torch.empty(2**28, dtype=torch.uint8, device=args.device)
    bandwidth = 2 * len(block) / timed(block.clone, 0.5)[1]
    print(f"torch {torch.__version__}; a copy moves {bandwidth / 1e9:,.0f} GB/s")
    header("Work", "By", "Median", "Times Triton's", "Of the bandwidth")
    for name in args.parts:
        PARTS[name]()
