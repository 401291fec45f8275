"""Each scorer's own settings."""

from dataclasses import dataclass

from torch_geometric_cagcn.config.training import setting

FUSIONS = ("sum", "replace")
# The settings that have no effect on paths with a gate.
REPLACED_BY_GATE = ("metric", "L", "beta", "path_gamma", "path_fusion", "path_activity")


@dataclass(frozen=True, kw_only=True)
class CirConfig:
    metric: str = setting(
        "jc", "The CIR metric.", within=("jc", "sc", "lhn", "cn", "ra", "aa", "uniform")
    )
    L: int = setting(1, "CIR counts walks of up to 2L steps.", within="positive")
    beta: float = setting(1.0, "The weight of one step of a walk.", within="positive")


@dataclass(frozen=True, kw_only=True)
class CosineConfig:
    popularity: float | None = setting(
        None,
        "Embeddings score by their cosine times the item's degree to this power, or "
        "else by their inner product.",
        within="real",
    )


@dataclass(frozen=True, kw_only=True)
class BoundConfig:
    num_neighbors: int | None = setting(
        None,
        "Bounds a user's cost: paths lead from an item to this many items, a "
        "candidate's CIR counts four times as many users of an item, and embeddings "
        "score the likeliest few thousand items. 0 is no bound. By default there is "
        "one on large graphs.",
    )


@dataclass(frozen=True, kw_only=True)
class EmbeddingConfig(BoundConfig, CosineConfig, CirConfig):
    embedding_dim: int = setting(64, "The width of the embeddings.", within="positive")
    num_layers: int = setting(3, "Layers of propagation; 0 is matrix factorisation.")
    gamma: float = setting(1.0, "The weight of CIR in the embeddings; 0 is LightGCN.")
    fusion: str = setting("sum", "How the embeddings fuse CIR.", within=FUSIONS)
    gate: str = setting(
        "none",
        "What a learned gate on the embeddings' weights sees; 'degree' is the control.",
        within=("none", "cir", "degree"),
    )


@dataclass(frozen=True, kw_only=True)
class PathConfig(BoundConfig, CirConfig):
    path_gamma: float = setting(1.0, "The weight of CIR in the path score.")
    path_fusion: str = setting("sum", "How the path score fuses CIR.", within=FUSIONS)
    path_popularity: float = setting(
        0.0, "The power of the item's degree in the path score.", within="real"
    )
    path_activity: float = setting(
        0.0, "The power of the middle user's degree in a path.", within="real"
    )
    path_sharpen: float = setting(
        0.0, "The share of a second round of paths to take off."
    )
    path_gate: bool = setting(
        False,
        "Whether a learned gate weights the paths, in place of their CIR, fusion and "
        "activity.",
    )


@dataclass(frozen=True, kw_only=True)
class EaseConfig:
    ease_ridge: float = setting(
        100.0,
        "The item model's ridge, for an item of average degree.",
        within="positive",
    )
    ease_ridge_power: float = setting(
        0.5, "An item's ridge grows with its degree to this power.", within="real"
    )
    ease_activity: float = setting(
        0.5,
        "A user's weight in the item model falls with their degree to this power.",
        within="real",
    )
    ease_popularity: float = setting(
        0.0, "The power of the item's degree in the item model's score.", within="real"
    )


@dataclass(frozen=True, kw_only=True)
class PopularityConfig:
    half_life: float | None = setting(
        None,
        "The half-life of popularity, as a multiple of the rows' median age.",
        within="positive",
    )


@dataclass(frozen=True, kw_only=True)
class OwnItemConfig:
    repeat_half_life: float | None = setting(
        None,
        "The half-life of a user's own counts, as a multiple of the rows' median age.",
        within="positive",
    )
    repeat_rate_power: float = setting(
        0.0, "The power of an item's repeat rate in the score of a repeat."
    )


CONFIGS: dict[str, type] = {
    "own_items": OwnItemConfig,
    "popularity": PopularityConfig,
    "ease": EaseConfig,
    "paths": PathConfig,
    "module": CosineConfig,
    "embeddings": EmbeddingConfig,
}
