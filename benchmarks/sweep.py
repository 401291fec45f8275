"""The public calls on graphs of several shapes, each beside its strongest peer.

Times are CPU times. A first call includes compiling if NUMBA_CACHE_DIR names an empty
folder. Put another version of the package on PYTHONPATH to compare with it.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import scipy.sparse as sp
import torch
import torch_geometric.transforms as T
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch_geometric.data import Data
from torch_geometric.metrics import LinkPredRecall
from torch_geometric.nn import LGConv
from torch_geometric.utils import remove_self_loops, to_torch_csr_tensor, to_undirected

from benchmarks.datasets import root_option, train_and_test
from benchmarks.harness import (
    CPU,
    duration,
    header,
    median_time,
    memory,
    reset_peak_memory,
    row,
    timed,
)
from torch_geometric_cagcn import (
    AddCIRFeatures,
    AddCIRWeights,
    AddLinkFeatures,
    CAGCNConv,
    CIRGate,
    LinkPredictor,
)
from torch_geometric_cagcn.data import interaction_graph, sample_non_edges
from torch_geometric_cagcn.metrics import ranking_metrics

Work = Callable[[], Any]
Rows = Iterator[tuple[str, Work, dict[str, Work]]]  # A title, our call, and its peers.
GRAPHS = "small", "grid", "gowalla", "loseit", "hub", "no-hub", "cnr-2000"
LAYERS, WIDTH = 3, 64
MAX_PEER_PATHS = 1e8  # SciPy's products hold every pair that a path joins.


def graph(name: str, root: Path) -> Data:
    generator = torch.manual_seed(0)
    if name == "small":
        edges = torch.randint(30, (2, 70), generator=generator)
    elif name == "grid":
        nodes = torch.arange(400 * 400).view(400, 400)
        steps = (nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])
        edges = torch.cat([torch.stack(each).flatten(1) for each in steps], dim=1)
    elif name in ("hub", "no-hub"):
        # Synthetic users with three items. With a hub, the first is a bestseller.
        users = torch.arange(200_000).repeat(3)
        items = users // 100 * 10 + torch.randint(10, users.shape, generator=generator)
        items[:200_000] *= name == "no-hub"
        edges = torch.stack([users, 200_000 + items])
    elif name == "cnr-2000":
        edges = torch.from_numpy(np.load(root / "links" / "cnr-2000.npz")["edge_index"])
    else:
        edges = train_and_test(name, root)[0].to_data().to_homogeneous().edge_index
    edges = to_undirected(remove_self_loops(edges.long())[0])
    return Data(edge_index=edges, num_nodes=int(edges.max()) + 1)


def scipy_cir(data: Data, length: int) -> np.ndarray:
    """Jaccard CIR, with the two lengths balanced."""
    source, target = data.edge_index.numpy()
    a = sp.csr_array((np.ones(len(source)), (source, target)))
    degree, common = a.sum(1), a @ a
    inverse = common.tocoo(copy=True)
    inverse.data = 1 / (degree[inverse.row] + degree[inverse.col] - inverse.data)
    inverse = inverse.tocsr()

    def ratios(walks: sp.csr_array) -> np.ndarray:
        return (walks * inverse @ a)[source, target] / degree[target]

    if length == 1:
        return ratios(common)
    short, long = ratios(common), ratios(common @ common)
    decay = np.quantile(short / long, 0.5, method="lower")
    return decay * short + decay**2 * long


def cir(data: Data) -> Rows:
    num_paths = data.edge_index[0].bincount().square().sum()
    for length in 1, 2:
        peers: dict[str, Work] = {"GCNNorm": partial(T.GCNNorm(), data)}
        if num_paths <= MAX_PEER_PATHS:
            peers["SciPy"] = partial(scipy_cir, data, length)
            ours = AddCIRWeights(length, beta="auto")(data).edge_weight
            np.testing.assert_allclose(ours, peers["SciPy"](), rtol=1e-5)
        yield (
            f"CIR, L={length}",
            partial(AddCIRWeights(length, beta="auto"), data),
            peers,
        )
    yield "CIR, sc", partial(AddCIRWeights(metric="sc"), data), {}


class BagProduct(torch.autograd.Function):
    """A symmetric matrix's product by `embedding_bag`, forward and backward."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, product: Callable[[Tensor], Tensor]) -> Tensor:
        ctx.product = product
        return product(x.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.product(grad.contiguous()), None


def layers(data: Data) -> Rows:
    edges, weight = data.edge_index, AddCIRWeights(metric="sc")(data).edge_weight
    x = torch.randn(data.num_nodes, WIDTH, requires_grad=True)
    grad, final = torch.randn_like(x), T.GCNNorm(False)(data).edge_weight
    csr = to_torch_csr_tensor(edges, final, data.num_nodes)
    bag = partial(
        embedding_bag,
        csr.col_indices().int(),
        offsets=csr.crow_indices()[:-1].int(),
        mode="sum",
        per_sample_weights=final,
    )

    def run(build: Callable[[], Callable], *arguments: Any) -> Work:
        convs = [build() for _ in range(LAYERS)]

        def work() -> Tensor:
            out = x
            for conv in convs:
                out = conv(out, *arguments)
            return torch.autograd.grad(out, x, grad)[0]

        return work

    peers = {
        "LGConv": run(LGConv, edges),
        "LGConv on CSR": run(partial(LGConv, normalize=False), csr),
        "embedding_bag": run(lambda: BagProduct.apply, bag),
        # Like `embedding_bag`, this does not check whether the graph has changed.
        "cached=True": run(partial(CAGCNConv, cached=True), edges, weight),
    }
    yield "Three layers", run(CAGCNConv, edges, weight), peers


def features(data: Data) -> Rows:
    yield "Negatives", partial(sample_non_edges, data, min(data.num_nodes, 10_000)), {}
    data = data.clone().update({"edge_label_index": data.edge_index[:, ::50]})
    yield "CIR features", partial(AddCIRFeatures(), data), {}
    yield "Link features", partial(AddLinkFeatures(), data), {}


def fits(data: Data) -> Rows:
    yield "The gate", lambda: CIRGate().fit(data), {}
    yield "A link fit", lambda: LinkPredictor().fit(data), {}


def metrics(data: Data) -> Rows:
    """Each edge leads from a user, which is its lower end, to an item."""
    seen = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    num_users, num_items = int(seen[0].max()) + 1, data.num_nodes
    source = seen[0, ::4]
    target = torch.randint(num_items, source.shape)
    data = interaction_graph(seen, num_users, num_items)
    data["to"].edge_label_index = torch.stack([source, target])
    lists, batches = (
        torch.randint(num_items, (num_users, 20)),
        torch.arange(num_users).split(256),
    )

    def ours() -> list:
        return [ranking_metrics(lists[b], data, src_index=b) for b in batches]

    def pyg() -> Tensor:
        metric = LinkPredRecall(20)
        for batch in batches:
            is_own = (source >= batch[0]) & (source <= batch[-1])
            metric.update(lists[batch], (source[is_own] - batch[0], target[is_own]))
        return metric.compute()

    peers = {"one call": partial(ranking_metrics, lists, data), "PyG's recall": pyg}
    yield "Metrics in batches of 256", ours, peers


PARTS = {part.__name__: part for part in (cir, layers, features, fits, metrics)}


def measure(work: Work) -> tuple[str, str, str]:
    """The first call's time, that of later calls, and the memory that they add."""
    before = reset_peak_memory()
    first = later = timed(work, CPU)[1]
    if first <= 20:
        before = reset_peak_memory()
        later = median_time(work, 1, CPU)
    return duration(first), duration(later), f"{(memory() - before) / 1e6:,.0f} MB"


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@root_option
@click.option("--graph", "names", multiple=True, type=click.Choice(GRAPHS))
def main(parts: tuple[str, ...], root: Path, names: tuple[str, ...]) -> None:
    warnings.simplefilter("ignore")
    header("Graph", "Work", "First call", "Later calls", "Added peak memory", "Peers")
    for name in names or GRAPHS:
        data = graph(name, root)
        for part in parts or PARTS:
            for title, ours, peers in PARTS[part](data):
                cells = measure(ours)
                others = (f"{peer} {measure(work)[1]}" for peer, work in peers.items())
                row(name, title, *cells, ", ".join(others))


if __name__ == "__main__":
    main()
