"""Path sums in plain torch, on any device: the formula, a block of sources at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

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
) -> Tensor:
    """As :func:`.compiled.walk_sums`, for any ``length``."""
    graph, back = side.forward, side.backward
    degree, row = as_precise(graph.degree.clamp(min=1)), graph.row
    out = degree.new_empty(len(row))
    num_sources = int(graph.degree.count_nonzero())  # Isolated nodes come last.
    width = max(BLOCK_ENTRIES // max(graph.num_rows, graph.num_cols, 1), 1)
    ptr = graph.ptr.cpu()
    for start in range(0, num_sources, width):
        stop = min(start + width, num_sources)
        entries = slice(int(ptr[start]), int(ptr[stop]))
        edges = graph.col[entries].long(), row[entries] - start
        first_step = degree.new_zeros(graph.num_cols, stop - start)
        first_step[edges] = 1

        shared = walks = bag_sum(graph, first_step)
        for _ in range(length - 1):
            walks = shared + decay * bag_sum(graph, bag_sum(back, walks))
        if exponent is None:
            normaliser = degree[:, None] + degree[start:stop] - shared
        else:
            normaliser = torch.outer(degree, degree[start:stop]).pow_(exponent)
        out[entries] = _sum_on_edges(back, walks / normaliser, *edges)
        report(stop / num_sources)
    return out


def _sum_on_edges(
    back: Csr, similarity: Tensor, target: Tensor, lane: Tensor
) -> Tensor:
    targets, position = target.unique(return_inverse=True)
    return bag_sum(back.select(targets)[0], similarity)[position, lane]
