"""The scorers that a model can be made of, and their settings."""

from dataclasses import dataclass

from torch_geometric_cagcn.recommender.scorers import (
    ease,
    embeddings,
    module,
    own_items,
    paths,
    popularity,
    propagation,
)
from torch_geometric_cagcn.recommender.scorers.base import Scorer

# Each takes its share of what those before it leave over, and the last takes the rest.
SCORERS: tuple[type[Scorer], ...] = (
    own_items.OwnItemScorer,
    popularity.PopularityScorer,
    ease.EaseScorer,
    paths.PathScorer,
    module.ModuleScorer,
    embeddings.EmbeddingScorer,
)


@dataclass(frozen=True, kw_only=True)
class ScorerSettings(
    own_items.OwnItemSettings,
    popularity.PopularitySettings,
    ease.EaseSettings,
    paths.PathSettings,
    embeddings.EmbeddingSettings,
    propagation.CirSettings,
):
    """The settings of all scorers."""
