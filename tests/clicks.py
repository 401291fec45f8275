"""A small synthetic log of clicks, and settings that train on it in a moment."""

import numpy as np
import pandas as pd

from tests.graphs import TO
from torch_geometric_cagcn.data import synthetic_graph
from torch_geometric_cagcn.recommender.fit import second_stage

QUICK = {"epochs": 4, "eval_every": 2, "embedding_dim": 8, "num_negatives": 32}
QUICK |= {"num_folds": 1}
FIXED = QUICK | {"tune": ()}


def shorten_second_stage(set_attribute):
    """Few epochs. The ranker is kept whatever its check says."""
    lessons, check = second_stage.Lessons, second_stage.Lessons.check
    set_attribute(second_stage, "EPOCHS", 1)
    set_attribute(lessons, "check", lambda *args: check(*args) | {"kept": True})


def clicks(seed=0):
    users, items = synthetic_graph(80, 120, 1500, seed=seed)[TO].edge_index.tolist()
    return pd.DataFrame(
        {
            "user": [f"u{user}" for user in users],
            "item": [f"i{item}" for item in items],
            "time": [(7919 * row) % 1009 for row in range(len(users))],
        }
    )


def shop(seed=0, num_users=150, num_items=90, num_rows=3000):
    """Synthetic orders over 100 days. Items come and go, and customers have a taste
    and some favourites that they buy again.
    """
    rng = np.random.default_rng(seed)
    user, day = (
        rng.integers(num_users, size=num_rows),
        np.sort(rng.random(num_rows)) * 100,
    )
    items = np.arange(num_items)
    in_season = -np.abs(day[:, None] - items * 110 / num_items) / 8
    to_taste = 2.0 * (items % 3 == user[:, None] % 3)
    item = (in_season + to_taste + rng.gumbel(size=in_season.shape)).argmax(1)
    item = np.where(rng.random(num_rows) < 0.25, user * 7 % 10, item)
    return pd.DataFrame(
        {
            "user": [f"u{each}" for each in user],
            "item": [f"i{each}" for each in item],
            "time": (day * 86400).astype(int) + 1_600_000_000,
        }
    )
