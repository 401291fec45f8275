"""What could be served with no model at all, which a model has to beat."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor

from torch_geometric_cagcn.apps.recommender.fit import costs
from torch_geometric_cagcn.apps.recommender.fit.evaluation import (
    Ranked,
    lists_for_test,
    served_by,
    validator_of,
)
from torch_geometric_cagcn.apps.recommender.fit.grids import GRIDS
from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
from torch_geometric_cagcn.apps.recommender.fit.signals import lists_own_items
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.splitting import latest_share
from torch_geometric_cagcn.training.validation import Validator

_RECENT_SHARE = 0.1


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
    """Those of the model, and of each baseline under its name."""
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
