"""How much of the gap between light and heavy users is due to history length."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.analysis.auditing.lists import Entries, clean_lists
from torch_geometric_cagcn.analysis.auditing.references import to_csr
from torch_geometric_cagcn.analysis.auditing.statistics import (
    Estimate,
    make_groups,
    mean_estimate,
    subsample,
)
from torch_geometric_cagcn.metrics.ranking import RankingMetrics
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.progress import progress_bar

# Takes users, a mask over their training pairs, and a depth. It treats the kept pairs
# as new users' histories, and returns lists with at least that many unseen items.
HistoryServer = Callable[[Tensor, Tensor, int], Entries]

# Fewer heavy users are sampled: each is scored several times, and varies less.
_MAX_LIGHT_USERS, _MAX_HEAVY_USERS = 2000, 1000
# Further points of the curve, as multiples of the light users' median length.
_LENGTHS = (0.5, 3)


@dataclass(frozen=True)
class HistoryExperiment:
    """The gap between light and heavy users, in two parts. Both are relative to the
    mean filtered recall of the two groups.

    Attributes:
        curve (pandas.DataFrame): Filtered recall by ``users`` and ``history``.
        from_history (Estimate): Heavy users with their whole history, minus the same
            users cut to the light users' lengths.
        from_taste (Estimate): Those cut heavy users, minus light users.
    """

    curve: pd.DataFrame
    from_history: Estimate
    from_taste: Estimate


def cut_histories(
    serve: HistoryServer, truth: GroundTruth, k: int, progress: bool
) -> HistoryExperiment | None:
    """Scores heavy users from their whole histories, and from random parts of them.

    Returns ``None`` if there are not two groups of users, or the model has no hit.
    """
    known = ((truth.test_degree > 0) & (truth.train_degree > 0)).nonzero().flatten()
    if len(known) == 0:
        return None
    degree = pd.Series(truth.train_degree[known].numpy())
    is_heavy = make_groups(degree, "equal_users", 2).cat.codes.to_numpy() == 1
    light, heavy = known[~is_heavy], known[is_heavy]
    if min(len(light), len(heavy)) < 2:
        return None
    light = light[subsample(len(light), _MAX_LIGHT_USERS)]
    heavy = heavy[subsample(len(heavy), _MAX_HEAVY_USERS)]
    short, long = truth.train_degree[light], truth.train_degree[heavy]
    matched = torch.from_numpy(np.random.default_rng(0).choice(short, len(heavy)))
    limits = {max(round(factor * int(short.median())), 1) for factor in _LENGTHS}
    conditions = [
        ("light", "whole", light, short),
        ("heavy", "as long as light users'", heavy, matched),
        *(
            ("heavy", f"at most {limit}", heavy, long.clamp(max=limit))
            for limit in sorted(limits)
            if limit < long.max()
        ),
        ("heavy", "whole", heavy, long),
    ]
    seen = to_csr(truth.seen_keys, truth)
    recalls, rows = [], []
    with progress_bar(
        "Cutting histories", len(conditions), progress, unit="cut"
    ) as bar:
        for group, history, users, length in conditions:
            recalls.append(_filtered_recall(serve, seen, users, length, truth, k))
            mean = mean_estimate(recalls[-1])
            sizes = len(users), float(length.double().mean())
            interval = max(mean.low, 0), min(mean.high, 1)
            rows.append((group, history, *sizes, mean.value, *interval))
            bar.update()
    light_whole, heavy_cut, *_, heavy_whole = recalls
    if not (base := (light_whole.mean() + heavy_whole.mean()) / 2):
        return None
    columns = "users", "history", "count", "length", "filtered_recall"
    return HistoryExperiment(
        pd.DataFrame(rows, columns=[*columns, "ci_low", "ci_high"]),
        mean_estimate(heavy_whole - heavy_cut).scaled(1 / base),
        mean_estimate(heavy_cut).minus(mean_estimate(light_whole)).scaled(1 / base),
    )


def _random_part(history: Csr, length: Tensor) -> Tensor:
    """Marks ``length`` entries of each row. A shorter part lies within a longer one."""
    row = history.row.numpy()
    draw = np.random.default_rng(0).random(len(row))
    rank = torch.from_numpy(np.lexsort((draw, row)).argsort()) - history.ptr[row]
    return rank < length[row]


def _filtered_recall(
    serve: HistoryServer,
    seen: Csr,
    users: Tensor,
    length: Tensor,
    truth: GroundTruth,
    k: int,
) -> np.ndarray:
    """The removed items stay excluded, so every length has the same candidates."""
    depth = min(k, truth.num_items) + truth.test_degree[users]
    depth = depth.clamp(max=truth.num_items)
    # Users are served in batches of similar depth, so one deep list does not slow all.
    batch = (depth.log2() / 3).ceil()
    recall = torch.zeros(truth.num_users, dtype=torch.float64)
    for in_batch in batch.unique()[:, None] == batch:
        served = users[in_batch]
        is_kept = _random_part(seen.select(served)[0], length[in_batch])
        lists = serve(served, is_kept, int(depth[in_batch].max()))
        entries = Entries(served.numpy()[lists.user], lists.item)
        metrics = RankingMetrics(clean_lists(entries, truth, k).hits, truth, [k])
        recall[metrics.users] = metrics.filtered_recall(k)[0]
    return recall[users].numpy()
