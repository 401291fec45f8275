"""What a search may try, and in which order."""

from dataclasses import fields
from typing import Any

from torch_geometric_cagcn.config.scorers import (
    REPLACED_BY_GATE,
    SCORERS,
    SHARE_SETTINGS,
)
from torch_geometric_cagcn.config.settings import Settings

GRIDS: dict[str, tuple[Any, ...]] = {
    each.name: each.metadata["grid"]
    for each in fields(Settings)
    if each.metadata.get("grid")
}
# Each setting of a fusion, with the weight of CIR without which it has no effect.
_GAMMA_OF = {"fusion": "gamma", "path_fusion": "path_gamma"}


def effective_settings(settings: Settings, scorer: str) -> dict[str, Any]:
    """The values of those of a scorer's searchable settings that have an effect."""
    values = {name: getattr(settings, name) for name in SCORERS[scorer].searchable}
    if scorer == "paths" and settings.path_gate:
        values = {name: values[name] for name in values if name not in REPLACED_BY_GATE}
        values["path_gate"] = True
    gamma = settings.path_gamma if scorer == "paths" else settings.gamma
    if not gamma:
        values.pop("metric", None)
    if settings.loss != "softmax":
        values.pop("temperature", None)
    return {name: value for name, value in values.items() if value is not None}


def trial_key(settings: Settings) -> dict[str, Any]:
    """The searchable settings that shape the first stage."""
    key: dict[str, Any] = {}
    for scorer in settings.shares():
        if scorer in SHARE_SETTINGS:
            key[SHARE_SETTINGS[scorer]] = getattr(settings, SHARE_SETTINGS[scorer])
        key |= effective_settings(settings, scorer)
    return key


def changes_to_try(settings: Settings, name: str, value: Any) -> dict[str, Any]:
    """How a search tries a value. There are no changes if that would be pointless."""
    if name == "popularity" and settings.popularity is None:
        return {}  # The scores are inner products, as was asked.
    for fusion, gamma in _GAMMA_OF.items():
        if name == gamma and getattr(settings, fusion) == "replace":
            return {}  # There, gamma only scales all weights.
        if name == fusion and not getattr(settings, gamma):
            return {name: value, gamma: 1.0} if gamma in settings.tune else {}
    return {name: value}


def describe(key: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in key.items())
