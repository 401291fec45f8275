"""A small synthetic log of clicks, and settings that train on it in a moment."""

import numpy as np
import pandas as pd

from tests.graphs import TO
from torch_geometric_cagcn.apps.recommender.fit import second_stage
from torch_geometric_cagcn.data import synthetic_graph

QUICK = {"epochs": 4, "eval_every": 2, "embedding_dim": 8, "num_negatives": 32}
QUICK |= {"num_folds": 1}
FIXED = QUICK | {"tune": ()}


def keep_second_stage(set_attribute):
    """The ranker is kept whatever its check says."""
    ranker_trainer, check = second_stage.RankerTrainer, second_stage.RankerTrainer.check
    set_attribute(ranker_trainer, "check", lambda *args: check(*args) | {"kept": True})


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


def films(seed=0, num_users=240, per_user=14):
    """Synthetic. All watch three genres of 20 films, like one, and dislike the next."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(num_users):
        for place, item in enumerate(rng.permutation(60)[:per_user]):
            rating = (5, 1 + place % 2, 3)[(item // 20 - user) % 3]
            rows.append((f"u{user}", f"i{item}", rating, place * num_users + user))
    return pd.DataFrame(rows, columns=["user", "item", "rating", "time"])


def funnel(seed=0, num_users=200):
    """Synthetic visits of five views. One item goes to the cart, and is then bought."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(num_users):
        for items in rng.permutation(90)[:20].reshape(4, 5):
            steps = [(item, "view") for item in items]
            steps.insert(2, (items[1], "cart"))
            for item, event in [*steps, (items[1], "purchase")]:
                rows.append(
                    (f"u{user}", f"i{item}", event, len(rows) % 28 * 1000 + user)
                )
    return pd.DataFrame(rows, columns=["user", "item", "event", "time"])


def catalogue(num_items=130):
    """Synthetic items for :func:`by_topic`, whose topic is their number modulo 5."""
    topics = "green tea", "wool socks", "garden hose", "jazz record", "puzzle box"
    return pd.DataFrame(
        {
            "item": [f"i{item}" for item in range(num_items)],
            "title": [f"{topics[item % 5]} no{item}" for item in range(num_items)],
            "category": [f"c{item % 5}|all" for item in range(num_items)],
            "price": [1.5 + item * 37 % 101 for item in range(num_items)],
        }
    )


def by_topic(seed=0, num_users=200):
    """Each user has eight of the first 120 items, all of one topic."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"u{user}", f"i{5 * item + user % 5}", place * num_users + user)
        for user in range(num_users)
        for place, item in enumerate(rng.permutation(24)[:8])
    ]
    return pd.DataFrame(rows, columns=["user", "item", "time"])
