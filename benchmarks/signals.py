"""What ratings, order, content and events add, each beside a model without them.

python -m benchmarks.signals --root DIR [JOB...] [--part valid] [--preset fast]

With `--part valid` the test rows are dropped, and the same cut is made again. Times are
CPU times: of a fit, and the median of one user's request.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.harness import duration, header, row
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.data import synthetic_graph

PAIR, TOP_10 = ["user", "item"], {"k": 10}


def fitted(
    args: argparse.Namespace, train: pd.DataFrame, settings: dict, **options: Any
) -> tuple[Recommender, float]:
    start = time.process_time()
    model = Recommender(args.preset, seed=args.seed, **settings).fit(train, **options)
    return model, time.process_time() - start


def compare(
    fits: dict[str, tuple[Recommender, float]], measure: Callable[[Recommender], Any]
) -> None:
    """A row for each. Requests take turns, so that all meet the same load."""
    requests: dict[str, list[float]] = {name: [] for name in fits}
    for turn in range(20):
        for name, (model, _) in fits.items():
            for user in model.user_ids[25 * turn : 25 * turn + 25]:
                start = time.process_time()
                model.recommend(user)
                requests[name].append(time.process_time() - start)
    for name, (model, seconds) in fits.items():
        request = statistics.median(requests[name])
        row(name, *measure(model), duration(seconds), duration(request))


def scores(lists: pd.DataFrame, test: pd.DataFrame) -> tuple[str, str]:
    """Recall, and the NDCG that it has where each user has one target."""
    hits, count = lists.merge(test[PAIR]), test.user.value_counts()
    gain = (1 / np.log2(1 + hits["rank"])).groupby(hits.user).sum()
    recall = hits.user.value_counts()
    return tuple(f"{(each / count).fillna(0).mean():.4f}" for each in (recall, gain))


def ratings(args: argparse.Namespace) -> None:
    train = pd.read_csv(args.root / "ml-latest-small/ratings.csv")
    train = train.set_axis([*PAIR, "rating", "time"], axis=1).drop(columns="time")
    for _ in range(args.cuts):
        test = train.groupby("user").sample(frac=0.2, random_state=args.seed)
        train = train.drop(test.index)
    header("Ratings", "Rated 2 or less", "Recall@20 of 4 or more", "Fit", "Request")

    def measure(model: Recommender) -> tuple[int, str]:
        lists = model.recommend(k=20)
        low, high = test[test.rating <= 2], test[test.rating >= 4]
        return len(lists.merge(low)), scores(lists, high)[0]

    fits = {how: fitted(args, train, {}, ratings=how) for how in ("auto", "ignore")}
    compare(fits, measure)


def beauty(args: argparse.Namespace) -> tuple[pd.DataFrame, ...]:
    """The training rows, each user's last one, and the catalogue."""
    lines = (args.root / "beauty/sequences.txt").read_text().splitlines()
    rows = pd.DataFrame(
        [
            (int(user), int(item), place + 1 - len(items))
            for user, *items in map(str.split, lines)
            for place, item in enumerate(items)
        ],
        columns=[*PAIR, "time"],
    )
    last = 1 - args.cuts
    items = pd.read_csv(args.root / "beauty/items.csv")
    return rows[rows.time < last], rows[rows.time == last], items


def next_item(args: argparse.Namespace) -> None:
    train, test, items = beauty(args)
    header("Beauty", "Recall@10", "NDCG@10", "Fit", "Request")
    fits = {
        "Order and content": fitted(args, train, TOP_10, split="last", items=items),
        "Order": fitted(args, train, TOP_10, split="last"),
        "Neither": fitted(args, train, TOP_10 | {"order_share": 0.0}, split="last"),
    }
    compare(fits, lambda model: scores(model.recommend(k=10), test))


def tf_idf_lists(
    train: pd.DataFrame, items: pd.DataFrame, users: np.ndarray, allowed: np.ndarray
) -> pd.DataFrame:
    """By the cosine with a user's items, which halve with each two that follow."""
    text = items.drop(columns="item").fillna("").agg(" ".join, axis=1)
    words, ids = TfidfVectorizer().fit_transform(text), pd.Index(items.item)
    weight = np.exp2(train.time / 2), (train.user, ids.get_indexer(train.item))
    history = sparse.csr_array(weight, (users.max() + train.user.max(), len(ids)))[
        users
    ]
    found = (history @ words @ words.T).toarray()
    found[(history.toarray() > 0) | ~ids.isin(allowed)] = -1
    best = np.argsort(-found, axis=1)[:, :10]
    ranks = np.tile(np.arange(1, 11), len(users))
    return pd.DataFrame(
        {"user": users.repeat(10), "item": ids[best.ravel()], "rank": ranks}
    )


def cold(args: argparse.Namespace) -> None:
    train, test, items = beauty(args)
    cold_ids = items.item.sample(frac=0.1, random_state=args.seed).to_numpy()
    train = train[~train.item.isin(cold_ids)]
    train = train.assign(time=-1 - train.groupby("user").cumcount(ascending=False))
    test = test[test.user.isin(train.user)]
    of_cold, of_warm = (
        test[test.item.isin(cold_ids) == each] for each in (True, False)
    )
    users, names = of_cold.user.to_numpy(), ("Cold, among cold", "Cold, among all")
    header("Recall@10 / NDCG@10", *names, "The others")
    lists = (tf_idf_lists(train, items, users, each) for each in (cold_ids, items.item))
    row("TF-IDF neighbours", *(" / ".join(scores(each, of_cold)) for each in lists), "")
    model = fitted(args, train, TOP_10, split="last", items=items)[0]
    among_all, among_cold = (
        model.recommend(k=10),
        model.recommend(users, 10, allow=cold_ids),
    )
    found = (among_cold, of_cold), (among_all, of_cold), (among_all, of_warm)
    row("Ours", *(" / ".join(scores(*each)) for each in found))
    warm = model.recommend(k=10, block=cold_ids)
    row("The same, cold items blocked", "", "", " / ".join(scores(warm, of_warm)))
    if not args.quick:
        plain = fitted(args, train, TOP_10, split="last")[0].recommend(k=10)
        row("Without the catalogue", "", "", " / ".join(scores(plain, of_warm)))


def events(args: argparse.Namespace) -> None:
    train = pd.read_csv(args.root / "retailrocket/events.csv.gz")
    for _ in range(args.cuts):
        bought = train[train.event == "purchase"]
        last = bought.groupby("user").timestamp.max()
        test = bought[bought.timestamp == bought.user.map(last)]
        train = train[train.timestamp < train.user.map(last)]
    bought = train[train.event == "purchase"][PAIR]
    test = test.merge(bought, how="left", indicator=True).query("_merge == 'left_only'")
    test = test[test.user.isin(bought.user)].drop_duplicates(PAIR)
    users = test.user.unique()
    header("The last purchase", "Recall@10", "Discounted hits", "Fit", "Request")
    fit = partial(fitted, args, train, split="last")
    fits = {
        "Purchases as the target": fit(TOP_10, target_events="purchase"),
        "Purchases alone": fit(TOP_10, events="purchase"),
        "All events alike": fit(TOP_10, ratings="ignore"),
        "The same, with repeats": fit(TOP_10 | {"repeats": True}, ratings="ignore"),
    }
    compare(fits, lambda model: scores(model.recommend(users, 10, block=bought), test))
    for name, kinds in (
        ("viewed", ["view"]),
        ("viewed or in the cart", ["view", "cart"]),
    ):
        own = train[train.event.isin(kinds)].sort_values("timestamp", ascending=False)
        own = own.drop_duplicates(PAIR).merge(bought, how="left", indicator=True)
        own = own[own._merge == "left_only"]
        own = own.assign(rank=own.groupby("user").cumcount() + 1)
        row(f"The last items {name}", *scores(own[own["rank"] <= 10], test), "", "")


JOBS = {job.__name__: job for job in (ratings, next_item, cold, events)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=JOBS, help=", ".join(JOBS))
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--part", choices=("test", "valid"), default="test")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="one model for 'cold'")
    args = parser.parse_args()
    Recommender("paths").fit(synthetic_graph())  # Loads PyG and the kernels.
    args.cuts = 1 if args.part == "test" else 2
    warnings.simplefilter("ignore", UserWarning)
    for job in args.jobs:
        JOBS[job](args)
