"""The one recipe by which a link predictor is fitted to any graph."""

from typing import Any

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.apps.links import embeddings
from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.features import LinkFeatures, columns_of
from torch_geometric_cagcn.apps.links.lists import draw_lists
from torch_geometric_cagcn.apps.links.model import LinkModel
from torch_geometric_cagcn.apps.links.network import Examples, PairNetwork
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.utils.negative_edges import draw_free_keys, num_free_pairs
from torch_geometric_cagcn.utils.undirected import (
    edge_keys,
    graph_of_keys,
    pairs_of_keys,
)

_MAX_EDGES = 20_000
_MIN_NON_EDGES = 20_000
_NON_EDGES_PER_EDGE = 3
# Embeddings are tried where nodes have many edges, and a wide table fits in memory.
_MIN_MEAN_DEGREE = 20
_MIN_EDGES = 20_000
_MAX_NODES = 100_000

_HELD_OUT_SHARE, _CHECKED_SHARE = 0.1, 0.2


def fit_model(
    features: LinkFeatures, may_embed: bool, seed: int, progress: bool
) -> tuple[LinkModel, dict[str, Any]]:
    """The model, and the check that decided on its embeddings."""
    graph, generator = features.graph, Generator().manual_seed(seed)
    keys, names = edge_keys(graph), columns_of(features.groups)
    shuffled = keys[torch.randperm(len(keys), generator=generator)]
    count = min(_MAX_EDGES, len(keys))
    tries_embeddings = may_embed and _suits_embeddings(graph)
    if tries_embeddings:
        count = min(count, int(_HELD_OUT_SHARE * len(keys)))
    edges = pairs_of_keys(shuffled[:count], graph.num_rows)
    non_edges = _non_edges(graph, keys, count, generator)
    list_pairs, lists = draw_lists(
        features, keys, shuffled[:count], generator, progress
    )
    plain = Examples(features(edges, progress), features(non_edges, progress), lists)

    check: dict[str, Any] = {"tried": tries_embeddings, "kept": False}
    if tries_embeddings:
        # Unlike the features, embeddings cannot leave one edge out. So they never see
        # those that the ranker learns from.
        rest = graph_of_keys(shuffled[count:], graph.num_rows)
        table = Embeddings.of(rest, generator, progress)
        wide = Examples(
            torch.cat([plain.edges, table.features(edges)], -1),
            torch.cat([plain.non_edges, table.features(non_edges)], -1),
            torch.cat([plain.lists, table.features(list_pairs)], -1),
        )
        wide_names = *names, *embeddings.COLUMNS
        check["loss_without"] = _validation_loss(names, plain, generator, progress)
        check["loss_with"] = _validation_loss(wide_names, wide, generator, progress)
        if check["loss_with"] < check["loss_without"]:
            network = PairNetwork.trained(wide_names, wide, generator, progress)
            return LinkModel(features, network, table), check | {"kept": True}
    network = PairNetwork.trained(names, plain, generator, progress)
    return LinkModel(features, network), check


def _suits_embeddings(graph: Csr) -> bool:
    least = max(2 * _MIN_EDGES, _MIN_MEAN_DEGREE * graph.num_rows)
    return len(graph.col) >= least and graph.num_rows <= _MAX_NODES


def _non_edges(
    graph: Csr, keys: Tensor, num_edges: int, generator: Generator
) -> Tensor:
    weight = torch.ones(graph.num_rows, dtype=torch.long)
    free = num_free_pairs(keys, weight)
    if not (num_edges and free):
        missing = "no pair of nodes without an edge" if num_edges else "no edges"
        raise InputError(f"The graph has {missing}, so there is nothing to learn from")
    count = min(max(_MIN_NON_EDGES, _NON_EDGES_PER_EDGE * num_edges), free)
    return pairs_of_keys(draw_free_keys(keys, weight, count, generator), graph.num_rows)


def _validation_loss(
    names: tuple[str, ...], examples: Examples, generator: Generator, progress: bool
) -> float:
    parts = [x.tensor_split([int(_CHECKED_SHARE * len(x))]) for x in examples]
    checked, learned = (Examples(*each) for each in zip(*parts, strict=True))
    return PairNetwork.trained(names, learned, generator, progress).loss(checked)
