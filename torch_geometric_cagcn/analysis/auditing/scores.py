"""A model's metrics for each user and item, and their means by group."""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.analysis.auditing.experiment import HistoryExperiment
from torch_geometric_cagcn.analysis.auditing.exposure import (
    Exposure,
    gini,
    novelty_curve,
    suggest_novelty,
)
from torch_geometric_cagcn.analysis.auditing.lists import CleanLists
from torch_geometric_cagcn.analysis.auditing.statistics import (
    NEW_USERS,
    THIN,
    is_new_user,
    paired_tests,
    summarize,
    wilson_interval,
)
from torch_geometric_cagcn.analysis.auditing.verdict import halves_of
from torch_geometric_cagcn.metrics import RankingMetrics, chance_level
from torch_geometric_cagcn.metrics.chance import METRICS, adjust_for_chance
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.cir import cir


def describe_users(
    truth: GroundTruth, user_ids: pd.Index, progress: bool
) -> pd.DataFrame:
    """The degrees and the mean CIR of each test user, indexed by position."""
    user, item = truth.seen_keys // truth.num_items, truth.seen_keys % truth.num_items
    size = truth.num_items, truth.num_users
    ratios = cir(torch.stack([item, user]), size, progress=progress).forward
    degree = truth.train_degree.numpy()
    mean_cir = np.bincount(user, ratios, truth.num_users) / degree.clip(min=1)
    columns = {
        "user": user_ids,
        "train_degree": degree,
        "test_degree": truth.test_degree.numpy(),
        "candidates": truth.num_candidates.numpy(),
        "mean_cir": mean_cir,
        # An item's Jaccard similarity to itself is 1, which adds 1 / degree.
        "mean_cir_without_self": (mean_cir - 1 / degree.clip(min=1)).clip(min=0),
    }
    return pd.DataFrame(columns)[columns["test_degree"] > 0]


class ModelScores:
    """One model's results. All but ``all_users`` are about the known users.

    Attributes:
        all_users: The rows of :func:`describe_users` that have a list, with metrics.
        users: Those of the known users.
    """

    def __init__(
        self,
        lists: CleanLists,
        truth: GroundTruth,
        users: pd.DataFrame,
        k: int,
        experiment: HistoryExperiment | None,
    ) -> None:
        self.lists, self.truth, self.k, self.experiment = lists, truth, k, experiment
        users = users.loc[lists.hits.users.numpy()]
        self.all_users = users.assign(**_user_metrics(lists, truth, k))
        self.users = self.all_users[~is_new_user(users["train_degree"])]
        self.popularity = truth.popularity.numpy()

    @cached_property
    def exposure(self) -> Exposure:
        return Exposure.of(self.lists, self.truth, self.users.index.to_numpy(), self.k)

    @cached_property
    def items(self) -> pd.DataFrame:
        """How often each item is in a top ``k``, in the test data, and in both."""
        listed, tested = self.exposure
        columns = {
            "popularity": self.popularity,
            "listings": listed.sum(axis=0),
            "targets": tested.sum(axis=0),
            "hits": (listed * tested).sum(axis=0),
            "chance_hits": self.users["chance_recall"].to_numpy() @ tested,
        }
        return pd.DataFrame(columns)

    @cached_property
    def tiers(self) -> pd.DataFrame:
        return self.exposure.by_tier(self.popularity)

    @cached_property
    def novelty_curve(self) -> pd.DataFrame:
        half = halves_of(self.users).cat.codes
        return novelty_curve(self.lists, self.truth, half, self.k)

    @cached_property
    def suggested_novelty(self) -> float | None:
        return suggest_novelty(self.novelty_curve, self.tiers["test_share"].iloc[0])

    def new_user_tiers(self) -> pd.DataFrame:
        users = self.all_users.index.difference(self.users.index).to_numpy()
        if len(users) == 0:
            return self.tiers[:0]
        exposure = Exposure.of(self.lists, self.truth, users, self.k)
        return exposure.by_tier(self.popularity)

    def user_breakdown(self, by: str, groups: pd.Series) -> pd.DataFrame:
        grouped = self.all_users.groupby(groups, observed=True)
        means = grouped.mean(numeric_only=True)
        tables = []
        for metric in (*METRICS, "filtered_recall"):
            stats = summarize(grouped[metric])
            low, high = wilson_interval(stats)
            if metric == "filtered_recall":
                high = wilson_interval(summarize(grouped["filtered_recall_upper"]))[1]
            ceiling = means[f"ceiling_{metric}"]
            columns = {
                "metric": metric,
                "group": list(stats.index),
                by: means[by],
                "users": stats["size"],
                "thin": stats["size"] < THIN,
                "mean": stats["mean"],
                "ci_low": low,
                "ci_high": np.maximum(np.minimum(high, ceiling), stats["mean"]),
                "chance": means[f"chance_{metric}"],
                "ceiling": ceiling,
                "adjusted": means[f"adjusted_{metric}"],
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)

    def item_breakdown(self, groups: pd.Series) -> pd.DataFrame:
        popularity = self.items["popularity"].groupby(groups, observed=False)
        tested = self.items[self.items["targets"] > 0]
        rates = tested[["hits", "chance_hits"]].div(tested["targets"], axis=0)
        rates = rates.groupby(groups, observed=False)
        recall = summarize(rates["hits"])
        low, high = wilson_interval(recall)
        shares = self.exposure.shares(groups.cat.codes.to_numpy())
        shares = shares.set_axis(recall.index)
        columns = {
            "group": list(recall.index),
            "popularity": popularity.mean(),
            "items": popularity.size(),
            "list_share": shares.pop("list_share"),
            "test_share": shares.pop("test_share"),
            "tested_items": recall["size"],
            "thin": recall["size"] < THIN,
            "recall": recall["mean"],
            "ci_low": low,
            "ci_high": high,
            "chance": rates["chance_hits"].mean(),
        }
        return pd.DataFrame(columns).join(shares).reset_index(drop=True)

    def concentration(self) -> pd.DataFrame:
        listings, targets = self.items[["listings", "targets"]].to_numpy().T
        row = {
            "coverage": (listings > 0).mean(),
            "gini": gini(listings),
            "test_coverage": (targets > 0).mean(),
            "test_gini": gini(targets),
        }
        return pd.DataFrame([row])

    def top_items(
        self, count: int, item_ids: pd.Index | None, titles: pd.Series | None
    ) -> pd.DataFrame:
        top = self.items[self.items["listings"] > 0].nlargest(count, "listings")
        ids = top.index if item_ids is None else item_ids[top.index]
        title = (
            "" if titles is None else titles.reindex(ids.astype(str)).fillna("").array
        )
        columns = {
            "item": ids,
            "title": title,
            "popularity": top["popularity"],
            "listed_share": top["listings"] / len(self.users),
            "taken_share": top["targets"] / len(self.users),
        }
        return pd.DataFrame(columns)


def _user_metrics(
    lists: CleanLists, truth: GroundTruth, k: int
) -> dict[str, np.ndarray]:
    """Each user's metrics, with their chance levels, ceilings and adjusted scores."""
    metrics = RankingMetrics(lists.hits, truth, [k])
    forms = {
        "": metrics.per_user,
        "chance_": metrics.chance,
        "ceiling_": metrics.ceiling,
        "adjusted_": metrics.adjusted,
    }
    columns = {
        prefix + name: form[f"{name}@{k}"]
        for prefix, form in forms.items()
        for name in METRICS
    }
    lower, upper = metrics.filtered_recall(k)
    sizes = truth.test_degree[metrics.users], truth.num_candidates[metrics.users]
    chance = chance_level("filtered_recall", *sizes, k)
    ceiling = torch.ones_like(chance)
    columns |= {
        "filtered_recall": lower,
        "filtered_recall_upper": upper,
        "chance_filtered_recall": chance,
        "ceiling_filtered_recall": ceiling,
        "adjusted_filtered_recall": adjust_for_chance(lower, chance, ceiling),
    }
    return {name: values.numpy() for name, values in columns.items()}


def cir_breakdown(users: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    grouped = users.groupby(groups, observed=True)
    size = grouped.size()
    columns = {
        "group": list(size.index),
        "train_degree": grouped["train_degree"].mean(),
        "users": size,
        "thin": size < THIN,
    }
    for name in "mean_cir", "mean_cir_without_self":
        stats = summarize(grouped[name])
        low, high = wilson_interval(stats)
        columns |= {name: stats["mean"], f"{name}_ci_low": low, f"{name}_ci_high": high}
    return pd.DataFrame(columns).reset_index(drop=True)


def compare_models(
    scores: Mapping[str, ModelScores], groups: pd.Series
) -> pd.DataFrame:
    """Paired t-tests over users: for all known users, and within each group."""
    metrics = {name: each.all_users[list(METRICS)] for name, each in scores.items()}
    tables = {}
    for model, baseline in combinations(scores, 2):
        differences = (metrics[model] - metrics[baseline]).dropna()
        known = differences[groups[differences.index] != NEW_USERS]
        overall = known.assign(group="all").groupby("group")
        by_group = differences.groupby(groups, observed=True)
        for metric in METRICS:
            parts = summarize(overall[metric]), summarize(by_group[metric])
            tables[model, baseline, metric] = pd.concat(parts)
    names = {"size": "users", "low": "ci_low", "high": "ci_high"}
    table = paired_tests(tables).rename(columns=names)
    table.insert(table.columns.get_loc("users") + 1, "thin", table["users"] < THIN)
    return table
