"""The path sums of CIR, in plain torch and on the CPU's kernels.

Each operation gives, for the entries ``j -> u`` of one direction, the sum over the
neighbours ``i`` of ``u`` of the normalised paths between ``j`` and ``i``. In torch, two
steps are a sparse product; longer walks reach most nodes, and take dense blocks.
"""

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.cluster import Cluster
from torch_geometric_cagcn.kernels.cpu import (
    cir_cycles,
    cir_jaccard,
    cir_pairs,
    cir_walks,
    sorting,
)
from torch_geometric_cagcn.ops.backend import (
    Report,
    block_size,
    call,
    chunks,
    chunks_by_work,
    empty,
    launch,
)
from torch_geometric_cagcn.ops.cir import cost, spgemm
from torch_geometric_cagcn.ops.cir.graph import (
    DegreeSortedCsr,
    Normaliser,
    PathWeights,
    Repeats,
    Walks,
)
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.dispatch import Operation
from torch_geometric_cagcn.ops.indexing import add_at, sum_by
from torch_geometric_cagcn.ops.spmm import bag_sum

_BLOCK_ENTRIES = 2**22  # Of one dense block of nodes by sources.
_ENTRIES_PER_CHUNK = 2048
_MIN_PATHS_FOR_LANES = 2e9  # Fewer are not worth compiling a second kernel.
_MIN_PATHS_PER_SOURCE = 64  # To fill all lanes.
_COST_OF_LANES = 4  # Of one entry, in the steps of a single source.


@Operation
def two_step_sums(
    like: Tensor,
    side: DegreeSortedCsr,
    weights: PathWeights,
    report: Report,
    cluster: Cluster,
) -> Tensor:
    """One direction of two steps, for any normaliser."""
    if cost.dense_is_cheaper(side):
        return walk_sums.portable(like, side, weights, Walks(1), None, report, cluster)
    graph, back, degree = side.forward, side.backward, side.forward.degree
    out = weights.row.new_zeros(len(graph.col))
    sources = torch.arange(graph.num_rows, device=out.device)
    for block in cluster.share(spgemm.blocks(spgemm.cumulative_paths(graph, back))):
        edges, entries = graph.select(sources[block])
        edge, keys = spgemm.expand(edges, back, sources[block])
        keys, pair, common = keys.unique(return_inverse=True, return_counts=True)
        inner = weights.col[edges.col].index_select(0, edge)
        similarity = sum_by(pair, inner, len(keys))
        source, end = keys // graph.num_rows, keys % graph.num_rows
        similarity *= weights.of_ends(source, end, degree, common)
        sums = out.new_zeros(len(entries))
        out[entries] = add_at(sums, edge, similarity.index_select(0, pair))
        report(block.stop / graph.num_rows)
    return cluster.sum(out)


@two_step_sums.compiled
def _two_step_sums_cpu(
    like: Tensor,
    side: DegreeSortedCsr,
    weights: PathWeights,
    report: Report,
    cluster: Cluster,
) -> Tensor:
    sources, out = side.sources_by_hub, _one_per_entry(side)
    if cost.num_paths(side) >= _MIN_PATHS_FOR_LANES:
        # Sources that share several hubs, as a site's pages do, read them together.
        alone, together = call(cir_walks.two_step_work, sources, side.arrays)
        is_shared = torch.from_numpy(alone > _COST_OF_LANES * together)
        is_shared = is_shared.repeat_interleave(cir_walks.LANES)[: len(sources)]
        if is_shared.any():
            request = side, weights, Walks(1), None, lambda done: report(done / 2)
            _launch_walks(sources[is_shared], out, *request, cluster)
            sources = sources[~is_shared]
    work = pointers(side.forward.degree[sources])
    spans = cluster.share(chunks_by_work(work, _ENTRIES_PER_CHUNK))
    arguments = spans, sources, side.arrays
    if len(weights.table) or weights.col.ne(1).any():
        factors = weights.col, weights.degree_class, weights.table
        launch(cir_pairs.pair_sums, *arguments, *factors, out, on_progress=report)
    else:
        launch(cir_jaccard.jaccard_sums, *arguments, out, on_progress=report)
    return cluster.sum(out)


@Operation
def walk_sums(
    like: Tensor,
    side: DegreeSortedCsr,
    weights: PathWeights,
    walks: Walks,
    repeats: Repeats | None,
    report: Report,
    cluster: Cluster,
) -> Tensor:
    """One direction of four steps or more, less the ``repeats`` if given."""
    graph, back = side.forward, side.backward
    out = weights.row.new_zeros(len(graph.col))
    sources = torch.arange(graph.num_rows, device=out.device)
    blocks = cluster.share(dense_blocks(graph, sources))
    for number, block in enumerate(blocks, 1):
        edges, entries = graph.select(block)
        similarity = walks_from(graph, back, block, weights, walks, repeats)
        targets, place = edges.col.long().unique(return_inverse=True)
        out[entries] = bag_sum(back.select(targets)[0], similarity)[place, edges.row]
        report(number / len(blocks))
    return cluster.sum(out)


@walk_sums.compiled
def _walk_sums_cpu(
    like: Tensor,
    side: DegreeSortedCsr,
    weights: PathWeights,
    walks: Walks,
    repeats: Repeats | None,
    report: Report,
    cluster: Cluster,
) -> Tensor:
    sources, out = side.sources_by_hub, _one_per_entry(side)
    _launch_walks(sources, out, side, weights, walks, repeats, report, cluster)
    return cluster.sum(out)


def _launch_walks(
    sources: Tensor,
    out: Tensor,
    side: DegreeSortedCsr,
    weights: PathWeights,
    walks: Walks,
    repeats: Repeats | None,
    report: Report,
    cluster: Cluster,
) -> None:
    if repeats is None:
        steps = side
        counts = out[:0], out[:0], out[:0]
    else:
        steps = repeats.steps
        counts = repeats.detours, repeats.around, repeats.triangles
    # Sources with few paths share few nodes, so most of their lanes would hold zeros.
    is_thin = cost.num_paths(side) < _MIN_PATHS_PER_SOURCE * side.forward.num_rows
    lanes = (0,) * (cir_walks.LANES // 4 if is_thin else cir_walks.LANES)
    launch(
        cir_walks.walk_sums,
        cluster.share(chunks(len(sources), cir_walks.LANES)),
        *(sources, side.arrays, steps.arrays, weights, counts, *walks, lanes, out),
        on_progress=report,
    )


def factored_sums(
    sides: tuple[DegreeSortedCsr, DegreeSortedCsr],
    mirror: Tensor,
    normaliser: Normaliser,
    report: Report,
    cluster: Cluster,
) -> list[Tensor]:
    """Both directions of two steps, for a normaliser with an ``exponent``."""
    weights = [_node_weights(side, normaliser) for side in sides]
    sums, inward = _cycle_sums(sides, weights, lambda done: report(done / 2), cluster)
    other_sums, other_inward = _cycle_sums(
        sides[::-1], weights[::-1], lambda done: report((1 + done) / 2), cluster
    )
    sums.index_add_(0, mirror, other_inward)
    other_sums += inward.index_select(0, mirror)
    _add_short_paths(sides[0], weights, sums)
    _add_short_paths(sides[1], weights[::-1], other_sums)
    return [sums, other_sums]


def dense_blocks(graph: Csr, sources: Tensor) -> tuple[Tensor, ...]:
    entries = block_size(sources.device, _BLOCK_ENTRIES, 64)
    width = max(entries // max(graph.num_rows, graph.num_cols, 1), 1)
    return sources.split(width) if len(sources) else ()


def walks_from(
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


def _node_weights(side: DegreeSortedCsr, normaliser: Normaliser) -> Tensor:
    """Each row's weight as an end, and as an inner node."""
    degree = side.forward.degree
    as_end = degree.double().pow_(-(normaliser.exponent or 0))
    return torch.stack([as_end, normaliser.inner_weight(degree)], dim=1)


def _cycle_sums(
    sides: tuple[DegreeSortedCsr, DegreeSortedCsr],
    weights: list[Tensor],
    report: Report,
    cluster: Cluster,
) -> tuple[Tensor, Tensor]:
    side, other = sides
    back = side.backward
    num_larger = torch.searchsorted(-other.rank_key, -side.rank_key)
    larger_end = torch.empty_like(back.ptr[1:])
    limits = torch.searchsorted(-side.rank_key, -other.rank_key)
    call(sorting.first_not_below, back.ptr, back.col, limits, larger_end)
    outward, inward = _one_per_entry(side), _one_per_entry(side)
    spans = cluster.share(chunks_by_work(side.forward.ptr, _ENTRIES_PER_CHUNK))
    arguments = (side.arrays, num_larger, larger_end, *weights, outward, inward)
    launch(cir_cycles.cycle_sums, spans, *arguments, on_progress=report)
    return cluster.sum(outward), cluster.sum(inward)


def _add_short_paths(
    side: DegreeSortedCsr, weights: list[Tensor], sums: Tensor
) -> None:
    """Adds the paths that close no cycle: through ``u`` itself, and back to ``j``."""
    graph, back = side.forward, side.backward
    as_end = weights[0][:, cir_cycles.END].contiguous().index_select(0, back.col)
    around = np.add.reduceat(as_end.numpy(), back.ptr[:-1].numpy())  # No row is empty.
    spans = chunks_by_work(graph.ptr, 32 * _ENTRIES_PER_CHUNK)
    arguments = (graph.ptr, graph.col, *weights, around, sums)
    launch(cir_cycles.add_short_paths, spans, *arguments)


def _one_per_entry(side: DegreeSortedCsr) -> Tensor:
    return empty(side.forward.ptr[:0].double(), len(side.forward.col)).zero_()
