"""The numba loops of the link features.

Random walks are pruned: a node passes its probability on only if each neighbour gets at
least ``1 / budget``. So a step follows at most ``budget`` edges, even at a hub.
"""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel
from torch_geometric_cagcn.kernels.cpu.neighbours import holds
from torch_geometric_cagcn.kernels.cpu.threads import claim

_STEPS, _BUDGET = 8, 2003
_CANDIDATE_STEPS = 4
_NEAR_DECAY, _FAR_DECAY = 0.5, 0.85  # A step's weight in the two sums over all steps.
_MIN_VISITS = 1e-3  # A node with fewer visits adds no content.
_MAX_NEIGHBOURS = 64  # Only so many of a node's neighbours add their words.

# The columns of a pair and of each of its ends, in the order in which they are written.
WALK_PAIR_COLUMNS = (
    "near_meeting",
    "far_meeting",
    "far_cosine",
    "closeness",
    "nodes_at_2_2",
)
WALK_END_COLUMNS = (
    "near_arrival",
    "far_arrival",
    "nodes_at_1_2",
    "nodes_at_2",
    "nodes_reached",
    "near_return",
    "far_return",
    "triangle_return",
)
_TRIANGLE_RETURN = WALK_END_COLUMNS.index("triangle_return")
WALK_CONTENT_PAIR_COLUMNS = (
    "neighbours_cosine",
    "near_content_cosine",
    "far_content_cosine",
)
WALK_CONTENT_END_COLUMNS = (
    "cosine_to_neighbours",
    "cosine_to_best_neighbour",
    "cosine_to_far_content",
    "own_far_content_cosine",
)

CONTENT_PAIR_COLUMNS = ("neighbours_words_cosine", "alike_linked", "alike_shared")
CONTENT_END_COLUMNS = ("words_cosine_to_neighbours", "alike_arrival")

# The columns of a walk's table, which has a row for each node that it has reached.
_MASS, _NEXT_MASS, _NEAR, _FAR, _FIRST_STEP, _DEGREE = range(6)
_NEIGHBOURS, _NEAR_CONTENT, _FAR_CONTENT = range(3)  # The rows of its content.
_NONE = -1


@kernel
def common_neighbours(
    queue: ndarray, ptr: ndarray, col: ndarray, pairs: ndarray, out: ndarray
) -> None:
    """Writes whether each pair is an edge, its number of common neighbours, and its
    Adamic-Adar and resource allocation indices.

    The shorter list is looked up in the longer, so a hub costs little.
    """
    start, stop = claim(queue)
    while start >= 0:
        for pair in range(start, stop):
            small, large = pairs[0, pair], pairs[1, pair]
            if ptr[small + 1] - ptr[small] > ptr[large + 1] - ptr[large]:
                small, large = large, small
            low, high = ptr[large], ptr[large + 1]
            count = adamic_adar = allocation = 0.0
            for node in col[ptr[small] : ptr[small + 1]]:
                if holds(col, low, high, node):
                    degree = ptr[node + 1] - ptr[node]
                    count += 1
                    adamic_adar += 1 / np.log(max(degree, 2))
                    allocation += 1 / degree
            out[pair, 0] = holds(col, low, high, small)
            out[pair, 1], out[pair, 2], out[pair, 3] = count, adamic_adar, allocation
        start, stop = claim(queue)


@kernel
def path_sums(
    queue: ndarray, first: tuple, second: tuple, pairs: ndarray, out: ndarray
) -> None:
    """Over the nodes that are next to a pair's first end in ``first``, and to its
    second end in ``second``, adds up the products of those two entries' rows of
    weights.
    """
    start, stop = claim(queue)
    while start >= 0:
        for pair in range(start, stop):
            one, other = _row(first, pairs[0, pair]), _row(second, pairs[1, pair])
            if len(one[0]) > len(other[0]):
                one, other = other, one
            for p, node in enumerate(one[0]):
                q = np.searchsorted(other[0], node)
                if q < len(other[0]) and other[0][q] == node:
                    for column in range(out.shape[1]):
                        out[pair, column] += one[1][p, column] * other[1][q, column]
        start, stop = claim(queue)


@inline
def _row(matrix: tuple, row: int) -> tuple[ndarray, ndarray]:
    ptr, col, weights = matrix
    return col[ptr[row] : ptr[row + 1]], weights[ptr[row] : ptr[row + 1]]


@kernel
def walk_features(
    queue: ndarray,
    ptr: ndarray,
    col: ndarray,
    pairs: ndarray,
    is_edge: ndarray,
    vectors: ndarray,
    pair_out: ndarray,
    end_out: ndarray,
) -> None:
    """Writes the columns of the walks, and then those of the visited ``vectors``.

    A run of non-edges with the same first end shares that end's walk.
    """
    size = min(_STEPS * _BUDGET + 1, len(ptr))
    rows = np.full((2, len(ptr) - 1), _NONE, np.int32)
    nodes, tables = np.empty((2, size), np.int64), np.empty((2, size, 6))
    content = np.zeros((2, 3, vectors.shape[1]), np.float32)
    counts, triangles = np.zeros(2, np.int64), np.zeros(2)
    cached = np.full((2, 2), _NONE)  # Each end's latest source and masked node.
    start, stop = claim(queue)
    while start >= 0:
        for pair in range(start, stop):
            for end in range(2):
                source = pairs[end, pair]
                masked = pairs[1 - end, pair] if is_edge[pair] else _NONE
                if cached[end, 0] == source and cached[end, 1] == masked:
                    continue
                cached[end, 0], cached[end, 1] = source, masked
                walk = rows[end], nodes[end], tables[end]
                counts[end], triangles[end] = _walk(
                    ptr, col, source, masked, _BUDGET, _STEPS, walk, counts[end]
                )
                if vectors.shape[1]:
                    _sum_content(vectors, walk, counts[end], content[end])
            _compare_walks(rows, nodes, tables, counts, pair_out[pair], end_out[pair])
            for end in range(2):
                end_out[pair, end, _TRIANGLE_RETURN] = triangles[end]
            if vectors.shape[1]:
                _compare_content(
                    vectors,
                    (nodes, tables, counts, content),
                    pair_out[pair, len(WALK_PAIR_COLUMNS) :],
                    end_out[pair, :, len(WALK_END_COLUMNS) :],
                )
        start, stop = claim(queue)


@kernel
def most_visited(
    queue: ndarray,
    ptr: ndarray,
    col: ndarray,
    node_type: ndarray,
    joined: ndarray,
    budget_per_neighbour: int,
    sources: ndarray,
    out: ndarray,
) -> None:
    """The nodes that each source's walk visits most, without it and its neighbours, and
    of a type that is ``joined`` to its own.

    The budget grows with the source's degree, so that a hub's walk is not pruned.
    """
    size = len(ptr) - 1
    walk = (
        np.full(size, _NONE, np.int32),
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
            budget = _BUDGET + budget_per_neighbour * degree
            count, _ = _walk(
                ptr, col, source, _NONE, budget, _CANDIDATE_STEPS, walk, count
            )
            first = 1 + degree  # Rows are in the order of arrival.
            reached = nodes[first:count]
            is_joined = joined[node_type[source]][node_type[reached]]
            reached, visits = reached[is_joined], table[first:count, _NEAR][is_joined]
            best = out[position]
            threshold = 0.0
            if len(visits) > len(best):
                threshold = np.partition(visits, -len(best))[-len(best)]
            above = np.flatnonzero(visits > threshold)
            ties = np.flatnonzero(visits == threshold)
            chosen = np.concatenate((above, ties))[: len(best)]
            best[:] = _NONE
            best[: len(chosen)] = reached[chosen]
        start, stop = claim(queue)


@kernel
def _walk(
    ptr: ndarray,
    col: ndarray,
    source: int,
    masked: int,
    budget: int,
    steps: int,
    walk: tuple,
    old_count: int,
) -> tuple[int, float]:
    """Walks as if the edge to ``masked`` were absent. Returns the number of nodes
    reached, and the probability of being back after three steps.
    """
    row_of, nodes, table = walk
    for row in range(old_count):
        row_of[nodes[row]] = _NONE
    row_of[source], nodes[0], table[0] = 0, source, 0
    table[0, _MASS] = table[0, _NEAR] = table[0, _FAR] = 1
    table[0, _DEGREE] = ptr[source + 1] - ptr[source] - (masked != _NONE)
    count, triangles = 1, 0.0
    for step in range(1, steps + 1):
        for row in range(count):
            mass, degree, node = table[row, _MASS], table[row, _DEGREE], nodes[row]
            if degree == 0 or mass * budget < degree:
                continue
            skipped = _NONE
            if node == source:
                skipped = masked
            elif node == masked:
                skipped = source
            share = mass / degree
            for p in range(ptr[node], ptr[node + 1]):
                other = np.int64(col[p])
                if other == skipped:
                    continue
                target = row_of[other]
                if target == _NONE:
                    target = row_of[other] = count
                    nodes[target], count = other, count + 1
                    table[target, _NEXT_MASS] = table[target, _NEAR] = table[
                        target, _FAR
                    ] = 0
                    table[target, _FIRST_STEP] = step
                    table[target, _DEGREE] = (
                        ptr[other + 1] - ptr[other] - (other == masked)
                    )
                table[target, _NEXT_MASS] += share
        near, far = _NEAR_DECAY**step, _FAR_DECAY**step
        for row in range(count):
            mass = table[row, _NEXT_MASS]
            table[row, _MASS], table[row, _NEXT_MASS] = mass, 0
            table[row, _NEAR] += near * mass
            table[row, _FAR] += far * mass
        if step == 3:
            triangles = table[0, _MASS]
    return count, triangles


@inline
def _compare_walks(
    rows: ndarray,
    nodes: ndarray,
    tables: ndarray,
    counts: ndarray,
    pair_out: ndarray,
    end_out: ndarray,
) -> None:
    """Writes the columns of the walks, except for the triangles."""
    norms = 1.0
    for end in range(2):
        table, out = tables[end], end_out[end]
        squares = at_two = at_one_and_two = 0.0
        for row in range(counts[end]):
            squares += table[row, _FAR] ** 2 / max(table[row, _DEGREE], 1)
            at_two += table[row, _FIRST_STEP] == 2
            if table[row, _FIRST_STEP] == 1:
                other_row = rows[1 - end, nodes[end, row]]
                if other_row != _NONE and tables[1 - end, other_row, _FIRST_STEP] == 2:
                    at_one_and_two += 1
        norms *= squares
        out[0] = out[1] = 0
        arrival = rows[end, nodes[1 - end, 0]]
        if arrival != _NONE:
            out[0], out[1] = table[arrival, _NEAR], table[arrival, _FAR]
        out[2], out[3], out[4] = at_one_and_two, at_two, counts[end] - 1
        out[5], out[6] = table[0, _NEAR] - 1, table[0, _FAR] - 1

    near = far = both_at_two = 0.0
    distance = np.inf
    for row in range(counts[0]):
        other_row = rows[1, nodes[0, row]]
        if other_row != _NONE:
            first, second = tables[0, row], tables[1, other_row]
            degree = max(first[_DEGREE], 1)
            near += first[_NEAR] * second[_NEAR] / degree
            far += first[_FAR] * second[_FAR] / degree
            distance = min(distance, first[_FIRST_STEP] + second[_FIRST_STEP])
            both_at_two += first[_FIRST_STEP] == 2 and second[_FIRST_STEP] == 2
    pair_out[0], pair_out[1], pair_out[2] = near, far, far / np.sqrt(norms)
    pair_out[3], pair_out[4] = 1 / max(distance, 1), both_at_two


@inline
def _sum_content(vectors: ndarray, walk: tuple, count: int, out: ndarray) -> None:
    """The sum of the neighbours' vectors, and the two sums weighted by the visits."""
    _, nodes, table = walk
    out[:] = 0
    for row in range(count):
        vector = vectors[nodes[row]]
        if table[row, _FIRST_STEP] == 1:
            _add(out[_NEIGHBOURS], 1.0, vector)
        if table[row, _FAR] >= _MIN_VISITS:
            _add(out[_NEAR_CONTENT], table[row, _NEAR], vector)
            _add(out[_FAR_CONTENT], table[row, _FAR], vector)


@inline
def _compare_content(
    vectors: ndarray, walks: tuple, pair_out: ndarray, end_out: ndarray
) -> None:
    nodes, tables, counts, content = walks
    for kind in _NEIGHBOURS, _NEAR_CONTENT, _FAR_CONTENT:
        pair_out[kind] = _cosine(content[0, kind], content[1, kind])
    for end in range(2):
        vector, other, best = vectors[nodes[end, 0]], 1 - end, 0.0
        for row in range(1, counts[other]):
            if tables[other, row, _FIRST_STEP] > 1:
                break
            best = max(best, np.dot(vector, vectors[nodes[other, row]]))
        end_out[end, 0] = _cosine(vector, content[other, _NEIGHBOURS])
        end_out[end, 1] = best
        end_out[end, 2] = _cosine(vector, content[other, _FAR_CONTENT])
        end_out[end, 3] = _cosine(vector, content[end, _FAR_CONTENT])


@inline
def _add(total: ndarray, weight: float, vector: ndarray) -> None:
    factor = np.float32(weight)
    for column in range(len(total)):
        total[column] += factor * vector[column]


@inline
def _cosine(a: ndarray, b: ndarray) -> float:
    squares = np.float64(np.dot(a, a)) * np.dot(b, b)
    return np.dot(a, b) / np.sqrt(squares) if squares > 0 else 0.0


@kernel
def content_features(
    queue: ndarray,
    graph: tuple,
    words: tuple,
    num_words: int,
    similar: tuple,
    pairs: ndarray,
    pair_out: ndarray,
    end_out: ndarray,
) -> None:
    """Writes the columns that come from the nodes' ``words`` and ``similar`` nodes,
    which are CSR matrices with a row for each node.
    """
    sums = np.zeros((2, num_words))
    start, stop = claim(queue)
    while start >= 0:
        for pair in range(start, stop):
            ends = pairs[0, pair], pairs[1, pair]
            _compare_words(graph, words, ends, sums, pair_out[pair], end_out[pair])
            _compare_similar(graph, similar, ends, pair_out[pair], end_out[pair])
        start, stop = claim(queue)


@inline
def _first_neighbours(graph: tuple, node: int, other: int) -> ndarray:
    ptr, col = graph
    first = col[ptr[node] : min(ptr[node + 1], ptr[node] + _MAX_NEIGHBOURS + 1)]
    return first[first != other][:_MAX_NEIGHBOURS]


@kernel
def _compare_words(
    graph: tuple,
    words: tuple,
    ends: tuple,
    sums: ndarray,
    pair_out: ndarray,
    end_out: ndarray,
) -> None:
    """``sums`` is scratch for the words of each end's neighbours, and is left at 0."""
    ptr, word, weight = words
    neighbours = (
        _first_neighbours(graph, ends[0], ends[1]),
        _first_neighbours(graph, ends[1], ends[0]),
    )
    squares, shared = np.zeros(2), 0.0
    for end in range(2):
        for node in neighbours[end]:
            for p in range(ptr[node], ptr[node + 1]):
                squares[end] += (2 * sums[end, word[p]] + weight[p]) * weight[p]
                sums[end, word[p]] += weight[p]
                shared += sums[1 - end, word[p]] * weight[p]
    if shared > 0:
        pair_out[0] = shared / np.sqrt(squares[0] * squares[1])
    for end in range(2):
        total = 0.0
        for p in range(ptr[ends[end]], ptr[ends[end] + 1]):
            total += sums[1 - end, word[p]] * weight[p]
        if total > 0:
            end_out[end, 0] = total / np.sqrt(squares[1 - end])
    for end in range(2):
        for node in neighbours[end]:
            for p in range(ptr[node], ptr[node + 1]):
                sums[end, word[p]] = 0


@kernel
def _compare_similar(
    graph: tuple, similar: tuple, ends: tuple, pair_out: ndarray, end_out: ndarray
) -> None:
    (ptr, col), (similar_ptr, node, weight) = graph, similar
    for end in range(2):
        this, other, arrival = ends[end], ends[1 - end], 0.0
        for p in range(similar_ptr[this], similar_ptr[this + 1]):
            if holds(col, ptr[other], ptr[other + 1], node[p]):
                arrival += weight[p]
        end_out[end, 1] = arrival

    (first, second), linked, shared = ends, 0.0, 0.0
    for p in range(similar_ptr[first], similar_ptr[first + 1]):
        low, high = ptr[node[p]], ptr[node[p] + 1]
        for q in range(similar_ptr[second], similar_ptr[second + 1]):
            is_own_edge = node[p] == second and node[q] == first
            if node[p] == node[q]:
                shared += weight[p] * weight[q]
            elif not is_own_edge and holds(col, low, high, node[q]):
                linked += weight[p] * weight[q]
    pair_out[1], pair_out[2] = linked, shared
