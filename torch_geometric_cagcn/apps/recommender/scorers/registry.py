"""Which class a scorer's name stands for."""

from typing import Any

from torch_geometric_cagcn.apps.recommender.scorers.base import Scorer
from torch_geometric_cagcn.apps.recommender.scorers.content import ContentScorer
from torch_geometric_cagcn.apps.recommender.scorers.dislikes import DislikeScorer
from torch_geometric_cagcn.apps.recommender.scorers.ease import EaseScorer
from torch_geometric_cagcn.apps.recommender.scorers.embeddings import EmbeddingScorer
from torch_geometric_cagcn.apps.recommender.scorers.module import ModuleScorer
from torch_geometric_cagcn.apps.recommender.scorers.order import OrderScorer
from torch_geometric_cagcn.apps.recommender.scorers.own_items import OwnItemScorer
from torch_geometric_cagcn.apps.recommender.scorers.paths import (
    NearestPathScorer,
    PathScorer,
)
from torch_geometric_cagcn.apps.recommender.scorers.popularity import PopularityScorer

_TYPES: dict[str, type[Scorer]] = {
    "dislikes": DislikeScorer,
    "own_items": OwnItemScorer,
    "popularity": PopularityScorer,
    "content": ContentScorer,
    "order": OrderScorer,
    "ease": EaseScorer,
    "paths": PathScorer,
    "module": ModuleScorer,
    "embeddings": EmbeddingScorer,
}


def scorer_type(name: str, config: Any) -> type[Scorer]:
    if name == "paths" and config.num_neighbors:
        return NearestPathScorer
    return _TYPES[name]
