"""Two simple recommenders on the audited split: what gap do the data alone give?"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.analysis.auditing.groups import is_apart, sample_of
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.metrics import chance_level
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.paths import Paths
from torch_geometric_cagcn.ops.topk import row_blocks, top_scores
from torch_geometric_cagcn.progress import progress_bar

# Limits the work on a large graph, where the references score a sample of the users.
_MAX_STEPS = 10**10
_MIN_USERS = 2000


def score_references(
    truth: GroundTruth, k: int, progress: bool, cluster: Cluster = ONE_PROCESS
) -> dict[str, pd.DataFrame]:
    """Each reference's exact filtered recall, indexed as the table of tested users."""
    seen = seen_matrix(truth)
    tested = truth.test_degree.nonzero().flatten()
    known = np.flatnonzero(~is_apart(truth.train_degree[tested].numpy()))
    limit = max(_MAX_STEPS // _steps_per_user(seen), _MIN_USERS)
    rows = known[sample_of(len(known), limit)]
    users = tested[rows]
    k = min(k, truth.num_items)
    d, n = truth.test_degree[users], truth.num_candidates[users]
    chance = chance_level("filtered_recall", d, n, k).numpy()

    targets = _matrix(truth.keys, truth).select(users)[0]
    keys = np.sort(np.concatenate([truth.keys, truth.hidden_keys]))
    not_rivals = _matrix(torch.from_numpy(keys), truth).select(users)[0]
    history = seen.select(users)[0]
    found = {
        "popularity": _rivals_above(truth.popularity, targets, not_rivals) < k,
        "neighbourhood": _found_by_neighbours(
            seen, history, targets, not_rivals, k, progress, cluster
        ),
    }
    tables = {}
    for name, is_found in found.items():
        recall = (targets.row.bincount(is_found.double()) / d).numpy()
        columns = dict.fromkeys(("filtered_recall", "filtered_recall_upper"), recall)
        tables[name] = pd.DataFrame(columns | {"chance_filtered_recall": chance}, rows)
    return tables


def seen_matrix(truth: GroundTruth) -> Csr:
    return _matrix(truth.seen_keys, truth)


def hidden_matrix(truth: GroundTruth) -> Csr:
    return _matrix(truth.hidden_keys, truth)


def _matrix(keys: Tensor, truth: GroundTruth) -> Csr:
    degree = (keys // truth.num_items).bincount(minlength=truth.num_users)
    return Csr(pointers(degree), (keys % truth.num_items).int(), truth.num_items)


def _steps_per_user(seen: Csr) -> int:
    """The mean cost of one user's neighbourhood scores."""
    row, col = seen.row, seen.col.long()
    from_item = col.bincount(seen.degree[row].double(), seen.num_cols)
    paths = row.bincount(from_item[col], seen.num_rows).clamp(max=len(col))
    return int(paths.double().mean()) + 2 * (seen.num_rows + seen.num_cols)


def _rivals_above(popularity: Tensor, targets: Csr, not_rivals: Csr) -> Tensor:
    """For each test pair, how many of its user's other candidates are more popular."""
    size = len(popularity)
    # Ties are broken at random, since the order of the ids may mean something.
    shuffle = np.random.default_rng(0).permutation(size)
    place = np.lexsort((shuffle, -popularity.numpy())).argsort()
    own, target = (
        pairs.row.numpy() * size + place[pairs.col] for pairs in (not_rivals, targets)
    )
    own_above = (
        np.searchsorted(np.sort(own), target) - not_rivals.ptr[targets.row].numpy()
    )
    return torch.from_numpy(place[targets.col] - own_above)


def _found_by_neighbours(
    seen: Csr,
    history: Csr,
    targets: Csr,
    not_rivals: Csr,
    k: int,
    progress: bool,
    cluster: Cluster,
) -> Tensor:
    """Whether each test pair outscores its user's ``k``-th best other candidate.

    The score is that of the paths item - user - item, with LightGCN's edge weights.
    """
    by_item, order = seen.transposed
    weight = (seen.degree[seen.row] * by_item.degree[seen.col]).float().rsqrt()
    paths = Paths.over(seen, weight[order], weight)
    blocks = row_blocks(history.num_rows, seen.num_cols, weight.device)
    scratch = weight.new_empty(len(blocks[0]), seen.num_cols)
    blocks = cluster.share(blocks)
    found = torch.zeros(len(targets.col))
    with progress_bar(
        "References", sum(map(len, blocks)), progress, unit="user"
    ) as bar:
        for rows in blocks:
            scores = paths.from_items(history.select(rows)[0], scratch[: len(rows)])
            pairs, entries = targets.select(rows)
            to_beat = top_scores(scores, k, not_rivals.select(rows)[0])[1][:, -1]
            is_found = scores[pairs.row, pairs.col] > to_beat[pairs.row]
            found[entries] = is_found.to(found)
            bar.update(len(rows))
    return cluster.sum(found) > 0
