"""Tables of means, by groups of users and of items."""

import numpy as np
import pandas as pd

from torch_geometric_cagcn.analysis.auditing.exposure import Exposure
from torch_geometric_cagcn.analysis.auditing.groups import Groups
from torch_geometric_cagcn.analysis.auditing.intervals import (
    THIN,
    group_means,
    group_samples,
    share_interval,
)
from torch_geometric_cagcn.metrics.chance import METRICS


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
