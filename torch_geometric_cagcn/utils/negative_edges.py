"""Sampling possible pairs of nodes that are not edges."""

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.ops.cir.spgemm import blocks
from torch_geometric_cagcn.ops.csr import pointers
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.utils.possible_pairs import PossiblePairs

_MAX_DRAWS = 2**22
_MIN_ACCEPTED = 0.02  # Below this share, listing the pairs is quicker than drawing.


def num_negative_pairs(possible: PossiblePairs, taken: Tensor, weight: Tensor) -> int:
    """The number of pairs of nodes of positive weight whose key is not ``taken``."""
    is_drawn, pairs = weight > 0, possible.pairs(taken)
    count = int(possible.num_partners(is_drawn)[is_drawn].sum())
    among = is_drawn[pairs].all(0) & possible.allows(pairs)
    return (count if possible.directed else count // 2) - int(among.sum())


def sample_negative_keys(
    possible: PossiblePairs,
    taken: Tensor,
    weight: Tensor,
    count: int,
    generator: Generator,
) -> Tensor:
    """``count`` distinct keys that are not among the sorted ``taken``, which has no
    self-loop. That many pairs must be free.

    Both ends are drawn by ``weight``, and the second among the first's partners. So
    each graph of a batch gets its share.
    """
    found = taken[:0]
    while (missing := count - len(found)) > 0:
        size = min(2 * missing + 1024, _MAX_DRAWS)
        draws = torch.rand(2, size, generator=generator, dtype=torch.float64)
        ends = _ends(possible, weight.double(), draws)
        keys = possible.keys(ends[:, ends[0] != ends[1]])
        keys = keys[~find_keys(taken, keys)[1]]
        before = len(found)
        found = _unique_in_order(torch.cat([found, keys]))[:count]
        if len(found) < count and len(found) - before < _MIN_ACCEPTED * size:
            used = torch.cat([taken, found]).sort().values
            rest = _draw_from_list(
                possible, used, weight, count - len(found), generator
            )
            return torch.cat([found, rest])
    return found


def _ends(possible: PossiblePairs, weight: Tensor, draws: Tensor) -> Tensor:
    """Turns two uniform numbers into a pair, by inverting running sums of the weights:
    over the nodes, then over the first end's blocks, and then within one group.
    """

    def invert(running: Tensor, values: Tensor) -> Tensor:
        found = torch.searchsorted(running, values, right=True) - 1
        return found.clamp_(max=len(running) - 2)

    members, groups = possible.members, possible.blocks
    of_members = pointers(weight[members.col])
    of_blocks = pointers(of_members[members.ptr].diff()[groups.col])
    start, total = of_blocks[groups.ptr[:-1]], of_blocks[groups.ptr].diff()
    of_nodes = pointers(weight * (total > 0)[possible.group])

    first = invert(of_nodes, draws[0] * of_nodes[-1])
    place = start[possible.group[first]] + draws[1] * total[possible.group[first]]
    block = invert(of_blocks, place)
    place += of_members[members.ptr[groups.col[block]]] - of_blocks[block]
    pairs = torch.stack([first, members.col[invert(of_members, place)].long()])
    return pairs[:, possible.allows(pairs)]  # Rounding may cross a group's edge.


def _unique_in_order(keys: Tensor) -> Tensor:
    """Without repeats, in the order in which they were drawn."""
    ascending, order = keys.sort(stable=True)
    is_first = torch.ones_like(ascending, dtype=torch.bool)
    is_first[1:] = ascending[1:] != ascending[:-1]
    return keys[order[is_first].sort().values]


def _draw_from_list(
    possible: PossiblePairs,
    taken: Tensor,
    weight: Tensor,
    count: int,
    generator: Generator,
) -> Tensor:
    """For a nearly complete graph: samples the free pairs without replacement. Each
    gets an exponential waiting time at the rate of its weight, and the shortest win.
    """
    nodes = weight.nonzero()[:, 0]
    best, times = taken[:0], torch.empty(0, dtype=torch.float64)
    for rows in blocks(pointers(possible.num_partners()[nodes])):
        partners = possible.partners(nodes[rows])
        pairs = torch.stack([nodes[rows][partners.row], partners.col.long()])
        keys, rate = possible.keys(pairs), weight[pairs].double().prod(0)
        is_free = (rate > 0) & ~find_keys(taken, keys)[1]
        is_free &= (pairs[0] < pairs[1]) | possible.directed
        waits = rate.new_empty(int(is_free.sum())).exponential_(generator=generator)
        best, times = (
            torch.cat([best, keys[is_free]]),
            torch.cat([times, waits / rate[is_free]]),
        )
        times, kept = times.topk(min(count, len(times)), largest=False)
        best = best[kept]
    return best
