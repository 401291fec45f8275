"""The recommendation data sets of docs/results.md, and their splits."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import click
import pandas as pd

from torch_geometric_cagcn.data import (
    BENCHMARKS,
    Interactions,
    RandomUserSplit,
    load_benchmark,
    read_interactions,
)
from torch_geometric_cagcn.data.job_splits import Splits, make_splits

root_option = click.option(
    "--root",
    type=click.Path(path_type=Path),
    envvar="CAGCN_DATA",
    default=Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cagcn"),
    help="The folder of the data sets.",
)


class Dataset(NamedTuple):
    file: str
    split: str = "random"
    repeats: bool = False
    min_rating: int | None = None


_RETAIL = Dataset("online-retail/online_retail.csv.gz", "auto", min_rating=1)
DATASETS = {
    "online-retail": _RETAIL,
    "online-retail-repeats": _RETAIL._replace(repeats=True),
    "movietweetings": Dataset("movietweetings/ratings.dat", "auto"),
    "ml-latest-small-last": Dataset("ml-latest-small/ratings.csv", "last"),
    "citeulike-a": Dataset("citeulike-a/users.dat"),
    "ml-latest-small": Dataset("ml-latest-small/ratings.csv"),
    "filmtrust": Dataset("filmtrust/ratings.txt"),
    "beauty": Dataset("beauty/sequences.txt"),
}
names_argument = click.argument(
    "names", nargs=-1, type=click.Choice([*DATASETS, *BENCHMARKS]), metavar="[NAME]..."
)


def read(name: str, root: Path) -> Interactions:
    """All rows of one of :data:`DATASETS`, without their ratings."""
    file, _, _, min_rating = DATASETS[name]
    return read_interactions(root / file, ratings="ignore", min_rating=min_rating)


def fit_arguments(name: str, root: Path) -> dict[str, Any]:
    """Those of ``Recommender.fit`` that read and split as ``cagcn train`` does."""
    if name in BENCHMARKS:
        train, test = load_benchmark(name, root)
        return {"interactions": train, "test": test}
    file, split, _, min_rating = DATASETS[name]
    options = {"min_rating": min_rating} if min_rating else {"ratings": "ignore"}
    share = 0.1 if split == "auto" else 0.2
    return {"interactions": root / file, "split": split, "test_size": share, **options}


def folds(name: str, root: Path) -> tuple[Splits, Interactions, Interactions]:
    """The folds that ``cagcn train`` cuts, and the ids of all rows and of the test."""
    if name in BENCHMARKS:
        train, test = load_benchmark(name, root)
        return make_splits(train, test=test)
    _, split, repeats, _ = DATASETS[name]
    return make_splits(read(name, root), split=split, repeats=repeats)


def train_and_test(
    name: str, root: Path, seed: int = 0
) -> tuple[Interactions, Interactions]:
    """The published split, or else a random 20% of each user's items for test."""
    if name in BENCHMARKS:
        return load_benchmark(name, root)
    rows = read(name, root).replace(feedback={})
    store = RandomUserSplit(0, 0.2, seed)(rows.to_data())[2]["to"]
    train, test = (
        rows.replace(edge_index=edges.numpy(), time=None)
        for edges in (store.edge_index, store.edge_label_index)
    )
    return train, test


def to_frame(rows: Interactions) -> pd.DataFrame:
    """The columns ``user`` and ``item``, in the data set's own ids."""
    users, items = rows.user_ids[rows.user], rows.item_ids[rows.item]
    return pd.DataFrame({"user": users, "item": items})
