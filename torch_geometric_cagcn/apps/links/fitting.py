"""The one recipe by which a link predictor is fitted to any graph."""

from dataclasses import replace
from typing import Any

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.apps.links import embeddings
from torch_geometric_cagcn.apps.links.candidates import near_pairs
from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.features import LinkFeatures, columns_of
from torch_geometric_cagcn.apps.links.model import LinkModel
from torch_geometric_cagcn.apps.links.network import Examples, PairNetwork
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.utils.negative_edges import (
    num_negative_pairs,
    sample_negative_keys,
)
from torch_geometric_cagcn.utils.undirected import (
    edge_keys,
    graph_of_keys,
    pair_keys,
    pairs_of_keys,
)

_MAX_LIST_EDGES = 1500
_FOLD_SHARE = 0.1
_MAX_FOLDS = 4
_DEPTH, _RIVALS = 40, 7
# Where any two nodes share this many neighbours on average, uniform non-edges are near
# enough, and the nearest pairs are mostly links that are yet to be found.
_MANY_COMMON_NEIGHBOURS = 10

_MAX_EDGES = 20_000
_MIN_NON_EDGES = 20_000
_NON_EDGES_PER_EDGE = 3
# Embeddings are tried where nodes have many edges, and a wide table fits in memory.
_MIN_MEAN_DEGREE = 20
_MIN_EDGES = 20_000
_MAX_NODES = 100_000

_HELD_OUT_SHARE, _CHECKED_SHARE = 0.1, 0.2


def draw_lists(
    features: LinkFeatures,
    keys: Tensor,
    chosen: Tensor,
    generator: Generator,
    progress: bool,
) -> tuple[Tensor, Tensor]:
    """The pairs ``[2, lists, length]`` and their features. A list's edge comes first.

    ``keys`` are all edges, and lists are made for the first of the ``chosen`` ones.
    Those leave the graph in folds, since the negatives must not see the edge either.
    """
    num_nodes = features.graph.num_rows
    common_neighbours = features.graph.degree.double().square().sum() / num_nodes**2
    if common_neighbours >= _MANY_COMMON_NEIGHBOURS:
        shape = 0, 1 + _RIVALS
        columns = len(columns_of(features.groups))
        return keys.new_empty(2, *shape), torch.empty(*shape, columns).float()
    size = max(int(_FOLD_SHARE * len(keys)), 1)
    pairs, rows = [], []
    for held_out in chosen[:_MAX_LIST_EDGES].split(size)[:_MAX_FOLDS]:
        rest = keys[~find_keys(held_out.sort().values, keys)[1]]
        fold = replace(features, graph=graph_of_keys(rest, num_nodes))
        lists = _with_rivals(fold, pairs_of_keys(held_out, num_nodes), keys, generator)
        pairs.append(lists)
        rows.append(fold(lists.flatten(1), progress).unflatten(0, lists.shape[1:]))
    return torch.cat(pairs, dim=1), torch.cat(rows)


def _with_rivals(
    fold: LinkFeatures, edges: Tensor, keys: Tensor, generator: Generator
) -> Tensor:
    sources, targets = torch.cat([edges, edges.flip(0)], dim=1)
    row, node = near_pairs(fold, sources, _DEPTH)
    found = pair_keys(torch.stack([sources[row], node]), fold.graph.num_rows)
    is_rival = ~find_keys(keys, found)[1]
    # An edge that is not among the near pairs would teach that far ones are better.
    is_near = row[node == targets[row]].bincount(minlength=len(sources)) > 0
    counts = row[is_rival].bincount(minlength=len(sources))
    node = node[is_rival]
    lists = (is_near & (counts > 0)).nonzero()[:, 0]
    draws = torch.randint(2**31, (len(lists), _RIVALS), generator=generator)
    negatives = node[pointers(counts)[lists, None] + draws % counts[lists, None]]
    others = torch.cat([targets[lists, None], negatives], dim=1)
    return torch.stack([sources[lists, None].expand_as(others), others])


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
    free = num_negative_pairs(keys, weight)
    if not (num_edges and free):
        missing = "no pair of nodes without an edge" if num_edges else "no edges"
        raise InputError(f"The graph has {missing}, so there is nothing to learn from")
    count = min(max(_MIN_NON_EDGES, _NON_EDGES_PER_EDGE * num_edges), free)
    return pairs_of_keys(
        sample_negative_keys(keys, weight, count, generator), graph.num_rows
    )


def _validation_loss(
    names: tuple[str, ...], examples: Examples, generator: Generator, progress: bool
) -> float:
    parts = [x.tensor_split([int(_CHECKED_SHARE * len(x))]) for x in examples]
    checked, learned = (Examples(*each) for each in zip(*parts, strict=True))
    return PairNetwork.trained(names, learned, generator, progress).loss(checked)
