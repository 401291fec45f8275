"""Path sums in plain torch, on any device: the formula, on blocks of sources."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_cagcn.cluster import Cluster
from torch_geometric_cagcn.ops.backend import as_precise
from torch_geometric_cagcn.ops.cir.graph import Side
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.spmm import bag_sum

BLOCK_ENTRIES = 2**22  # Of one dense block of nodes by sources.


def walk_sums(
    side: Side,
    length: int,
    decay: float,
    exponent: float | None,
    report: Callable[[float], None],
    cluster: Cluster,
) -> Tensor:
    """As :func:`.compiled.walk_sums`, for any ``length``."""
    graph, back = side.forward, side.backward
    out = as_precise(torch.zeros_like(graph.col))
    sources = graph.degree.nonzero().flatten()
    ptr = graph.ptr.cpu()
    for block in cluster.share(_blocks(graph, sources)):
        first, last = int(block[0]), int(block[-1])  # Isolated nodes come last.
        edges = graph.select(block)[0]
        similarity = _similarity(graph, back, block, length, decay, exponent)
        targets, place = edges.col.long().unique(return_inverse=True)
        sums = bag_sum(back.select(targets)[0], similarity)
        out[ptr[first] : ptr[last + 1]] = sums[place, edges.row]
        report((last + 1) / len(sources))
    return cluster.sum(out)


def sums_within(
    graph: Csr, sources: Tensor, length: int, decay: float, exponent: float | None
) -> Tensor:
    """The sums of a target that is not in ``graph``, and has the given neighbours."""
    back = graph.transposed[0]
    if length == 1:  # No other node takes part, and only the degrees of these matter.
        graph = graph.select(sources)[0]
        back, sources = graph.transposed[0], torch.arange(len(sources)).to(sources)
    return torch.cat(
        [
            _similarity(graph, back, block, length, decay, exponent)[sources].sum(0)
            for block in _blocks(graph, sources)
        ]
    )


def _blocks(graph: Csr, sources: Tensor) -> tuple[Tensor, ...]:
    width = max(BLOCK_ENTRIES // max(graph.num_rows, graph.num_cols, 1), 1)
    return sources.split(width) if len(sources) else ()


def _similarity(
    graph: Csr,
    back: Csr,
    block: Tensor,
    length: int,
    decay: float,
    exponent: float | None,
) -> Tensor:
    """The normalised walks between all sources and those of ``block``."""
    degree, edges = as_precise(graph.degree.clamp(min=1)), graph.select(block)[0]
    first_step = degree.new_zeros(graph.num_cols, len(block))
    first_step[edges.col, edges.row] = 1
    shared = walks = bag_sum(graph, first_step)
    for _ in range(length - 1):
        walks = shared + decay * bag_sum(graph, bag_sum(back, walks))
    if exponent is None:
        return walks / (degree[:, None] + degree[block] - shared)
    return walks / torch.outer(degree, degree[block]).pow_(exponent)
