"""From finished runs to one table of findings."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.analysis.auditing.audit import audit_split
from torch_geometric_cagcn.analysis.auditing.groups import Groups, make_groups
from torch_geometric_cagcn.analysis.auditing.statistics import (
    ALPHA,
    group_samples,
    t_quantile,
)
from torch_geometric_cagcn.apps.compare.study.runs import BASELINE, FinishedRun

RANKING_METRICS = ("recall", "precision", "f1", "ndcg")
CIR_MEANS = ("mean_cir", "mean_cir_without_self")
COLUMNS = (
    *("part", "model", "seed", "metric", "group", "degree", "users"),
    *("value", "low", "high", "expected"),
)


def study_table(
    split: HeteroData, runs: Sequence[FinishedRun], starts: Sequence[int]
) -> pd.DataFrame:
    """The column ``part`` says what a row is:

    - ``train_degree``, ``test_degree``: a metric in a group of users or in ``all``,
      with the value that is ``expected`` of random lists;
    - ``gain``: the same less LightGCN's, user by user;
    - ``cir``: mean Jaccard CIR by training degree;
    - ``run``: one seed's scores and times.

    A user's score is their mean over the seeds, and ``low`` and ``high`` bound a 95%
    interval over users. Groups of training degree begin at ``starts``.
    """
    lists = {str(place): run.lists for place, run in enumerate(runs)}
    by_run = audit_split(split, lists, runs[0].recipe.settings.k).per_user
    by_run = by_run.rename(columns={"model": "run"})
    by_run["model"] = [runs[int(place)].recipe.model for place in by_run["run"]]
    means = by_run.groupby(["model", "user"], sort=False).mean(numeric_only=True)
    users = means.loc[BASELINE]
    everyone = Groups(np.zeros(len(users), int), ["all"])
    groups = {
        name: make_groups(users[name].to_numpy(int), cuts, 8)
        for name, cuts in (("train_degree", starts), ("test_degree", "log"))
    }

    def rows(values: pd.Series, by: str, chance: pd.Series | None) -> pd.DataFrame:
        parts = (_means(values, users[by], chance, g) for g in (everyone, groups[by]))
        return pd.concat(parts).assign(metric=values.name)

    tables = [
        rows(users[m], "train_degree", None).assign(part="cir") for m in CIR_MEANS
    ]
    for model in means.index.unique("model"):
        own = means.loc[model]
        for metric in RANKING_METRICS:
            for by in groups:
                table = rows(own[metric], by, own[f"chance_{metric}"])
                tables.append(table.assign(part=by, model=model))
            if model != BASELINE:
                table = rows(own[metric] - users[metric], "train_degree", None)
                tables.append(table.assign(part="gain", model=model))
    tables.append(pd.DataFrame(_run_rows(runs, by_run)))
    table = pd.concat(tables, ignore_index=True).reindex(columns=COLUMNS)
    table = table.astype({"seed": "Int64", "users": "Int64"})
    return table.sort_values("part", kind="stable", ignore_index=True)


def learning_curve(run: FinishedRun) -> pd.DataFrame:
    """The ``epoch``, ``seconds`` and ``recall`` of each validation, timed with CIR."""
    history = pd.DataFrame(run.history)
    history["recall"] = history.get(f"recall@{run.recipe.settings.k}", np.nan)
    history["seconds"] += run.cir_seconds
    return history[["epoch", "seconds", "recall"]].dropna()


def _means(
    values: pd.Series, degree: pd.Series, chance: pd.Series | None, groups: Groups
) -> pd.DataFrame:
    count = len(groups.labels)
    size, mean, squared_error = group_samples(values.to_numpy(), groups.index, count)
    reach = t_quantile(size, ALPHA) * np.sqrt(squared_error)
    columns = {"group": groups.labels, "users": size, "value": mean}
    columns |= {"low": mean - reach, "high": mean + reach}
    for name, series in (("degree", degree), ("expected", chance)):
        if series is not None:
            columns[name] = series.groupby(groups.index).mean().to_numpy()
    return pd.DataFrame(columns)


def _run_rows(runs: Sequence[FinishedRun], by_run: pd.DataFrame) -> Iterator[dict]:
    """As in the paper, a model is timed until it matches LightGCN's best validation."""
    scores = by_run.groupby("run")[["recall", "ndcg"]].mean()
    baselines = {r.recipe.settings.seed: r for r in runs if r.recipe.model == BASELINE}
    for place, run in enumerate(runs):
        model, seed = run.recipe.model, run.recipe.settings.seed
        values = {**scores.loc[str(place)], "cir_seconds": run.cir_seconds}
        curve, target = learning_curve(run), learning_curve(baselines[seed])
        matches = curve[curve["recall"] >= target["recall"].max()]
        if len(matches):
            epoch, seconds, _ = matches.iloc[0]
            saved = 1 - seconds / target.loc[target["recall"].idxmax(), "seconds"]
            values |= {"epochs_to_match": epoch, "seconds_to_match": seconds}
            values |= {"time_saved": saved}
        for metric, value in values.items():
            row = {"model": model, "seed": seed, "metric": metric, "value": value}
            yield {"part": "run", **row}
