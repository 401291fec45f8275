"""How often the audit finds the cause of a gap that was planted in synthetic data.

python benchmarks/audit_causes.py [--seeds 100] [--users 3000]

Users take items of their own community, and some at random. The audited model is a
truncated SVD. A gap is planted in the data by making one half of the users take more at
random, or in the model by giving some of that half the embedding of another user.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds
from tqdm import tqdm

from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.data import RandomUserSplit, interaction_graph

ITEMS, COMMUNITIES = 2000, 10
DRAWS = {"light": (10, 20), "heavy": (25, 50)}
FOCUS, PLANTED_FOCUS, SWAPPED = 0.85, 0.6, 0.3
PLANTS = [(place, half) for place in ("data", "model") for half in DRAWS]


def planted_audit(place, half, num_users, seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(list(DRAWS), num_users)
    is_target = kind == half
    draws = np.where(
        kind == "light", *(rng.integers(*each, num_users) for each in DRAWS.values())
    )
    user = np.repeat(np.arange(num_users), draws)
    focus = np.where(is_target & (place == "data"), PLANTED_FOCUS, FOCUS)
    appeal = 1 / np.arange(10, 10 + ITEMS // COMMUNITIES) ** 0.7
    rank = rng.choice(len(appeal), len(user), p=appeal / appeal.sum())
    own = rank * COMMUNITIES + rng.integers(COMMUNITIES, size=num_users)[user]
    is_own = rng.random(len(user)) < focus[user]
    item = np.where(is_own, own, rng.integers(ITEMS, size=len(user)))
    graph = interaction_graph(np.unique([user, item], axis=1), num_users, ITEMS)
    test = RandomUserSplit(0.0, 0.3, seed)(graph)[2]

    seen = test["user", "item"].edge_index.numpy()
    matrix = csr_array((np.ones(seen.shape[1]), seen), (num_users, ITEMS))
    left, values, right = svds(matrix, COMMUNITIES, random_state=seed)
    if place == "model":
        swapped = np.flatnonzero(is_target & (rng.random(num_users) < SWAPPED))
        left[swapped] = left[rng.permutation(swapped)]
    return audit_split(test, {"svd": (left * values, right.T)})


def outcome(place, half, num_users, seed):
    result = planted_audit(place, half, num_users, seed)
    return result.causes["svd"].origin, result.verdicts["svd"].gap


def tally(place, half, num_users, seeds, pool):
    runs = pool.map(partial(outcome, place, half, num_users), range(seeds))
    origins, gaps = zip(
        *tqdm(runs, total=seeds, leave=False, disable=None), strict=True
    )
    names = "data", "model", "metric", "no_gap", "cannot_tell"
    return {"mean gap": np.mean(gaps)} | {n: origins.count(n) / seeds for n in names}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--users", type=int, default=3000)
    parser.add_argument("--jobs", type=int, default=2, help="processes")
    args = parser.parse_args()
    plants = {f"{place}, against {half}": (place, half) for place, half in PLANTS}
    with ProcessPoolExecutor(
        args.jobs, get_context("spawn"), torch.set_num_threads, (1,)
    ) as pool:
        rows = {
            name: tally(*plant, args.users, args.seeds, pool)
            for name, plant in plants.items()
        }
    print(pd.DataFrame(rows).to_string(float_format="{:.0%}".format))
