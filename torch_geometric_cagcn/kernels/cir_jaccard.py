"""Two-step Jaccard sums: a masked sparse product, one scratch row at a time.

A source's first neighbour is its largest, its *hub*. The hub's neighbours are marked
once for all the sources that share it, and never walked per source. A pair that shares
nothing but the hub has a similarity that depends on the two degrees alone.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels import neighbours, simd
from torch_geometric_cagcn.kernels.jit import inline, kernel
from torch_geometric_cagcn.kernels.threads import claim

# What is known of a node shares a cache line. Its tally is 1 if it is a neighbour of
# the hub, plus 2 for each other neighbour that it shares with the source.
_TALLY, _DEGREE = 0, 1


@kernel
def jaccard_sums(
    queue: ndarray,
    sources: ndarray,
    ptr: ndarray,
    col: ndarray,
    back_ptr: ndarray,
    back_col: ndarray,
    degree: ndarray,
    out: ndarray,
) -> None:
    """For each edge ``j -> u``, sums ``j``'s Jaccard index with ``u``'s neighbours.

    It is quickest if ``sources`` are grouped by hub, then degree, with twins adjacent.
    """
    nodes = np.zeros((len(degree), 2), np.uint32)
    nodes[:, _DEGREE] = degree
    spans, ends, bounds = neighbours.buffers(len(back_ptr), back_col)
    reached = np.empty(len(degree) + 1, np.uint32)
    hub_members = back_col[:0]
    previous, hub_only = -1, 0.0
    start, stop = claim(queue)
    while start >= 0:
        for j in sources[start:stop]:
            first, size = ptr[j], ptr[j + 1] - ptr[j]
            hub = col[first]
            same_hub = previous >= 0 and hub == col[ptr[previous]]
            if not same_hub:
                _mark(nodes, hub_members, 0)
                hub_members = back_col[back_ptr[hub] : back_ptr[hub + 1]]
                _mark(nodes, hub_members, 1)
            if not same_hub or size != degree[previous]:
                hub_only = 0.0
                for i in hub_members:
                    hub_only += 1.0 / (degree[i] + size - 1)
            elif _copy_twin(col, out, first, ptr[previous], size):
                continue
            previous = j

            for t, u in enumerate(col[first + 1 : first + size]):
                spans[t, 0], spans[t, 1] = back_ptr[u], back_ptr[u + 1]
            count = neighbours.concatenate(back_col, spans[: size - 1], ends, bounds)
            num_reached = np.uint64(0)
            for k in range(count):
                simd.prefetch_at(nodes, 2 * ends[k + np.uint64(neighbours.LOOK_AHEAD)])
                i = ends[k]
                tally = nodes[i, _TALLY]
                reached[num_reached], nodes[i, _TALLY] = i, tally + 2
                num_reached += np.uint64(tally < 2)
            for t in range(size - 1):
                total = 0.0
                for k in range(bounds[t], bounds[t + 1]):
                    total += _similarity(nodes, ends[k], size)
                out[first + 1 + t] = total
            beyond_hub = 0.0
            for i in reached[:num_reached]:
                in_hub = nodes[i, _TALLY] & 1
                if in_hub:
                    counted = 1.0 / (nodes[i, _DEGREE] + size - 1)
                    beyond_hub += _similarity(nodes, i, size) - counted
                nodes[i, _TALLY] = in_hub
            out[first] = hub_only + beyond_hub
        start, stop = claim(queue)


@inline
def _similarity(nodes: ndarray, node: int, size: int) -> float:
    common = (np.int64(nodes[node, _TALLY]) + 1) >> 1
    return common / (nodes[node, _DEGREE] + size - common)


@inline
def _mark(nodes: ndarray, members: ndarray, value: int) -> None:
    for node in members:
        nodes[node, _TALLY] = value


@inline
def _copy_twin(col: ndarray, out: ndarray, first: int, twin: int, size: int) -> bool:
    """Copies the results of the row at ``twin``, if it has the same neighbours."""
    for offset in range(size):
        if col[first + offset] != col[twin + offset]:
            return False
    for offset in range(size):
        out[first + offset] = out[twin + offset]
    return True
