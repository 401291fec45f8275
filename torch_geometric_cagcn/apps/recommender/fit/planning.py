"""Which settings a fit fixes and which it searches, given its data and its size."""

from dataclasses import fields, replace
from typing import Any

import torch

from torch_geometric_cagcn.apps.recommender.fit.costs import check_memory, is_cir_cheap
from torch_geometric_cagcn.apps.recommender.fit.grids import describe
from torch_geometric_cagcn.apps.recommender.fit.stage import Stage
from torch_geometric_cagcn.apps.recommender.scorers.base import Degrees
from torch_geometric_cagcn.apps.recommender.scorers.registry import cost_of
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.presets import OF_OWN_ITEMS
from torch_geometric_cagcn.config.scorers import EmbeddingConfig
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.config.training import TrainSettings
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.ops.cir import cir
from torch_geometric_cagcn.training.store import RunStore

_DISLIKE_SHARE, _STRENGTH, _OWN_SHARE = 0.6, 0.5, 0.5
CONTENT_SHARE = _BASKET_SHARE = 0.1
PATH_STEPS = 2e11  # To score every user by all paths.
# Larger embeddings than these add nothing under a second stage.
_SMALL_EMBEDDINGS = {"embedding_dim": 64, "num_layers": 1, "epochs": 30}
_SMALL_TEMPERATURE = 0.15
_MIN_GATED_EDGES = 100_000  # On fewer, the paths' gate gains no more than the noise.
_MAX_OPTIONAL_EASE = 2000  # Users or items, whichever are fewer.
_NEIGHBORS_AT_SCALE = 100
_OF_TRAINING = [each.name for each in fields(EmbeddingConfig) + fields(TrainSettings)]
_OF_TRAINING.remove("num_neighbors")


def plan_settings(
    settings: Settings, splits: Splits, final: Stage, is_audited: bool
) -> Settings:
    """What is left in ``tune`` will be searched. A run that would not fit in memory is
    refused.
    """
    graph, ranks = final.graph, final.graph.cluster.size
    settings = _enable_supported_scorers(settings, splits, graph.content is not None)
    settings = _for_embeddings(_for_times(settings, splits), final.store)
    settings = within_budget(Degrees(splits.known.pairs, ranks), settings)
    degrees, scorers = Degrees(splits.final.pairs, ranks), settings.possible_scorers()
    check_memory(degrees, settings, graph.device, scorers, is_audited)
    if "beta" in settings.tune:
        settings = settings.freeze("beta", _balancing_beta(splits.val.past, settings))
    return _as_in_checkpoint(settings, final.store)


def _balancing_beta(log: Log, settings: Settings) -> float:
    """One number for the whole fit, and for the updates and new users after it."""
    pairs = log.liked.pairs
    edges = torch.stack([pairs.row.int(), pairs.col])
    metric = "sc" if settings.metric == "uniform" else settings.metric
    return cir(edges, log.size, settings.L, metric, "auto").beta


def scorers_to_fit(settings: Settings) -> list[str]:
    """A second stage also uses the scorers whose share came out at 0."""
    return settings.possible_scorers() if settings.rerank else list(settings.shares())


def lists_own_items(settings: Settings, log: Log) -> bool:
    """Whether a list may hold an item of the user's own history."""
    return settings.repeats or bool(log.meaning.targets)


def _enable_supported_scorers(
    settings: Settings, splits: Splits, has_content: bool
) -> Settings:
    """Fixes the settings that would have no effect, and initialises the others."""
    log = splits.final
    if not lists_own_items(settings, log):
        for name in OF_OWN_ITEMS:
            settings = settings.freeze(name, getattr(Settings, name))
    elif "repeat_share" in settings.tune and not settings.repeat_share:
        settings = replace(settings, repeat_share=_OWN_SHARE)

    # Recall cannot choose this share, since it does not see a disliked item in a list.
    share = 0.0 if log.disliked is None else _DISLIKE_SHARE
    settings = settings.freeze("dislike_share", share)
    if not _has_strengths(log):
        settings = settings.freeze("strength", None)
    elif "strength" in settings.tune:
        settings = replace(settings, strength=_STRENGTH)

    if splits.val.past.time is None:
        settings = settings.freeze("order_share", 0.0)
        if settings.order_share:
            raise InputError(
                f"{argument('order_share')} needs times, and a split that keeps them"
            )
    has_orders = "order" in log.meaning.columns
    if has_orders and settings.rerank and settings.basket_share is None:
        tune = (*settings.tune, "basket_share")
        settings = replace(settings, basket_share=_BASKET_SHARE, tune=tune)
    if settings.basket_share and not has_orders:
        raise InputError(f"{argument('basket_share')} needs {argument('order_column')}")
    if has_content and settings.content_share is None:
        tune = (*settings.tune, "content_share")
        return replace(settings, content_share=CONTENT_SHARE, tune=tune)
    if settings.content_share and not has_content:
        raise InputError(f"{argument('content_share')} needs {argument('items')}")
    return settings


def _has_strengths(log: Log) -> bool:
    columns = log.feedback.columns if log.feedback else {}
    values = [columns[name] for name in columns.keys() & {"rating", "quantity"}]
    return (
        any((each != each[0]).any() for each in values) or len(log.meaning.events) > 1
    )


def _for_times(settings: Settings, splits: Splits) -> Settings:
    if splits.val.past.time is not None:
        # One window of time has its own trends, so a ranker needs more folds and
        # candidates. The paths' gate knows nothing of time, and then adds nothing.
        settings = settings.freeze("num_candidates", Settings.num_candidates)
        return settings.freeze("num_folds", 1).freeze("path_gate", False)
    settings = settings.freeze("recency", None).freeze("trend_share", 0.0)
    if settings.recency and splits.final.time is None:
        warn(f"{argument('recency')} has no effect without times")
    settings = settings.freeze("num_candidates", settings.num_candidates)
    return settings.freeze("num_folds", settings.num_folds)


def _for_embeddings(settings: Settings, store: RunStore) -> Settings:
    """A checkpoint of release 0.3 may hold the preset's larger ones, which go on."""
    tables = (t for state in store.states.values() for t in state.weights.values())
    is_small = not store.is_before_profiles or all(
        table.shape[1:] != (settings.embedding_dim,) for table in tables
    )
    small: dict[str, Any] = dict(_SMALL_EMBEDDINGS)
    if settings.rerank:  # Then it is not worth a second training.
        small["temperature"] = _SMALL_TEMPERATURE
    for name, value in small.items():
        settings = settings.freeze(name, value if is_small else getattr(settings, name))
    return settings


def within_budget(degrees: Degrees, settings: Settings) -> Settings:
    """Changes what the search was free to choose, but is too slow here."""
    if not is_cir_cheap(degrees, settings):
        settings = replace(settings, metric="sc")
    has_gate = (
        settings.rerank
        and degrees.num_edges >= _MIN_GATED_EDGES
        and not degrees.is_large
    )
    settings = settings.freeze("path_gate", has_gate)
    if settings.path_gate and not settings.gamma:
        settings = settings.freeze("metric", "uniform")
    if degrees.is_large and settings.rerank:  # Each metric has its own nearest items.
        settings = settings.freeze("metric", "uniform")
    if min(degrees.num_users, degrees.num_items) > _MAX_OPTIONAL_EASE:
        settings = settings.freeze("ease_share", 0.0)
    if "paths" not in settings.possible_scorers():
        return settings
    is_costly = degrees.num_users * degrees.num_edges / 2 > PATH_STEPS
    if is_costly or settings.num_neighbors:
        settings = settings.freeze("path_sharpen", 0.0)
    if settings.num_neighbors is None and _needs_bound(degrees, settings):
        unsharpened = settings.freeze("path_sharpen", 0.0)
        if not unsharpened.path_sharpen:
            return replace(unsharpened, num_neighbors=_NEIGHBORS_AT_SCALE)
    return settings


def _needs_bound(degrees: Degrees, settings: Settings) -> bool:
    plain = cost_of("paths", degrees, replace(settings, path_sharpen=0.0))
    is_slow = plain.steps_per_user * degrees.num_users > PATH_STEPS
    if settings.rerank:
        return is_slow or degrees.is_large
    return is_slow and "blend" in settings.tune


def _as_in_checkpoint(settings: Settings, store: RunStore) -> Settings:
    """An older checkpoint's weights continue under their own settings."""
    if not (store.is_migrated and store.states):
        return settings
    runs = [dict(key) for key in store.states]
    # Of a search's runs, only the best and its latest challenger still have weights.
    searched = [run for run in runs if run["stage"] == "search"]
    best = searched[0] if searched else {}
    saved = store.migrated_settings | best
    kept = {name: saved[name] for name in _OF_TRAINING if name in saved}
    other = {n: value for n, value in kept.items() if value != getattr(settings, n)}
    if other:
        warn(
            f"An earlier release began this run, and it goes on with {describe(other)}"
        )
    if len(searched) < len(runs):  # Its later stages build on that choice.
        kept["tune"] = tuple(name for name in settings.tune if name not in best)
    return replace(settings, **kept)
