from .by_degree import LinkPredByDegree as LinkPredByDegree
from .chance import ceiling as ceiling
from .chance import chance_level as chance_level
from .chance import chance_slope as chance_slope
from .chance import hit_distribution as hit_distribution
from .links import link_metrics as link_metrics
from .ranking import RankingMetrics as RankingMetrics
from .ranking import ranking_metrics as ranking_metrics
