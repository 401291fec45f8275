"""Pruned random walks from both ends of node pairs.

A node passes its probability on only if each neighbour gets at least ``1 / budget`` of
the whole. So a step follows at most ``budget`` edges, however large a hub is.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel
from torch_geometric_cagcn.kernels.cpu.threads import claim

STEPS, BUDGET = 8, 2003
_CANDIDATE_STEPS = 4
NEAR_DECAY, FAR_DECAY = 0.5, 0.85  # A step's weight in the two sums over all steps.
LEAST_VISITS = 1e-3  # A node that is visited less adds no content.

# The order of the results: of a pair, and of each of its ends.
OF_PAIR = ("near_meeting", "far_meeting", "far_cosine", "closeness", "nodes_at_2_2")
OF_END = (
    "near_arrival",
    "far_arrival",
    "nodes_at_1_2",
    "nodes_at_2",
    "nodes_reached",
    "near_return",
    "far_return",
    "triangle_return",
)
_TRIANGLE_RETURN = OF_END.index("triangle_return")
CONTENT_OF_PAIR = ("neighbours_cosine", "near_content_cosine", "far_content_cosine")
CONTENT_OF_END = (
    "cosine_to_neighbours",
    "cosine_to_best_neighbour",
    "cosine_to_far_content",
    "own_far_content_cosine",
)

# The columns of a walk's table, which has a row for each node that it has reached.
_NOW, _NEXT, _NEAR, _FAR, _FIRST_STEP, _DEGREE = range(6)
_NEIGHBOURS, _NEAR_CONTENT, _FAR_CONTENT = range(3)  # The rows of its content.
_NOWHERE = -1
_BUDGET_PER_NEIGHBOUR = 400


@kernel
def describe_pairs(
    queue: ndarray,
    ptr: ndarray,
    col: ndarray,
    pairs: ndarray,
    is_edge: ndarray,
    vectors: ndarray,
    of_pair: ndarray,
    of_ends: ndarray,
) -> None:
    """Fills in the columns of the walks, and then those of the nodes' ``vectors``.

    A run of non-edges with the same first end shares that end's walk.
    """
    size = min(STEPS * BUDGET + 1, len(ptr))
    rows = np.full((2, len(ptr) - 1), _NOWHERE, np.int32)
    nodes, tables = np.empty((2, size), np.int64), np.empty((2, size, 6))
    content = np.zeros((2, 3, vectors.shape[1]), np.float32)
    counts, triangles = np.zeros(2, np.int64), np.zeros(2)
    walked = np.full((2, 2), _NOWHERE)  # Each end's start, and whom it had to avoid.
    start, stop = claim(queue)
    while start >= 0:
        for pair in range(start, stop):
            for end in range(2):
                own = pairs[end, pair]
                avoided = pairs[1 - end, pair] if is_edge[pair] else _NOWHERE
                if walked[end, 0] == own and walked[end, 1] == avoided:
                    continue
                walked[end, 0], walked[end, 1] = own, avoided
                walk = rows[end], nodes[end], tables[end]
                counts[end], triangles[end] = _walk(
                    ptr, col, own, avoided, BUDGET, STEPS, walk, counts[end]
                )
                if vectors.shape[1]:
                    _sum_content(vectors, walk, counts[end], content[end])
            _meet(rows, nodes, tables, counts, of_pair[pair], of_ends[pair])
            for end in range(2):
                of_ends[pair, end, _TRIANGLE_RETURN] = triangles[end]
            if vectors.shape[1]:
                _compare_content(
                    vectors,
                    (nodes, tables, counts, content),
                    of_pair[pair, len(OF_PAIR) :],
                    of_ends[pair, :, len(OF_END) :],
                )
        start, stop = claim(queue)


@kernel
def nearest_nodes(
    queue: ndarray, ptr: ndarray, col: ndarray, sources: ndarray, out: ndarray
) -> None:
    """The nodes that each source's walk visits most, without it and its neighbours.

    The budget grows with the source's degree, so that even a hub's walk goes on.
    """
    size = len(ptr) - 1
    walk = (
        np.full(size, _NOWHERE, np.int32),
        np.empty(size, np.int64),
        np.empty((size, 6)),
    )
    _, nodes, table = walk
    count = 0
    start, stop = claim(queue)
    while start >= 0:
        for position in range(start, stop):
            source = sources[position]
            degree = ptr[source + 1] - ptr[source]
            budget = BUDGET + _BUDGET_PER_NEIGHBOUR * degree
            count, _ = _walk(
                ptr, col, source, _NOWHERE, budget, _CANDIDATE_STEPS, walk, count
            )
            first = 1 + degree  # Rows are in the order of arrival.
            visits, best = table[first:count, _NEAR], out[position]
            least = 0.0
            if len(visits) > len(best):
                least = np.partition(visits, -len(best))[-len(best)]
            above = np.flatnonzero(visits > least)
            ties = np.flatnonzero(visits == least)
            chosen = np.concatenate((above, ties))[: len(best)]
            best[:] = _NOWHERE
            best[: len(chosen)] = nodes[first + chosen]
        start, stop = claim(queue)


@kernel
def _walk(
    ptr: ndarray,
    col: ndarray,
    source: int,
    avoided: int,
    budget: int,
    steps: int,
    walk: tuple,
    old_count: int,
) -> tuple[int, float]:
    """Walks as if the edge to ``avoided`` were absent. Returns the number of nodes
    reached, and the probability of being back after three steps.
    """
    row_of, nodes, table = walk
    for row in range(old_count):
        row_of[nodes[row]] = _NOWHERE
    row_of[source], nodes[0], table[0] = 0, source, 0
    table[0, _NOW] = table[0, _NEAR] = table[0, _FAR] = 1
    table[0, _DEGREE] = ptr[source + 1] - ptr[source] - (avoided != _NOWHERE)
    count, triangles = 1, 0.0
    for step in range(1, steps + 1):
        for row in range(count):
            mass, degree, node = table[row, _NOW], table[row, _DEGREE], nodes[row]
            if degree == 0 or mass * budget < degree:
                continue
            skipped = _NOWHERE
            if node == source:
                skipped = avoided
            elif node == avoided:
                skipped = source
            share = mass / degree
            for p in range(ptr[node], ptr[node + 1]):
                other = np.int64(col[p])
                if other == skipped:
                    continue
                place = row_of[other]
                if place == _NOWHERE:
                    place = row_of[other] = count
                    nodes[place], count = other, count + 1
                    table[place, _NEXT] = table[place, _NEAR] = table[place, _FAR] = 0
                    table[place, _FIRST_STEP] = step
                    table[place, _DEGREE] = (
                        ptr[other + 1] - ptr[other] - (other == avoided)
                    )
                table[place, _NEXT] += share
        near, far = NEAR_DECAY**step, FAR_DECAY**step
        for row in range(count):
            mass = table[row, _NEXT]
            table[row, _NOW], table[row, _NEXT] = mass, 0
            table[row, _NEAR] += near * mass
            table[row, _FAR] += far * mass
        if step == 3:
            triangles = table[0, _NOW]
    return count, triangles


@inline
def _meet(
    rows: ndarray,
    nodes: ndarray,
    tables: ndarray,
    counts: ndarray,
    of_pair: ndarray,
    of_ends: ndarray,
) -> None:
    norms = 1.0
    for end in range(2):
        table, out = tables[end], of_ends[end]
        squares = at_two = at_one_and_two = 0.0
        for row in range(counts[end]):
            squares += table[row, _FAR] ** 2 / max(table[row, _DEGREE], 1)
            at_two += table[row, _FIRST_STEP] == 2
            if table[row, _FIRST_STEP] == 1:
                there = rows[1 - end, nodes[end, row]]
                if there != _NOWHERE and tables[1 - end, there, _FIRST_STEP] == 2:
                    at_one_and_two += 1
        norms *= squares
        out[0] = out[1] = 0
        arrival = rows[end, nodes[1 - end, 0]]
        if arrival != _NOWHERE:
            out[0], out[1] = table[arrival, _NEAR], table[arrival, _FAR]
        out[2], out[3], out[4] = at_one_and_two, at_two, counts[end] - 1
        out[5], out[6] = table[0, _NEAR] - 1, table[0, _FAR] - 1

    near = far = both_at_two = 0.0
    distance = np.inf
    for row in range(counts[0]):
        there = rows[1, nodes[0, row]]
        if there != _NOWHERE:
            first, second = tables[0, row], tables[1, there]
            degree = max(first[_DEGREE], 1)
            near += first[_NEAR] * second[_NEAR] / degree
            far += first[_FAR] * second[_FAR] / degree
            distance = min(distance, first[_FIRST_STEP] + second[_FIRST_STEP])
            both_at_two += first[_FIRST_STEP] == 2 and second[_FIRST_STEP] == 2
    of_pair[0], of_pair[1], of_pair[2] = near, far, far / np.sqrt(norms)
    of_pair[3], of_pair[4] = 1 / max(distance, 1), both_at_two


@inline
def _sum_content(vectors: ndarray, walk: tuple, count: int, out: ndarray) -> None:
    """The sum of the neighbours' vectors, and the two sums weighted by the visits."""
    _, nodes, table = walk
    out[:] = 0
    for row in range(count):
        vector = vectors[nodes[row]]
        if table[row, _FIRST_STEP] == 1:
            _add(out[_NEIGHBOURS], 1.0, vector)
        if table[row, _FAR] >= LEAST_VISITS:
            _add(out[_NEAR_CONTENT], table[row, _NEAR], vector)
            _add(out[_FAR_CONTENT], table[row, _FAR], vector)


@inline
def _compare_content(
    vectors: ndarray, walks: tuple, of_pair: ndarray, of_ends: ndarray
) -> None:
    nodes, tables, counts, content = walks
    for kind in _NEIGHBOURS, _NEAR_CONTENT, _FAR_CONTENT:
        of_pair[kind] = _cosine(content[0, kind], content[1, kind])
    for end in range(2):
        own, other, best = vectors[nodes[end, 0]], 1 - end, 0.0
        for row in range(1, counts[other]):
            if tables[other, row, _FIRST_STEP] > 1:
                break
            best = max(best, np.dot(own, vectors[nodes[other, row]]))
        of_ends[end, 0] = _cosine(own, content[other, _NEIGHBOURS])
        of_ends[end, 1] = best
        of_ends[end, 2] = _cosine(own, content[other, _FAR_CONTENT])
        of_ends[end, 3] = _cosine(own, content[end, _FAR_CONTENT])


@inline
def _add(total: ndarray, weight: float, vector: ndarray) -> None:
    factor = np.float32(weight)
    for column in range(len(total)):
        total[column] += factor * vector[column]


@inline
def _cosine(a: ndarray, b: ndarray) -> float:
    squares = np.float64(np.dot(a, a)) * np.dot(b, b)
    return np.dot(a, b) / np.sqrt(squares) if squares > 0 else 0.0
