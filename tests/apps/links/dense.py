"""Each link feature, over dense matrices. Nothing here imports the package."""

import numpy as np

from tests import oracle


def walk(a, source, budget):
    """The probability at each step, by node."""
    degree, steps = a.sum(1), [np.eye(len(a))[source]]
    for _ in range(8):
        passed = np.where(steps[-1] * budget >= degree, steps[-1], 0)
        steps.append(passed / np.maximum(degree, 1) @ a)
    return np.array(steps)


def cosine(x, y):
    return x @ y / max(np.linalg.norm(x) * np.linalg.norm(y), 1e-30)


def features(a, x, u, v, budget=2003, hub=2500):
    """By name, in a copy of the graph without the pair's edge and self-loops."""
    a = a * (1 - np.eye(len(a)))
    a[u, v] = a[v, u] = 0
    degree, common = a.sum(1), np.flatnonzero(a[u] * a[v])
    steps = {node: walk(a, node, budget) for node in (u, v)}
    near, far = ({n: r ** np.arange(9) @ steps[n] for n in steps} for r in (0.5, 0.85))
    distance = {
        n: np.where(steps[n].any(0), (steps[n] > 0).argmax(0), np.inf) for n in steps
    }
    damped = {n: far[n] / np.sqrt(np.maximum(degree, 1)) for n in steps}
    near_x, far_x = (
        {n: (w[n] * (far[n] >= 1e-3)) @ x for n in steps} for w in (near, far)
    )
    around_x = {n: (distance[n] == 1) @ x for n in steps}
    alike, smooth = nodes_alike(x), smoothed(x)
    words = x * (x.shape[1] > 128)
    around_words = {n: words[np.flatnonzero(a[n])[:64]].sum(0) for n in steps}
    found = {
        "near_alike_cosine": smooth[0][u] @ smooth[0][v],
        "far_alike_cosine": smooth[1][u] @ smooth[1][v],
        "neighbours_words_cosine": cosine(around_words[u], around_words[v]),
        "alike_linked": alike[u] @ a @ alike[v],
        "alike_shared": alike[u] @ alike[v],
        "common_neighbours": len(common),
        "adamic_adar": (1 / np.log(degree[common])).sum(),
        "resource_allocation": (1 / degree[common]).sum(),
        "jaccard": len(common) / max(np.maximum(a[u], a[v]).sum(), 1),
        "near_meeting": near[u] @ (near[v] / np.maximum(degree, 1)),
        "far_meeting": damped[u] @ damped[v],
        "far_cosine": cosine(damped[u], damped[v]),
        "closeness": 1 / (distance[u] + distance[v]).min(),
        "nodes_at_2_2": ((distance[u] == 2) & (distance[v] == 2)).sum(),
        "cosine": cosine(x[u], x[v]),
        "reduced_cosine": cosine(x[u], x[v]),
        "neighbours_cosine": cosine(around_x[u], around_x[v]),
        "near_content_cosine": cosine(near_x[u], near_x[v]),
        "far_content_cosine": cosine(far_x[u], far_x[v]),
    }

    def of_end(own, other):
        values = {
            "words_cosine_to_neighbours": cosine(words[own], around_words[other]),
            "alike_arrival": alike[own] @ a[other],
            "near_arrival": near[own][other],
            "far_arrival": far[own][other],
            "nodes_at_1_2": ((distance[own] == 1) & (distance[other] == 2)).sum(),
            "nodes_at_2": (distance[own] == 2).sum(),
            "nodes_reached": np.isfinite(distance[own]).sum() - 1,
            "near_return": near[own][own] - 1,
            "far_return": far[own][own] - 1,
            "triangle_return": steps[own][3, own],
            "degree": degree[own],
            "neighbours_degree": a[own] @ degree / max(degree[own], 1),
            "cosine_to_neighbours": cosine(x[own], around_x[other]),
            "cosine_to_best_neighbour": (x[distance[other] == 1] @ x[own]).max(
                initial=0
            ),
            "cosine_to_far_content": cosine(x[own], far_x[other]),
            "own_far_content_cosine": cosine(x[own], far_x[own]),
        }
        return values | cir(a, own, other, hub)

    light, heavy = (
        of_end(*e) for e in sorted([(u, v), (v, u)], key=lambda e: degree[e[0]])
    )
    for name in light:
        values = light[name], heavy[name]
        is_tie = degree[u] == degree[v]
        found[f"light_{name}"], found[f"heavy_{name}"] = (
            sorted(values) if is_tie else values
        )
    return found


def cir(a, own, other, hub):
    names = [
        "mean",
        "max",
        "top3",
        "reach",
        "norm",
        "salton_mean",
        "damped_mean",
        "damped_max",
    ]
    degree, neighbours = a.sum(1), a[a[own] > 0]
    # A shared hub counts in both nodes' degrees, but not as shared: it has two columns.
    is_hub = degree > hub + 1
    source = np.concatenate([a[other], np.zeros(len(a))])
    others = np.concatenate([neighbours * ~is_hub, neighbours * is_hub], axis=1)
    values = oracle.term_summaries(source, others) * (degree[own] <= hub)
    kept = "reach", "salton_mean", "damped_mean", "damped_max"
    return {f"cir_{name}": values[names.index(name)] for name in kept}


def nodes_alike(x):
    cosines = (x @ x.T * (1 - np.eye(len(x)))).clip(min=0)
    tenth = np.sort(cosines)[:, -10, None]
    weights = np.where(cosines >= tenth, cosines**2, 0)
    return weights / np.maximum(weights.sum(1, keepdims=True), 1e-30)


def smoothed(x):
    alike = nodes_alike(x)
    near = unit_rows(x + 2 * alike @ x)
    return [unit_rows(z - z.mean(0)) for z in (near, unit_rows(alike @ alike @ near))]


def tf_idf(x):
    weighted = x * (np.log((1 + len(x)) / (1 + (x > 0).sum(0))) + 1)
    return unit_rows(weighted)


def unit_rows(x):
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)


def direction(a, u, v):
    """`a[i, j]` is 1 for an edge from i to j. Allocation weights a middle node by its
    neighbours in either direction.
    """
    a = a * (1 - np.eye(len(a)))
    a[u, v] = 0
    share = 1 / np.maximum(np.maximum(a, a.T).sum(1), 1)
    found = {"reverse_edge": a[v, u]}
    for name, middle in {
        "shared_targets": a[u] * a[v],
        "shared_sources": a[:, u] * a[:, v],
        "forward_paths": a[u] * a[:, v],
        "backward_paths": a[:, u] * a[v],
    }.items():
        found |= {name: middle.sum(), f"{name}_allocation": middle @ share}
    for end, node, lists, other in ("source", u, a, v), ("target", v, a.T, u):
        found[f"{end}_out_degree"] = a[node].sum() - a[node, other]
        found[f"{end}_in_degree"] = a[:, node].sum() - a[other, node]
        values = oracle.term_summaries(lists.T[other], lists.T[lists[node] > 0])
        kept = {"reach": 3, "salton_mean": 5, "damped_mean": 6, "damped_max": 7}
        found |= {f"{end}_directed_cir_{name}": values[i] for name, i in kept.items()}
    return found


def time(events, size, u, v):
    """`events` are directed, as (source, target, time)."""
    events, found = [each for each in events if each[0] != each[1]], {}
    times = np.array([each[2] for each in events])
    for life, half in {"short": 0.004, "medium": 0.025, "long": 0.15}.items():
        sent, latest = np.zeros((2, size, size))
        first = np.full((size, size), np.inf)
        for i, j, moment in events:
            weight = 0.5 ** ((times > moment).mean() / half)
            sent[i, j] += weight
            latest[i, j] = latest[j, i] = max(latest[i, j], weight)
            first[i, j] = first[j, i] = min(first[i, j], weight)
        values = {"reverse_edge": sent[v, u]}
        a = np.isfinite(first) * 1.0
        first[a == 0] = 0
        for matrix in a, sent, latest, first:
            matrix[u, v] = matrix[v, u] = 0
        values["common_neighbours"] = latest[u] @ latest[v]
        found |= {f"{life}_{name}": value for name, value in values.items()}
        for end, own, other in ("source", u, v), ("target", v, u):
            around = a[own] > 0
            cir = oracle.term_summaries(
                a[other], a[around], "jc", latest[own, around, None]
            )
            values = {
                "degree": (sent + sent.T)[own].sum(),
                "out_degree": sent[own].sum(),
                "new_neighbours": first[own].sum(),
                "shared": latest[own] @ a[other],
                "cir_sum": cir[8],
                "cir_max": cir[9],
            }
            found |= {f"{end}_{life}_{name}": value for name, value in values.items()}
    return found


def relation(a, other, u, v):
    """Of a further relation, for a pair whose ends are in order."""
    a = a.copy()
    a[u, v] = a[v, u] = 0
    found = {"{}_edge": other[u, v], "{}_common": other[u] @ other[v]}
    for end, own, partner in ("source", u, v), ("target", v, u):
        found[end + "_{}_degree"] = other[own].sum()
        found[end + "_{}_linked"] = other[own] @ a[partner]
    return found


def ridge(a, degree):
    """Each column's ridge regression on the other columns, solved by itself."""
    predictions, weight = np.zeros_like(a), degree.mean() / degree
    for column in range(len(a)):
        others = np.arange(len(a)) != column
        x = a[:, others]
        gram = x.T @ (weight[:, None] * x) + np.diag(2 * degree[others])
        predictions[:, column] = x @ np.linalg.solve(
            gram, x.T @ (weight * a[:, column])
        )
    return predictions
