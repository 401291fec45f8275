"""CIR at ``L=1``, and the summaries of pairs' terms."""

from functools import partial

import torch
import triton
from torch import Tensor

from torch_geometric_cagcn.cluster import Cluster
from torch_geometric_cagcn.kernels.cpu.cir_terms import DAMPING
from torch_geometric_cagcn.kernels.triton import cir
from torch_geometric_cagcn.kernels.triton import terms as kernels
from torch_geometric_cagcn.ops.backend import Report
from torch_geometric_cagcn.ops.cir.features import Pairs, Terms
from torch_geometric_cagcn.ops.cir.graph import DegreeSortedCsr, PathWeights
from torch_geometric_cagcn.ops.csr import pointers
from torch_geometric_cagcn.ops.indexing import add_at
from torch_geometric_cagcn.ops.triton.launching import launch, num_programs

TILE = {"ROWS": 8, "LANES": 64, "num_warps": 4}
PAIRS_PER_GROUP = 256  # A source with more is counted again, by another program.


def two_step_sums(
    like: Tensor,
    side: DegreeSortedCsr,
    weights: PathWeights,
    report: Report,
    cluster: Cluster,
) -> Tensor:
    graph, is_weighted = side.forward, bool(weights.col.ne(1).any())
    # By descending degree, hubs come first, and round-robin balances the work.
    degree, sources = map(
        cluster.share, graph.degree.sort(descending=True, stable=True)
    )
    count = num_programs(
        like, len(graph.col), graph.num_rows * (12 if is_weighted else 4)
    )
    # A piece is twice a program's share, so hubs have at most `count` pieces in all.
    length = TILE["ROWS"] * (2 * int(degree.sum()) // (TILE["ROWS"] * count) + 1)
    piece_ptr = pointers((degree + length - 1) // length)
    owners = torch.repeat_interleave(piece_ptr.diff())
    place = torch.arange(len(owners), device=like.device)
    starts = graph.ptr[sources[owners]] + (place - piece_ptr[owners]) * length
    stops = torch.minimum(starts + length, graph.ptr[sources[owners] + 1])
    lists = starts, stops, *side.arrays[1:]

    num_hubs = int((degree > length).sum())
    hubs = owners[: int(piece_ptr[num_hubs])]
    counts = graph.col.new_zeros(count + num_hubs, graph.num_rows)
    sums = weights.col.new_zeros(counts.shape if is_weighted else 1)
    count_pieces = partial(launch, cir.count_pieces, hubs.shape, *lists, weights.col)
    count_pieces(hubs, counts[count:], graph.num_rows, IS_WEIGHTED=False, **TILE)
    if is_weighted and num_hubs:  # Floats need a fixed order: a row for each piece.
        parts, tile = sums[: len(hubs)], TILE | {"ROWS": 1}
        count_pieces(place, parts, graph.num_rows, IS_WEIGHTED=True, **tile)
        add_at(sums[count:], hubs, parts)
        parts.zero_()

    out = weights.col.new_zeros(len(graph.col))
    launch(
        cir.two_step_sums,
        (count,),
        *(sources, owners, *lists, graph.degree.int(), weights.col),
        *(weights.degree_class, weights.table, counts, sums, out),
        *(len(owners), num_hubs, graph.num_rows, len(weights.table)),
        IS_JACCARD=not len(weights.table),
        IS_WEIGHTED=is_weighted,
        **TILE,
    )
    report(1.0)
    return cluster.sum(out)


def summarise_terms(
    out: Tensor, terms: Terms, pairs: Pairs, column: int, report: Report
) -> None:
    sources, order = pairs[0].sort(stable=True)
    place = torch.arange(len(sources), device=out.device)
    is_first = (place - torch.searchsorted(sources, sources)) % PAIRS_PER_GROUP == 0
    group_ptr = torch.cat([place[is_first], place.new_full((1,), len(place))])
    has_loop = terms.sources.col.new_zeros(terms.sources.num_rows)
    if terms.homogeneous:
        has_loop[terms.sources.row[terms.sources.row == terms.sources.col]] = 1
    num_groups, num_nodes = len(group_ptr) - 1, terms.back.num_cols
    num_weights = 0 if terms.weights is None else terms.weights.size(1)
    count = num_programs(out, num_groups, 4 * num_nodes)
    launch(
        kernels.summarise_terms,
        (count,),
        *(group_ptr, sources, pairs[1][order], pairs[2][order]),
        *(terms.sources.ptr, terms.sources.col, terms.back.ptr, terms.back.col),
        *(
            terms.lists.ptr,
            terms.lists.col,
            terms.nodes.degree.int(),
            terms.itself,
            has_loop,
        ),
        out if terms.weights is None else terms.weights,
        *(has_loop.new_zeros(count, num_nodes), out),
        *(num_groups, num_nodes, out.size(1), column),
        METRIC=terms.metric,
        DAMPING=DAMPING,
        WITHOUT_EDGE=int(terms.without_edge),
        HOMOGENEOUS=terms.homogeneous,
        NUM_WEIGHTS=num_weights,
        WEIGHT_LANES=triton.next_power_of_2(max(num_weights, 1)),
        **TILE,
    )
    report(1.0)
