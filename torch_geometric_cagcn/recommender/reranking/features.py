"""What the ranker knows of a candidate.

Counts and ages are relative to the log's own size and time scale, so that they mean the
same at every cut-off.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import torch
from torch import Tensor

from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.ops.cir import cir
from torch_geometric_cagcn.ops.cir.features import COLUMNS, candidate_features
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.keys import find_entries
from torch_geometric_cagcn.recommender.reranking.candidates import CONTEXT, Candidates
from torch_geometric_cagcn.recommender.reranking.cosines import (
    candidate_cosines,
    item_cosines,
)
from torch_geometric_cagcn.recommender.users import Users

if TYPE_CHECKING:
    from torch_geometric_cagcn.recommender.model import Model
    from torch_geometric_cagcn.recommender.tuning.settings import Settings

_TREND_HALF_LIVES = (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1.0)  # In `Log.time_scale`.
_OWN_HALF_LIVES = (1 / 8, 1.0)
_RECENT_ITEMS = (1.0, 8.0)  # Half-lives, in a user's later items.
_SMALL_AGE, _SMALL_TERM, _SMALL_SCORE = 1e-3, 1e-4, 0.05  # Keep logarithms finite.
_USERS_PER_NEIGHBOR, _SAMPLED_USERS = 4, 32  # Of an item, under `num_neighbors`.
_CIR_MEANS = [0, 5, 8, 13]  # Jaccard's and Salton's, on both sides.


class Features(NamedTuple):
    """Those of the candidates are less their mean over the user's context."""

    candidates: Tensor  # [users, candidates, features]
    users: Tensor  # [users, features]: those means, and what is known of the user.


class Widths(NamedTuple):
    """The columns of the table of items, and of the two parts of ``Features``."""

    items: int
    candidates: int
    users: int


@dataclass(frozen=True, eq=False)
class FeatureMaker:
    """``item_table`` has a row of features for each item, its degree first."""

    first_stage: "Model"
    is_timed: bool
    item_table: Tensor

    @classmethod
    @torch.no_grad()
    def of(cls, model: "Model", is_timed: bool, cluster: Cluster = ONE_PROCESS) -> Self:
        log, settings, degree = model.log, model.settings, model.log.popularity()

        sizes = log.pairs.degree
        activity = _item_means(log.pairs, sizes.log().repeat_interleave(sizes))
        columns = [_relative(degree), activity]
        if settings.candidate_cir != "none":
            columns += _cir_of_own_edges(
                model.graph, bool(settings.num_neighbors), cluster
            )
        if model.embeddings is not None:
            columns += item_cosines(model.embeddings, model.graph, cluster)
        if is_timed:
            columns += [_relative(log.popularity(each)) for each in _TREND_HALF_LIVES]
            for time, end in (log.first_time, "amin"), (log.last_time, "amax"):
                ends, item = (
                    time.new_full((log.size[1],), log.now),
                    log.pairs.col.long(),
                )
                ends.scatter_reduce_(0, item, time, end, include_self=False)
                columns.append(_age(log, ends))
        if settings.repeats:
            columns.append(log.repeat_rate.log())
        table = torch.stack([each.float().to(model.device) for each in columns], 1)
        return cls(model, is_timed, table)

    @staticmethod
    def widths(model: "Model", is_timed: bool) -> Widths:
        """What a saved ranker has to fit."""
        settings, num_scorers = model.settings, len(model.scorers)
        items, pairs, users = 2, 2 * (1 + num_scorers), num_scorers + 2
        if settings.candidate_cir != "none":
            items += 2
        if settings.candidate_cir == "means":
            pairs += len(_CIR_MEANS)
        if settings.candidate_cir == "terms":
            pairs += len(COLUMNS) + (2 * (len(_RECENT_ITEMS) + 1) if is_timed else 0)
        if model.embeddings is not None:
            items, pairs = items + 3, pairs + 5
        if is_timed:
            items, users = items + len(_TREND_HALF_LIVES) + 2, users + 2
        if settings.repeats:
            items, users = items + 1, users + 1
            pairs += 2 + (len(_OWN_HALF_LIVES) + 3 if is_timed else 0)
        return Widths(items, items + pairs, items + pairs + users)

    @property
    def log(self) -> Log:
        return self.first_stage.log

    @property
    def settings(self) -> "Settings":
        return self.first_stage.settings

    @cached_property
    def _graph(self) -> Csr:
        """That in which a candidate's CIR is counted."""
        graph, limit = self.first_stage.graph, self.settings.num_neighbors
        if not limit:
            return graph
        return with_lightest_users(graph, _USERS_PER_NEIGHBOR * limit)

    def __call__(self, candidates: Candidates) -> Features:
        (users, items, scores, scales), model = candidates, self.first_stage
        logarithms = scores.clamp(min=0).add_(_SMALL_SCORE).log_()
        columns = [scores, logarithms, self.item_table[items]]
        if model.embeddings is not None:
            columns.append(candidate_cosines(model.embeddings, users, items))
        if self.settings.candidate_cir != "none":
            columns.append(self._cir_terms(users, items))
        if self.settings.repeats:
            columns.append(self._own_rows(users, items))
        values = torch.cat(columns, 2)
        is_there = (items[:, None, :CONTEXT] >= 0).to(values.dtype)
        mean = is_there @ values[:, :CONTEXT] / is_there.sum(2, True).clamp(min=1)
        known = [mean[:, 0], scales.log(), self._user_table(users).to(values)]
        return Features(values.sub_(mean), torch.cat(known, 1))

    def _user_table(self, users: Users) -> Tensor:
        log = users.log

        def mean(values: Tensor) -> Tensor:
            total = torch.segment_reduce(
                values, "sum", offsets=log.pairs.ptr, initial=0
            )
            return total / log.pairs.degree.clamp(min=1)

        columns = [
            log.pairs.degree.float().log1p(),
            mean(self.item_table[users.history.col, 0].cpu()),
        ]
        if self.is_timed:
            age = _age(self.log, log.last_time)
            columns += [_age(self.log, log.user_last_time), mean(age)]
        if self.settings.repeats:
            columns.append(mean(log.count.float().log()))
        return torch.stack(columns, 1)

    def _cir_terms(self, users: Users, items: Tensor) -> Tensor:
        weights, log = None, users.log
        if self.is_timed and self.settings.candidate_cir == "terms":
            recent = [torch.exp2(-log.later_items / each) for each in _RECENT_ITEMS]
            idle = (log.user_last_time[log.pairs.row] - log.last_time).float()
            recent.append(torch.exp2(-16 * idle / self.log.time_scale))
            weights = torch.stack(recent, 1).to(items.device)
        terms = candidate_features(
            self._graph,
            users.history,
            items,
            own_rows=users.row,
            weights=weights,
        )
        terms = (
            terms if self.settings.candidate_cir == "terms" else terms[..., _CIR_MEANS]
        )
        return terms.add_(_SMALL_TERM).log_()

    def _own_rows(self, users: Users, items: Tensor) -> Tensor:
        """How often and how lately the user has had the candidate; 0 if never."""
        log = users.log
        columns = [torch.ones(len(log.pairs.col)), log.count.float().log()]
        if self.is_timed:
            scale = self.log.time_scale
            columns += [log.decayed_count(h * scale).log1p() for h in _OWN_HALF_LIVES]
            columns += [_age(self.log, log.last_time), _age(self.log, log.first_time)]
            columns.append(log.later_items.log1p())
        table = torch.stack(columns, 1).float().to(items.device)
        if not len(table):
            return table.new_zeros(*items.shape, len(columns))
        place, is_own = find_entries(users.history, items)
        return table[place] * is_own[..., None]


def with_lightest_users(graph: Csr, limit: int) -> Csr:
    """The graph in which each item keeps the ``limit`` users with the fewest items.

    All items prefer the same users, so two of them keep those whom they share.
    """
    order = graph.degree.argsort(stable=True)
    ranks = graph.select(order)[0].transposed[0]  # Each item's users, by their rank.
    last = ranks.ptr[:-1] + ranks.degree.clamp(max=limit) - 1
    rank = order.argsort().int().repeat_interleave(graph.degree)
    is_kept = rank <= ranks.col[last].index_select(0, graph.col)
    return graph.where(is_kept)


def _cir_of_own_edges(graph: Csr, is_bounded: bool, cluster: Cluster) -> list[Tensor]:
    """Each item's mean CIR in both directions: the yardstick for a candidate's."""
    graph = with_lightest_users(graph, _SAMPLED_USERS) if is_bounded else graph
    edges = torch.stack([graph.row.int(), graph.col])
    ratios = cir(
        edges, (graph.num_rows, graph.num_cols), backward=True, cluster=cluster
    )[:2]
    return [
        (_item_means(graph, r) + _SMALL_TERM).log() for r in ratios if r is not None
    ]


def _item_means(graph: Csr, per_pair: Tensor) -> Tensor:
    items, size = graph.col.cpu(), graph.num_cols
    total = items.bincount(per_pair.cpu().double(), size)
    return total / items.bincount(minlength=size).clamp(min=1)


def _age(log: Log, time: Tensor) -> Tensor:
    age = (log.now - time) / log.time_scale
    return age.clamp(0, 1 / _SMALL_AGE).add(_SMALL_AGE).log().float()


def _relative(counts: Tensor) -> Tensor:
    """The logarithm of each count over the mean count."""
    return (counts / counts.mean() + _SMALL_SCORE).log()
