"""Named settings."""

from dataclasses import fields, replace
from typing import Any

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.recommender.tuning.settings import GRIDS, Settings


def _named(prefix: str) -> tuple[str, ...]:
    return tuple(name for name in GRIDS if name.startswith(prefix))


_PATHS = ("metric", *_named("path_"))
_TIME = ("recency", "trend_share")  # Searched only where there are times.
_FIRST_STAGE = (*_PATHS, "temperature", "gamma", "fusion", "popularity", "blend")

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
    tune=(*_FIRST_STAGE, *_TIME, *_named("ease_")),
)

PRESETS = {
    "default": _DEFAULT,
    "fast": replace(
        _DEFAULT,
        epochs=30,
        embedding_dim=64,
        num_layers=1,
        temperature=0.15,
        max_val_users=5000,
        tune=(
            "metric",
            "path_popularity",
            "path_sharpen",
            "blend",
            *_TIME,
            "ease_share",
            "ease_ridge",
        ),
    ),
    "paths": replace(_DEFAULT, blend=1.0, rerank=False, tune=_PATHS),
    "ease": Settings(
        ease_share=1.0,
        tune=("recency", *(n for n in _named("ease_") if n != "ease_share")),
    ),
    "mf": Settings(num_layers=0, gamma=0.0),
    "lightgcn": Settings(gamma=0.0),
    "cagcn": Settings(fusion="replace"),
    "cagcn-star": Settings(l2=1e-3),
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
    base, implied = PRESETS[preset], dict[str, Any]()
    tune = [name for name in base.tune if name not in changes]
    is_published = changes.get("protocol") == "published"
    if "blend" in changes or is_published:
        # These ask for the paths and the embeddings, and for nothing else.
        implied["rerank"] = False
        tune = [name for name in tune if name not in _TIME]
    if changes.get("repeats"):
        implied["repeat_share"] = 0.5
        tune += [name for name in _named("repeat_") if name not in changes]
    if changes.get("fusion") == "replace" and base.gamma == 0:
        implied["gamma"] = 1.0
    if is_published:
        # The paper looks at every test user, and at every one of its epochs.
        implied |= {"max_val_users": 2**31, "patience": base.epochs}
    implied["tune"] = tuple(tune)
    settings = replace(base, **implied | changes)
    if settings.rerank or "tune" in changes:
        return settings
    return without_second_stage(settings)


def without_second_stage(settings: Settings) -> Settings:
    """The item model goes with it, unless that has been given a share."""
    unused = () if settings.ease_share else _named("ease_")
    tune = tuple(name for name in settings.tune if name not in unused)
    return replace(settings, rerank=False, tune=tune)
