"""Our operations beside their peers on Gowalla, with a check that the results agree.

It needs the extra `benchmark`. A first call includes compiling if NUMBA_CACHE_DIR names
an empty folder.
"""

import itertools
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import scipy.sparse as sp
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.testing import assert_close
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import LightGCN
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from benchmarks.datasets import root_option, train_and_test
from benchmarks.harness import (
    duration,
    header,
    median_time,
    memory,
    reset_peak_memory,
    row,
    timed,
)
from torch_geometric_cagcn import (
    CAGCN,
    AddCIRFeatures,
    AddCIRWeights,
    AddLinkFeatures,
    LightCAGCN,
)
from torch_geometric_cagcn.nn import PathScore
from torch_geometric_cagcn.training import Trainer, TrainSettings

LAYERS, WIDTH, BATCH_SIZE = 3, 64, 2048
K, BLOCK = 20, 256


class Timing(NamedTuple):
    result: Any  # Of the first call.
    median: float


def measure(
    title: str,
    name: str,
    work: Callable[[], Any],
    ours: Timing | None = None,
    once: bool = False,
) -> Timing:
    """Prints a row. A slow peer, which has nothing to compile, is run ``once``."""
    before = reset_peak_memory()
    result, first = timed(work)
    median = first
    if not once:
        before = reset_peak_memory()  # The compiler's memory belongs to the first call.
        median = median_time(work, 5 if ours is None else 8)
    peak = f"{(memory() - before) / 1e6:,.0f} MB"
    ratio = "" if ours is None else f"{median / ours.median:.1f}"
    row(title, name, duration(median), duration(first), peak, ratio)
    return Timing(result, median)


def graphblas_cir(source: np.ndarray, target: np.ndarray, metric: str) -> np.ndarray:
    import graphblas as gb

    gb.ss.config["nthreads"] = torch.get_num_threads()
    edges = gb.Matrix.from_coo(source, target, np.float32(1))
    back, degree = edges.T.new(), edges.reduce_rowwise("plus").new()
    similar = edges.mxm(back, gb.semiring.plus_pair["FP32"]).new()
    if metric == "jc":
        diagonal = degree.diag()
        union = diagonal.mxm(similar, "any_minus").new()
        union << union.mxm(diagonal, "any_plus")
        similar << similar.ewise_mult(union, "truediv")
        sums = similar.mxm(edges, "plus_times").new(mask=edges.S)
    else:  # The normaliser factors, so it can be moved onto the smaller operands.
        weight = degree.apply("pow", right=np.float32(-0.5)).new().diag()
        sums = similar.mxm(weight.mxm(edges).new(), "plus_times").new(mask=edges.S)
        sums << weight.mxm(sums)
    return gb.io.to_scipy_sparse(sums)[source, target] / np.bincount(target)[target]


def cir(data: HeteroData) -> None:
    """Jaccard and Salton cosine CIR, in both directions."""

    def by_us(metric: str) -> np.ndarray:
        stores = AddCIRWeights(metric=metric)(data).edge_stores
        return torch.cat([store.edge_weight for store in stores]).numpy()

    def by_graphblas(metric: str) -> np.ndarray:
        edges = [store.edge_index.numpy() for store in data.edge_stores]
        return np.concatenate([graphblas_cir(*each, metric) for each in edges])

    for metric in "jc", "sc":
        title = f"CIR, {metric}"
        ours = measure(title, "ours", partial(by_us, metric))
        peer = measure(title, "GraphBLAS", partial(by_graphblas, metric), ours, True)
        np.testing.assert_allclose(peer.result, ours.result, rtol=1e-4)


def features(data: HeteroData) -> None:
    """The CIR features of each user's top 100 by paths."""
    items = PathScore().recommend(AddCIRWeights()(data), k=100)[0]
    users = torch.arange(len(items)).repeat_interleave(100)
    pairs, data = torch.stack([users, items.flatten()]), data.clone()
    data["to"].edge_label_index = pairs[:, pairs[1] >= 0]
    measure(
        f"CIR features, {len(users):,} pairs", "ours", lambda: AddCIRFeatures()(data)
    )


def overlap(data: HeteroData) -> None:
    """Common neighbours, Adamic-Adar, resource allocation and Jaccard, for a million
    pairs of users of whom half share an item.
    """
    import networkit as nk

    graph, (user, item) = data.to_homogeneous(), data["to"].edge_index
    torch.manual_seed(0)
    shuffled = torch.randperm(len(user))
    user = user[shuffled[item[shuffled].argsort(stable=True)]]
    near = torch.stack([user[:-1], user[1:]])[:, :500_000]
    pairs = torch.cat([near, torch.randint(data["user"].num_nodes, near.shape)], 1)
    pairs = pairs[:, pairs[0] != pairs[1]].unique(dim=1)  # NetworKit sorts them too.
    graph = Data(edge_index=graph.edge_index, num_nodes=graph.num_nodes)
    graph.edge_label_index, listed = pairs, list(zip(*pairs.tolist(), strict=True))
    ends = graph.edge_index[:, graph.edge_index[0] < graph.edge_index[1]]
    other = nk.Graph(graph.num_nodes)
    other.addEdges(tuple(ends.numpy().astype(np.uint64)))
    nk.setNumberOfThreads(torch.get_num_threads())

    def by_networkit() -> list:
        names = "CommonNeighbors", "AdamicAdar", "ResourceAllocation", "Jaccard"
        indices = (getattr(nk.linkprediction, f"{name}Index") for name in names)
        return [index(other).runOn(listed) for index in indices]

    title, transform = f"Overlap, {len(listed):,} pairs", AddLinkFeatures(["overlap"])
    ours = measure(title, "ours", lambda: transform(graph).edge_label_attr)
    peer = measure(title, "NetworKit", by_networkit, ours, True)
    scores = torch.tensor([[score for _, score in each] for each in peer.result])
    assert_close(ours.result, scores.T, rtol=1e-4, atol=1e-6)


def loop(data: HeteroData) -> None:
    """A step of the training loop in which PyG's LightGCN is usually run."""
    graph = AddCIRWeights()(data).to_homogeneous()
    edges, size = graph.edge_index, graph.num_nodes
    num_users, num_pairs = data["user"].num_nodes, graph.num_edges // 2

    def steps(cls: type, edge_weight: Tensor | None, **options: Any) -> Callable:
        torch.manual_seed(0)
        model = cls(size, WIDTH, LAYERS, **options)
        optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

        def work() -> Tensor:
            positives = edges[:, torch.randint(num_pairs, (BATCH_SIZE,))]
            negatives = torch.randint(num_users, size, (BATCH_SIZE,))
            pairs = torch.cat([positives, torch.stack([positives[0], negatives])], 1)
            optimizer.zero_grad()
            scores = model(edges, pairs, edge_weight)
            model.recommendation_loss(*scores.chunk(2), pairs.unique()).backward()
            optimizer.step()
            return scores.detach()

        return work

    ours = measure("A plain step", "LightCAGCN", steps(LightCAGCN, graph.edge_weight))
    peer = measure("A plain step", "LightGCN", steps(LightGCN, None), ours)
    assert_close(steps(LightCAGCN, None, gamma=0)(), peer.result, rtol=1e-3, atol=1e-8)


def step(data: HeteroData) -> None:
    """A step of `Trainer`. With gamma=0, it computes the same numbers as LightGCN."""
    model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, gamma=0)
    trainer = Trainer(model, TrainSettings())
    state, objective = trainer.start(), trainer.objective(data)
    batches = objective.batches(torch.manual_seed(0))[:-1]
    initial = model.embedding.weight.detach().clone()
    size, edges = len(initial), data.to_homogeneous().edge_index

    def steps(update: Callable[[Tensor], Any], table: Tensor) -> Callable[[], Tensor]:
        stream = itertools.cycle(batches)

        def work() -> Tensor:
            update(next(stream))
            return table[:200].detach() - initial[:200]

        return work

    def lightgcn_steps(graph: Tensor, normalize: bool) -> Callable[[], Tensor]:
        peer = LightGCN(size, WIDTH, LAYERS, normalize=normalize)
        peer.embedding.weight.data.copy_(initial)
        optimizer = torch.optim.Adam(peer.parameters(), fused=True)

        def update(batch: Tensor) -> None:
            optimizer.zero_grad()
            scores = peer(graph, torch.cat([batch[:2], batch[::2]], dim=1)).chunk(2)
            loss = peer.recommendation_loss(*scores, batch.flatten(), lambda_reg=5e-5)
            loss.backward()
            optimizer.step()

        return steps(update, peer.embedding.weight)

    def update(batch: Tensor) -> None:
        trainer.step(objective, batch, state, 1e-3)

    ours = measure("A training step", "Trainer", steps(update, model.embedding.weight))
    weight = gcn_norm(edges, None, size, add_self_loops=False)[1]
    csr = torch.sparse_coo_tensor(edges, weight, (size, size)).to_sparse_csr()
    for name, graph in ("LightGCN", edges), ("LightGCN on CSR", csr):
        work = lightgcn_steps(graph, normalize=graph is edges)
        peer = measure("A training step", name, work, ours)
        assert_close(peer.result, ours.result, rtol=1e-2, atol=2e-5)


def topk(data: HeteroData) -> None:
    """The top 20 unseen items of all users, from random embeddings with no layer."""
    from implicit.cpu.topk import topk as implicit_topk

    model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, num_layers=0)
    torch.nn.init.normal_(model.embedding.weight)
    users, items = (part.detach() for part in model.get_embedding(data))
    edges = data["to"].edge_index
    seen = sp.csr_matrix((np.ones(edges.size(1), np.float32), tuple(edges.numpy())))
    scores = users.new_empty(BLOCK, len(items))

    def by_torch() -> Tensor:
        lists = []
        for start in range(0, len(users), BLOCK):
            block = users[start : start + BLOCK]
            out = torch.mm(block, items.T, out=scores[: len(block)])
            user, item = edges[:, seen.indptr[start] : seen.indptr[start + len(block)]]
            out[user - start, item] = -torch.inf
            lists.append(out.topk(K).values)
        return torch.cat(lists)

    def by_implicit() -> Tensor:
        options = {"filter_query_items": seen, "num_threads": torch.get_num_threads()}
        with threadpool_limits(1, "blas"):  # As its documentation asks.
            _, best = implicit_topk(items.numpy(), users.numpy(), K, **options)
        return torch.from_numpy(best)

    def product_alone() -> None:
        tile = users.new_empty(BLOCK * 4096)
        for block, part in itertools.product(users.split(BLOCK), items.split(4096)):
            out = tile[: len(block) * len(part)].view(len(block), -1)
            torch.mm(block, part.T, out=out)

    ours = measure("Top 20", "ours", lambda: model.recommend(data, k=K)[1])
    for name, work in ("matmul and topk", by_torch), ("implicit", by_implicit):
        peer = measure("Top 20", name, work, ours)
        assert_close(peer.result, ours.result, rtol=1e-4, atol=1e-4)
    measure("Top 20", "torch's product alone, in tiles", product_alone, ours)


PARTS = {part.__name__: part for part in (cir, features, overlap, loop, step, topk)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@root_option
@click.option("--data", default="gowalla", help="Another data set.")
def main(parts: tuple[str, ...], root: Path, data: str) -> None:
    warnings.filterwarnings("ignore", "Sparse ")
    graph = train_and_test(data, root)[0].to_data()
    print(f"{data}; {torch.get_num_threads()} threads; torch {torch.__version__}")
    header("Work", "By", "Median", "First call", "Peak memory added", "Times ours")
    for name in parts or PARTS:
        PARTS[name](graph)


if __name__ == "__main__":
    main()
