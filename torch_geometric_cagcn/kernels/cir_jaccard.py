"""Two-step Jaccard sums: a masked sparse product, one scratch row at a time.

A source's first neighbour is its largest, its *hub*. The hub's neighbours are marked
once for all the sources that share it, and never walked per source. A pair that shares
nothing but the hub has a similarity that depends on the two degrees alone.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.jit import inline, kernel
from torch_geometric_cagcn.kernels.threads import claim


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
    shared = np.zeros(len(degree), np.int32)
    in_hub = np.zeros(len(degree), np.uint8)
    similarity = np.empty(len(degree))
    reached = np.empty(len(degree) + 1, np.uint32)
    hub_members = back_col[:0]
    previous, hub_only = -1, 0.0
    start, stop = claim(queue)
    while start >= 0:
        for j in sources[start:stop]:
            first, size = ptr[j], degree[j]
            hub = col[first]
            same_hub = previous >= 0 and hub == col[ptr[previous]]
            if not same_hub:
                _mark(in_hub, hub_members, 0)
                hub_members = back_col[back_ptr[hub] : back_ptr[hub + 1]]
                _mark(in_hub, hub_members, 1)
            if not same_hub or size != degree[previous]:
                hub_only = 0.0
                for i in hub_members:
                    hub_only += 1.0 / (degree[i] + size - 1)
            elif _copy_twin(col, out, first, ptr[previous], size):
                continue
            previous = j

            num_reached = 0
            for u in col[first + 1 : first + size]:
                for i in back_col[back_ptr[u] : back_ptr[u + 1]]:
                    reached[num_reached] = i
                    num_reached += shared[i] == 0
                    shared[i] += 1
            beyond_hub = 0.0
            for i in reached[:num_reached]:
                common, both = shared[i] + in_hub[i], degree[i] + size
                shared[i] = 0
                similarity[i] = common / (both - common)
                if in_hub[i]:
                    beyond_hub += similarity[i] - 1.0 / (both - 1)
            out[first] = hub_only + beyond_hub
            for p in range(first + 1, first + size):
                total = 0.0
                for i in back_col[back_ptr[col[p]] : back_ptr[col[p] + 1]]:
                    total += float(similarity[i])
                out[p] = total
        start, stop = claim(queue)


@inline
def _mark(marks: ndarray, nodes: ndarray, value: int) -> None:
    for node in nodes:
        marks[node] = value


@inline
def _copy_twin(col: ndarray, out: ndarray, first: int, twin: int, size: int) -> bool:
    """Copies the results of the row at ``twin``, if it has the same neighbours."""
    for offset in range(size):
        if col[first + offset] != col[twin + offset]:
            return False
    for offset in range(size):
        out[first + offset] = out[twin + offset]
    return True
