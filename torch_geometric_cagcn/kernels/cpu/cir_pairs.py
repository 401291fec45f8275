"""Two-step sums under any normaliser. Hubs are treated as in :mod:`.cir_jaccard`."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu import neighbours, simd
from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel
from torch_geometric_cagcn.kernels.cpu.threads import claim

# A node's count is 1 if it is a neighbour of the hub, plus 2 for each other neighbour
# that it shares with the source. Its key is its degree for Jaccard, or else its degree
# class. The other half of its 16 bytes is a double, the weight of its paths from the
# source, so `_PATHS` indexes the `float64` view of the same memory.
_COUNT, _KEY, _PATHS = 0, 1, 1


@kernel
def pair_sums(
    queue: ndarray,
    sources: ndarray,
    graph: neighbours.Graph,
    inner: ndarray,
    degree_class: ndarray,
    table: ndarray,
    out: ndarray,
) -> None:
    """For each edge ``j -> u``, sums the paths from ``j`` to ``u``'s neighbours.

    A path counts the ``inner`` weight of its column, times the ``table`` entry of its
    ends' classes or, if that is empty, divided by their joint neighbourhood's size.
    """
    ptr, col, back_ptr, back_col = graph
    nodes = simd.zero_array((len(ptr) - 1, 4), np.uint32)
    values = nodes.view(np.float64)
    for i in range(len(nodes)):
        nodes[i, _KEY] = degree_class[i] if len(table) else ptr[i + 1] - ptr[i]
    spans, ends, bounds = neighbours.buffers(len(back_ptr), back_col)
    reached = simd.empty_array(len(nodes) + 1, np.uint32)
    hub_members = back_col[:0]
    previous, hub_only = -1, 0.0
    start, stop = claim(queue)
    while start >= 0:
        for j in sources[start:stop]:
            first, size = ptr[j], ptr[j + 1] - ptr[j]
            hub, source = col[first], nodes[j, _KEY]
            hub_weight = inner[hub]
            same_hub = previous >= 0 and hub == col[ptr[previous]]
            if not same_hub:
                _mark(nodes, hub_members, 0)
                hub_members = back_col[back_ptr[hub] : back_ptr[hub + 1]]
                _mark(nodes, hub_members, 1)
            if not same_hub or size != ptr[previous + 1] - ptr[previous]:
                hub_only = 0.0
                for i in hub_members:
                    hub_only += hub_weight * _factor(table, source, nodes[i, _KEY], 1)
            elif neighbours.copy_twin(col, out, first, ptr[previous], size):
                continue
            previous = j

            for t, u in enumerate(col[first + 1 : first + size]):
                spans[t, 0], spans[t, 1] = back_ptr[u], back_ptr[u + 1]
            neighbours.concatenate(back_col, spans[: size - 1], ends, bounds)
            num_reached = np.uint64(0)
            for t in range(size - 1):
                weight = inner[col[first + 1 + t]]
                for k in range(bounds[t], bounds[t + 1]):
                    ahead = ends[k + np.uint64(neighbours.LOOK_AHEAD)]
                    simd.prefetch_at(nodes, 4 * ahead)
                    i = ends[k]
                    count = nodes[i, _COUNT]
                    reached[num_reached], nodes[i, _COUNT] = i, count + 2
                    num_reached += np.uint64(count < 2)
                    values[i, _PATHS] += weight
            # What the hub's edge gains from the pairs that share more than the hub.
            gain = 0.0
            for i in reached[:num_reached]:
                count, key = np.int64(nodes[i, _COUNT]), nodes[i, _KEY]
                in_hub, common = count & 1, (count + 1) >> 1
                via_hub = in_hub * hub_weight
                factor = _factor(table, source, key, common)
                term = (values[i, _PATHS] + via_hub) * factor
                alone = factor if len(table) else _factor(table, source, key, 1)
                gain += in_hub * term - via_hub * alone
                values[i, _PATHS], nodes[i, _COUNT] = term, in_hub
            out[first] = hub_only + gain
            for t in range(size - 1):
                total = 0.0
                for k in range(bounds[t], bounds[t + 1]):
                    total += values[ends[k], _PATHS]
                out[first + 1 + t] = total
            for i in reached[:num_reached]:
                values[i, _PATHS] = 0
        start, stop = claim(queue)


@inline
def _factor(table: ndarray, source: int, key: int, common: int) -> float:
    if len(table):
        return table[source, key]
    return 1.0 / (np.int64(source) + np.int64(key) - common)


@inline
def _mark(nodes: ndarray, members: ndarray, value: int) -> None:
    for node in members:
        nodes[node, _COUNT] = value
