"""Lists for short histories, beside item co-occurrence."""

import warnings
from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.datasets import root_option
from benchmarks.harness import header, interval, recall_by_user, row
from torch_geometric_cagcn import Recommender

K, PAUSE = 20, 30 * 60


def by_cooccurrence(
    past: pd.DataFrame, given: pd.DataFrame, key: str, power: float, decay: float
) -> pd.DataFrame:
    """Ranks by the groups of the column ``key`` that an item shares with those of a
    history, over both items' counts to a ``power``. At 0.5 that is their cosine. An
    item of the history counts ``decay`` times the next, and popularity breaks ties.
    """
    items = pd.Index(past.item.unique())

    def matrix(rows: pd.DataFrame, column: str) -> tuple[sparse.csr_array, pd.Index]:
        rows = rows.dropna(subset=column).drop_duplicates([column, "item"])
        codes, names = pd.factorize(rows[column])
        ends = codes, items.get_indexer(rows.item)
        shape = len(names), len(items)
        return sparse.csr_array((rows.weight, ends), shape), names

    groups = matrix(past.assign(weight=1.0), key)[0]
    later = given.groupby("user").cumcount(ascending=False)
    histories, names = matrix(given.assign(weight=decay**later), "user")
    unit = groups * groups.sum(0).clip(min=1) ** -power
    scores = (histories @ unit.T @ unit).toarray() + 1e-9 * groups.sum(0)
    scores[histories.nonzero()] = -np.inf
    best = np.argpartition(-scores, K)[:, :K]
    return pd.DataFrame({"user": names.repeat(K), "item": items[best.ravel()]})


def cut(rows: pd.DataFrame, end: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows before the tenth that ends at the quantile ``end``, and that tenth."""
    first, last = rows.time.quantile([end - 0.1, end])
    return rows[rows.time <= first], rows[rows.time.between(first, last, "right")]


def sessions(root: Path, end: float) -> tuple[pd.DataFrame, ...]:
    """Each item that is new to its session is to follow from the ones before it."""
    rows = pd.read_csv(root / "retailrocket/events.csv.gz")
    rows = rows.rename(columns={"timestamp": "time"}).sort_values(["user", "time"])
    is_first = (rows.user.diff() != 0) | (rows.time.diff() > PAUSE)
    past, future = cut(rows.assign(group=is_first.cumsum()), end)
    future = future[future.item.isin(past.item)].drop_duplicates(["group", "item"])
    future = future.assign(place=future.groupby("group").cumcount())
    targets = future[future.place.between(1, 10)]
    targets = targets.assign(user="next " + targets.index.astype(str))
    given = targets[["user", "group", "place"]].merge(
        future[["group", "place", "item"]], on="group", suffixes=("_target", "")
    )
    return past, given[given.place < given.place_target], targets


def carts(root: Path, end: float) -> tuple[pd.DataFrame, ...]:
    """Two random items of each order are to give its others."""
    names = {"InvoiceNo": "group", "StockCode": "item", "CustomerID": "user"}
    names |= {"InvoiceDate": "time", "Quantity": "quantity"}
    file = root / "online-retail/online_retail.csv.gz"
    rows = pd.read_csv(file, usecols=[*names], parse_dates=["InvoiceDate"])
    past, future = cut(rows.rename(columns=names).query("quantity > 0"), end)
    future = future[future.item.isin(past.dropna().item)]
    future = future.drop_duplicates(["group", "item"]).sample(frac=1, random_state=0)
    future = future[future.groupby("group").item.transform("size") > 2]
    future = future.assign(user="cart " + future.group)
    is_given = future.groupby("group").cumcount() < 2
    return past, future[is_given], future[~is_given]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(["sessions", "carts"]))
@root_option
@click.option("--end", default=1.0, help="Leave out the rows after this quantile.")
def main(names: tuple[str, ...], root: Path, end: float) -> None:
    header("Task", "Lists", "Co-occurrence, at its best", "Ours", "Our gain")
    for name in names or ("sessions", "carts"):
        past, given, targets = {"sessions": sessions, "carts": carts}[name](root, end)
        reading: dict[str, Any] = {"order_column": "group"}
        if name == "sessions":
            reading = {"ignore_columns": ["group"]}
        model = Recommender().fit(past, **reading)
        histories = given.groupby("user").item.agg(list).to_dict()
        ours = recall_by_user(model.recommend(history=histories, k=K), targets)
        peers = (
            recall_by_user(by_cooccurrence(past, given, *options), targets)
            for options in product(("user", "group"), (0, 0.25, 0.5), (1.0, 0.5))
        )
        peer = max(peers, key=pd.Series.mean)
        means = (f"{each.mean():.4f}" for each in (peer, ours))
        row(name, len(ours), *means, interval(ours - peer))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    main()
