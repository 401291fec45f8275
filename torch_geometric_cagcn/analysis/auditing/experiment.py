"""History or taste: heavy users, served from histories as short as light users' are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.analysis.auditing.groups import make_groups, sample_of
from torch_geometric_cagcn.analysis.auditing.lists import Entries, clean_lists
from torch_geometric_cagcn.analysis.auditing.references import seen_matrix
from torch_geometric_cagcn.analysis.auditing.statistics import Estimate, mean_estimate
from torch_geometric_cagcn.metrics.ranking import RankingMetrics
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.progress import progress_bar

# Takes users, a mask over their training pairs, and a depth. It serves the kept pairs
# as new users' histories, and gives lists with that many items beyond the seen ones.
HistoryServer = Callable[[Tensor, Tensor, int], Entries]

# Fewer heavy users are sampled: each is scored several times, and varies less.
_MAX_LIGHT_USERS, _MAX_HEAVY_USERS = 2000, 1000
# Further points of the curve, as multiples of the light users' median length.
_LENGTHS = (0.5, 3)


@dataclass(frozen=True)
class HistoryExperiment:
    """Both estimates are shares of the mean filtered recall of light and heavy users,
    and they add up to the gap between the two.

    Attributes:
        curve (pandas.DataFrame): Filtered recall by ``users`` and ``history``.
        from_history (Estimate): Heavy users with their whole history, minus the same
            users cut to the light users' lengths.
        from_taste (Estimate): Heavy users so cut, minus light users.
    """

    curve: pd.DataFrame
    from_history: Estimate
    from_taste: Estimate


def cut_histories(
    serve: HistoryServer, truth: GroundTruth, k: int, progress: bool
) -> HistoryExperiment | None:
    """``None`` if there are not two groups, or the model finds nothing for them."""
    known = ((truth.test_degree > 0) & (truth.train_degree > 0)).nonzero().flatten()
    if len(known) == 0:
        return None
    half = make_groups(truth.train_degree[known].numpy(), "equal_users", 2).index
    light, heavy = known[half == 0], known[half == 1]
    if min(len(light), len(heavy)) < 2:
        return None
    light = light[sample_of(len(light), _MAX_LIGHT_USERS)]
    heavy = heavy[sample_of(len(heavy), _MAX_HEAVY_USERS)]
    short, long = truth.train_degree[light], truth.train_degree[heavy]
    matched = np.random.default_rng(0).choice(short, len(heavy))
    limits = {max(round(times * int(short.median())), 1) for times in _LENGTHS}
    arms = {
        ("light", "whole"): (light, short),
        ("heavy", "as long as light users'"): (heavy, torch.from_numpy(matched)),
        **{
            ("heavy", f"at most {limit}"): (heavy, long.clamp(max=limit))
            for limit in sorted(limits)
            if limit < long.max()
        },
        ("heavy", "whole"): (heavy, long),
    }
    seen = seen_matrix(truth)
    recalls, rows = [], []
    with progress_bar("Cutting histories", len(arms), progress, unit="cut") as bar:
        for names, (users, length) in arms.items():
            recalls.append(_filtered_recall(serve, seen, users, length, truth, k))
            mean = mean_estimate(recalls[-1])
            interval = max(mean.low, 0), min(mean.high, 1)
            sizes = len(users), float(length.double().mean())
            rows.append((*names, *sizes, mean.value, *interval))
            bar.update()
    of_light, of_cut, *_, of_heavy = recalls
    if not (base := (of_light.mean() + of_heavy.mean()) / 2):
        return None
    columns = "users", "history", "count", "length", "filtered_recall"
    return HistoryExperiment(
        pd.DataFrame(rows, columns=[*columns, "ci_low", "ci_high"]),
        mean_estimate(of_heavy - of_cut).scaled(1 / base),
        mean_estimate(of_cut).minus(mean_estimate(of_light)).scaled(1 / base),
    )


def _random_part(history: Csr, length: Tensor) -> Tensor:
    """Every length gets the same draw, so a shorter cut lies within a longer one."""
    row = history.row.numpy()
    draw = np.random.default_rng(0).random(len(row))
    place = torch.from_numpy(np.lexsort((draw, row)).argsort()) - history.ptr[row]
    return place < length[row]


def _filtered_recall(
    serve: HistoryServer,
    seen: Csr,
    users: Tensor,
    length: Tensor,
    truth: GroundTruth,
    k: int,
) -> np.ndarray:
    """The items that were cut stay hidden, so every cut has the same candidates."""
    needed = min(k, truth.num_items) + truth.test_degree[users]
    needed = needed.clamp(max=truth.num_items)
    # Users are served in groups of similar depth, so one deep list does not slow all.
    size_class = (needed.log2() / 3).ceil()
    recall = torch.zeros(truth.num_users, dtype=torch.float64)
    for each_class in size_class.unique():
        is_in = size_class == each_class
        some = users[is_in]
        is_kept = _random_part(seen.select(some)[0], length[is_in])
        lists = serve(some, is_kept, int(needed[is_in].max()))
        entries = Entries(some.numpy()[lists.user], lists.item)
        metrics = RankingMetrics(clean_lists(entries, truth, k).hits, truth, [k])
        recall[metrics.users] = metrics.filtered_recall(k)[0]
    return recall[users].numpy()
