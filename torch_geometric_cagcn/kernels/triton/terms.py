"""Summaries of node pairs' CIR terms; see ``Terms`` in ``ops/cir/features.py``."""

import triton
import triton.language as tl

from torch_geometric_cagcn.kernels.triton.paths import (
    Pointer,
    add_paths,
    clear_paths,
    read_paths,
)


@triton.jit
def summarise_terms(
    group_ptr: Pointer,
    sources: Pointer,
    lists: Pointer,
    rows: Pointer,
    ptr: Pointer,
    col: Pointer,
    back_ptr: Pointer,
    back_col: Pointer,
    list_ptr: Pointer,
    list_col: Pointer,
    node_degree: Pointer,
    itself: Pointer,
    has_loop: Pointer,
    weights: Pointer,
    all_counts: Pointer,
    out: Pointer,
    num_groups: tl.int32,
    num_nodes: tl.int32,
    width: tl.int32,
    column: tl.int32,
    METRIC: tl.constexpr,
    DAMPING: tl.constexpr,
    WITHOUT_EDGE: tl.constexpr,
    HOMOGENEOUS: tl.constexpr,
    NUM_WEIGHTS: tl.constexpr,
    WEIGHT_LANES: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """A program writes the rows of one group at a time: pairs of one source."""
    program, lane = tl.program_id(0), tl.arange(0, LANES)
    counts = all_counts + program.to(tl.int64) * num_nodes
    kind = tl.arange(0, WEIGHT_LANES)
    for group in range(program, num_groups, tl.num_programs(0)):
        first_pair = tl.load(group_ptr + group)
        source = tl.load(sources + first_pair)
        start, stop = tl.load(ptr + source), tl.load(ptr + source + 1)
        own_node = tl.load(itself + source)
        add_paths(counts, start, stop, col, back_ptr, back_col, col, False, ROWS, LANES)

        for pair in range(first_pair, tl.load(group_ptr + group + 1)):
            owner = tl.load(lists + pair)
            low, high = tl.load(list_ptr + owner), tl.load(list_ptr + owner + 1)
            is_edge = _count(list_col, low, high, own_node, LANES)
            removed = is_edge * WITHOUT_EDGE
            size = tl.maximum(stop - start - removed, 1).to(tl.float32)

            zeros = tl.zeros((LANES,), tl.float32)
            total, squares, reached, cosines = zeros, zeros, zeros, zeros
            damped_total, damped_best = zeros, zeros
            best, second, third = zeros, zeros, zeros
            weighted_total = tl.zeros((LANES, WEIGHT_LANES), tl.float32)
            weighted_best = weighted_total
            for offset in range(low, high, LANES):
                entry = (offset + lane).to(tl.int64)
                node = tl.load(list_col + entry, entry < high, 0)
                is_term = (entry < high) & (node != own_node)
                paths = read_paths(counts, node, is_term) - removed
                degree = tl.load(node_degree + node, is_term, 1)
                if HOMOGENEOUS:  # With a self-loop the list's owner loses the edge too.
                    is_owner = tl.where(node == owner, removed, 0)
                    paths -= is_owner * tl.load(has_loop + source)
                    degree -= is_owner
                common = tl.maximum(paths, 0).to(tl.float32)
                other_size = tl.maximum(degree, 1).to(tl.float32)

                term = _term(common, size, other_size, METRIC)
                damped = common / (other_size + DAMPING)
                total += term
                squares += term * term
                reached += tl.minimum(common, 1.0)
                cosines += _term(common, size, other_size, "sc")
                damped_total += damped
                damped_best = tl.maximum(damped_best, damped)
                third = tl.maximum(third, tl.minimum(second, term))
                second = tl.maximum(second, tl.minimum(best, term))
                best = tl.maximum(best, term)
                if NUM_WEIGHTS > 0:
                    cells = weights + entry[:, None] * NUM_WEIGHTS + kind[None, :]
                    is_cell = is_term[:, None] & (kind < NUM_WEIGHTS)[None, :]
                    weighted = term[:, None] * tl.load(cells, is_cell, 0)
                    weighted_total += weighted
                    weighted_best = tl.maximum(weighted_best, weighted)

            num_terms = tl.maximum(high - low - is_edge, 1).to(tl.float32)
            row = out + tl.load(rows + pair) * width
            tl.store(row + column, tl.sum(total) / num_terms)
            tl.store(row + column + 1, tl.max(best))
            tl.store(row + column + 2, _mean_of_top_3(best, second, third, LANES))
            tl.store(row + column + 3, tl.sum(reached) / num_terms)
            tl.store(row + column + 4, tl.sqrt_rn(tl.sum(squares)))
            tl.store(row + column + 5, tl.sum(cosines) / num_terms)
            tl.store(row + column + 6, tl.sum(damped_total) / num_terms)
            tl.store(row + column + 7, tl.max(damped_best))
            if NUM_WEIGHTS > 0:
                last = row + width - 2 * NUM_WEIGHTS + 2 * kind
                tl.store(last, tl.sum(weighted_total, 0), kind < NUM_WEIGHTS)
                tl.store(last + 1, tl.max(weighted_best, 0), kind < NUM_WEIGHTS)

        clear_paths(counts, start, stop, col, back_ptr, back_col, ROWS, LANES)


@triton.jit
def _count(
    col: Pointer, low: tl.tensor, high: tl.tensor, node: tl.tensor, LANES: tl.constexpr
) -> tl.tensor:
    """The number of times that ``node`` occurs in ``col[low:high]``."""
    found = tl.zeros((LANES,), tl.int32)
    for offset in range(low, high, LANES):
        entry = offset + tl.arange(0, LANES)
        is_node = tl.load(col + entry, entry < high, 0) == node
        found += (is_node & (entry < high)).to(tl.int32)
    return tl.sum(found)


@triton.jit
def _term(
    common: tl.tensor, size: tl.tensor, other_size: tl.tensor, METRIC: tl.constexpr
) -> tl.tensor:
    if METRIC == "jc":
        term = common / (size + other_size - common)
    elif METRIC == "sc":
        term = common / tl.sqrt_rn(size * other_size)
    elif METRIC == "lhn":
        term = common / (size * other_size)
    else:
        term = common
    return term


@triton.jit
def _mean_of_top_3(
    best: tl.tensor, second: tl.tensor, third: tl.tensor, LANES: tl.constexpr
) -> tl.tensor:
    """The mean of the three largest values, given each lane's three largest."""
    total = 0.0
    for _ in tl.static_range(3):
        total += tl.max(best)
        has_won = tl.arange(0, LANES) == tl.argmax(best, 0)
        best = tl.where(has_won, second, best)
        second = tl.where(has_won, third, second)
        third = tl.where(has_won, 0.0, third)
    return total / 3
