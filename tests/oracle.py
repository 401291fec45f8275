"""The formulas, written out densely in NumPy. Nothing here imports the package."""

import math

import numpy as np


def adjacency(edge_index, num_nodes):
    """The 0/1 matrix of the undirected graph."""
    source, target = np.asarray(edge_index.cpu())
    matrix = np.zeros((num_nodes, num_nodes))
    matrix[source, target] = matrix[target, source] = 1
    return matrix


def bipartite_adjacency(edge_index, num_users, num_items):
    """Users first, then items."""
    offset = edge_index.new_tensor([[0], [num_users]])
    return adjacency(edge_index + offset, num_users + num_items)


def cir(a, length=1, metric="jc", beta=1.0):
    """`phi[u, j]`, for each neighbour `j` of `u`."""
    if metric == "uniform":
        return a.copy()
    neighbours = [set(np.flatnonzero(row)) for row in a]
    walks = sum(
        beta ** (2 * half) * np.linalg.matrix_power(a, 2 * half)
        for half in range(1, length + 1)
    )
    normaliser = {
        "jc": lambda x, y: len(x | y),
        "sc": lambda x, y: np.sqrt(len(x) * len(y)),
        "lhn": lambda x, y: len(x) * len(y),
        "cn": lambda x, y: 1,
    }[metric]
    phi = np.zeros_like(a)
    for u, around in enumerate(neighbours):
        for j in around:
            phi[u, j] = np.mean(
                [walks[j, i] / normaliser(neighbours[i], neighbours[j]) for i in around]
            )
    return phi


def enumerated_lengths(a, length, of_ends, of_inner, walks=True):
    """`terms[l - 1, u, j]`, each length's part of `phi` at beta 1, path by path.

    `of_ends` takes the neighbours of `i` and of `j`, and `of_inner` takes a degree.
    """
    neighbours = [set(np.flatnonzero(row).tolist()) for row in a]
    between = np.zeros((length, *a.shape))
    paths = [(j,) for j in range(len(a))]
    for half in range(length):
        for _ in range(2):
            paths = [(*path, node) for path in paths for node in neighbours[path[-1]]]
        for path in paths:
            if walks or half == 0 or len(set(path)) == len(path):
                j, *inner, i = (neighbours[node] for node in path)
                divisor = of_ends(i, j) * math.prod(of_inner(len(k)) for k in inner)
                between[half, path[-1], path[0]] += 1 / divisor
    return a @ between / np.maximum(a.sum(1, keepdims=True), 1) * a


def fused(a, phi, gamma=1.0, fusion="sum"):
    """`weight[u, j]` of the edge `j -> u`."""
    degree = a.sum(1)
    gamma = np.broadcast_to(gamma, degree.shape)
    weight = np.zeros_like(a)
    for u in range(len(a)):
        around = np.flatnonzero(a[u])
        r = gamma[u] * phi[u, around] / phi[u, around].sum()
        s = 1 / np.sqrt(degree[u] * degree[around])
        if fusion == "sum":
            weight[u, around] = r + s
        elif fusion == "replace":
            weight[u, around] = r * s.sum()
        else:
            weight[u, around] = fusion(r, s)
    return weight


def embeddings(weight, x, num_layers):
    layers = [np.linalg.matrix_power(weight, n) @ x for n in range(num_layers + 1)]
    return np.mean(layers, axis=0)


def path_scores(a, weight, num_users, activity=0.0, sharpen=0.0):
    """Interactions, then the item rows of the fused matrix, then its user rows."""
    users, items = slice(num_users), slice(num_users, None)
    middle = np.diag(np.maximum(a[users].sum(1), 1) ** activity)
    p = weight[items, users] @ middle @ weight[users, items]
    return a[users, items] @ (p - sharpen * p @ p / abs(np.linalg.eigvals(p)).max())


def term_summaries(source, others, metric="jc", weights=None):
    """Of the neighbourhood `source` against each of `others`, all as 0/1 rows."""
    width = 8 if weights is None else 8 + 2 * weights.shape[1]
    if not len(others):
        return np.zeros(width)
    common, degree = others @ source, others.sum(1)
    normalisers = {
        "jc": np.maximum(others, source).sum(1),
        "sc": np.sqrt(degree * source.sum()),
        "lhn": degree * source.sum(),
        "cn": 1,
    }
    terms, cosines = (common / np.maximum(normalisers[m], 1) for m in (metric, "sc"))
    damped = common / (degree + 5)
    found = [terms.mean(), terms.max(), np.sort(terms)[-3:].sum() / 3]
    found += [(terms > 0).mean(), np.linalg.norm(terms), cosines.mean()]
    found += [damped.mean(), damped.max()]
    for weight in [] if weights is None else weights.T:
        found += [(terms * weight).sum(), (terms * weight).max()]
    return np.array(found)


def pair_features(a, u, j, metric="jc"):
    """The item side, then the user side, in a copy of the graph without that edge."""
    a = a.copy()
    a[u, j] = a[j, u] = 0
    sides = [term_summaries(a[x], a[a[y] > 0], metric) for x, y in ((j, u), (u, j))]
    return np.concatenate(sides)


def candidate_features(seen, history, own_row, j, weights):
    """`seen` is users by items; `history` and `weights` have a row for each item."""
    items = [i for i in np.flatnonzero(history) if i != j]
    users = [v for v in np.flatnonzero(seen[:, j]) if v != own_row]
    item_side = term_summaries(seen[:, j], seen.T[items], weights=weights[items])
    user_side = term_summaries(history, seen[users])
    return np.concatenate([item_side[:8], user_side, item_side[8:]])
