"""The recommender beside irspack's models and EASE, by accuracy and by CPU time.

Each peer is tuned by Optuna on our validation fold, and then fitted on all training
rows. With times, it may also decay older rows. A time covers the search, the fit and
the test. It needs the extra `benchmark`, and one thread: set OMP_NUM_THREADS=1.
"""

import io
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import click
import irspack
import numpy as np
import optuna
import pandas as pd
import scipy.sparse as sp
import torch
from matplotlib.figure import Figure
from optuna.trial import BaseTrial, FixedTrial
from torch import Tensor

from benchmarks.datasets import DATASETS, fit_arguments, folds, root_option
from benchmarks.harness import CPU, duration, header, row, timed
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.neighbors.ridge import RidgeInverse
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.ops.spmm import Matrix

METRICS = "recall@20", "ndcg@20"
NAMES = (
    "citeulike-a",
    "ml-latest-small",
    "online-retail",
    "online-retail-repeats",
    "movietweetings",
)
TRIALS, SEARCH_SECONDS = 30, 60
Scores = Callable[[Tensor], Tensor]  # From users to all items.
Peer = Callable[[Log, BaseTrial], Scores]


def irspack_peer(model: type, log: Log, trial: BaseTrial) -> Scores:
    values = torch.ones(len(log.pairs.col))
    if log.time is not None:
        half_life = trial.suggest_float("half_life", 0.01, 30, log=True)
        values = ((log.last_time - log.now) / (half_life * log.time_scale)).exp2()
        values = values.clamp(min=1e-6) / values.mean()
    parts = values.numpy(), log.pairs.col.numpy(), log.pairs.ptr.numpy()
    matrix = sp.csr_matrix(parts, shape=log.size, dtype=np.float32)
    settings = model.default_suggest_parameter(trial, {})
    with redirect_stdout(io.StringIO()):  # Its progress bars.
        fitted = model(matrix, **settings, n_threads=1).learn()
    return lambda users: torch.from_numpy(fitted.get_score(users.numpy()))


def ease(log: Log, trial: BaseTrial) -> Scores:
    """Plain EASE. Unlike irspack's, it inverts over the users if they are fewer."""
    ridge, (users, items) = trial.suggest_float("ridge", 10, 1e4, log=True), log.size
    inverse = RidgeInverse.of(log.pairs, torch.ones(users), torch.ones(items) * ridge)
    diagonal = inverse.diagonal()

    def scores(users: Tensor) -> Tensor:
        own = log.select(users)
        weight, out = torch.ones(len(own.pairs.col)), torch.empty(own.size)
        if log.time is not None:
            half_life = trial.suggest_float("recent_items", 1, 1000, log=True)
            weight = torch.exp2(-own.later_items / half_life)
        inverse.left_product(Matrix(own.pairs, weight), out).div_(-diagonal)
        return out.index_put_(tuple(own.edge_index), weight, accumulate=True)

    return scores


PEERS: dict[str, Peer] = {
    "iALS": partial(irspack_peer, irspack.IALSRecommender),
    "RP3beta": partial(irspack_peer, irspack.RP3betaRecommender),
    "SLIM": partial(irspack_peer, irspack.SLIMRecommender),
    "EASE": ease,
}


def evaluate(peer: Peer, fold: Fold, repeats: bool, trial: BaseTrial) -> list[float]:
    """Recall@20 and NDCG@20 of the users who have a past."""
    users, scores_of, lists = fold.scored_users(repeats), peer(fold.past, trial), []
    for block in users.split(512):
        scores = scores_of(block)
        if not repeats:
            scores[tuple(fold.past.select(block).edge_index)] = -torch.inf
        lists.append(scores.topk(20)[1])
    options = {"src_index": users, "exclude_seen": not repeats}
    means = ranking_metrics(torch.cat(lists), fold.to_data(), **options).mean()
    return [means[name] for name in METRICS]


def tune_and_test(peer: Peer, splits: Splits) -> tuple[list[float], int]:
    """Also returns the number of trials."""
    sampler = optuna.samplers.TPESampler(n_startup_trials=6, seed=0)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    study.optimize(
        lambda trial: sum(evaluate(peer, splits.val, splits.repeats, trial)),
        TRIALS,
        SEARCH_SECONDS,
    )
    best = FixedTrial(study.best_params)
    return evaluate(peer, splits.test, splits.repeats, best), len(study.trials)


def compare(name: str, root: Path) -> list[tuple]:
    results, splits = [], folds(name, root)[0]

    def add(model: str, scores: list[float], seconds: float, note: str = "") -> None:
        results.append((name, model, scores[0], seconds))
        row(name, model, *(f"{each:.4f}" for each in scores), duration(seconds), note)

    for preset in "default", "fast":
        fit = Recommender(preset, repeats=splits.repeats).fit
        model, seconds = timed(partial(fit, **fit_arguments(name, root)), CPU)
        known = model.metrics["known_users"]
        add(
            preset,
            [known[each] for each in METRICS],
            seconds,
            f"{known['users']} users",
        )
    for baseline in "popularity", "recent_popularity", "own_items":
        if scores := known.get(baseline):
            row(name, baseline, *(f"{scores[each]:.4f}" for each in METRICS), "", "")
    for label, peer in PEERS.items():
        (scores, trials), seconds = timed(partial(tune_and_test, peer, splits), CPU)
        add(label, scores, seconds, f"{trials} trials")
    return results


def plot(results: pd.DataFrame, path: Path) -> None:
    groups = results.groupby("data", sort=False)
    figure = Figure((2.6 * len(groups), 3.2), layout="constrained")
    (axes,) = figure.subplots(1, len(groups), sharex=True, squeeze=False)
    for ax, (name, rows) in zip(axes, groups, strict=True):
        for each, marker in zip(rows.itertuples(), "osD^vP", strict=True):
            color = "0.4" if each.model in PEERS else "C3"
            ax.plot(each.seconds, each.recall, marker, color=color, label=each.model)
        ax.set(title=name, xlabel="CPU seconds", xlim=(0, 1.1 * results.seconds.max()))
    axes[0].set_ylabel("Recall@20")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6
    )
    figure.savefig(path, dpi=110)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(DATASETS)))
@root_option
@click.option("--plot", "path", type=click.Path(path_type=Path), help="An image file.")
def main(names: tuple[str, ...], root: Path, path: Path | None) -> None:
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    Recommender().fit(**fit_arguments("filmtrust", root))  # Loads the kernels.
    header("Data", "Model", *METRICS, "CPU time", "Note")
    results = [each for name in names or NAMES for each in compare(name, root)]
    if path:
        plot(
            pd.DataFrame(results, columns=["data", "model", "recall", "seconds"]), path
        )


if __name__ == "__main__":
    main()
