"""Features of an item alone. They are computed once, for all items, from a graph."""

from functools import partial

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.ranker.features import Feature
from torch_geometric_cagcn.apps.recommender.blend import Blend
from torch_geometric_cagcn.apps.recommender.features import signals
from torch_geometric_cagcn.apps.recommender.features.cosines import item_cosines
from torch_geometric_cagcn.apps.recommender.features.scales import (
    SMALL_TERM,
    cap_item_degree,
    log_age,
    log_relative,
)
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.inner_products import InnerProducts
from torch_geometric_cagcn.config.scorers import CirConfig
from torch_geometric_cagcn.data.feedback import Meaning
from torch_geometric_cagcn.ops.cir import cir
from torch_geometric_cagcn.ops.csr import Csr

_TREND_DIVISORS = (256, 64, 16, 4, 1)  # A half-life is `Log.time_scale` over these.
_SAMPLED_USERS = 32  # Of an item, under `num_neighbors`.


def item_features(blend: Blend, meaning: Meaning, is_bounded: bool) -> list[Feature]:
    embeddings = blend.embeddings
    edge_cir = ["cir_of_edges_to_item", "cir_of_edges_to_users"]
    features = [
        Feature(["item_degree", "degree_of_its_users"], _degrees),
        Feature(edge_cir, partial(_cir_of_own_edges, is_bounded)),
    ]
    if embeddings is not None:
        names = ["cosine_of_its_users", "cosine_of_10_users", "cosine_of_50_users"]
        features.append(Feature(names, partial(_cosines, embeddings, is_bounded)))
    if "content" in blend.scorers:
        features.append(
            Feature(["item_is_cold", "degree_of_alike_items"], _content_degrees)
        )
    return [
        *features,
        *signals.item_features(meaning),
        Feature([f"time_trend_{divisor}" for divisor in _TREND_DIVISORS], _trends),
        Feature(["time_item_age", "time_item_idle"], _ages),
        Feature(["repeat_rate"], _repeat_rate),
    ]


def _degrees(graph: Graph) -> Tensor:
    pairs = graph.log.pairs
    activity = _item_means(pairs, pairs.degree.log().repeat_interleave(pairs.degree))
    return _table(graph, [log_relative(graph.log.popularity()), activity])


def _cir_of_own_edges(is_bounded: bool, graph: Graph) -> Tensor:
    """Each item's mean CIR in both directions: the baseline for a candidate's."""
    if is_bounded:
        pairs = cap_item_degree(graph.pairs, _SAMPLED_USERS)
        edges = torch.stack([pairs.row.int(), pairs.col])
        found = cir(edges, graph.log.size, backward=True, cluster=graph.cluster)
        ratios = [each for each in found[:2] if each is not None]
    else:
        pairs, ratios = graph.pairs, graph.ratios(CirConfig())
    return _table(graph, [(_item_means(pairs, r) + SMALL_TERM).log() for r in ratios])


def _cosines(embeddings: InnerProducts, is_bounded: bool, graph: Graph) -> Tensor:
    return _table(
        graph, item_cosines(embeddings, graph.pairs, graph.cluster, is_bounded)
    )


def _content_degrees(graph: Graph) -> Tensor:
    assert graph.content is not None
    degree = graph.log.popularity().to(graph.device)
    of_similar = graph.content.nearest.matmul(degree.log1p()[:, None])
    return _table(graph, [degree == 0, of_similar[:, 0]])


def _trends(graph: Graph) -> Tensor:
    counts = [graph.log.popularity(1 / divisor) for divisor in _TREND_DIVISORS]
    return _table(graph, [log_relative(each) for each in counts])


def _ages(graph: Graph) -> Tensor:
    """The time since an item's first row, and since its last."""
    log, columns = graph.log, []
    for time, end in (log.first_time, "amin"), (log.last_time, "amax"):
        ends = time.new_full((log.size[1],), log.now)
        ends.scatter_reduce_(0, log.pairs.col.long(), time, end, include_self=False)
        columns.append(log_age(log, ends))
    return _table(graph, columns)


def _repeat_rate(graph: Graph) -> Tensor:
    return _table(graph, [graph.log.repeat_rate.log()])


def _item_means(pairs: Csr, per_pair: Tensor) -> Tensor:
    items, size = pairs.col.cpu(), pairs.num_cols
    total = items.bincount(per_pair.cpu().double(), size)
    return total / items.bincount(minlength=size).clamp(min=1)


def _table(graph: Graph, columns: list[Tensor]) -> Tensor:
    return torch.stack([each.float().to(graph.device) for each in columns], 1)
