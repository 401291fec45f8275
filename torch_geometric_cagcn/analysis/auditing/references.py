"""Two untrained recommenders, which show the gap that the data alone produce."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.analysis.auditing.statistics import is_new_user, subsample
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.metrics import chance_level
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.ops.paths import Paths
from torch_geometric_cagcn.ops.topk import row_blocks, top_scores
from torch_geometric_cagcn.progress import progress_bar

# Limits the work on a large graph, where the references score a sample of the users.
_MAX_STEPS = 10**10
_MIN_USERS = 2000


def score_references(
    truth: GroundTruth, k: int, progress: bool, cluster: Cluster = ONE_PROCESS
) -> dict[str, pd.DataFrame]:
    """Each reference's exact filtered recall for the known test users, by user."""
    seen = to_csr(truth.seen_keys, truth)
    users = truth.test_degree.nonzero().flatten()
    users = users[~is_new_user(truth.train_degree[users])]
    limit = max(_MAX_STEPS // _steps_per_user(seen), _MIN_USERS)
    users = users[subsample(len(users), limit)]
    k = min(k, truth.num_items)
    degree = truth.test_degree[users]
    chance = chance_level("filtered_recall", degree, truth.num_candidates[users], k)

    targets = to_csr(truth.keys, truth).select(users)[0]
    # Filtered recall ranks a test item without the user's seen and other test items.
    keys = np.sort(np.concatenate([truth.keys, truth.hidden_keys]))
    filtered = to_csr(torch.from_numpy(keys), truth).select(users)[0]
    is_hit = {
        "popularity": _popularity_hits(truth, users, targets, filtered, k),
        "neighbourhood": _neighbourhood_hits(
            seen, users, targets, filtered, k, progress, cluster
        ),
    }
    tables = {}
    for name, hits in is_hit.items():
        recall = (targets.row.bincount(hits.double()) / degree).numpy()
        columns = {
            "filtered_recall": recall,
            "filtered_recall_upper": recall,
            "chance_filtered_recall": chance.numpy(),
        }
        tables[name] = pd.DataFrame(columns, users.numpy())
    return tables


def to_csr(keys: Tensor, truth: GroundTruth) -> Csr:
    """The user-item matrix of some sorted keys of ``truth``."""
    degree = (keys // truth.num_items).bincount(minlength=truth.num_users)
    return Csr(pointers(degree), (keys % truth.num_items).int(), truth.num_items)


def _steps_per_user(seen: Csr) -> int:
    """The mean cost of one user's neighbourhood scores."""
    row, col = seen.row, seen.col.long()
    from_item = col.bincount(seen.degree[row].double(), seen.num_cols)
    paths = row.bincount(from_item[col], seen.num_rows).clamp(max=len(col))
    return int(paths.double().mean()) + 2 * (seen.num_rows + seen.num_cols)


def _popularity_hits(
    truth: GroundTruth, users: Tensor, targets: Csr, filtered: Csr, k: int
) -> Tensor:
    hits = torch.zeros(len(targets.col), dtype=torch.bool)
    for rows, items in truth.by_group(users):
        (own, entries), hidden = targets.select(rows), filtered.select(rows)[0]
        popularity = truth.popularity
        if items is not None:
            popularity, own, hidden = (
                popularity[items],
                _among(own, items),
                _among(hidden, items),
            )
        hits[entries] = _popularity_ranks(popularity, own, hidden) < k
    return hits


def _among(matrix: Csr, columns: Tensor) -> Csr:
    """The matrix of the sorted ``columns``."""
    position, is_there = find_keys(columns, matrix.col.long())
    return Csr(matrix.ptr, position.int(), len(columns)).where(is_there)


def _popularity_ranks(popularity: Tensor, targets: Csr, filtered: Csr) -> Tensor:
    """For each target, the number of more popular items that are not filtered out."""
    size = len(popularity)
    # Ties are broken at random, since the order of the ids may mean something.
    shuffle = np.random.default_rng(0).permutation(size)
    rank = np.lexsort((shuffle, -popularity.numpy())).argsort()
    filtered_keys = np.sort(filtered.row.numpy() * size + rank[filtered.col])
    target_keys = targets.row.numpy() * size + rank[targets.col]
    start = filtered.ptr[targets.row].numpy()
    num_filtered_above = filtered_keys.searchsorted(target_keys) - start
    return torch.from_numpy(rank[targets.col] - num_filtered_above)


def _neighbourhood_hits(
    seen: Csr,
    users: Tensor,
    targets: Csr,
    filtered: Csr,
    k: int,
    progress: bool,
    cluster: Cluster,
) -> Tensor:
    """Whether each target outscores the ``k``-th best item that is not filtered out.

    The score sums the paths item - user - item, with LightGCN's edge weights.
    """
    by_item, order = seen.transposed
    weight = (seen.degree[seen.row] * by_item.degree[seen.col]).float().rsqrt()
    paths = Paths.over(seen, weight[order], weight)
    blocks = row_blocks(len(users), seen.num_cols, weight.device)
    scratch = weight.new_empty(len(blocks[0]), seen.num_cols)
    blocks = cluster.share(blocks)
    hits, total = torch.zeros(len(targets.col)), sum(map(len, blocks))
    with progress_bar("References", total, progress, unit="user") as bar:
        for rows in blocks:
            scores = paths.from_items(seen.select(users[rows])[0], scratch[: len(rows)])
            pairs, entries = targets.select(rows)
            kth_best = top_scores(scores, k, filtered.select(rows)[0])[1][:, -1]
            hits[entries] = (scores[pairs.row, pairs.col] > kth_best[pairs.row]).to(
                hits
            )
            bar.update(len(rows))
    return cluster.sum(hits) > 0
