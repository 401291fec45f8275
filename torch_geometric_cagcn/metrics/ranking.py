"""Scoring ranked lists against the held-out edges of a split."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import check_integer
from torch_geometric_cagcn.metrics.closed_forms import (
    adjust_for_chance,
    ceiling,
    chance_level,
)
from torch_geometric_cagcn.metrics.formulas import METRICS, discount, metric_values
from torch_geometric_cagcn.metrics.hits import Hits, checked_lists, find_hits
from torch_geometric_cagcn.metrics.truth import Truth
from torch_geometric_cagcn.relations import EdgeType


def ranking_metrics(
    pred_index_mat: Tensor,
    data: HeteroData,
    k: int | Iterable[int] = 20,
    *,
    src_index: Tensor | None = None,
    edge_type: EdgeType | None = None,
) -> "RankingMetrics":
    """Scores each user's ranked list.

    Lists are scored as they stand: padding, a seen item and the second copy of an item
    each take a place and are no hit. A held-out pair that was also seen is left out of
    the truth. Users and items that were never seen count like all others, and users
    with nothing held out are skipped.

    Args:
        pred_index_mat (torch.Tensor): Items of shape ``[users, depth]``, best first,
            padded with ``-1``.
        data (HeteroData): A split as ``RandomLinkSplit`` gives it. ``edge_index`` is
            what was seen, and the columns of ``edge_label_index`` are the truth where
            ``edge_label`` is positive or absent.
        k (int or list[int]): The cut-offs. (default: ``20``)
        src_index (torch.Tensor, optional): The user of each row. Only these users are
            scored. (default: one row for every user, in order)
        edge_type (tuple[str, str, str], optional): The relation from users to items,
            if the graph has several.
    """
    cutoffs, truth = _cutoffs(k), Truth(data, edge_type)
    lists, users = checked_lists(pred_index_mat, src_index, truth)
    return RankingMetrics(find_hits(lists, users, truth), truth, cutoffs)


class RankingMetrics:
    """The result of :func:`ranking_metrics`.

    Its tensors are on the CPU, with one entry for each of ``users``. Its dictionaries
    of metrics have keys such as ``"recall@20"``.

    Attributes:
        users (torch.Tensor): The scored users, in the order of their rows.
        per_user (dict[str, torch.Tensor]): ``recall``, ``precision``, ``f1``, ``ndcg``,
            ``ndcg_full`` (whose ideal list has a hit in all ``k`` places) and
            ``hit_rate``.
        counts (dict[str, int]): The graph's scored and skipped users, users and items
            that occur only in the test edges, and pairs both seen and held out.
    """

    def __init__(self, hits: Hits, truth: Truth, cutoffs: list[int]) -> None:
        self.users, self._length, self._row, self._place, _ = hits
        self._truth, self._cutoffs = truth, cutoffs
        self._test_degree = truth.test_degree[self.users].double()
        self.counts = {
            "scored_users": len(self.users),
            "skipped_users": truth.num_users - len(self.users),
            **truth.counts(),
        }
        self.per_user: dict[str, Tensor] = {}
        gain = discount(self._place)
        for cutoff in self._cutoffs:
            is_counted = self._place < cutoff
            found, dcg = self._user_sums(is_counted), self._user_sums(is_counted * gain)
            values = metric_values(found, dcg, self._test_degree, cutoff)
            self.per_user |= {f"{name}@{cutoff}": values[name] for name in METRICS}

    def mean(self) -> dict[str, float]:
        """Each metric's mean over the scored users; NaN if there are none."""
        return {key: float(values.mean()) for key, values in self.per_user.items()}

    @cached_property
    def chance(self) -> dict[str, Tensor]:
        """What each user can expect of a random ranking of their unseen items."""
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

    def filtered_recall(self, k: int) -> tuple[Tensor, Tensor]:
        """The share of test items that have fewer than ``k`` other items above them.

        Returns a lower and an upper bound. They are equal for a list that reaches its
        ``k``-th miss or holds every test item, as a depth of ``k + d - 1`` ensures.
        """
        check_integer("k", k)
        first_hit_of_row = torch.searchsorted(self._row, self._row)
        hits_above = torch.arange(len(self._row)) - first_hit_of_row
        lower = self._user_sums(self._place - hits_above < k) / self._test_degree
        misses = self._length - self._user_sums(torch.ones_like(self._row))
        return lower, lower.where(misses >= k, 1)

    def __repr__(self) -> str:
        means = ", ".join(f"{key}={mean:.4f}" for key, mean in self.mean().items())
        return f"RankingMetrics(users={len(self.users)}, {means})"

    def _user_sums(self, per_hit: Tensor) -> Tensor:
        totals = torch.zeros_like(self._test_degree)
        return totals.index_add_(0, self._row, per_hit.double())

    def _closed_form(self, form: Callable[..., Tensor]) -> dict[str, Tensor]:
        candidates = self._truth.num_items - self._truth.train_degree[self.users]
        return {
            f"{name}@{k}": form(name, self._test_degree, candidates, k)
            for k in self._cutoffs
            for name in METRICS
        }


def _cutoffs(k: Any) -> list[int]:
    given = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    for cutoff in given or [k]:
        check_integer("k", cutoff)
    return list(dict.fromkeys(map(int, given)))
