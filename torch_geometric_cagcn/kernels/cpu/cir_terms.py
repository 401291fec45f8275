"""Summaries of the CIR terms of node pairs, one scratch row at a time.

The scratch row counts the neighbours that one source shares with every node. All the
pairs of that source then read their terms from it. ``Terms`` in
``ops/cir/features.py`` describes the arguments.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import simd
from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel, linked
from torch_geometric_cagcn.kernels.cpu.neighbours import holds
from torch_geometric_cagcn.kernels.cpu.threads import claim

METRICS = ("jc", "sc", "lhn", "cn")
DAMPING = 5  # Added to a degree, to shrink the terms of nodes with few neighbours.

_JACCARD, _SALTON, _LHN = 0, 1, 2
_LANES = 8
_TILE = 1024  # Terms that are summed in single precision; tiles are added in double.
_COMMON, _DEGREE, _TERM = 0, 1, 2  # The rows of a tile.
_LOOK_AHEAD = 4
_ZEROS_PER_STEP = 16  # Zeroing this many counts costs as much as decrementing one.


@kernel
def group_pairs(
    pair_source: ndarray,
    pair_list: ndarray,
    pair_row: ndarray,
    ptr: ndarray,
    col: ndarray,
    back_ptr: ndarray,
) -> tuple[ndarray, ndarray, ndarray, ndarray, ndarray]:
    """Groups pairs by source, and sources by *hub*: their neighbour of highest degree.

    Returns the sources in that order, their hubs (-1 for none), pointers to their
    pairs, and the pairs' lists and rows.
    """
    num_pairs = simd.zero_array(len(ptr) - 1, np.int64)
    found = simd.empty_array((min(len(pair_source), len(num_pairs)), 3), np.int64)
    # The heads of linked lists. The extra last one is for the hub -1.
    last_of_hub = simd.empty_array(len(back_ptr), np.int32)
    last_of_hub[:] = -1
    count = 0
    for source in pair_source:
        if num_pairs[source] == 0:
            hub = _largest(col[ptr[source] : ptr[source + 1]], back_ptr)
            found[count, 0], found[count, 1] = source, hub
            found[count, 2], last_of_hub[hub] = last_of_hub[hub], count
            count += 1
        num_pairs[source] += 1

    sources, hubs = simd.empty_array(count, np.int64), simd.empty_array(count, np.int64)
    pair_ptr, k = simd.zero_array(count + 1, np.int64), 0
    cursor = num_pairs  # Each count is read once, and then replaced.
    for hub in found[:count, 1]:
        link, last_of_hub[hub] = last_of_hub[hub], -1
        while link >= 0:
            source, link = found[link, 0], found[link, 2]
            sources[k], hubs[k] = source, hub
            pair_ptr[k + 1] = pair_ptr[k] + num_pairs[source]
            cursor[source] = pair_ptr[k]
            k += 1

    lists = simd.empty_array(len(pair_row), np.uint32)
    rows = simd.empty_array(len(pair_row), pair_row.dtype)
    for pair, source in enumerate(pair_source):
        lists[cursor[source]], rows[cursor[source]] = pair_list[pair], pair_row[pair]
        cursor[source] += 1
    return sources, hubs, pair_ptr, lists, rows


@inline
def _largest(rows: ndarray, ptr: ndarray) -> np.int64:
    largest = most = np.int64(-1)
    for row in rows:
        if ptr[row + 1] - ptr[row] > most:
            largest, most = np.int64(row), ptr[row + 1] - ptr[row]
    return largest


@kernel
def summarise_terms(
    queue: ndarray,
    sources: ndarray,
    hubs: ndarray,
    pair_ptr: ndarray,
    pair_list: ndarray,
    pair_row: ndarray,
    ptr: ndarray,
    col: ndarray,
    back_ptr: ndarray,
    back_col: ndarray,
    list_ptr: ndarray,
    list_col: ndarray,
    node_ptr: ndarray,
    itself: ndarray,
    weights: ndarray,
    metric: int,
    without_edge: bool,
    homogeneous: bool,
    out: ndarray,
    column: int,
) -> None:
    """Writes each pair's summaries to its row of ``out``, from ``column`` on.

    The weighted summaries go to the last columns. The pairs come from
    :func:`group_pairs`. Consecutive sources with one hub share the counts of its paths.
    """
    common = simd.zero_array(len(node_ptr) - 1, np.uint32)
    degree = simd.empty_array(len(node_ptr) - 1, np.float32)
    for node in range(len(degree)):
        degree[node] = max(node_ptr[node + 1] - node_ptr[node], 1)
    tile = simd.empty_array((3, _TILE), np.float32)
    lanes = simd.empty_array((9, _LANES), np.float32)
    weighted = simd.empty_array(2 * weights.shape[1], np.float64)
    hub_members, hub = back_col[:0], -1
    start, stop = claim(queue)
    while start >= 0:
        for k in range(start, stop):
            source = sources[k]
            middles = col[ptr[source] : ptr[source + 1]]
            if hubs[k] != hub:
                for node in hub_members:
                    common[node] = 0
                hub = hubs[k]
                hub_members = back_col[:0]
                if hub >= 0:
                    hub_members = back_col[back_ptr[hub] : back_ptr[hub + 1]]
                for node in hub_members:
                    common[node] = 1
            num_paths = _count(common, middles, hub, back_ptr, back_col, 1)

            own = itself[source]
            own_common = common[own] if own >= 0 else np.uint32(0)
            if own >= 0:
                common[own] = 0
            for pair in range(pair_ptr[k], pair_ptr[k + 1]):
                ahead = min(pair + _LOOK_AHEAD, len(pair_list) - 1)
                simd.prefetch_at(list_col, list_ptr[pair_list[ahead]])
                simd.prefetch_at(out, pair_row[ahead] * out.shape[1] + column)
                owner = np.int64(pair_list[pair])
                low, high = list_ptr[owner], list_ptr[owner + 1]
                is_edge = holds(list_col, low, high, own)
                removed = np.int64(is_edge and without_edge)
                # With a self-loop the list's owner is a term, and loses the edge too.
                is_term = (
                    homogeneous
                    and removed == 1
                    and owner != own
                    and holds(list_col, low, high, owner)
                )
                source_loop = is_term and holds(middles, 0, len(middles), own)
                if is_term:
                    common[owner] -= source_loop
                    degree[owner] -= 1
                _summarise_list(
                    list_col,
                    low,
                    high,
                    high - low - is_edge,
                    common,
                    degree,
                    max(len(middles) - removed, 1),
                    removed,
                    metric,
                    weights,
                    tile,
                    lanes,
                    weighted,
                    out[pair_row[pair]],
                    column,
                )
                if is_term:
                    common[owner] += source_loop
                    degree[owner] += 1
            if own >= 0:
                common[own] = own_common

            if num_paths > len(common) // _ZEROS_PER_STEP + len(hub_members):
                common[:] = 0
                hub_members, hub = back_col[:0], -1
            else:
                _count(common, middles, hub, back_ptr, back_col, -1)
        start, stop = claim(queue)


@linked
def _count(
    common: ndarray, middles: ndarray, hub: int, ptr: ndarray, col: ndarray, step: int
) -> int:
    """Adds ``step`` for each path that avoids ``hub``, and returns their number."""
    num_paths = 0
    for t, middle in enumerate(middles):
        simd.prefetch_at(col, ptr[middles[min(t + _LOOK_AHEAD, len(middles) - 1)]])
        if middle != hub:
            for p in range(np.uint64(ptr[middle]), np.uint64(ptr[middle + 1])):
                common[col[p]] += step
            num_paths += ptr[middle + 1] - ptr[middle]
    return num_paths


@linked
def _summarise_list(
    col: ndarray,
    low: int,
    high: int,
    num_terms: int,
    common: ndarray,
    degree: ndarray,
    source_degree: int,
    removed: int,
    metric: int,
    weights: ndarray,
    tile: ndarray,
    lanes: ndarray,
    weighted: ndarray,
    out: ndarray,
    column: int,
) -> None:
    total = squares = reached = salton = damped = 0.0
    first = second = third = damped_max = np.float32(0)
    weighted[:] = 0
    for begin in range(low, high, _TILE):
        size = min(high - begin, _TILE)
        for t in range(np.uint64(size)):
            node = col[np.uint64(begin) + t]
            tile[_COMMON, t], tile[_DEGREE, t] = common[node], degree[node]
        for t in range(size, size + -size % _LANES):
            tile[_COMMON, t], tile[_DEGREE, t] = 0, 1
        _summarise_tile(tile, size, source_degree, removed, metric, lanes)
        for lane in range(_LANES):
            total += lanes[0, lane]
            squares += lanes[1, lane]
            reached += lanes[2, lane]
            salton += lanes[3, lane]
            damped += lanes[4, lane]
            damped_max = max(damped_max, lanes[5, lane])
            a, b, c = lanes[6, lane], lanes[7, lane], lanes[8, lane]
            third = max(max(third, c), max(min(second, a), min(first, b)))
            second = max(max(second, b), min(first, a))
            first = max(first, a)
        for w in range(weights.shape[1]):
            weighted_sum, weighted_max = weighted[2 * w], weighted[2 * w + 1]
            for t in range(np.uint64(size)):
                value = tile[_TERM, t] * weights[np.uint64(begin) + t, w]
                weighted_sum += value
                weighted_max = max(weighted_max, value)
            weighted[2 * w], weighted[2 * w + 1] = weighted_sum, weighted_max

    share = 1 / max(num_terms, 1)
    out[column] = total * share
    out[column + 1] = first
    out[column + 2] = (np.float64(first) + second + third) / 3
    out[column + 3] = reached * share
    out[column + 4] = np.sqrt(squares)
    out[column + 5] = salton * share
    out[column + 6] = damped * share
    out[column + 7] = damped_max
    for w in range(len(weighted)):
        out[len(out) - len(weighted) + w] = weighted[w]


@inline
def _summarise_tile(
    tile: ndarray,
    size: int,
    source_degree: int,
    removed: int,
    metric: int,
    lanes: ndarray,
) -> None:
    """Fills in the tile's terms, and each lane's five sums and four maxima."""
    total = squares = reached = salton = damped = simd.zeros(tile, _LANES)
    first = second = third = damped_max = simd.zeros(tile, _LANES)
    for t in range(0, size, _LANES):
        common = simd.maximum(simd.load(tile, _COMMON, t, _LANES) - removed, 0)
        degree = simd.load(tile, _DEGREE, t, _LANES)
        cosine = common / simd.sqrt(degree * source_degree)
        if metric == _JACCARD:
            term = common / (degree + source_degree - common)
        elif metric == _SALTON:
            term = cosine
        elif metric == _LHN:
            term = common / (degree * source_degree)
        else:
            term = common
        simd.store(tile, _TERM, t, term)
        share = common / (degree + DAMPING)
        total, squares = total + term, squares + term * term
        reached = reached + simd.minimum(common, 1)
        salton, damped = salton + cosine, damped + share
        damped_max = simd.maximum(damped_max, share)
        third = simd.maximum(third, simd.minimum(second, term))
        second = simd.maximum(second, simd.minimum(first, term))
        first = simd.maximum(first, term)
    simd.store(lanes, 0, 0, total)
    simd.store(lanes, 1, 0, squares)
    simd.store(lanes, 2, 0, reached)
    simd.store(lanes, 3, 0, salton)
    simd.store(lanes, 4, 0, damped)
    simd.store(lanes, 5, 0, damped_max)
    simd.store(lanes, 6, 0, first)
    simd.store(lanes, 7, 0, second)
    simd.store(lanes, 8, 0, third)
