"""Synthetic shops whose files release 0.3 read, and what it stored of them.

Everything comes from arithmetic alone, so that it never changes.
"""

from pathlib import Path

import pandas as pd

from tests.release import format_2, format_3
from tests.release.jobs import FIXTURES as ALL_FIXTURES

FIXTURES = ALL_FIXTURES / "format-3-shops"
_LOG = format_2.log().sort_values("time", kind="stable", ignore_index=True)
_ROW = _LOG.index
_DATES = pd.to_datetime(_LOG["time"], unit="s")
_KINDS = ("view", "view", "cart", "purchase", "view", "purchase", "view")
_EVENTS = ["refund" if row % 41 == 0 else _KINDS[row % 7] for row in _ROW]
_QUANTITIES = [-1 if row % 29 == 0 else 1 + row % 3 for row in _ROW]
_IDS = _LOG[["user", "item"]]

SMALL = {"embedding_dim": 4, "epochs": 4, "eval_every": 2, "k": 5, "num_negatives": 16}
SMALL |= {"num_val": 0.25}
_FLAGS = " ".join(f"--{n.replace('_', '-')} {v}" for n, v in SMALL.items())
_FLAGS = _FLAGS.replace("--k", "-k")

# Each shop's rows, the arguments of `to_csv`, and the flags of `cagcn train`.
SHOPS = {
    "orders": (
        _IDS.set_axis(["Kunde", "Stück"], axis=1).assign(
            qty=_QUANTITIES, Datum=_DATES.dt.strftime("%d/%m/%Y %H:%M")
        ),
        {"sep": ";", "encoding": "cp1252"},
        f"{_FLAGS} --user-column Kunde --item-column Stück --items items.csv "
        "--title-id-column Nummer --category-column shelf --spreadsheet-safe",
    ),
    "stars": (_LOG.assign(stars=_ROW * 13 % 7 % 6), {}, _FLAGS),
    "funnel": (_LOG.assign(event=_EVENTS, quantity=_ROW % 3), {}, _FLAGS),
    "filtered": (
        _IDS.assign(rating=1 + _ROW * 13 % 7 % 5, time=_LOG["time"]),
        {"header": False, "sep": "\t"},
        "--preset ease --min-rating 2",
    ),
    "thumbs": (
        _IDS.assign(label=[-1 if row % 5 == 0 else 1 for row in _ROW]),
        {},
        "--preset ease",
    ),
    "plays": (_IDS.assign(score=1 + _ROW % 5), {}, "--preset ease --ratings amounts"),
    "ignored": (_LOG.assign(rating=1 + _ROW % 5), {}, "--preset ease --ratings ignore"),
    "carts": (
        _LOG.assign(event=_EVENTS),
        {},
        "--preset ease --event cart --event purchase --target-event purchase",
    ),
}
FORGOTTEN = {"users": "u50", "items": "i33"}  # By the shop "orders".
CATALOGUE = format_3.CATALOGUE.rename(columns={"item": "Nummer", "category": "shelf"})

# Further arguments of `fit`, for runs that were stopped after three epochs.
CHECKPOINTS = {
    "stars": {},
    "funnel": {},
    "orders": {"user_column": "Kunde", "item_column": "Stück"},
    "ignored": {"ratings": "ignore", "items": format_3.CATALOGUE},
}
CHECKPOINT_JOB = SMALL | {"tune": ()}


def write_files(shop, folder):
    """`log.csv`, the later rows `day.csv`, and `items.csv`."""
    rows, options, _ = SHOPS[shop]
    rows[:-60].to_csv(Path(folder, "log.csv"), index=False, **options)
    rows[-60:].to_csv(Path(folder, "day.csv"), index=False, **options)
    CATALOGUE.to_csv(Path(folder, "items.csv"), index=False)


def answers(model):
    users = ["u3", "u20", "u41", "u119"]
    tables = {
        "known": model.recommend(users, k=6),
        "seen": model.recommend(users, k=8, exclude_seen=False),
        "new": model.recommend(history=["i5", "i9"], k=4),
    }
    return {name: table.to_dict("list") for name, table in tables.items()}


def gate_weights(gate, data):
    return gate(data.clone())["user", "item"].edge_weight[:40].tolist()
