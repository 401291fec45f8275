"""The scorers of the first stage, and their settings."""

from dataclasses import dataclass, fields

from torch_geometric_cagcn.config.training import setting

FUSIONS = ("sum", "replace")
# The settings that have no effect on paths with a gate.
REPLACED_BY_GATE = ("metric", "L", "beta", "path_gamma", "path_fusion", "path_activity")


@dataclass(frozen=True, kw_only=True)
class CirConfig:
    metric: str = setting(
        "jc",
        "The CIR metric.",
        within=("jc", "sc", "lhn", "cn", "ra", "aa", "uniform"),
        grid=("jc", "sc", "uniform"),
    )
    L: int = setting(1, "CIR counts walks of up to 2L steps.", within="positive")
    beta: float = setting(
        1.0,
        "The weight of one step of a walk. Unless it is given, an L above 1 takes the "
        "one that balances short and long walks.",
        within="positive",
    )


@dataclass(frozen=True, kw_only=True)
class CosineConfig:
    popularity: float | None = setting(
        None,
        "Embeddings score by their cosine times the item's degree to this power, or "
        "else by their inner product.",
        within="real",
        grid=tuple(step / 20 for step in range(13)),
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
    gamma: float = setting(
        1.0, "The weight of CIR in the embeddings; 0 is LightGCN.", grid=(0.0, 1.0)
    )
    fusion: str = setting(
        "sum", "How the embeddings fuse CIR.", within=FUSIONS, grid=FUSIONS
    )
    gate: str = setting(
        "none",
        "What a learned gate on the embeddings' weights sees; 'degree' is the control.",
        within=("none", "cir", "degree"),
    )


@dataclass(frozen=True, kw_only=True)
class PathConfig(BoundConfig, CirConfig):
    path_gamma: float = setting(
        1.0, "The weight of CIR in the path score.", grid=(0.0, 1.0, 3.0)
    )
    path_fusion: str = setting(
        "sum", "How the path score fuses CIR.", within=FUSIONS, grid=FUSIONS
    )
    path_popularity: float = setting(
        0.0,
        "The power of the item's degree in the path score.",
        within="real",
        grid=tuple(step / 10 for step in range(-6, 9)),
    )
    path_activity: float = setting(
        0.0,
        "The power of the middle user's degree in a path.",
        within="real",
        grid=(0.0, 0.3, 0.6),
    )
    path_sharpen: float = setting(
        0.0, "The share of a second round of paths to take off.", grid=(0.0, 0.8, 1.0)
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
        "EASE's ridge, for an item of average degree.",
        within="positive",
        grid=(3.0, 6.0, 12.0, *(25.0 * 2**power for power in range(8))),
    )
    ease_ridge_power: float = setting(
        0.5,
        "An item's ridge grows with its degree to this power.",
        within="real",
        grid=(0.0, 0.5, 1.0),
    )
    ease_activity: float = setting(
        0.5,
        "A user's weight in EASE falls with their degree to this power.",
        within="real",
        grid=(0.0, 0.5, 1.0),
    )
    ease_popularity: float = setting(
        0.0,
        "The power of the item's degree in EASE's score.",
        within="real",
        grid=tuple(step / 10 for step in range(-5, 6)),
    )


@dataclass(frozen=True, kw_only=True)
class PopularityConfig:
    half_life: float | None = setting(
        None,
        "The half-life of popularity, as a multiple of the rows' median age.",
        within="positive",
        grid=(None, *(2.0**power for power in range(2, -10, -1))),
    )


@dataclass(frozen=True, kw_only=True)
class OwnItemConfig:
    repeat_half_life: float | None = setting(
        None,
        "The half-life of a user's own counts, as a multiple of the rows' median age.",
        within="positive",
        grid=(None, *(2.0**power for power in range(2, -5, -1))),
    )
    repeat_rate_power: float = setting(
        0.0,
        "The power of an item's repeat rate in the score of a repeat.",
        grid=(0.0, 0.5, 1.0, 2.0),
    )


@dataclass(frozen=True, kw_only=True)
class ScorerSettings(
    OwnItemConfig, PopularityConfig, EaseConfig, PathConfig, EmbeddingConfig
):
    """Every scorer's config, and its share. A share is no part of a config, so that a
    new share needs no new fit.
    """

    dislike_share: float = setting(
        0.0,
        "The share of the first stage that counts against items like disliked ones.",
        within="share",
    )
    repeat_share: float = setting(
        0.0,
        "With repeats, the share of a user's own items in the first stage.",
        within="share",
        grid=(0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9),
    )
    trend_share: float = setting(
        0.0,
        "The share of what is popular now in the first stage.",
        within="share",
        grid=(0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9),
    )
    # Its grid has no 0, since cold items need some share.
    content_share: float | None = setting(
        None,
        "With a catalogue, the share of its content in the first stage. By default it "
        "is searched.",
        within="share",
        grid=(0.05, 0.1, 0.15, 0.2, 0.3, 0.45),
    )
    order_share: float = setting(
        0.0,
        "The share of what follows what in the first stage.",
        within="share",
        grid=(0.0, 0.1, 0.2, 0.35, 0.5, 0.65),
    )
    basket_share: float | None = setting(
        None,
        "With orders, the share of what is bought together in the first stage. Before "
        "a second stage, it is searched by default.",
        within="share",
        grid=(0.05, 0.1, 0.2, 0.35, 0.5),
    )
    ease_share: float = setting(
        0.0,
        "EASE's share against paths and embeddings.",
        within="share",
        grid=(0.0, 0.15, 0.3, 0.5, 0.7, 0.85),
    )
    blend: float = setting(
        0.0,
        "The paths' share against the embeddings: 0 embeddings alone, 1 paths alone.",
        within="share",
        grid=(0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0),
    )


@dataclass(frozen=True)
class ScorerSpec:
    """What the settings, the search and the model file know of a scorer.

    Attributes:
        config: The settings that its ``fit`` gets.
        share: The setting that holds its share. Without one, it takes what is left.
        even_share: Its share while the search proposes the items to rank.
        search: The settings that are tried on it alone, in this order. By default
            they are those of its config that have a grid.
    """

    config: type | None = None
    share: str | None = None
    even_share: float | None = None
    search: tuple[str, ...] | None = None

    @property
    def searchable(self) -> tuple[str, ...]:
        if self.search is not None or self.config is None:
            return self.search or ()
        return tuple(f.name for f in fields(self.config) if f.metadata["grid"])


# In this order, each share is a fraction of the weight still unassigned. The power of
# the item's degree costs no new fit, so a search tries it again after other settings.
SCORERS = {
    "dislikes": ScorerSpec(share="dislike_share"),
    "own_items": ScorerSpec(
        config=OwnItemConfig, share="repeat_share", even_share=0.35
    ),
    # Its half-life is chosen before the search, along with the baselines.
    "popularity": ScorerSpec(
        config=PopularityConfig, share="trend_share", even_share=0.35, search=()
    ),
    "content": ScorerSpec(share="content_share", even_share=0.15),
    "order": ScorerSpec(share="order_share", even_share=0.25),
    "baskets": ScorerSpec(share="basket_share", even_share=0.2),
    "ease": ScorerSpec(
        config=EaseConfig,
        share="ease_share",
        even_share=0.5,
        search=(
            "recency",
            "strength",
            "ease_popularity",
            "ease_ridge",
            "ease_popularity",
            "ease_ridge_power",
            "ease_activity",
            "ease_popularity",
        ),
    ),
    "paths": ScorerSpec(
        config=PathConfig,
        share="blend",
        even_share=0.5,
        search=(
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
    ),
    "module": ScorerSpec(config=CosineConfig),
    "embeddings": ScorerSpec(
        config=EmbeddingConfig,
        search=("popularity", "temperature", "fusion", "gamma", "metric", "popularity"),
    ),
}
SHARE_SETTINGS = {name: spec.share for name, spec in SCORERS.items() if spec.share}
