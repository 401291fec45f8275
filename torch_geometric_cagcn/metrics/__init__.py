"""Per-user ranking metrics, with their chance levels and ceilings; link metrics."""

from torch_geometric_cagcn.metrics.chance import (
    ceiling,
    chance_level,
    chance_slope,
    hit_distribution,
)
from torch_geometric_cagcn.metrics.links import link_metrics
from torch_geometric_cagcn.metrics.ranking import RankingMetrics, ranking_metrics

__all__ = [
    "RankingMetrics",
    "ceiling",
    "chance_level",
    "chance_slope",
    "hit_distribution",
    "link_metrics",
    "ranking_metrics",
]
