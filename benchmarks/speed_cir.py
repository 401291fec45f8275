"""CIR against SciPy and GraphBLAS, and on the graphs that are hard for it."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import HeteroData

from benchmarks.harness import Timing, measure, report, row
from torch_geometric_cagcn import AddCIRFeatures, AddCIRWeights
from torch_geometric_cagcn.data import interaction_graph, synthetic_graph
from torch_geometric_cagcn.nn import PathScore
from torch_geometric_cagcn.ops import use_backend
from torch_geometric_cagcn.ops.cir.features import candidate_features
from torch_geometric_cagcn.ops.csr import Csr

EXPONENTS = {"sc": 0.5, "lhn": 1.0, "cn": 0.0}
METRICS = ("jc", *EXPONENTS)


def ours(data: HeteroData, metric: Any, length: int = 1, **options: Any) -> np.ndarray:
    out = AddCIRWeights(length, metric, **options)(data)
    return torch.cat([store.edge_weight for store in out.edge_stores]).cpu().numpy()


def scipy_jaccard(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    edges = sp.csr_array((np.ones(len(source), np.float32), (source, target)))
    degree, similar = edges.sum(1), edges @ edges.T
    own = np.repeat(degree, np.diff(similar.indptr))
    similar.data /= own + degree[similar.indices] - similar.data
    return (similar @ edges).multiply(edges)[source, target] / edges.sum(0)[target]


def graphblas(source: np.ndarray, target: np.ndarray, metric: str) -> np.ndarray:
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
        right = edges
    else:  # The normaliser factors, so it can be moved onto the smaller operands.
        weight = degree.apply("pow", right=np.float32(-EXPONENTS[metric])).new().diag()
        right = weight.mxm(edges).new()
    sums = similar.mxm(right, "plus_times").new(mask=edges.S)
    if metric != "jc":
        sums << weight.mxm(sums)
    return gb.io.to_scipy_sparse(sums)[source, target] / np.bincount(target)[target]


def against_peers(data: HeteroData) -> None:
    for metric in METRICS:
        work, own = f"CIR {metric}, L=1", measure(lambda m=metric: ours(data, m))
        report(work, "ours", own)
        peer = partial(graphblas, metric=metric)
        beside(work, "GraphBLAS, masked", peer, data, own)


def beside(work: str, name: str, peer: Callable, data: HeteroData, own: Timing) -> None:
    ends = [store.edge_index.numpy() for store in data.edge_stores]
    timing = measure(lambda: np.concatenate([peer(*e) for e in ends]), once=True)
    np.testing.assert_allclose(timing.result, own.result, rtol=1e-4)
    report(work, name, timing, own)


def portable(data: HeteroData, device: str) -> None:
    """Jaccard CIR in plain torch beside the kernels and, on the CPU, SciPy."""
    work, compiled = "CIR jc, L=1", measure(lambda: ours(data, "jc"))
    report(work, "ours", compiled)
    with use_backend("portable"):
        moved = data.clone().to(device)
        own = measure(lambda: ours(moved, "jc"), once=device == "cpu")
    np.testing.assert_allclose(own.result, compiled.result, rtol=1e-5)
    report(work, f"ours, portable on {device}", own, compiled)
    if device == "cpu":
        beside(work, "SciPy", scipy_jaccard, data, compiled)


def formula(data: HeteroData, loseit: HeteroData) -> None:
    """The other normalisers beside Jaccard, and paths beside walks."""
    jaccard = measure(lambda: ours(data, "jc"))
    report("CIR jc, L=1", "ours", jaccard)
    for name, work in {
        "ra": lambda: ours(data, "ra"),
        "aa": lambda: ours(data, "aa"),
        "with a function of the ends": lambda: ours(data, torch.maximum),
        "jc with a function of inner nodes": lambda: ours(data, "jc", inner=torch.sqrt),
    }.items():
        report(f"CIR {name}, L=1", "ours", measure(work), jaccard)
    ours(synthetic_graph(50, 50, 200), "jc", 2)  # Compiles.
    walks = measure(lambda: ours(loseit, "jc", 2), once=True)
    report("CIR jc, L=2, Loseit", "ours", walks)
    for name, value in (("walks", False), ("beta", "auto")):
        timing = measure(partial(ours, loseit, "jc", 2, **{name: value}), once=True)
        report(f"CIR jc, L=2, Loseit, {name}={value}", "ours", timing, walks)


def alone(name: str, data: HeteroData, length: int) -> None:
    ours(synthetic_graph(50, 50, 200), "jc", length)  # Compiles.
    for metric in METRICS:
        timing = measure(lambda m=metric: ours(data, m, length), 1, once=length > 1)
        report(f"CIR {metric}, L={length}, {name}", "ours", timing)


def features(name: str, data: HeteroData) -> None:
    """The features of each user's best 100 items by paths, beside the Jaccard CIR."""
    candidates = PathScore().recommend(AddCIRWeights()(data), k=100)[0]
    users, size = (
        torch.arange(len(candidates)),
        (len(candidates), data["item"].num_nodes),
    )
    graph = Csr.from_edges(data["to"].edge_index, size)[0]
    labelled = data.clone()
    pairs = torch.stack([users.repeat_interleave(100), candidates.flatten()])
    labelled["to"].edge_label_index = pairs[:, pairs[1] >= 0]

    def serve(rows: torch.Tensor) -> None:
        candidate_features(
            graph, graph.select(rows)[0], candidates[rows], own_rows=rows
        )

    jaccard, askers = measure(lambda: ours(data, "jc")), itertools.cycle(users.split(1))
    report(f"CIR jc, L=1, {name}", "ours", jaccard)
    work = f"CIR features, {candidates.numel():,} pairs"
    report(work, "transform", measure(lambda: AddCIRFeatures()(labelled)), jaccard)
    report(work, "all users at once", measure(lambda: serve(users)), jaccard)
    report("CIR features, 100 pairs", "one user", measure(lambda: serve(next(askers))))


def hubs() -> HeteroData:
    """Synthetic: a million edges, with 100,000 at one user and at one item."""
    size = 100_001
    rest = synthetic_graph(size - 1, size - 1, 800_000)["to"].edge_index + 1
    star = torch.stack([torch.zeros(size - 1, dtype=torch.long), torch.arange(1, size)])
    return interaction_graph(torch.cat([star, star.flip(0), rest], dim=1), size, size)


def limit(data: HeteroData) -> None:
    """The plain count walks every two-step path twice; how fast is that, per path?"""
    paths = sum(
        float(s.edge_index[1].bincount().square().sum()) for s in data.edge_stores
    )
    seconds = measure(lambda: ours(data, "jc"), 1).median
    cost = seconds * torch.get_num_threads() / paths * 1e9
    row("CIR jc, L=1", f"{paths:.2e} paths, {cost:.1f} ns a path and thread", *[""] * 4)
