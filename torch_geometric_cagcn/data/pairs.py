"""Sets of (user, item) pairs, held as sorted arrays of one integer key a pair."""

import numpy as np


def pair_keys(users: np.ndarray, items: np.ndarray, num_items: int) -> np.ndarray:
    keys = np.multiply(users, num_items, dtype=np.int64)
    keys += items
    return keys


def to_edge_index(keys: np.ndarray, num_items: int) -> np.ndarray:
    edge_index = np.empty((2, len(keys)), dtype=np.int64)
    np.divmod(keys, max(num_items, 1), out=(edge_index[0], edge_index[1]))
    return edge_index


def sort_order(keys: np.ndarray) -> np.ndarray:
    """A stable ``argsort`` of non-negative integers."""
    index_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + index_bits > 64:
        # Too wide to pack: sort by the low bits first, and then by the rest.
        order = sort_order(keys & ((1 << (64 - index_bits)) - 1))
        return order[sort_order(keys[order] >> (64 - index_bits))]
    # NumPy sorts values several times faster than it sorts indices.
    packed = keys.astype(np.uint64)
    packed <<= index_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= (1 << index_bits) - 1
    return packed.view(np.int64)


def distinct(keys: np.ndarray) -> np.ndarray:
    """Sorted, and each once. On large arrays this beats ``np.unique``, which hashes."""
    keys = np.sort(keys)
    return keys[starts_run(keys)]


def is_among(keys: np.ndarray, sorted_keys: np.ndarray) -> np.ndarray:
    if len(sorted_keys) == 0:
        return np.zeros(len(keys), dtype=bool)
    return sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip") == keys


def k_core_mask(edge_index: np.ndarray, k: int) -> np.ndarray:
    """The pairs that stay once users and items with fewer than ``k`` are peeled off."""
    # Each round touches only the edges that it removes: a long chain takes many.
    sides = []
    for nodes in edge_index:
        degree = np.bincount(nodes)
        sides.append((nodes, degree, sort_order(nodes), np.r_[0, degree.cumsum()]))
    is_kept = np.ones(edge_index.shape[1], dtype=bool)
    leaving = [np.flatnonzero(degree < k) for _, degree, _, _ in sides]
    while any(map(len, leaving)):
        found = [
            by_node[_ranges(starts[gone], starts[gone + 1])]
            for (_, _, by_node, starts), gone in zip(sides, leaving, strict=True)
        ]
        edges = distinct(np.concatenate(found))
        edges = edges[is_kept[edges]]
        is_kept[edges] = False
        leaving = []
        for nodes, degree, _, _ in sides:
            ends = nodes[edges]
            np.subtract.at(degree, ends, 1)
            leaving.append(distinct(ends[(degree[ends] < k) & (degree[ends] > 0)]))
    return is_kept


def _ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    sizes = stops - starts
    return np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum())


def starts_run(sorted_keys: np.ndarray) -> np.ndarray:
    """Marks the first of each run of equal keys."""
    starts = np.ones(len(sorted_keys), dtype=bool)
    np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=starts[1:])
    return starts
