"""The path sums of :mod:`.compiled` in plain torch, on any device.

Two steps are a sparse product. Longer walks reach most nodes, and take dense blocks.
"""

import torch
from torch import Tensor

from torch_geometric_cagcn.cluster import Cluster
from torch_geometric_cagcn.ops.backend import Report
from torch_geometric_cagcn.ops.cir import cost, spgemm
from torch_geometric_cagcn.ops.cir.graph import DegreeSortedCsr, Walks
from torch_geometric_cagcn.ops.cir.normaliser import Normaliser, PathWeights
from torch_geometric_cagcn.ops.cir.repeats import Repeats
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.spmm import bag_sum

BLOCK_ENTRIES = 2**22  # Of one dense block of nodes by sources.


def two_step_sums(
    like: Tensor,
    side: DegreeSortedCsr,
    weights: PathWeights,
    report: Report,
    cluster: Cluster,
) -> Tensor:
    if cost.dense_is_cheaper(side):
        return walk_sums(like, side, weights, Walks(1), None, report, cluster)
    graph, back, degree = side.forward, side.backward, side.forward.degree
    out = weights.row.new_zeros(len(graph.col))
    sources = torch.arange(graph.num_rows, device=out.device)
    for block in cluster.share(spgemm.blocks(spgemm.cumulative_paths(graph, back))):
        edges, entries = graph.select(sources[block])
        edge, keys = spgemm.expand(edges, back, sources[block])
        keys, pair, common = keys.unique(return_inverse=True, return_counts=True)
        inner = weights.col[edges.col].index_select(0, edge)
        similarity = out.new_zeros(len(keys)).index_add_(0, pair, inner)
        source, end = keys // graph.num_rows, keys % graph.num_rows
        similarity *= weights.of_ends(source, end, degree, common)
        sums = out.new_zeros(len(entries))
        out[entries] = sums.index_add_(0, edge, similarity.index_select(0, pair))
        report(block.stop / graph.num_rows)
    return cluster.sum(out)


def walk_sums(
    like: Tensor,
    side: DegreeSortedCsr,
    weights: PathWeights,
    walks: Walks,
    repeats: Repeats | None,
    report: Report,
    cluster: Cluster,
) -> Tensor:
    graph, back = side.forward, side.backward
    out = weights.row.new_zeros(len(graph.col))
    sources = torch.arange(graph.num_rows, device=out.device)
    blocks = cluster.share(_dense_blocks(graph, sources))
    for number, block in enumerate(blocks, 1):
        edges, entries = graph.select(block)
        similarity = _similarity(graph, back, block, weights, walks, repeats)
        targets, place = edges.col.long().unique(return_inverse=True)
        out[entries] = bag_sum(back.select(targets)[0], similarity)[place, edges.row]
        report(number / len(blocks))
    return cluster.sum(out)


def sums_within(
    graph: Csr, sources: Tensor, normaliser: Normaliser, walks: Walks
) -> Tensor:
    """The sums of a target that is not in ``graph``, and has the given neighbours."""
    back = graph.transposed[0]
    col_degree = back.degree
    if walks.length == 1:  # Only these nodes and their neighbours take part.
        own = graph.select(sources)[0]
        columns, place = own.col.unique(return_inverse=True)
        graph, col_degree = Csr(own.ptr, place.int(), len(columns)), col_degree[columns]
        sources = torch.arange(len(sources), device=sources.device)
    weights = normaliser.weights(graph.degree, col_degree)
    sums = [
        _similarity(graph, back, block, weights, walks)[sources].sum(0)
        for block in _dense_blocks(graph, sources)
    ]
    return torch.cat([weights.row[:0], *sums])


def _dense_blocks(graph: Csr, sources: Tensor) -> tuple[Tensor, ...]:
    width = max(BLOCK_ENTRIES // max(graph.num_rows, graph.num_cols, 1), 1)
    return sources.split(width) if len(sources) else ()


def _similarity(
    graph: Csr,
    back: Csr,
    block: Tensor,
    weights: PathWeights,
    walks: Walks,
    repeats: Repeats | None = None,
) -> Tensor:
    """The normalised walks from the sources of ``block``, as columns, to all rows."""
    row_weight, col_weight = weights.row[:, None], weights.col[:, None]
    lane = torch.arange(len(block), device=block.device)
    edges = graph.select(block)[0]
    first_step = row_weight.new_zeros(graph.num_cols, len(block))
    first_step[edges.col, edges.row] = 1
    common = two_steps = bag_sum(graph, first_step)
    rows = torch.arange(graph.num_rows, device=block.device)[:, None]
    ends = weights.of_ends(block, rows, graph.degree.clamp(min=1), common)

    if repeats is not None:
        graph, back = repeats.steps.forward, repeats.steps.backward
        edges, entries = graph.select(block)
        first_step.zero_()[edges.col, edges.row] = 1
    if repeats is not None or weights.col.ne(1).any():
        two_steps = bag_sum(graph, first_step.mul_(col_weight))
    total = two_steps
    for _ in range(walks.length - 1):
        middle = bag_sum(back, total * (walks.decay * row_weight)).mul_(col_weight)
        total = bag_sum(graph, middle)
        if walks.with_shorter:
            total += two_steps

    if repeats is not None:
        twice = first_step * col_weight
        total -= two_steps * (repeats.detours[:, None] + repeats.detours[block])
        total -= bag_sum(graph, twice * repeats.around[:, None])
        total += bag_sum(graph, twice) * (row_weight + weights.row[block])
        if len(repeats.triangles):
            total[edges.col, edges.row] -= repeats.triangles[entries]
        total[block, lane] = 0  # A path does not end where it began.
    return total * ends
