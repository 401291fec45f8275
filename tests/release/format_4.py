"""The synthetic jobs behind the fixtures of release 0.4, and the questions put to them.

Their logs and graphs come from arithmetic alone, so that they never change.
"""

import pandas as pd
import torch
from torch_geometric.data import Batch

from tests.release import format_2, format_3, shops
from tests.release.jobs import FIXTURES as ALL_FIXTURES
from torch_geometric_cagcn.data import read_interactions

FIXTURES = ALL_FIXTURES / "format-4"


def _orders():
    """Baskets of three rows, with ratings, returns and guests, under unusual names."""
    log = format_2.log()
    row = log.index
    basket = log["user"] + "-" + (log.groupby("user").cumcount() // 3).astype(str)
    number = pd.Series(basket.factorize()[0])
    rows = {
        "klant": log["user"].where(number % 13 > 0),
        "ding": log["item"],
        "bon": basket,
        "stuks": [-1 if n % 29 == 0 else 1 + n % 3 for n in row],
        "sterren": 1 + (row * 13 % 7).where(row % 6 == 0, 4) % 5,
        "wanneer": 1_700_000_000 + number * 7919 % 2003 * 3600,
    }
    return pd.DataFrame(rows).sort_values("wanneer", kind="stable", ignore_index=True)


ORDERS = _orders()
_ROLES = "user", "item", "order", "quantity", "rating", "time"
COLUMNS = {f"{role}_column": name for role, name in zip(_ROLES, ORDERS, strict=True)}
CATALOGUE = format_3.CATALOGUE.assign(available=format_3.CATALOGUE.index != 7)
LATER_STEP = 30  # Each model was fitted without every 30th of its rows.

# The arguments of `Recommender`, its log, and further arguments of `fit`.
JOBS = {
    "orders": (shops.SMALL, ORDERS, COLUMNS | {"items": CATALOGUE}),
    **{name: format_3.JOBS[name] for name in ("events", "gates", "bounded", "module")},
}
FORGOTTEN = "u50"  # By the job "orders".
CHECKPOINT_JOB = shops.SMALL | {"tune": ()}  # On ORDERS, stopped after three epochs.


def shop():
    """Users and items, and a second relation as evidence."""
    data, items = read_interactions(format_3.UNTIMED).to_data(), torch.arange(50)
    data["brand"].num_nodes = 5
    data["item", "of", "brand"].edge_index = torch.stack([items, items % 5])
    return data


def link_job(name):
    """The arguments of `LinkPredictor`, and those of `fit`."""
    data = format_3.link_graph("content" if name == "dense" else "plain")
    if name == "typed":
        return {}, (shop(), ("user", "to", "item"))
    if name == "dense":
        return {"groups": ["overlap", "cir", "walks", "nodes", "content"]}, (data,)
    if name == "batch":
        data = Batch.from_data_list([data, data])
    elif name == "timed":
        source, target = data.edge_index
        data.edge_index = data.edge_index[:, (source < target) | (source % 4 == 0)]
        data.time = torch.arange(data.num_edges) * 7919 % 2003
    return {"directed": name == "timed"}, (data,)


LINK_JOBS = "typed", "batch", "timed", "dense"
LINK_TARGETS = 9, 40, 25, 44  # Of the pairs that are scored.


def weighted_graph():
    """For a gate that was fitted through a model."""
    data = read_interactions(format_3.UNTIMED).to_data()
    for store in data.edge_stores:
        store.edge_weight = 1 / (1 + torch.arange(store.num_edges) % 4)
    return data
