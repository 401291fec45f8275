"""CIR at ``L=1``, and the summaries of pairs' terms."""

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
    # Sources are numbered by descending degree, so round-robin balances the ranks.
    sources = cluster.share(torch.arange(graph.num_rows, device=like.device))
    count = num_programs(
        like, len(sources), graph.num_rows * (12 if is_weighted else 4)
    )
    counts = graph.col.new_zeros(count, graph.num_rows)
    sums = weights.col.new_zeros(counts.shape if is_weighted else 1)
    out = weights.col.new_zeros(len(graph.col))
    launch(
        cir.two_step_sums,
        (count,),
        *(sources, *side.arrays, graph.degree.int(), weights.col),
        *(weights.degree_class, weights.table, counts, sums, out),
        *(len(sources), graph.num_rows, len(weights.table)),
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
