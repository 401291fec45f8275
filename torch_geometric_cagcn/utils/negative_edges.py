"""Sampling pairs of nodes that are not edges."""

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.utils.undirected import pair_keys

_MAX_DRAWS = 2**22
_MIN_ACCEPTED = 0.02  # Below this share, listing the pairs is quicker than drawing.


def num_negative_pairs(taken: Tensor, weight: Tensor) -> int:
    """The number of pairs of nodes of positive weight whose key is not ``taken``."""
    is_drawn, num_nodes = weight > 0, len(weight)
    among = is_drawn[taken // num_nodes] & is_drawn[taken % num_nodes]
    count = int(is_drawn.sum())
    return count * (count - 1) // 2 - int(among.sum())


def sample_negative_keys(
    taken: Tensor, weight: Tensor, count: int, generator: Generator
) -> Tensor:
    """``count`` distinct keys that are not among the sorted ``taken``, which has no
    self-loop. Both ends are drawn by ``weight``. That many pairs must be free.
    """
    num_nodes, running = len(weight), weight.double().cumsum(0)
    found = taken[:0]
    while (missing := count - len(found)) > 0:
        size = min(2 * missing + 1024, _MAX_DRAWS)
        draws = torch.rand(2, size, generator=generator, dtype=torch.float64)
        ends = torch.searchsorted(running, draws * running[-1], right=True)
        keys = pair_keys(ends[:, ends[0] != ends[1]], num_nodes)
        keys = keys[~find_keys(taken, keys)[1]]
        before = len(found)
        found = _unique_in_order(torch.cat([found, keys]))[:count]
        if len(found) < count and len(found) - before < _MIN_ACCEPTED * size:
            used = torch.cat([taken, found]).sort().values
            rest = _draw_from_list(used, weight, count - len(found), generator)
            return torch.cat([found, rest])
    return found


def _unique_in_order(keys: Tensor) -> Tensor:
    """Without repeats, in the order in which they were drawn."""
    ascending, order = keys.sort(stable=True)
    is_first = torch.ones_like(ascending, dtype=torch.bool)
    is_first[1:] = ascending[1:] != ascending[:-1]
    return keys[order[is_first].sort().values]


def _draw_from_list(
    taken: Tensor, weight: Tensor, count: int, generator: Generator
) -> Tensor:
    """For a nearly complete graph: samples the free pairs without replacement. Each
    gets an exponential waiting time at the rate of its weight, and the shortest win.
    """
    nodes = weight.nonzero()[:, 0]
    best, times = taken[:0], torch.empty(0, dtype=torch.float64)
    for rows in nodes.split(max(_MAX_DRAWS // len(nodes), 1)):
        first, second = torch.cartesian_prod(rows, nodes).T
        keys = first * len(weight) + second
        is_free = (first < second) & ~find_keys(taken, keys)[1]
        rate = weight[first[is_free]].double() * weight[second[is_free]]
        waits = torch.empty_like(rate).exponential_(generator=generator) / rate
        best, times = torch.cat([best, keys[is_free]]), torch.cat([times, waits])
        times, kept = times.topk(min(count, len(times)), largest=False)
        best = best[kept]
    return best
