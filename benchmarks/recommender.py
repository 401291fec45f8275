"""The recommender's second stage, updates, new users and serving."""

import itertools
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import pandas as pd

from benchmarks.datasets import (
    folds,
    names_argument,
    read,
    root_option,
    to_frame,
    train_and_test,
)
from benchmarks.harness import (
    CPU,
    duration,
    header,
    interval,
    median_time,
    recall_by_user,
    row,
    run_python,
    timed,
)
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.analysis import audit
from torch_geometric_cagcn.apps.ranker.learning import train_ranker
from torch_geometric_cagcn.apps.recommender.fit import inputs, second_stage
from torch_geometric_cagcn.data import Interactions
from torch_geometric_cagcn.data.job_splits import Splits, make_splits

main = click.Group(help=__doc__)


@contextmanager
def keep_second_stage() -> Iterator[None]:
    """Makes a fit keep its second stage, whatever its validation says."""
    check = second_stage.RankerTrainer.check

    def passing(*args: Any) -> dict[str, Any]:
        return check(*args) | {"kept": True}

    with patch.object(second_stage.RankerTrainer, "check", passing):
        yield


def stage_recalls(
    splits: Splits, test_ids: Interactions, **settings: Any
) -> tuple[pd.Series, pd.Series]:
    """Fits the default on these folds, without the last refit on the test rows. Returns
    each user's test Recall@20 after the first stage and after the second.
    """
    splits = replace(splits, final=splits.known)
    num_users, num_items = splits.known.size
    ids = test_ids.user_ids[:num_users], test_ids.item_ids[:num_items]
    train = splits.known.to_rows(*ids)
    model = Recommender(repeats=splits.repeats, **settings)
    with patch.object(inputs, "make_splits", return_value=(splits, train, test_ids)):
        model.fit(train, audit=False)

    targets = splits.test.targets(splits.repeats)
    targets = targets.where(splits.test.has_past[targets.row])
    pairs = targets.row.numpy(), targets.col.numpy()
    test = to_frame(Interactions(test_ids.user_ids, test_ids.item_ids, pairs))
    with patch.dict(vars(model._state.model), second_stage=None):
        first = recall_by_user(model.recommend(test.user.unique()), test)
    return first, recall_by_user(model.recommend(test.user.unique()), test)


@main.command("second-stage")
@names_argument
@root_option
def second_stage_gains(names: tuple[str, ...], root: Path) -> None:
    """What the second stage adds without CIR, with its means, and with its terms.

    Each of these is the gain in Recall@20 over the column before it.
    """
    steps = "Without CIR", "With its means", "With its terms"
    header("Data", "First stage", *steps, "In all", "CIR in all")
    for name in names or ("gowalla", "loseit", "citeulike-a", "online-retail"):
        splits, _, ids = folds(name, root)
        with keep_second_stage():
            (first, none), (_, means), (_, terms) = (
                stage_recalls(splits, ids, candidate_cir=cir)
                for cir in ("none", "means", "terms")
            )
        gains = map(interval, (none - first, means - none, terms - means))
        totals = f"{terms.mean():.4f}", interval(terms - none)
        row(name, f"{first.mean():.4f}", *gains, *totals)


@main.command()
@names_argument
@root_option
@click.option("--seeds", default=3)
def gate(names: tuple[str, ...], root: Path, seeds: int) -> None:
    """What a gate on the paths, and then one on the embeddings too, add to Recall@20 on
    a tenth of the training pairs; and what they add to the CPU time of a fit.
    """
    gates = {"none": {}, "paths": {"path_gate": True}}
    gates["embeddings"] = gates["paths"] | {"gate": "cir"}
    gains = "Gain of the first stage", "Gain of the second"
    header("Data", "Gate on", "Without it", *gains, "Time")
    for name in names or (
        "citeulike-a",
        "ml-latest-small",
        "beauty",
        "loseit",
        "gowalla",
    ):
        recalls, seconds = defaultdict(list), defaultdict(list)
        for seed, (part, given) in itertools.product(range(seeds), gates.items()):
            train = train_and_test(name, root)[0]
            splits, _, ids = make_splits(
                train, split="random", test_size=0.1, seed=seed
            )
            settings = {"seed": seed, "path_gate": False, "gate": "none"} | given
            stages, time = timed(partial(stage_recalls, splits, ids, **settings), CPU)
            recalls[part].append(pd.concat(stages, axis=1))
            seconds[part].append(time)
        by_user = {
            part: pd.concat(runs).groupby(level=0).mean()
            for part, runs in recalls.items()
        }
        for before, part in itertools.pairwise(gates):
            gain = by_user[part] - by_user[before]
            row(
                name,
                part,
                f"{by_user[before].iloc[:, 1].mean():.4f}",
                *(interval(gain.iloc[:, stage]) for stage in (0, 1)),
                f"{min(seconds[part]) / min(seconds[before]) - 1:+.0%}",
            )


def train_weighted(half: str, weight: float, ranker, examples, *args, **kwargs) -> None:
    """Trains a ranker with more weight on the light or the heavy half of the users."""
    degree = examples.context[:, ranker.context_names.index("user_degree")]
    is_chosen = (degree > degree.median()) == (half == "heavy")
    weights = 1 + (weight - 1) * is_chosen.float()
    target = examples.target * (weights / weights.mean())[:, None]
    train_ranker(ranker, examples._replace(target=target), *args, **kwargs)


@main.command("user-weights")
@click.argument("name", default="gowalla")
@root_option
def user_weights(name: str, root: Path) -> None:
    """What a second stage gains from weighting light or heavy users up."""
    train, test = train_and_test(name, root)
    trainers = {
        f"{half} x{weight}": partial(train_weighted, half, weight)
        for half, weight in (("light", 4), ("heavy", 4), ("heavy", 16))
    }
    lists = {}
    for label, trainer in (trainers | {"equal": train_ranker}).items():
        with keep_second_stage(), patch.object(second_stage, "train_ranker", trainer):
            lists[label] = Recommender("fast").fit(train).recommend(k=200)
    result = audit(train, test, lists)
    gains = result.compare(groups="equal_users", num_groups=2)
    gains = gains.query("metric == 'recall' and baseline == 'equal'")
    header("Weights", "Gap", "Gain in Recall@20", "For light users", "For heavy users")
    for label, verdict in result.verdicts.items():
        cells = [
            f"{each.difference:+.4f} ± {each.ci_high - each.difference:.4f}"
            for each in gains[gains["model"] == label].itertuples()
        ]
        row(label, f"{verdict.gap:+.1%}", *cells)


@main.command()
@click.argument("name", default="online-retail")
@root_option
def updates(name: str, root: Path) -> None:
    """Adds the last twentieth of the past by updates or a refit; scores the future."""

    def split(rows: pd.DataFrame, share: float) -> tuple[pd.DataFrame, pd.DataFrame]:
        is_early = rows.time <= np.quantile(rows.time, share, method="inverted_cdf")
        return rows[is_early], rows[~is_early]

    rows = read(name, root)
    log = to_frame(rows).assign(time=rows.row_time).sort_values("time", kind="stable")
    past, future = split(log, 0.9)
    old, new = split(past, 0.95)
    future = future[future.user.isin(past.user)]

    header("The last twentieth comes by", "Recall@20", "Time for each")
    with tempfile.TemporaryDirectory() as folder:
        Recommender().fit(old).save(folder)
        for label, count, refit in (
            ("One update", 1, False),
            ("Ten updates", 10, False),
            ("A refit", 1, True),
        ):
            model = Recommender.load(folder)
            times = [
                timed(partial(model.update, new.iloc[batch], refit=refit))[1]
                for batch in np.array_split(np.arange(len(new)), count)
            ]
            recall = model.evaluate(future)["recall@20"]
            row(label, f"{recall:.4f}", duration(np.mean(times)))


@main.command("new-users")
@names_argument
@root_option
def new_users(names: tuple[str, ...], root: Path) -> None:
    """Leaves every tenth user out of training, and serves them from their history."""
    header("Data", "Users", "Recall@20 as new users", "After training with them")
    for name in names or ("citeulike-a", "ml-latest-small"):
        train, test = map(to_frame, train_and_test(name, root))
        users = sorted(test.user.unique())[::10]
        is_new, test = train.user.isin(users), test[test.user.isin(users)]
        without = Recommender("fast", rerank=False).fit(train[~is_new])
        histories = train[is_new & train.item.isin(without.item_ids)]
        lists = (
            without.recommend(history=histories),
            Recommender("fast", rerank=False).fit(train).recommend(users),
        )
        recalls = (f"{recall_by_user(each, test).mean():.4f}" for each in lists)
        row(name, len(users), *recalls)


@main.command()
@click.argument("folder")
def serving(folder: str) -> None:
    """How fast the model in FOLDER answers. It needs 1,000 users and 5,000 items."""
    model, rng = Recommender.load(folder), np.random.default_rng(0)
    batch = rng.choice(model.user_ids, 1000, replace=False).tolist()
    allow = rng.choice(model.item_ids, 5000, replace=False).tolist()
    items = to_frame(model.interactions()).groupby("user").item.unique()
    sessions = {f"session {user}": list(items[user]) for user in batch}
    users = itertools.cycle(batch)

    header("Request", "Time for a list")
    for label, count, request in (
        ("One known user", 1, lambda: model.recommend(next(users))),
        ("5,000 items allowed", 1, lambda: model.recommend(next(users), allow=allow)),
        ("1,000 known users", len(batch), lambda: model.recommend(batch)),
        ("1,000 sessions", len(batch), lambda: model.recommend(history=sessions)),
    ):
        request()
        row(label, duration(median_time(request) / count))

    programs = {
        "A new process": "from torch_geometric_cagcn import Recommender;"
        f"Recommender.load({folder!r}).recommend({batch[0]!r})",
        "`import torch` alone": "import torch",
    }
    # They alternate, since the machine's speed drifts.
    times = [
        [run_python("-c", code).seconds for code in programs.values()] for _ in range(7)
    ]
    for label, seconds in zip(programs, np.median(times, 0), strict=True):
        row(label, duration(seconds))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    main()
