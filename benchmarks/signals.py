"""What ratings, order, content and events add, each beside a model without them.

With `--part valid` the test rows are dropped, and the same cut is made again. Times are
CPU times: of a fit, and the median of one user's request.
"""

import statistics
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.datasets import root_option
from benchmarks.harness import CPU, duration, header, recall_by_user, row, timed
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.data import synthetic_graph

PAIR, TOP_10 = ["user", "item"], {"k": 10}


def fit(
    train: pd.DataFrame, settings: dict, **options: Any
) -> tuple[Recommender, float]:
    return timed(lambda: Recommender(**settings).fit(train, **options), CPU)


def compare(
    fits: dict[str, tuple[Recommender, float]], measure: Callable[[Recommender], Any]
) -> None:
    """Prints a row for each fit. Their requests alternate, to meet the same load."""
    requests: dict[str, list[float]] = {name: [] for name in fits}
    for turn in range(20):
        for name, (model, _) in fits.items():
            for user in model.user_ids[25 * turn : 25 * turn + 25]:
                requests[name].append(timed(partial(model.recommend, user), CPU)[1])
    for name, (model, seconds) in fits.items():
        request = statistics.median(requests[name])
        row(name, *measure(model), duration(seconds), duration(request))


def recall(lists: pd.DataFrame, test: pd.DataFrame) -> str:
    return f"{recall_by_user(lists, test).mean():.4f}"


def ndcg(lists: pd.DataFrame, test: pd.DataFrame) -> str:
    """For a test with one target for each user."""
    return f"{(1 / np.log2(1 + lists.merge(test[PAIR])['rank'])).sum() / len(test):.4f}"


def ratings(root: Path, cuts: int) -> None:
    train = pd.read_csv(root / "ml-latest-small/ratings.csv")
    train = train.set_axis([*PAIR, "rating", "time"], axis=1).drop(columns="time")
    for _ in range(cuts):
        test = train.groupby("user").sample(frac=0.2, random_state=0)
        train = train.drop(test.index)
    header("Ratings", "Rated 2 or less", "Recall@20 of 4 or more", "Fit", "Request")

    def measure(model: Recommender) -> tuple[int, str]:
        lists = model.recommend(k=20)
        low, high = test[test.rating <= 2], test[test.rating >= 4]
        return len(lists.merge(low)), recall(lists, high)

    fits = {how: fit(train, {}, ratings=how) for how in ("auto", "ignore")}
    compare(fits, measure)


def beauty(root: Path, cuts: int) -> tuple[pd.DataFrame, ...]:
    """The training rows, each user's last one, and the catalogue."""
    lines = (root / "beauty/sequences.txt").read_text().splitlines()
    rows = pd.DataFrame(
        [
            (int(user), int(item), place + 1 - len(items))
            for user, *items in map(str.split, lines)
            for place, item in enumerate(items)
        ],
        columns=[*PAIR, "time"],
    )
    last = 1 - cuts
    items = pd.read_csv(root / "beauty/items.csv")
    return rows[rows.time < last], rows[rows.time == last], items


def next_item(root: Path, cuts: int) -> None:
    train, test, items = beauty(root, cuts)
    header("Beauty", "Recall@10", "NDCG@10", "Fit", "Request")
    fits = {
        "Order and content": fit(train, TOP_10, split="last", items=items),
        "Order": fit(train, TOP_10, split="last"),
        "Neither": fit(train, TOP_10 | {"order_share": 0.0}, split="last"),
    }

    def measure(model: Recommender) -> tuple[str, str]:
        lists = model.recommend(k=10)
        return recall(lists, test), ndcg(lists, test)

    compare(fits, measure)


def tf_idf_lists(
    train: pd.DataFrame, items: pd.DataFrame, users: np.ndarray, allowed: np.ndarray
) -> pd.DataFrame:
    """Ranks by the cosine with a user's items, whose weights halve every two steps."""
    text = items.drop(columns="item").fillna("").agg(" ".join, axis=1)
    words, ids = TfidfVectorizer().fit_transform(text), pd.Index(items.item)
    weight = np.exp2(train.time / 2), (train.user, ids.get_indexer(train.item))
    history = sparse.csr_array(weight, (train.user.max() + 1, len(ids)))[users]
    scores = (history @ words @ words.T).toarray()
    scores[(history.toarray() > 0) | ~ids.isin(allowed)] = -1
    best = np.argsort(-scores, axis=1)[:, :10]
    ranks = np.tile(np.arange(1, 11), len(users))
    return pd.DataFrame(
        {"user": users.repeat(10), "item": ids[best.ravel()], "rank": ranks}
    )


def cold(root: Path, cuts: int) -> None:
    train, test, items = beauty(root, cuts)
    cold_ids = items.item.sample(frac=0.1, random_state=0).to_numpy()
    train = train[~train.item.isin(cold_ids)]
    train = train.assign(time=-1 - train.groupby("user").cumcount(ascending=False))
    test = test[test.user.isin(train.user)]
    is_cold = test.item.isin(cold_ids)
    cold_test, warm_test = test[is_cold], test[~is_cold]
    users, everything = cold_test.user.to_numpy(), items.item.to_numpy()
    header("Recall@10", "Cold, among cold", "Cold, among all", "The other targets")
    model = fit(train, TOP_10, split="last", items=items)[0]
    lists = model.recommend(k=10)
    among_cold = recall(model.recommend(users, 10, allow=cold_ids), cold_test)
    row("Ours", among_cold, recall(lists, cold_test), recall(lists, warm_test))
    peer = (tf_idf_lists(train, items, users, ids) for ids in (cold_ids, everything))
    row("TF-IDF neighbours", *(recall(each, cold_test) for each in peer), "")
    blocked = model.recommend(k=10, block=cold_ids)
    row("Ours, with cold items blocked", "", "", recall(blocked, warm_test))
    plain = fit(train, TOP_10, split="last")[0].recommend(k=10)
    row("Ours, without the catalogue", "", "", recall(plain, warm_test))


def events(root: Path, cuts: int) -> None:
    train = pd.read_csv(root / "retailrocket/events.csv.gz")
    for _ in range(cuts):
        bought = train[train.event == "purchase"]
        last = bought.groupby("user").timestamp.max()
        test = bought[bought.timestamp == bought.user.map(last)]
        train = train[train.timestamp < train.user.map(last)]
    bought = train[train.event == "purchase"][PAIR]
    test = test.merge(bought, how="left", indicator=True).query("_merge == 'left_only'")
    test = test[test.user.isin(bought.user)].drop_duplicates(PAIR)
    users = test.user.unique()
    header("The last purchase", "Recall@10", "Fit", "Request")
    fit_on = partial(fit, train, split="last")
    fits = {
        "Purchases as the target": fit_on(TOP_10, target_events="purchase"),
        "Purchases alone": fit_on(TOP_10, events="purchase"),
        "All events alike": fit_on(TOP_10, ratings="ignore"),
        "The same, with repeats": fit_on(TOP_10 | {"repeats": True}, ratings="ignore"),
    }
    compare(fits, lambda m: [recall(m.recommend(users, 10, block=bought), test)])
    for name, kinds in (
        ("viewed", ["view"]),
        ("viewed or in the cart", ["view", "cart"]),
    ):
        recent = train[train.event.isin(kinds)].sort_values(
            "timestamp", ascending=False
        )
        recent = recent.drop_duplicates(PAIR).merge(bought, how="left", indicator=True)
        recent = recent[recent._merge == "left_only"]
        recent = recent.assign(rank=recent.groupby("user").cumcount() + 1)
        row(
            f"The last items {name}", recall(recent[recent["rank"] <= 10], test), "", ""
        )


TABLES = {part.__name__: part for part in (ratings, next_item, cold, events)}


@click.command(help=__doc__)
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
@root_option
@click.option("--part", type=click.Choice(["test", "valid"]), default="test")
def main(tables: tuple[str, ...], root: Path, part: str) -> None:
    Recommender("paths").fit(synthetic_graph())  # Loads PyG and the kernels.
    warnings.simplefilter("ignore", UserWarning)
    for name in tables or TABLES:
        TABLES[name](root, 1 if part == "test" else 2)


if __name__ == "__main__":
    main()
