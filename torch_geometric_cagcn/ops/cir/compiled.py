"""Path sums on the CPU kernels.

Each function gives, for the entries ``j -> u`` of a side, the sum over the neighbours
``i`` of ``u`` of the normalised paths between ``j`` and ``i``.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_cagcn.cluster import Cluster
from torch_geometric_cagcn.kernels import cir_cycles, cir_jaccard, cir_walks, sorting
from torch_geometric_cagcn.ops.backend import call, chunks, chunks_by_work, launch
from torch_geometric_cagcn.ops.cir.graph import Side
from torch_geometric_cagcn.ops.csr import pointers
from torch_geometric_cagcn.ops.spmm import Matrix

Report = Callable[[float], None]

SOURCES_PER_BLOCK = cir_walks.LANES
_ENTRIES_PER_CHUNK = 2048


def factored_sums(
    side: Side,
    other: Side,
    mirror: Tensor,
    exponent: float,
    report: Report,
    cluster: Cluster,
) -> tuple[Tensor, Tensor]:
    """Both directions at ``L = 1``, for a normaliser ``(d_i * d_j) ** exponent``."""
    sums, inward = _cycle_sums(
        side, other, exponent, lambda done: report(done / 2), cluster
    )
    other_sums, other_inward = _cycle_sums(
        other, side, exponent, lambda done: report((1 + done) / 2), cluster
    )
    sums.index_add_(0, mirror, other_inward)
    other_sums += inward[mirror]
    return _add_short_paths(side, sums, exponent), _add_short_paths(
        other, other_sums, exponent
    )


def jaccard_sums(side: Side, report: Report, cluster: Cluster) -> Tensor:
    """One direction at ``L = 1``, for the Jaccard normaliser."""
    graph, out = side.forward, _one_per_entry(side)
    sources, degree = _sources_by_hub(side), graph.degree
    spans = cluster.share(chunks_by_work(pointers(degree[sources]), _ENTRIES_PER_CHUNK))
    arguments = (sources, *_arrays(side), degree.int(), out)
    launch(cir_jaccard.jaccard_sums, spans, *arguments, on_progress=report)
    return cluster.sum(out)


def walk_sums(
    side: Side,
    length: int,
    decay: float,
    exponent: float | None,
    report: Report,
    cluster: Cluster,
) -> Tensor:
    """One direction at ``L >= 2``. No ``exponent`` means Jaccard."""
    sources, out = _sources_by_hub(side), _one_per_entry(side)
    weight = out[:0] if exponent is None else side.weight(exponent)
    spans = cluster.share(chunks(len(sources), SOURCES_PER_BLOCK))
    arguments = (sources, *_arrays(side), length, decay, weight, out)
    launch(cir_walks.walk_sums, spans, *arguments, on_progress=report)
    return cluster.sum(out)


def _cycle_sums(
    side: Side, other: Side, exponent: float, report: Report, cluster: Cluster
) -> tuple[Tensor, Tensor]:
    back = side.backward
    num_larger = torch.searchsorted(-other.rank_key, -side.rank_key)
    larger_end = torch.empty_like(back.ptr[1:])
    limits = torch.searchsorted(-side.rank_key, -other.rank_key)
    call(sorting.first_not_below, back.ptr, back.col, limits, larger_end)
    outward, inward = _one_per_entry(side), _one_per_entry(side)
    weights = side.weight(exponent), other.weight(exponent)
    spans = cluster.share(chunks_by_work(side.forward.ptr, _ENTRIES_PER_CHUNK))
    arguments = (*_arrays(side), num_larger, larger_end, *weights, outward, inward)
    launch(cir_cycles.cycle_sums, spans, *arguments, on_progress=report)
    return cluster.sum(outward), cluster.sum(inward)


def _add_short_paths(side: Side, cycles: Tensor, exponent: float) -> Tensor:
    """Adds the paths that close no cycle: through ``u`` itself, and back to ``j``."""
    graph, back, weight = side.forward, side.backward, side.weight(exponent)
    around = Matrix(back, weight.new_ones(len(back.col))).matmul(weight[:, None])
    spans = chunks_by_work(graph.ptr, 32 * _ENTRIES_PER_CHUNK)
    launch(
        cir_cycles.add_short_paths,
        spans,
        graph.ptr,
        graph.col,
        weight,
        around[:, 0],
        cycles,
    )
    return cycles


def _sources_by_hub(side: Side) -> Tensor:
    """The rows that have entries, by first neighbour, then degree, then content."""
    graph = side.forward
    sources = graph.degree.nonzero().flatten()
    checksum = pointers(graph.col.long())[graph.ptr].diff()
    sources = sources[checksum[sources].argsort(stable=True)]
    hub = graph.col[graph.ptr[sources]].long()
    return sources[((hub << 32) + graph.degree[sources]).argsort(stable=True)]


def _arrays(side: Side) -> tuple[Tensor, ...]:
    return side.forward.ptr, side.forward.col, side.backward.ptr, side.backward.col


def _one_per_entry(side: Side) -> Tensor:
    return torch.zeros_like(side.forward.col, dtype=torch.float64)
