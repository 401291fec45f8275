"""Scoring a model on a fold's future, beside the baselines that it has to beat."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from torch_geometric_cagcn import data
from torch_geometric_cagcn.apps.recommender.fit import costs
from torch_geometric_cagcn.apps.recommender.fit.grids import GRIDS
from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
from torch_geometric_cagcn.apps.recommender.fit.planning import lists_own_items
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.splitting import latest_share
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.training.validation import Recommend, Validator
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


Means = dict[str, float]

_RECENT_SHARE = 0.1


class Ranked(NamedTuple):
    users: Tensor
    lists: Tensor


class _Scoring(NamedTuple):
    cutoffs: list[int]
    repeats: bool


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
    **options: Any,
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
    known = model.recommend_or_popular(model.users(rows), k, own_rules, **options)[0]
    if is_known.all():
        return known.cpu()
    popular = model.fallback.recommend(model.nobody(), k, rules)[0]
    lists = popular.cpu().repeat(len(users), 1)
    lists[is_known] = known.cpu()
    return lists


def lists_for_test(
    model: Model,
    fold: Fold,
    k: int,
    repeats: bool,
    ranked: Ranked | None = None,
    **options: Any,
) -> Tensor:
    """A row for each user of the future; it is empty for those with nothing to find.

    The lists that the model has ``ranked`` already are used if they are long enough.
    """
    k = min(k, model.blend.num_items)
    is_missing = fold.targets(repeats).degree > 0
    lists = torch.full((fold.future.size[0], k), -1, dtype=torch.int32)
    if ranked is not None and ranked.lists.size(1) >= k:
        lists[ranked.users] = ranked.lists[:, :k].int()
        is_missing[ranked.users] = False
    users, rules = is_missing.nonzero()[:, 0], Rules(exclude_seen=not repeats)
    lists[users] = lists_of(model, users, k, rules, **options).int()
    return lists


def score_test_lists(
    lists: dict[str, Tensor], fold: Fold, cutoffs: list[int], repeats: bool
) -> dict[str, Any]:
    """The mean scores of ``lists["model"]``, with the others' under their names.

    The same follows for users with and without a past, and for repeats and new items.
    """
    truth, scoring = fold.to_data(), _Scoring(cutoffs, repeats)
    is_scored = fold.targets(repeats).degree > 0
    found = _means(lists, truth, torch.arange(len(is_scored)), scoring)
    found["known_users"] = _part(lists, truth, is_scored & fold.has_past, scoring)
    found["new_users"] = _part(lists, truth, is_scored & ~fold.has_past, scoring)
    if repeats:
        for name, is_in in ("repeat", fold.is_repeat), ("new", ~fold.is_repeat):
            pairs = fold.future.wanted.pairs.where(is_in)
            found[f"{name}_items"] = _on_pairs(lists, fold, pairs, scoring)
    return found


def score_cold_items(
    lists: dict[str, Tensor], fold: Fold, model: Model
) -> dict[str, Any]:
    """The same on the targets that nobody had liked, and on the others."""
    targets = fold.targets(model.settings.repeats)
    is_cold = fold.past.liked.widened(*fold.future.size).popularity()[targets.col] == 0
    return {
        name: _on_pairs(
            lists,
            fold,
            targets.where(is_in),
            _Scoring([model.settings.k], model.settings.repeats),
        )
        for name, is_in in (("cold_items", is_cold), ("warm_items", ~is_cold))
    }


def _means(
    lists: dict[str, Tensor], truth: "HeteroData", users: Tensor, scoring: _Scoring
) -> dict[str, Any]:
    k, hides = max(scoring.cutoffs), not scoring.repeats
    scores = {
        name: ranking_metrics(
            each[users, :k], truth, scoring.cutoffs, src_index=users, exclude_seen=hides
        )
        for name, each in lists.items()
    }
    ours = scores.pop("model")
    others = {name: each.mean() for name, each in scores.items()}
    return ours.mean() | others | {"counts": ours.counts}


def _part(
    lists: dict[str, Tensor], truth: "HeteroData", is_in: Tensor, scoring: _Scoring
) -> dict[str, Any]:
    users = is_in.nonzero()[:, 0]
    found = _means(lists, truth, users, scoring) if len(users) else {}
    found.pop("counts", None)
    return found | {"users": len(users)}


def _on_pairs(
    lists: dict[str, Tensor], fold: Fold, pairs: Csr, scoring: _Scoring
) -> dict[str, Any]:
    """Of the users with a past, as if ``pairs`` were the only targets."""
    labels = torch.stack([pairs.row, pairs.col.long()])
    truth = data.interaction_graph(labels[:, :0], *fold.future.size)
    truth[USER_TO_ITEM].edge_label_index = labels
    return _part(lists, truth, (pairs.degree > 0) & fold.has_past, scoring)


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


def half_life(log: Log, settings: Settings) -> float | None:
    """The half-life under which popularity best predicts the log's latest rows."""
    if log.time is None:
        return None
    fold = latest_share(log, _RECENT_SHARE).without_later_nodes()
    users = fold.targets(settings.repeats).degree.nonzero()[:, 0]
    validator, graph = validator_of(fold, settings, users), Graph(fold.past)
    return _best(
        "half_life", validator, lambda each: by_popularity(graph, settings, each)
    )


def baselines_of(
    model: Model, graph: Graph, repeats: bool, own_half_life: float | None
) -> dict[str, Model]:
    settings = replace(model.settings, repeats=repeats)
    models = {"popularity": by_popularity(graph, settings, None)}
    if model.log.time is not None:
        models["recent_popularity"] = model.fallback
    if lists_own_items(settings, model.log):
        models["own_items"] = by_own_items(graph, settings, own_half_life)
    return models


def test_lists(
    model: Model, splits: Splits, options: JobOptions, ranked: Ranked | None
) -> dict[str, Tensor]:
    """The test lists of the model and of each baseline, by name."""
    settings, graph, fold = model.settings, options.graph(model.log), splits.test
    assert fold is not None
    own_half_life = None
    if lists_own_items(settings, model.log):
        past = Graph(splits.val.past)
        own_half_life = _best(
            "repeat_half_life",
            validator_of(splits.val, settings),
            lambda each: by_own_items(past, settings, each),
        )
    models = baselines_of(model, graph, settings.repeats, own_half_life)
    depth = settings.k
    if options.audit:
        depth = costs.audit_depth(fold.future.size[0], settings.k)
    shared: dict[str, Any] = {
        "left_out": splits.left_out,
        "cluster": options.cluster,
        "progress": options.progress,
    }
    lists = {
        "model": lists_for_test(model, fold, depth, settings.repeats, ranked, **shared)
    }
    for name, each in models.items():
        lists[name] = lists_for_test(each, fold, depth, settings.repeats, **shared)
    return lists


def _best(name: str, validator: Validator, build: Callable[[Any], Model]) -> Any:
    """The value of a setting's grid whose model validates best."""
    if not len(validator):
        return None
    return max(GRIDS[name], key=lambda v: sum(validator(served_by(build(v))).values()))
