"""What the whole rows of content, and the nodes alike by content, say of node pairs."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel
from torch_geometric_cagcn.kernels.cpu.neighbours import holds
from torch_geometric_cagcn.kernels.cpu.threads import claim

MAX_NEIGHBOURS = 64  # The words of a node's further neighbours are not added.

# The order of the results: of a pair, and of each of its ends.
OF_PAIR = ("neighbours_words_cosine", "alike_linked", "alike_shared")
OF_END = ("words_cosine_to_neighbours", "alike_arrival")


@kernel
def describe_pairs(
    queue: ndarray,
    graph: tuple,
    words: tuple,
    num_words: int,
    alike: tuple,
    pairs: ndarray,
    of_pair: ndarray,
    of_ends: ndarray,
) -> None:
    """``words`` and ``alike`` are matrices in CSR form, with a row for each node."""
    sums = np.zeros((2, num_words))
    start, stop = claim(queue)
    while start >= 0:
        for pair in range(start, stop):
            ends = pairs[0, pair], pairs[1, pair]
            _compare_words(graph, words, ends, sums, of_pair[pair], of_ends[pair])
            _compare_alike(graph, alike, ends, of_pair[pair], of_ends[pair])
        start, stop = claim(queue)


@inline
def _neighbours(graph: tuple, node: int, other: int) -> ndarray:
    ptr, col = graph
    first = col[ptr[node] : min(ptr[node + 1], ptr[node] + MAX_NEIGHBOURS + 1)]
    return first[first != other][:MAX_NEIGHBOURS]


@kernel
def _compare_words(
    graph: tuple,
    words: tuple,
    ends: tuple,
    sums: ndarray,
    of_pair: ndarray,
    of_ends: ndarray,
) -> None:
    """``sums`` is scratch for each end's neighbours' words, and is left at 0."""
    ptr, word, weight = words
    around = _neighbours(graph, ends[0], ends[1]), _neighbours(graph, ends[1], ends[0])
    squares, shared = np.zeros(2), 0.0
    for end in range(2):
        for node in around[end]:
            for p in range(ptr[node], ptr[node + 1]):
                squares[end] += (2 * sums[end, word[p]] + weight[p]) * weight[p]
                sums[end, word[p]] += weight[p]
                shared += sums[1 - end, word[p]] * weight[p]
    if shared > 0:
        of_pair[0] = shared / np.sqrt(squares[0] * squares[1])
    for end in range(2):
        total = 0.0
        for p in range(ptr[ends[end]], ptr[ends[end] + 1]):
            total += sums[1 - end, word[p]] * weight[p]
        if total > 0:
            of_ends[end, 0] = total / np.sqrt(squares[1 - end])
    for end in range(2):
        for node in around[end]:
            for p in range(ptr[node], ptr[node + 1]):
                sums[end, word[p]] = 0


@kernel
def _compare_alike(
    graph: tuple, alike: tuple, ends: tuple, of_pair: ndarray, of_ends: ndarray
) -> None:
    (ptr, col), (alike_ptr, node, weight) = graph, alike
    for end in range(2):
        own, other, arrival = ends[end], ends[1 - end], 0.0
        for p in range(alike_ptr[own], alike_ptr[own + 1]):
            if holds(col, ptr[other], ptr[other + 1], node[p]):
                arrival += weight[p]
        of_ends[end, 1] = arrival

    (first, second), linked, shared = ends, 0.0, 0.0
    for p in range(alike_ptr[first], alike_ptr[first + 1]):
        low, high = ptr[node[p]], ptr[node[p] + 1]
        for q in range(alike_ptr[second], alike_ptr[second + 1]):
            is_own_edge = node[p] == second and node[q] == first
            if node[p] == node[q]:
                shared += weight[p] * weight[q]
            elif not is_own_edge and holds(col, low, high, node[q]):
                linked += weight[p] * weight[q]
    of_pair[1], of_pair[2] = linked, shared
