"""Two-step Jaccard sums: a masked sparse product, one scratch row at a time.

A source's *hub* is its neighbour of highest degree, which comes first in its row. The
hub's neighbours are marked once for all sources with that hub, not visited per source.
The similarity of a pair that shares only the hub depends on the two degrees alone.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import neighbours, simd
from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel
from torch_geometric_cagcn.kernels.cpu.threads import claim

# A node's count and degree are adjacent, so one load reads both. The count exceeds
# `base` by the neighbours shared with the source, apart from the hub; raising `base`
# clears all counts. The degree is negated while the node is a neighbour of the hub.
_COUNT, _DEGREE = 0, 1
_MAX_COUNT = 2**31 - 1
_LANES = 8
_FIRST_LANES = np.tri(_LANES + 1, _LANES, -1)  # Row `n` starts with `n` ones.


@kernel
def jaccard_sums(
    queue: ndarray, sources: ndarray, graph: neighbours.Graph, out: ndarray
) -> None:
    """For each edge ``j -> u``, sums ``j``'s Jaccard index with ``u``'s neighbours.

    It is fastest if ``sources`` are sorted by hub, then degree, then neighbours.
    """
    ptr, col, back_ptr, back_col = graph
    nodes = simd.zero_array((len(ptr) - 1, 2), np.int32)
    for i in range(len(nodes)):
        nodes[i, _DEGREE] = ptr[i + 1] - ptr[i]
    spans, ends, bounds = neighbours.buffers(len(back_ptr), back_col)
    hub_members = back_col[:0]
    previous, base, hub_only = -1, 0, 0.0
    start, stop = claim(queue)
    while start >= 0:
        for j in sources[start:stop]:
            first, size = ptr[j], ptr[j + 1] - ptr[j]
            hub = col[first]
            same_hub = previous >= 0 and hub == col[ptr[previous]]
            if not same_hub:
                _negate_degrees(nodes, hub_members)
                hub_members = back_col[back_ptr[hub] : back_ptr[hub + 1]]
                _negate_degrees(nodes, hub_members)
            if not same_hub or size != ptr[previous + 1] - ptr[previous]:
                hub_only = 0.0
                for i in hub_members:
                    hub_only += 1.0 / (size - 1 - nodes[i, _DEGREE])
            elif neighbours.copy_twin(col, out, first, ptr[previous], size):
                continue
            previous = j
            if base + size > _MAX_COUNT:
                nodes[:, _COUNT] = base = 0

            for t, u in enumerate(col[first + 1 : first + size]):
                spans[t, 0], spans[t, 1] = back_ptr[u], back_ptr[u + 1]
            count = neighbours.concatenate(back_col, spans[: size - 1], ends, bounds)
            for k in range(count):
                simd.prefetch_at(nodes, 2 * ends[k + np.uint64(neighbours.LOOK_AHEAD)])
                nodes[ends[k], _COUNT] = max(nodes[ends[k], _COUNT], base) + 1
            for lane in range(_LANES):  # The last vector reads this far.
                ends[count + np.uint64(lane)] = j
            lists = bounds[:size]
            out[first] = hub_only + _sum_lists(nodes, base, ends, lists, out[first:])
            base += size
        start, stop = claim(queue)


@inline
def _sum_lists(
    nodes: ndarray, base: int, ends: ndarray, bounds: ndarray, out: ndarray
) -> float:
    """Fills ``out[1:]``, and returns what the hub's edge gains beyond ``hub_only``.

    With ``s`` the sum of two degrees, a neighbour of the hub that has ``c`` in common
    gains ``c / (s - c) - 1 / (s - 1)``. It is on ``c - 1`` of these lists, so each adds
    ``s / ((s - c) * (s - 1))``, and one division serves both sums.
    """
    gain = simd.zeros(out, _LANES)
    for t in range(1, len(bounds)):
        total, high = simd.zeros(out, _LANES), np.int64(bounds[t])
        for k in range(np.int64(bounds[t - 1]), high, _LANES):
            counts, signed = simd.gather_pairs(nodes, ends, k, _LANES)
            # These are `signed < 0` and, below, `abs(signed)`, in each lane.
            in_hub = simd.minimum(simd.maximum(signed * -1, 0), 1)
            common = counts - base + in_hub
            degrees = simd.maximum(signed, signed * -1) + len(bounds)
            in_list = simd.load(_FIRST_LANES, min(high - k, _LANES), 0, _LANES)
            inverse = in_list / ((degrees - common) * (degrees - 1))
            total = total + common * (degrees - 1) * inverse
            gain = gain + in_hub * degrees * inverse
        out[t] = simd.sum_lanes(total)
    return simd.sum_lanes(gain)


@inline
def _negate_degrees(nodes: ndarray, members: ndarray) -> None:
    for node in members:
        nodes[node, _DEGREE] = -nodes[node, _DEGREE]
