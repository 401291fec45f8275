"""Path sums on the CPU kernels.

Each function gives, for the entries ``j -> u`` of a side, the sum over the neighbours
``i`` of ``u`` of the normalised paths between ``j`` and ``i``.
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
    call,
    chunks,
    chunks_by_work,
    empty,
    launch,
)
from torch_geometric_cagcn.ops.cir.graph import DegreeSortedCsr, Walks
from torch_geometric_cagcn.ops.cir.normaliser import Normaliser, PathWeights
from torch_geometric_cagcn.ops.cir.repeats import Repeats
from torch_geometric_cagcn.ops.csr import pointers
from torch_geometric_cagcn.ops.spmm import Matrix

_ENTRIES_PER_CHUNK = 2048


def factored_sums(
    sides: tuple[DegreeSortedCsr, DegreeSortedCsr],
    mirror: Tensor,
    normaliser: Normaliser,
    report: Report,
    cluster: Cluster,
) -> list[Tensor]:
    """Both directions of two steps, for a normaliser that has an ``exponent``."""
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


def two_step_sums(
    like: Tensor,
    side: DegreeSortedCsr,
    weights: PathWeights,
    report: Report,
    cluster: Cluster,
) -> Tensor:
    """One direction of two steps, for any normaliser."""
    sources, out = _sources_by_hub(side), _one_per_entry(side)
    work = pointers(side.forward.degree[sources])
    spans = cluster.share(chunks_by_work(work, _ENTRIES_PER_CHUNK))
    request = (spans, sources, side.arrays)
    if len(weights.table) or weights.col.ne(1).any():
        factors = weights.col, weights.degree_class, weights.table
        launch(cir_pairs.pair_sums, *request, *factors, out, on_progress=report)
    else:
        launch(cir_jaccard.jaccard_sums, *request, out, on_progress=report)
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
    """One direction of four steps or more, less the ``repeats`` if given."""
    sources, out = _sources_by_hub(side), _one_per_entry(side)
    if repeats is None:
        steps = side
        counts = out[:0], out[:0], out[:0]
    else:
        steps = repeats.steps
        counts = repeats.detours, repeats.around, repeats.triangles
    launch(
        cir_walks.walk_sums,
        cluster.share(chunks(len(sources), cir_walks.LANES)),
        *(sources, side.arrays, steps.arrays, weights, counts, *walks, out),
        on_progress=report,
    )
    return cluster.sum(out)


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
    as_end = weights[0][:, [cir_cycles.END]]
    around = Matrix(back, as_end.new_ones(len(back.col))).matmul(as_end)[:, 0]
    spans = chunks_by_work(graph.ptr, 32 * _ENTRIES_PER_CHUNK)
    arguments = (graph.ptr, graph.col, *weights, around, sums)
    launch(cir_cycles.add_short_paths, spans, *arguments)


def _sources_by_hub(side: DegreeSortedCsr) -> Tensor:
    """The rows by first neighbour, then degree, then content."""
    graph = side.forward
    starts, col = graph.ptr[:-1], graph.col.numpy()
    checksum = torch.from_numpy(np.add.reduceat(col, starts.numpy(), dtype=col.dtype))
    sources = checksum.argsort(stable=True)  # Twins have equal checksums.
    keys = (graph.col[starts].long() << 32) + graph.degree
    return sources[keys[sources].argsort(stable=True)]


def _one_per_entry(side: DegreeSortedCsr) -> Tensor:
    return empty(side.forward.ptr[:0].double(), len(side.forward.col)).zero_()
