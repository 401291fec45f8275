"""Scoring a model on a fold's future, beside the baselines that it has to beat."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from torch_geometric_cagcn import data
from torch_geometric_cagcn.apps.recommender.fit.grids import GRIDS
from torch_geometric_cagcn.apps.recommender.fit.new_rows import check_ids
from torch_geometric_cagcn.apps.recommender.fit.planning import lists_own_items
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.state import State
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.fold import Fold, latest_share
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.job_splits import NothingToScoreError, held_out_log
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.metrics.validation import Recommend, Validator
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


Means = dict[str, float]

_RECENT_SHARE = 0.1


class Ranked(NamedTuple):
    users: Tensor
    lists: Tensor


def validator_of(
    fold: Fold, settings: Settings, users: Tensor | None = None
) -> Validator:
    if users is None:
        users = fold.scored_users(settings.repeats)
    targets = fold.targets(settings.repeats)
    return Validator(targets, settings.k, settings.max_val_users, settings.seed, users)


def served_by(model: Model, cluster: Cluster = ONE_PROCESS) -> Recommend:
    k, rules = model.settings.k, Rules(exclude_seen=not model.settings.repeats)
    return lambda users: lists_of(model, users, k, rules, cluster=cluster)


def lists_of(
    model: Model,
    users: Tensor,
    k: int,
    rules: Rules,
    left_out: Csr | None = None,
    cluster: Cluster = ONE_PROCESS,
    progress: bool = False,
) -> Tensor:
    """The lists as they would be served: a user without a history gets what is popular
    now, and the pairs that a rating filter ``left_out`` count as seen.
    """
    degree = model.log.pairs.degree
    is_known = (users < len(degree)) & (degree[users.clamp(max=len(degree) - 1)] > 0)
    rows = users[is_known]
    own_rules = rules
    if left_out is not None and rules.exclude_seen:
        own_rules = rules.blocking(left_out.select(rows)[0].to(model.device))
    known = model.recommend_or_popular(
        model.users(rows), k, own_rules, progress, cluster
    )[0]
    if is_known.all():
        return known.cpu()
    popular = model.fallback.recommend(model.nobody(), k, rules)[0]
    lists = popular.cpu().repeat(len(users), 1)
    lists[is_known] = known.cpu()
    return lists


def test_lists(
    model: Model,
    graph: Graph,
    fold: Fold,
    k: int,
    repeats: bool,
    own_half_life: float | None,
    left_out: Csr | None,
    ranked: Ranked | None = None,
) -> dict[str, Tensor]:
    """The lists of the model and of each baseline, with a row for each user of the
    future. The row is empty for those with nothing to find.

    The lists that the model has ``ranked`` already are used if they are long enough.
    """
    settings = replace(model.settings, repeats=repeats)
    models = {"model": model, "popularity": by_popularity(graph, settings, None)}
    if model.log.time is not None:
        models["recent_popularity"] = model.fallback
    if lists_own_items(settings, model.log):
        models["own_items"] = by_own_items(graph, settings, own_half_life)

    k, rules, found = min(k, model.blend.num_items), Rules(exclude_seen=not repeats), {}
    for name, each in models.items():
        is_missing = fold.targets(repeats).degree > 0
        lists = torch.full((fold.future.size[0], k), -1, dtype=torch.int32)
        if name == "model" and ranked is not None and ranked.lists.size(1) >= k:
            lists[ranked.users] = ranked.lists[:, :k].int()
            is_missing[ranked.users] = False
        users = is_missing.nonzero()[:, 0]
        lists[users] = lists_of(
            each, users, k, rules, left_out, graph.cluster, graph.progress
        ).int()
        found[name] = lists
    return found


def score_lists(
    lists: dict[str, Tensor], fold: Fold, cutoffs: list[int], repeats: bool
) -> dict[str, Any]:
    """The mean scores of ``lists["model"]``, with the others' under their names.

    The same follows for users with and without a past, and for repeats and new items.
    """
    truth, is_scored = fold.to_data(), fold.targets(repeats).degree > 0
    found = _means(lists, truth, torch.arange(len(is_scored)), cutoffs, repeats)
    for name, is_in in ("known", fold.has_past), ("new", ~fold.has_past):
        is_in = is_in & is_scored
        found[f"{name}_users"] = _on_users(lists, truth, is_in, cutoffs, repeats)
    if repeats:
        for name, is_in in ("repeat", fold.is_repeat), ("new", ~fold.is_repeat):
            pairs = fold.future.wanted.pairs.where(is_in)
            found[f"{name}_items"] = _on_pairs(lists, fold, pairs, cutoffs, repeats)
    return found


def score_cold_items(
    lists: dict[str, Tensor], fold: Fold, k: int, repeats: bool
) -> dict[str, Any]:
    """The same on the targets that nobody had liked, and on the others."""
    targets = fold.targets(repeats)
    is_cold = fold.past.liked.widened(*fold.future.size).popularity()[targets.col] == 0
    return {
        name: _on_pairs(lists, fold, targets.where(is_in), [k], repeats)
        for name, is_in in (("cold_items", is_cold), ("warm_items", ~is_cold))
    }


def _means(
    lists: dict[str, Tensor],
    truth: "HeteroData",
    users: Tensor,
    cutoffs: list[int],
    repeats: bool,
) -> dict[str, Any]:
    score = partial(ranking_metrics, src_index=users, exclude_seen=not repeats)
    scores = {
        name: score(each[users, : max(cutoffs)], truth, cutoffs)
        for name, each in lists.items()
    }
    ours = scores.pop("model")
    others = {name: each.mean() for name, each in scores.items()}
    return ours.mean() | others | {"counts": ours.counts}


def _on_users(
    lists: dict[str, Tensor],
    truth: "HeteroData",
    is_in: Tensor,
    cutoffs: list[int],
    repeats: bool,
) -> dict[str, Any]:
    users = is_in.nonzero()[:, 0]
    found = _means(lists, truth, users, cutoffs, repeats) if len(users) else {}
    found.pop("counts", None)
    return found | {"users": len(users)}


def _on_pairs(
    lists: dict[str, Tensor], fold: Fold, pairs: Csr, cutoffs: list[int], repeats: bool
) -> dict[str, Any]:
    """Of the users with a past, as if ``pairs`` were the only targets."""
    labels = pairs.edge_index
    truth = data.interaction_graph(labels[:, :0], *fold.future.size)
    truth[USER_TO_ITEM].edge_label_index = labels
    return _on_users(lists, truth, (pairs.degree > 0) & fold.has_past, cutoffs, repeats)


def by_popularity(graph: Graph, settings: Settings, half_life: float | None) -> Model:
    alone = settings.alone("popularity")
    return Model.fit(graph, replace(alone, half_life=half_life, rerank=False))


def by_own_items(graph: Graph, settings: Settings, half_life: float | None) -> Model:
    """A user's items by their decayed count, and then what is popular now."""
    settings = replace(
        settings.alone("popularity"),
        rerank=False,
        repeat_share=1 - 1e-4,  # Popularity only breaks ties, and fills up.
        repeat_half_life=half_life,
        repeat_rate_power=0.0,
    )
    return Model.fit(graph, settings)


def best_half_life(log: Log, settings: Settings) -> float | None:
    """The half-life under which popularity best predicts the log's latest rows."""
    if log.time is None:
        return None
    fold = latest_share(log, _RECENT_SHARE).without_later_nodes()
    users = fold.targets(settings.repeats).degree.nonzero()[:, 0]
    validator, graph = validator_of(fold, settings, users), Graph(fold.past)
    return _best("half_life", validator, partial(by_popularity, graph, settings))


def best_own_half_life(fold: Fold, settings: Settings) -> float | None:
    """The half-life under which the baseline of own items validates best."""
    if not lists_own_items(settings, fold.past):
        return None
    build = partial(by_own_items, Graph(fold.past), settings)
    return _best("repeat_half_life", validator_of(fold, settings), build)


def _best(name: str, validator: Validator, build: Callable[[Any], Model]) -> Any:
    """The value of a setting's grid whose model validates best."""
    if not len(validator):
        return None
    return max(GRIDS[name], key=lambda v: sum(validator(served_by(build(v))).values()))


def evaluate(
    state: State, rows: Interactions, cutoffs: list[int], repeats: bool, progress: bool
) -> dict[str, Any]:
    """Scores a fitted model on those of ``rows`` that it has not learned."""
    model, catalogue = state.model, state.catalogue
    nothing = {"known_users": {"users": 0}, "new_users": {"users": 0}}
    if not rows.num_edges:
        return nothing
    check_ids(catalogue, rows, "Test on rows of the model's own users or items")
    rows = rows.in_ids(catalogue.user_ids, catalogue.item_ids)
    try:
        fold = Fold(model.log, held_out_log(model.log, rows, repeats))
    except NothingToScoreError:
        return nothing
    graph = Graph(model.log, model.device, progress=progress)
    half_life = model.settings.repeat_half_life
    left_out = state.left_out.of_own_users if state.left_out else None
    lists = test_lists(model, graph, fold, max(cutoffs), repeats, half_life, left_out)
    return score_lists(lists, fold, cutoffs, repeats)
