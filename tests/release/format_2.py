"""The synthetic jobs behind the fixtures of format 2, and the questions put to them."""

import numpy as np
import pandas as pd
import pytest
import torch

from tests.release.jobs import FIXTURES as ALL_FIXTURES

FIXTURES = ALL_FIXTURES / "format-2"
_SMALL = {"embedding_dim": 4, "epochs": 4, "eval_every": 2, "k": 5, "num_negatives": 16}
TITLES = {f"i{item}": f"Item {item}" for item in range(0, 60, 2)}
CATEGORIES = {f"i{item}": f"shelf {item % 4}" for item in range(50)}


class Factors(torch.nn.Module):
    def __init__(self, num_users, num_items):
        super().__init__()
        self.users = torch.nn.Parameter(torch.randn(num_users, 4) / 10)
        self.items = torch.nn.Parameter(torch.randn(num_items, 4) / 10)

    def get_embedding(self, data):
        return self.users, self.items


# The arguments of `Recommender`, and whether the job has times.
JOBS = {
    "timed": (_SMALL, True),
    "untimed": (_SMALL, False),
    "repeats": (_SMALL | {"repeats": True}, True),
    "bounded": (_SMALL | {"num_neighbors": 10}, False),
    "ease": ({"preset": "ease", "k": 5}, True),
    "module": ({"module": Factors, "epochs": 4, "eval_every": 2, "k": 5}, False),
}
WITH_RANKER = ("timed", "untimed", "repeats", "bounded")
CHECKPOINT_JOB = _SMALL | {"tune": ()}  # Stopped after three epochs.
TRAINER_SETTINGS = {"epochs": 6, "eval_every": 2, "lr": 0.05, "batch_size": 256}


def log(is_timed=True):
    """Three overlapping communities, from arithmetic alone so that it never changes."""
    rows = [
        (f"u{user}", f"i{(user % 3 * 18 + (user * 7 + step**2 * 5) % 29) % 60}")
        for user in range(120)
        for step in range(10 + user % 11)
    ]
    frame = pd.DataFrame(rows, columns=["user", "item"])
    if not is_timed:
        return frame
    return frame.assign(time=1_700_000_000 + frame.index * 7919 % 2003 * 3600)


def answers(model):
    tables = {
        "known": model.recommend(["u3", "u20", "u119"], k=6),
        "rules": model.recommend("u4", 3, exclude_seen=False, block=["i20", "i21"]),
        "capped": model.recommend("u7", k=4, max_per_category=1),
        "popular": model.recommend("stranger", k=3, unknown="popular"),
        "similar": model.similar_items("i5", k=4),
    }
    if not model.settings.module_name:
        tables["new"] = model.recommend(history=["i5", "i9"], k=4)
        tables["explain"] = model.explain("u3", "i5", k=3)
    return {name: table.to_dict("list") for name, table in tables.items()}


def assert_answers(model, expected):
    for question, table in answers(model).items():
        for column, values in expected[question].items():
            if column in ("score", "contribution"):
                values = pytest.approx(values, rel=1e-4, abs=1e-5)
            assert table[column] == values, question


def small_log():
    return log()[lambda rows: rows.user.str.len() == 2].drop_duplicates(
        ["user", "item"]
    )


def by_popularity(train, seed):
    counts = np.bincount(train.edge_index[1], minlength=train.num_items)
    return np.tile(counts.astype(float), (train.num_users, 1))


COMPARISON = {"k": 5, "split": "time", "groups": [12]}  # With two seeds.
# Stopped after two epochs of its last run.
STUDY = "--protocol published --seeds 1 --epochs 4 --eval-every 2 --lr 0.05 -k 5"
