"""Scoring ranked lists against the held-out edges of a split."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.metrics.chance import (
    METRICS,
    HitSums,
    adjust_for_chance,
    ceiling,
    chance_level,
    check_cutoff,
    checked_cutoffs,
    discount,
    metric_values,
)
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.ops.csr import check_index
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.utils.relations import EdgeType

DEPTH_FACTOR = 10  # Lists 10 times as deep as k give most filtered recalls exactly.


class Hits(NamedTuple):
    """Where some ranked lists hold their users' test items."""

    # One entry for each list:
    users: Tensor
    length: Tensor
    # One entry for each hit, sorted by row and then by place:
    row: Tensor
    place: Tensor
    item: Tensor


@on_host()
def ranking_metrics(
    pred_index_mat: Tensor,
    data: Data | HeteroData,
    k: int | Iterable[int] = 20,
    *,
    src_index: Tensor | None = None,
    edge_type: EdgeType | None = None,
    exclude_seen: bool = True,
    directed: bool = False,
) -> "RankingMetrics":
    """Scores each user's ranked list.

    Lists are scored as they stand: padding and the second copy of an item each take a
    place and are no hit. Users and items that were never seen count like all others,
    and users with nothing held out are skipped. A split with no pair to score against
    is an error.

    Args:
        pred_index_mat (torch.Tensor): Items of shape ``[users, depth]``, best first,
            padded with ``-1``.
        data (Data or HeteroData): A split as ``RandomLinkSplit`` gives it.
            ``edge_index`` or ``adj_t`` is what was seen. The truth is
            ``edge_label_index``, where ``edge_label`` is positive or absent, or else
            ``pos_edge_label_index``. In a ``Data``, each node has a list of other
            nodes, and chance levels count only :doc:`possible pairs </links>`.
        k (int or list[int]): The cut-offs. (default: ``20``)
        src_index (torch.Tensor, optional): The user of each row. Only these users are
            scored. (default: one row for every user, in order)
        edge_type (tuple[str, str, str], optional): The relation from users to items,
            if the graph has several.
        exclude_seen (bool): Whether a held-out pair that was also seen is left out of
            the truth. With ``False``, for repeat purchases, it is a target, and chance
            levels take all items as candidates. (default: ``True``)
        directed (bool): Whether a held-out edge of a ``Data`` counts for its source
            alone, and not for both ends. (default: ``False``)
    """
    cutoffs = checked_cutoffs(k)
    of_all = partial(GroundTruth, copy(data), edge_type, exclude_seen, directed)
    if src_index is not None:
        src_index = checked_positions("src_index", src_index, dims=1)
    truth = of_all(src_index)
    lists, users = checked_lists(pred_index_mat, src_index, truth)
    if exclude_seen:
        _warn_of_seen_items(lists[:, : max(cutoffs)], users, truth)
    hits = find_hits(lists, users, truth)
    return RankingMetrics(hits, truth, cutoffs, None if src_index is None else of_all)


class RankingMetrics:
    """The result of :func:`ranking_metrics`.

    Its tensors are on the CPU, with one entry for each of ``users``. Its dictionaries
    of metrics have keys such as ``"recall@20"``.

    Attributes:
        users (torch.Tensor): The scored users, in the order of their rows.
        per_user (dict[str, torch.Tensor]): ``recall``, ``precision``, ``f1``, ``ndcg``,
            ``ndcg_full`` (whose ideal list has a hit in all ``k`` places),
            ``hit_rate``, ``map`` and ``mrr``.
        counts (dict[str, int]): The graph's scored and skipped users, users and items
            that occur only in the test edges, and test pairs left out as seen.
    """

    def __init__(
        self,
        hits: Hits,
        truth: GroundTruth,
        cutoffs: list[int],
        of_all: Callable[[], GroundTruth] | None = None,
    ) -> None:
        self.users, self._length = hits.users, hits.length
        self._row, self._place = hits.row, hits.place
        self._truth, self._cutoffs = truth, cutoffs
        self._test_degree = truth.test_degree[self.users].double()
        self._of_all = of_all  # If `truth` has only some users.
        self.per_user = per_user_metrics(
            hits.row, hits.place, self._test_degree, cutoffs
        )

    @cached_property
    @on_host()
    def counts(self) -> dict[str, int]:
        truth = self._of_all() if self._of_all else self._truth
        return {
            "scored_users": len(self.users),
            "skipped_users": truth.num_users - len(self.users),
            **truth.counts(),
        }

    def mean(self) -> dict[str, float]:
        """Each metric's mean over the scored users."""
        if len(self.users) == 0:
            raise InputError(
                "No user of 'src_index' has a test pair, so there is no mean; score "
                "users who have held-out items"
            )
        return {key: float(values.mean()) for key, values in self.per_user.items()}

    @cached_property
    def chance(self) -> dict[str, Tensor]:
        """What each user can expect of a random ranking of their candidates."""
        return self._closed_form(chance_level)

    @cached_property
    def ceiling(self) -> dict[str, Tensor]:
        """What each user would get from a perfect ranking."""
        return self._closed_form(ceiling)

    @cached_property
    def adjusted(self) -> dict[str, Tensor]:
        """``(value - chance) / (ceiling - chance)``; 0 where all rankings tie."""
        return {
            key: adjust_for_chance(value, self.chance[key], self.ceiling[key])
            for key, value in self.per_user.items()
        }

    @on_host()
    def filtered_recall(self, k: int) -> tuple[Tensor, Tensor]:
        """The share of test items that have fewer than ``k`` other items above them.

        Returns a lower and an upper bound. They are equal for a list that reaches its
        ``k``-th miss or holds every test item, as a depth of ``k + d - 1`` ensures.
        """
        check_cutoff(k)
        row, count = self._row, len(self.users)
        is_counted = self._place - _hits_above(row) < k
        lower = row[is_counted].bincount(minlength=count) / self._test_degree
        misses = self._length - row.bincount(minlength=count)
        return lower, lower.where(misses >= k, 1)

    def __repr__(self) -> str:
        means = ", ".join(f"{n}={v.mean():.4f}" for n, v in self.per_user.items())
        return f"RankingMetrics(users={len(self.users)}, {means})"

    @on_host()
    def _closed_form(self, form: Callable[..., Tensor]) -> dict[str, Tensor]:
        candidates = self._truth.num_candidates[self.users]
        return {
            f"{name}@{k}": form(name, self._test_degree, candidates, k)
            for k in self._cutoffs
            for name in METRICS
        }


def _warn_of_seen_items(lists: Tensor, users: Tensor, truth: GroundTruth) -> None:
    is_seen = find_keys(truth.seen_keys, truth.key(users[:, None], lists))[1]
    if count := int((is_seen & (lists >= 0)).sum()):
        warn(
            f"{count:,} places of the lists hold edges of the graph, which are no "
            "hits. A test graph has the validation edges too, so make the lists from "
            "it, as 'top_k(data=test)' does"
        )


def find_hits(lists: Tensor, users: Tensor, truth: GroundTruth) -> Hits:
    """The first listing of each test item, in the lists of users who have any."""
    is_scored = truth.test_degree[users] > 0
    lists, users = lists[is_scored], users[is_scored]
    is_filled = lists >= 0
    row, place = first_hits(truth.keys, truth.key(users.unsqueeze(1), lists), is_filled)
    return Hits(users, is_filled.sum(dim=1), row, place, lists[row, place])


def first_hits(
    sorted_keys: Tensor, keys: Tensor, is_filled: Tensor
) -> tuple[Tensor, Tensor]:
    """The rows and places of the ``keys`` of ranked lists that are in ``sorted_keys``.

    A key that is listed twice counts at its first place.
    """
    position, is_hit = find_keys(sorted_keys, keys)
    row, place = (is_hit & is_filled).nonzero(as_tuple=True)
    position = position[row, place]
    first_place = torch.empty_like(sorted_keys)
    first_place.scatter_reduce_(0, position, place, "amin", include_self=False)
    is_first = first_place[position] == place
    return row[is_first], place[is_first]


@on_host()
def per_user_metrics(
    row: Tensor, place: Tensor, degree: Tensor, cutoffs: list[int]
) -> dict[str, Tensor]:
    """Every metric of lists with these hits, whose users have ``degree`` test items."""
    above, rank = _hits_above(row), place.double() + 1
    gains = HitSums(
        hits=torch.ones_like(rank),
        dcg=discount(place),
        precisions=(above + 1) / rank,
        reciprocal_rank=(above == 0) / rank,
    )
    metrics: dict[str, Tensor] = {}
    zeros = torch.zeros_like(degree)
    for k in cutoffs:
        sums = HitSums(*(zeros.index_add(0, row, (place < k) * gain) for gain in gains))
        values = metric_values(sums, degree, k)
        metrics |= {f"{name}@{k}": values[name] for name in METRICS}
    return metrics


def _hits_above(row: Tensor) -> Tensor:
    """For each hit, the number of earlier hits in its list."""
    return torch.arange(len(row)) - torch.searchsorted(row, row)


def checked_lists(
    pred_index_mat: Tensor, src_index: Tensor | None, truth: GroundTruth
) -> tuple[Tensor, Tensor]:
    """The lists and their users, as 64-bit tensors on the CPU."""
    lists = checked_positions("pred_index_mat", pred_index_mat, dims=2)
    check_index("pred_index_mat", lists, truth.num_items, padded=True)
    if src_index is None:
        users = torch.arange(truth.num_users)
    else:
        users = checked_positions("src_index", src_index, dims=1)
        check_index("src_index", users, truth.num_users)
        if (users.bincount() > 1).any():
            raise InputError("'src_index' names a user twice; give each one list")
    if len(lists) != len(users):
        raise InputError(
            f"Got {len(lists)} lists for {len(users)} users; give one row to each "
            "user, or name the user of each row in 'src_index'"
        )
    return lists, users


def checked_positions(name: str, value: Tensor, dims: int) -> Tensor:
    index = torch.as_tensor(value)
    if index.dim() != dims or index.is_floating_point() or index.dtype == torch.bool:
        raise InputError(
            f"'{name}' must be a {dims}-dimensional tensor of integer positions "
            f"(got {index.dtype} of shape {list(index.shape)})"
        )
    return index.cpu().long().contiguous()
