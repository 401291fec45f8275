"""Named settings."""

from dataclasses import fields, replace
from typing import Any

from torch_geometric_cagcn.config.scorers import REPLACED_BY_GATE
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.errors import InputError

_PATHS = (
    "metric",
    "path_gamma",
    "path_fusion",
    "path_popularity",
    "path_activity",
    "path_sharpen",
)
_EMBEDDINGS = ("temperature", "gamma", "fusion", "popularity")
_EASE = ("ease_ridge", "ease_ridge_power", "ease_activity", "ease_popularity")
_TIME = ("recency", "trend_share", "order_share")  # Only where there are times.
OF_OWN_ITEMS = ("repeat_share", "repeat_half_life", "repeat_rate_power")
# Only where rows differ in their ratings or amounts.
_VALUES = (
    "dislike_share",
    "strength",
)
_BY_DATA = (*_TIME, *_VALUES, *OF_OWN_ITEMS)
_SHORT = (
    "metric",
    "path_popularity",
    "popularity",
    "ease_popularity",
    "blend",
    "ease_share",
    *_BY_DATA,
)
# These are set by the graph's size, and not tried.
_BY_SIZE = ("embedding_dim", "num_layers", "epochs", "temperature", "path_gate")
# A second stage makes up for most of a search. Without one, the presets search these.
_WITHOUT_SECOND_STAGE = {
    "default": (*_PATHS, *_EMBEDDINGS, "blend", *_BY_DATA),
    "fast": ("metric", "path_popularity", "path_sharpen", "blend", *_BY_DATA),
}

_DEFAULT = Settings(
    loss="softmax",
    lr=0.01,
    epochs=80,
    eval_every=10,
    patience=20,
    embedding_dim=128,
    num_layers=2,
    gamma=0.0,
    temperature=0.1,
    popularity=0.15,
    path_activity=0.3,
    blend=0.35,
    rerank=True,
    tune=(*_SHORT, *_BY_SIZE),
)

PRESETS = {
    "default": _DEFAULT,
    "fast": replace(
        _DEFAULT,
        epochs=30,
        num_candidates=100,
        embedding_dim=64,
        num_layers=1,
        temperature=0.15,
        max_val_users=5000,
        max_test_users=40_000,
        num_folds=0,
        tune=(*_SHORT, "num_folds", "num_candidates"),  # More with times.
    ),
    "paths": replace(_DEFAULT, blend=1.0, rerank=False, tune=(*_PATHS, *_VALUES)),
    "ease": Settings(ease_share=1.0, tune=("recency", *_EASE, *_VALUES)),
    "mf": Settings(num_layers=0, gamma=0.0),
    "lightgcn": Settings(gamma=0.0),
    "cagcn": Settings(fusion="replace"),
    "cagcn-star": Settings(l2=1e-3),
    "cagcn-uniform": Settings(l2=1e-3, metric="uniform"),
    "cagcn-gate": Settings(l2=1e-3, metric="uniform", gate="cir"),
}

# The paper's gamma for CAGCN and CAGCN*, and its layers for LightGCN and CAGCN*.
_PUBLISHED = {
    "gowalla": (1.0, 1.2, 3, 3),
    "yelp2018": (1.2, 1.7, 3, 3),
    "amazon-book": (1.0, 1.7, 3, 3),
    "ml-1m": (2.0, 1.0, 3, 3),
    "loseit": (1.0, 1.0, 1, 2),
    "worldnews": (1.0, 1.0, 2, 2),
}
for _data, (_gamma, _star_gamma, _light_layers, _star_layers) in _PUBLISHED.items():
    _star = replace(PRESETS["cagcn-star"], gamma=_star_gamma, num_layers=_star_layers)
    PRESETS |= {
        f"{_data}-lightgcn": replace(PRESETS["lightgcn"], num_layers=_light_layers),
        f"{_data}-cagcn-jc": replace(PRESETS["cagcn"], gamma=_gamma),
        f"{_data}-cagcn-star-jc": _star,
        f"{_data}-cagcn-star-sc": replace(_star, metric="sc"),
    }


def make_settings(preset: str = "default", **changes: Any) -> Settings:
    """A preset's settings with some changed. What is given is no longer tuned."""
    if preset not in PRESETS:
        general = [name for name in PRESETS if not name.startswith(tuple(_PUBLISHED))]
        raise InputError(
            f"There is no preset {preset!r}; choose from {', '.join(general)}, or a "
            "published row such as loseit-lightgcn or gowalla-cagcn-star-jc"
        )
    names = [field.name for field in fields(Settings)]
    if unknown := sorted(set(changes) - set(names)):
        raise InputError(f"There is no setting {unknown[0]!r}; choose from {names}")
    base = PRESETS[preset]
    implied: dict[str, Any] = {}
    is_published = changes.get("protocol") == "published"
    # These ask for the paths and the embeddings, and for nothing else.
    is_plain = "blend" in changes or is_published
    if is_plain:
        implied["rerank"] = False
    tune = base.tune
    if not (implied | changes).get("rerank", base.rerank):
        tune = _WITHOUT_SECOND_STAGE.get(preset, tune)
        if changes.get("ease_share") and preset in _WITHOUT_SECOND_STAGE:
            tune += _EASE
    if is_plain:
        tune = tuple(name for name in tune if name not in _BY_DATA)
    if not changes.keys().isdisjoint(REPLACED_BY_GATE):
        tune = tuple(name for name in tune if name != "path_gate")
    if changes.get("repeats"):
        implied["repeat_share"] = 0.5
        tune = tuple(dict.fromkeys(tune + OF_OWN_ITEMS))
    if changes.get("fusion") == "replace" and base.gamma == 0:
        implied["gamma"] = 1.0
    if is_published:
        # The paper looks at every test user, and at every one of its epochs.
        implied |= {"max_val_users": 2**31, "patience": base.epochs}
    implied["tune"] = tuple(name for name in tune if name not in changes)
    settings = replace(base, **implied | changes)
    if settings.L > 1 and "beta" not in changes:  # It is set by the graph.
        return replace(settings, tune=tuple(dict.fromkeys([*settings.tune, "beta"])))
    return settings
