"""Synthetic interactions, for demos, tests and benchmarks."""

import numpy as np
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.data.graph import interaction_graph
from torch_geometric_cagcn.data.pairs import distinct, pair_keys, to_edge_index
from torch_geometric_cagcn.errors import InputError, check_integer, check_number
from torch_geometric_cagcn.ops.backend import on_host

_OWN_COMMUNITY_SHARE = 0.8  # Of the draws.
_MAX_ROUNDS = 30
_TOLERANCE = 0.001
_BLOCK = 1 << 20


@on_host()
def synthetic_graph(
    num_users: int = 2_000,
    num_items: int = 3_000,
    num_edges: int = 60_000,
    num_communities: int = 20,
    skew: float = 1.0,
    seed: int = 0,
) -> HeteroData:
    r"""Draws a synthetic user-item graph. Users mostly pick items of their own
    community. Their activity is log-normal, and item popularity follows a power law.

    Args:
        num_users (int, optional): The number of users. (default: :obj:`2000`)
        num_items (int, optional): The number of items. (default: :obj:`3000`)
        num_edges (int, optional): The number of distinct pairs to aim for. The graph
            falls short by at most 0.1%, unless it is very dense or very skewed.
            (default: :obj:`60000`)
        num_communities (int, optional): The number of groups that share a taste.
            (default: :obj:`20`)
        skew (float, optional): How unequal degrees are; at :obj:`0`, all users and
            all items are equally likely. (default: :obj:`1.0`)
        seed (int, optional): Decides the graph. (default: :obj:`0`)
    """
    check_integer("num_users", num_users)
    check_integer("num_items", num_items)
    check_integer("num_edges", num_edges, minimum=0)
    check_integer("num_communities", num_communities)
    check_number("skew", skew)
    check_integer("seed", seed, minimum=0)
    if num_edges > num_users * num_items:
        raise InputError(
            f"{num_users} users and {num_items} items have only "
            f"{num_users * num_items} pairs (got 'num_edges' of {num_edges})"
        )

    rng = np.random.default_rng(seed)
    num_communities = min(num_communities, num_items)
    activity = rng.lognormal(sigma=skew, size=num_users)
    activity /= activity.sum()
    home = rng.integers(num_communities, size=num_users)
    item_names = rng.permutation(num_items)  # So that an id says nothing of its item.

    def draw_items_for(users: np.ndarray) -> np.ndarray:
        is_outside = rng.random(len(users)) > _OWN_COMMUNITY_SHARE
        community = home[users]
        community[is_outside] = rng.integers(num_communities, size=is_outside.sum())
        # Community c owns the items c, c + C, c + 2C, ..., the most popular first.
        size = (num_items - 1 - community) // num_communities + 1
        rank = (size * rng.random(len(users)) ** (1 + 1.5 * skew)).astype(np.int64)
        items = item_names[rank * num_communities + community]
        return pair_keys(users, items, num_items)

    users = np.arange(num_users, dtype=np.int64)  # Copies of it are to hold keys.
    keys = draw_items_for(users[:num_edges])  # Every user gets an edge.
    for _ in range(_MAX_ROUNDS):
        missing = num_edges - len(keys)
        if missing <= _TOLERANCE * num_edges:
            break
        drawn = np.repeat(users, rng.multinomial(missing, activity))
        for start in range(0, missing, _BLOCK):
            block = slice(start, start + _BLOCK)
            drawn[block] = draw_items_for(drawn[block])
        keys = distinct(np.concatenate([keys, drawn]))
        del drawn
    return interaction_graph(to_edge_index(keys, num_items), num_users, num_items)
