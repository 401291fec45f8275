"""`cagcn train` beside ALS, EASE and item-kNN, all tuned on the same validation data.

On a split by time, ALS and EASE also run with older interactions decayed. It needs the
extra `benchmark`.
"""

import tempfile
import warnings
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

import click
import numpy as np
import scipy.sparse as sp
import torch
from implicit import nearest_neighbours as knn
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from benchmarks.datasets import DATASETS, folds, root_option, train_arguments
from benchmarks.harness import cagcn_train, duration, header, row
from torch_geometric_cagcn.apps.neighbors.ridge import RidgeInverse
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.ops.spmm import Matrix

METRICS = "recall@20", "ndcg@20"
# A search starts from the middle value of each list.
HALF_LIVES = [4.0**power for power in range(-4, 3)]  # In the rows' median age.
RECENT_ITEMS = [1, 2, 4, 8, 16, 64, 256]
ALS = {
    "penalty": [0.01, 0.1, 1, 3, 10, 30, 100, 300, 1000],
    "alpha": [0.1, 0.3, 1, 2, 5, 12, 25, 60, 150],
    "factors": [4, 8, 16, 32, 64, 128, 256, 512, 1024],
}
KNN = {"kind": ["Cosine", "TFIDF", "BM25"], "size": [5, 10, 30, 100, 300, 1000, 3000]}
EASE = {"ridge": [3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000]}


def to_csr(log: Log, half_life: float | None = None) -> sp.csr_matrix:
    values = torch.ones(len(log.pairs.col))
    if half_life:
        values = ((log.last_time - log.now) / (half_life * log.time_scale)).exp2()
    parts = values.numpy(), log.pairs.col.numpy(), log.pairs.ptr.numpy()
    return sp.csr_matrix(parts, shape=log.size, dtype=np.float32)


def implicit_lists(model, matrix, users, repeats):
    model.fit(matrix, show_progress=False)
    options = {"N": 20, "filter_already_liked_items": not repeats}
    lists = model.recommend(users.numpy(), matrix[users.numpy()], **options)[0]
    return torch.from_numpy(lists).long()


def als(log, users, repeats, factors, penalty, alpha, half_life=None):
    matrix = to_csr(log, half_life) * alpha
    if half_life:
        matrix.data += 1  # An old pair still counts as much as an absent one.
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors, penalty, random_state=0)
        return implicit_lists(model, matrix, users, repeats)


def item_knn(log, users, repeats, kind, size):
    model = getattr(knn, f"{kind}Recommender")(K=size)
    return implicit_lists(model, to_csr(log).astype(np.float64), users, repeats)


@lru_cache(maxsize=3)
def ease_inverse(log, ridge):
    users, items = log.size
    inverse = RidgeInverse.of(log.pairs, torch.ones(users), torch.ones(items) * ridge)
    return inverse, inverse.diagonal()


def ease(log, users, repeats, ridge, recent_items=None):
    """Plain EASE. Every ``recent_items`` later items halve an item's weight."""
    (inverse, diagonal), lists = ease_inverse(log, ridge), []
    for block in users.split(512):
        own = log.select(block)
        seen, weight = tuple(own.edge_index), torch.ones(len(own.pairs.col))
        if recent_items:
            weight = torch.exp2(-own.later_items / recent_items)
        scores = torch.empty(own.size)
        inverse.left_product(Matrix(own.pairs, weight), scores).div_(-diagonal)
        scores[seen] += weight if repeats else -torch.inf
        lists.append(scores.topk(20)[1])
    return torch.cat(lists)


def score(peer: Callable, fold: Fold, repeats: bool, **settings) -> list[float]:
    """Recall@20 and NDCG@20 of the users who have a past."""
    users = fold.scored_users(repeats)
    lists = peer(fold.past, users, repeats, **settings)
    options = {"src_index": users, "exclude_seen": not repeats}
    means = ranking_metrics(lists, fold.to_data(), **options).mean()
    return [means[name] for name in METRICS]


def tune(peer: Callable, grid: dict, fold: Fold, repeats: bool, start: dict) -> dict:
    """Moves one setting at a time to an adjacent value, until no move gains 1%."""
    best = {name: values[len(values) // 2] for name, values in grid.items()} | start

    @cache
    def validation_score(**settings):
        return sum(score(peer, fold, repeats, **settings))

    before = None
    while best != before:
        before = best
        for name, values in grid.items():
            for step in 1, -1:
                while 0 <= (index := values.index(best[name]) + step) < len(values):
                    moved = best | {name: values[index]}
                    if validation_score(**moved) <= 1.01 * validation_score(**best):
                        break
                    best = moved
    return best


def show_ours(name: str, root: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        metrics, usage = cagcn_train(*train_arguments(name, root), out=Path(out))
    known = metrics["known_users"]
    note = f"{duration(usage.cpu_seconds)}, {known['users']:,} users"
    row(name, "ours", *(f"{known[each]:.4f}" for each in METRICS), note)
    for baseline in "popularity", "recent_popularity", "own_items":
        if scores := known.get(baseline):
            row(name, baseline, *(f"{scores[each]:.4f}" for each in METRICS), "")


def show_peers(name: str, root: Path) -> None:
    splits = folds(name, root)[0]

    def show(label: str, peer: Callable, grid: dict, start: dict) -> dict:
        best = tune(peer, grid, splits.val, splits.repeats, start)
        scores = score(peer, splits.test, splits.repeats, **best)
        row(name, label, *(f"{value:.4f}" for value in scores), best)
        return best

    best_ease, best_als = show("EASE", ease, EASE, {}), show("ALS", als, ALS, {})
    if splits.kind == "random":
        show("item-kNN", item_knn, KNN, {})
    else:
        show("EASE, decayed", ease, {"recent_items": RECENT_ITEMS} | EASE, best_ease)
        show("ALS, decayed", als, {"half_life": HALF_LIVES} | ALS, best_als)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(DATASETS)))
@root_option
@click.option("--only", type=click.Choice(["ours", "peers"]))
def main(names: tuple[str, ...], root: Path, only: str | None) -> None:
    warnings.simplefilter("ignore")
    header("Data", "Model", *METRICS, "CPU time, or the chosen settings")
    for name in names or [name for name in DATASETS if name != "beauty"]:
        if only != "peers":
            show_ours(name, root)
        if only != "ours":
            show_peers(name, root)


if __name__ == "__main__":
    main()
