"""A model's metrics for each user and item, and their means by group."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.analysis.auditing.experiment import HistoryExperiment
from torch_geometric_cagcn.analysis.auditing.exposure import (
    TAIL,
    Exposure,
    tier_breakdown,
)
from torch_geometric_cagcn.analysis.auditing.groups import Groups, is_apart
from torch_geometric_cagcn.analysis.auditing.lists import CleanLists
from torch_geometric_cagcn.analysis.auditing.novelty import (
    novelty_curve,
    suggest_novelty,
)
from torch_geometric_cagcn.analysis.auditing.statistics import (
    THIN,
    group_means,
    group_samples,
    share_interval,
)
from torch_geometric_cagcn.analysis.auditing.verdict import halves_of
from torch_geometric_cagcn.metrics import RankingMetrics, chance_level
from torch_geometric_cagcn.metrics.chance import METRICS, adjust_for_chance
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.transforms import AddCIRWeights
from torch_geometric_cagcn.utils.relations import ITEM_TO_USER


@dataclass(frozen=True)
class ModelTables:
    """One model's results for known users, with the same for ``new_users`` apart.

    ``users`` keeps the index of :func:`describe_users`.
    """

    users: pd.DataFrame
    items: pd.DataFrame
    counts: dict[str, int]
    exposure: Exposure
    measure_novelty: Callable[[], pd.DataFrame]
    experiment: HistoryExperiment | None = None
    new_users: "ModelTables | None" = None

    @cached_property
    def all_users(self) -> pd.DataFrame:
        if self.new_users is None:
            return self.users
        return pd.concat([self.users, self.new_users.users]).sort_index()

    @cached_property
    def novelty(self) -> pd.DataFrame:
        return self.measure_novelty()

    @cached_property
    def tiers(self) -> pd.DataFrame:
        return tier_breakdown(self.exposure, self.items["popularity"].to_numpy())

    @cached_property
    def suggested_novelty(self) -> float | None:
        return suggest_novelty(self.novelty, self.tiers["test_share"].iloc[TAIL])


def describe_users(
    truth: GroundTruth, user_ids: pd.Index, progress: bool
) -> pd.DataFrame:
    """One row for each user who has a test item."""
    degree = truth.train_degree.numpy()
    mean_cir = _mean_cir(truth, progress)
    # Each item resembles itself fully, which adds 1 / degree to Jaccard CIR.
    without_self = mean_cir - 1 / np.maximum(degree, 1)
    users = pd.DataFrame(
        {
            "user": user_ids,
            "train_degree": degree,
            "test_degree": truth.test_degree.numpy(),
            "candidates": truth.num_candidates.numpy(),
            "mean_cir": mean_cir,
            "mean_cir_without_self": np.maximum(without_self, 0),
        }
    )
    return users[users["test_degree"] > 0].reset_index(drop=True)


def score_lists(
    lists: CleanLists, truth: GroundTruth, users: pd.DataFrame, k: int
) -> ModelTables:
    is_new = is_apart(truth.train_degree[lists.hits.users].numpy())
    known = _score(lists.of_users(~is_new), truth, users, k)
    new = _score(lists.of_users(is_new), truth, users, k) if is_new.any() else None
    return replace(known, new_users=new)


def _score(
    lists: CleanLists, truth: GroundTruth, users: pd.DataFrame, k: int
) -> ModelTables:
    position = (truth.test_degree > 0).cumsum(0) - 1
    users = users.loc[position[lists.hits.users].numpy()]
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
    chance = chance_level(
        "filtered_recall", users["test_degree"], users["candidates"], k
    )
    ceiling = torch.ones_like(chance)
    columns |= {
        "filtered_recall": lower,
        "filtered_recall_upper": upper,
        "chance_filtered_recall": chance,
        "ceiling_filtered_recall": ceiling,
        "adjusted_filtered_recall": adjust_for_chance(lower, chance, ceiling),
    }
    pairs = np.ones(len(truth.keys), np.float32), (truth.user, truth.item)
    demand = sparse.csr_array(pairs, (truth.num_users, truth.num_items))
    exposure = Exposure(
        lists.slots(k, truth.num_items), demand[lists.hits.users.numpy()]
    )
    return ModelTables(
        users.assign(**{name: values.numpy() for name, values in columns.items()}),
        _describe_items(lists, exposure, truth, metrics.chance[f"recall@{k}"], k),
        lists.counts,
        exposure,
        partial(novelty_curve, lists, truth, halves_of(users).index, k),
    )


def _describe_items(
    lists: CleanLists,
    exposure: Exposure,
    truth: GroundTruth,
    chance_recall: torch.Tensor,
    k: int,
) -> pd.DataFrame:
    hits = lists.hits
    chance = torch.zeros(truth.num_users, dtype=torch.float64)
    chance[hits.users] = chance_recall
    chance = chance[truth.user]  # Of each test pair; 0 if its user was not scored.

    def totals(items: torch.Tensor, weights: torch.Tensor | None = None) -> np.ndarray:
        return items.bincount(weights, minlength=truth.num_items).numpy()

    return pd.DataFrame(
        {
            "popularity": truth.popularity.numpy(),
            "listings": np.bincount(exposure.slots.indices, minlength=truth.num_items),
            "targets": totals(truth.item[chance > 0]),
            "hits": totals(hits.item[hits.place < k]),
            "chance_hits": totals(truth.item, chance),
        }
    )


def _mean_cir(truth: GroundTruth, progress: bool) -> np.ndarray:
    """Over each user's training items; 0 for a user without any."""
    keys, size = truth.seen_keys, truth.num_items
    graph = HeteroData()
    graph["user"].num_nodes, graph["item"].num_nodes = truth.num_users, size
    graph[ITEM_TO_USER].edge_index = torch.stack([keys % size, keys // size])
    edges = AddCIRWeights(progress=progress)(graph)[ITEM_TO_USER]
    totals = np.bincount(edges.edge_index[1], edges.edge_weight, truth.num_users)
    return totals / truth.train_degree.clamp(min=1).numpy()


def user_breakdown(scores: pd.DataFrame, by: str, groups: Groups) -> pd.DataFrame:
    """One model's metrics by group. ``scores`` is indexed by position in ``groups``."""
    index, count = groups.index[scores.index], len(groups.labels)

    def means(column: str) -> np.ndarray:
        return group_means(scores[column].to_numpy(), index, count)

    tables = []
    for metric in (*METRICS, "filtered_recall"):
        sample = group_samples(scores[metric].to_numpy(), index, count)
        low, high = share_interval(sample)
        if metric == "filtered_recall":
            upper = scores["filtered_recall_upper"].to_numpy()
            high = share_interval(group_samples(upper, index, count))[1]
        ceiling = means(f"ceiling_{metric}")
        columns = {
            "metric": metric,
            "group": groups.labels,
            by: means(by),
            "users": sample.size,
            "thin": sample.size < THIN,
            "mean": sample.mean,
            "ci_low": low,
            "ci_high": high.clip(max=ceiling).clip(min=sample.mean),
            "chance": means(f"chance_{metric}"),
            "ceiling": ceiling,
            "adjusted": means(f"adjusted_{metric}"),
        }
        tables.append(pd.DataFrame(columns)[sample.size > 0])
    return pd.concat(tables, ignore_index=True)


def cir_breakdown(users: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    index, count = groups.index, len(groups.labels)
    size = np.bincount(index)
    table = {
        "group": groups.labels,
        "train_degree": group_means(users["train_degree"].to_numpy(), index, count),
        "users": size,
        "thin": size < THIN,
    }
    for name in ("mean_cir", "mean_cir_without_self"):
        sample = group_samples(users[name].to_numpy(), index, count)
        low, high = share_interval(sample)
        table |= {name: sample.mean, f"{name}_ci_low": low, f"{name}_ci_high": high}
    return pd.DataFrame(table)


def item_breakdown(
    items: pd.DataFrame, exposure: Exposure, groups: Groups
) -> pd.DataFrame:
    """How often one model lists the items of each group, and how often it is right."""
    count = len(groups.labels)
    shares = exposure.shares(groups.index, count)
    is_tested = (items["targets"] > 0).to_numpy()
    tested, index = items[is_tested], groups.index[is_tested]
    recall = group_samples(
        (tested["hits"] / tested["targets"]).to_numpy(), index, count
    )
    chance = (tested["chance_hits"] / tested["targets"]).to_numpy()
    low, high = share_interval(recall)
    return pd.DataFrame(
        {
            "group": groups.labels,
            "popularity": group_means(
                items["popularity"].to_numpy(), groups.index, count
            ),
            "items": np.bincount(groups.index),
            "list_share": shares.pop("list_share"),
            "test_share": shares.pop("test_share"),
            "tested_items": recall.size,
            "thin": recall.size < THIN,
            "recall": recall.mean,
            "ci_low": low,
            "ci_high": high,
            "chance": group_means(chance, index, count),
        }
    ).join(shares)
