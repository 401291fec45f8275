"""The synthetic jobs behind the saved fixtures, and the questions put to them."""

from pathlib import Path

import pandas as pd

FIXTURES = Path(__file__).with_name("fixtures")
_SMALL = {"embedding_dim": 4, "epochs": 4, "eval_every": 2, "k": 5}
JOBS = {
    "blend": _SMALL | {"num_negatives": 16, "blend": 0.4, "path_sharpen": 0.8},
    "default": _SMALL | {"num_negatives": 16},
    "paths": {"preset": "paths", "k": 5},
    "bpr": _SMALL | {"preset": "cagcn-star", "batch_size": 128, "lr": 0.05},
}


def log():
    """Three overlapping communities, from arithmetic alone so that it never changes."""
    rows = [
        (f"u{user}", f"i{(user % 3 * 15 + (user * 7 + step**2 * 5) % 23) % 50}")
        for user in range(45)
        for step in range(6 + user % 11)
    ]
    frame = pd.DataFrame(rows, columns=["user", "item"]).drop_duplicates()
    return frame.assign(time=frame.index * 7919 % 1009)


def answers(model):
    tables = {
        "known": model.recommend(["u3", "u20"], k=4),
        "rules": model.recommend("u4", 3, exclude_seen=False, block=["i20", "i21"]),
        "new": model.recommend(history=["i5", "i9"], k=4),
        "popular": model.recommend("stranger", k=3, unknown="popular"),
        "similar": model.similar_items("i5", k=4),
        "explain": model.explain("u3", "i5", k=3),
    }
    return {name: table.to_dict("list") for name, table in tables.items()}


def log_with_baskets():
    first = log().assign(time=lambda frame: frame.time // 150)
    return pd.concat([first, first[::4].assign(time=9)])
