"""What a search may try, and in which order."""

from typing import Any

from torch_geometric_cagcn.config.scorers import FUSIONS, REPLACED_BY_GATE
from torch_geometric_cagcn.config.settings import SHARE_SETTINGS, Settings

GRIDS: dict[str, tuple[Any, ...]] = {
    "repeat_share": (0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9),
    "trend_share": (0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9),
    "content_share": (0.05, 0.1, 0.15, 0.2, 0.3, 0.45),  # Cold items need some.
    "order_share": (0.0, 0.1, 0.2, 0.35, 0.5, 0.65),
    "strength": (0.0, 0.5, 1.0),
    "ease_share": (0.0, 0.15, 0.3, 0.5, 0.7, 0.85),
    "blend": (0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0),
    "recency": (None, 2.0, 4.0, 8.0, 16.0, 64.0),
    "half_life": (None, *(2.0**power for power in range(2, -10, -1))),
    "repeat_half_life": (None, *(2.0**power for power in range(2, -5, -1))),
    "repeat_rate_power": (0.0, 0.5, 1.0, 2.0),
    "ease_ridge": (3.0, 6.0, 12.0, *(25.0 * 2**power for power in range(8))),
    "ease_ridge_power": (0.0, 0.5, 1.0),
    "ease_activity": (0.0, 0.5, 1.0),
    "ease_popularity": tuple(step / 10 for step in range(-5, 6)),
    "metric": ("jc", "sc", "uniform"),
    "path_gamma": (0.0, 1.0, 3.0),
    "path_fusion": FUSIONS,
    "path_activity": (0.0, 0.3, 0.6),
    "path_sharpen": (0.0, 0.8, 1.0),
    "path_popularity": tuple(step / 10 for step in range(-6, 9)),
    "temperature": (0.04, 0.07, 0.1, 0.15, 0.22, 0.33, 0.5, 0.75),
    "fusion": FUSIONS,
    "gamma": (0.0, 1.0),
    "popularity": tuple(step / 20 for step in range(13)),
}

# The settings that shape each scorer, in the order in which they are tried on it alone.
# The power of the item's degree costs no new fit, so it is tried again after others.
ORDER = {
    "own_items": ("repeat_half_life", "repeat_rate_power"),
    "dislikes": (),
    "popularity": (),
    "content": (),
    "order": (),
    "ease": (
        "recency",
        "strength",
        "ease_popularity",
        "ease_ridge",
        "ease_popularity",
        "ease_ridge_power",
        "ease_activity",
        "ease_popularity",
    ),
    "paths": (
        "recency",
        "strength",
        "path_popularity",
        "metric",
        "path_gamma",
        "path_fusion",
        "path_activity",
        "path_popularity",
        "path_sharpen",
        "path_popularity",
    ),
    "module": ("popularity",),
    "embeddings": (
        "popularity",
        "temperature",
        "fusion",
        "gamma",
        "metric",
        "popularity",
    ),
}
# Each setting of a fusion, with the weight of CIR without which it has no effect.
_GAMMA_OF = {"fusion": "gamma", "path_fusion": "path_gamma"}


def shaping(settings: Settings, scorer: str) -> dict[str, Any]:
    """The values of those of a scorer's searchable settings that have an effect."""
    values = {name: getattr(settings, name) for name in ORDER[scorer]}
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
        key |= shaping(settings, scorer)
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
