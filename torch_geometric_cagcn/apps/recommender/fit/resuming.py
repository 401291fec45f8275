"""Going on with the weights in an earlier release's checkpoint."""

import warnings
from dataclasses import fields, replace

from torch_geometric_cagcn.apps.recommender.fit.grids import describe
from torch_geometric_cagcn.config.scorers import EmbeddingConfig
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.config.training import TrainSettings
from torch_geometric_cagcn.training.store import RunStore

_OF_TRAINING = [each.name for each in fields(EmbeddingConfig) + fields(TrainSettings)]
_OF_TRAINING.remove("num_neighbors")


def resumed_settings(settings: Settings, store: RunStore) -> Settings:
    """An older checkpoint's weights continue under their own settings."""
    if not (store.is_migrated and store.states):
        return settings
    runs = [dict(key) for key in store.states]
    # Of a search's runs, only the best and its latest rival still have weights.
    searched = [run for run in runs if run["stage"] == "search"]
    best = searched[0] if searched else {}
    saved = store.migrated_settings | best
    kept = {name: saved[name] for name in _OF_TRAINING if name in saved}
    other = {n: value for n, value in kept.items() if value != getattr(settings, n)}
    if other:
        warnings.warn(
            f"An earlier release began this run, and it goes on with {describe(other)}",
            stacklevel=4,
        )
    if len(searched) < len(runs):  # Its later stages build on that choice.
        kept["tune"] = tuple(name for name in settings.tune if name not in best)
    return replace(settings, **kept)
