"""Samples training examples from a graph, and fits a link predictor on them."""

from dataclasses import replace
from typing import Any

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.apps.links import embeddings
from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.features import LinkFeatures, column_names
from torch_geometric_cagcn.apps.links.model import LinkModel, candidate_pairs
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
_NUM_CANDIDATES, _NUM_NEGATIVES = 40, 7
# From this mean number of common neighbours on, no lists are sampled: uniform non-edges
# are hard enough, and the nearest pairs are mostly missing links.
_MANY_COMMON_NEIGHBOURS = 10

_MAX_EDGES = 20_000
_MIN_NON_EDGES = 20_000
_NON_EDGES_PER_EDGE = 3
# Embeddings are tried where nodes have many edges, and a wide table fits in memory.
_MIN_MEAN_DEGREE = 20
_MIN_EDGES = 20_000
_MAX_NODES = 100_000

_HELD_OUT_SHARE, _VAL_SHARE = 0.1, 0.2


def _sample_lists(
    features: LinkFeatures,
    keys: Tensor,
    chosen: Tensor,
    generator: Generator,
    progress: bool,
) -> tuple[Tensor, Tensor]:
    """Lists of an edge followed by hard negatives, as pairs of shape
    ``[2, lists, length]``, and their features.

    ``keys`` are all edges, and the first of the ``chosen`` ones get lists. Those are
    removed from the graph in folds, since the negatives must not see the edge either.
    """
    num_nodes = features.graph.num_rows
    common_neighbours = features.graph.degree.double().square().sum() / num_nodes**2
    if common_neighbours >= _MANY_COMMON_NEIGHBOURS:
        shape = 0, 1 + _NUM_NEGATIVES
        columns = len(column_names(features.groups))
        return keys.new_empty(2, *shape), torch.empty(*shape, columns).float()
    size = max(int(_FOLD_SHARE * len(keys)), 1)
    pairs, rows = [], []
    for held_out in chosen[:_MAX_LIST_EDGES].split(size)[:_MAX_FOLDS]:
        rest = keys[~find_keys(held_out.sort().values, keys)[1]]
        fold = replace(features, graph=graph_of_keys(rest, num_nodes))
        lists = _with_negatives(
            fold, pairs_of_keys(held_out, num_nodes), keys, generator
        )
        pairs.append(lists)
        rows.append(fold(lists.flatten(1), progress).unflatten(0, lists.shape[1:]))
    return torch.cat(pairs, dim=1), torch.cat(rows)


def _with_negatives(
    fold: LinkFeatures, edges: Tensor, keys: Tensor, generator: Generator
) -> Tensor:
    """A list for each end of ``edges``, with negatives from that end's candidates."""
    sources, targets = torch.cat([edges, edges.flip(0)], dim=1)
    row, node = candidate_pairs(fold, sources, _NUM_CANDIDATES)
    found = pair_keys(torch.stack([sources[row], node]), fold.graph.num_rows)
    is_negative = ~find_keys(keys, found)[1]
    # An edge that is no candidate would teach the network that far pairs are better.
    is_candidate = row[node == targets[row]].bincount(minlength=len(sources)) > 0
    counts = row[is_negative].bincount(minlength=len(sources))
    node = node[is_negative]
    lists = (is_candidate & (counts > 0)).nonzero()[:, 0]
    draws = torch.randint(2**31, (len(lists), _NUM_NEGATIVES), generator=generator)
    negatives = node[pointers(counts)[lists, None] + draws % counts[lists, None]]
    others = torch.cat([targets[lists, None], negatives], dim=1)
    return torch.stack([sources[lists, None].expand_as(others), others])


def fit_model(
    features: LinkFeatures, try_embeddings: bool, seed: int, progress: bool
) -> tuple[LinkModel, dict[str, Any]]:
    """Returns the model, and the validation that decided on its embeddings."""
    graph, generator = features.graph, Generator().manual_seed(seed)
    keys, names = edge_keys(graph), column_names(features.groups)
    shuffled = keys[torch.randperm(len(keys), generator=generator)]
    count = min(_MAX_EDGES, len(keys))
    is_tried = try_embeddings and _suits_embeddings(graph)
    if is_tried:
        count = min(count, int(_HELD_OUT_SHARE * len(keys)))
    edges = pairs_of_keys(shuffled[:count], graph.num_rows)
    non_edges = _sample_non_edges(graph, keys, count, generator)
    list_pairs, lists = _sample_lists(
        features, keys, shuffled[:count], generator, progress
    )
    examples = Examples(features(edges, progress), features(non_edges, progress), lists)

    check: dict[str, Any] = {"tried": is_tried, "kept": False}
    if is_tried:
        # Unlike the features, embeddings cannot leave one edge out. So they never see
        # those that the ranker learns from.
        rest = graph_of_keys(shuffled[count:], graph.num_rows)
        table = Embeddings.of(rest, generator, progress)
        extended = Examples(
            torch.cat([examples.edges, table.features(edges)], -1),
            torch.cat([examples.non_edges, table.features(non_edges)], -1),
            torch.cat([examples.lists, table.features(list_pairs)], -1),
        )
        all_names = *names, *embeddings.COLUMNS
        check["loss_without"] = _validation_loss(names, examples, generator, progress)
        check["loss_with"] = _validation_loss(all_names, extended, generator, progress)
        if check["loss_with"] < check["loss_without"]:
            network = PairNetwork.fit(all_names, extended, generator, progress)
            return LinkModel(features, network, table), check | {"kept": True}
    network = PairNetwork.fit(names, examples, generator, progress)
    return LinkModel(features, network), check


def _suits_embeddings(graph: Csr) -> bool:
    min_entries = max(2 * _MIN_EDGES, _MIN_MEAN_DEGREE * graph.num_rows)
    return len(graph.col) >= min_entries and graph.num_rows <= _MAX_NODES


def _sample_non_edges(
    graph: Csr, keys: Tensor, num_edges: int, generator: Generator
) -> Tensor:
    weight = torch.ones(graph.num_rows, dtype=torch.long)
    available = num_negative_pairs(keys, weight)
    if not (num_edges and available):
        missing = "no pair of nodes without an edge" if num_edges else "no edges"
        raise InputError(f"The graph has {missing}, so there is nothing to learn from")
    count = min(max(_MIN_NON_EDGES, _NON_EDGES_PER_EDGE * num_edges), available)
    return pairs_of_keys(
        sample_negative_keys(keys, weight, count, generator), graph.num_rows
    )


def _validation_loss(
    names: tuple[str, ...], examples: Examples, generator: Generator, progress: bool
) -> float:
    parts = [x.tensor_split([int(_VAL_SHARE * len(x))]) for x in examples]
    val, train = (Examples(*each) for each in zip(*parts, strict=True))
    return PairNetwork.fit(names, train, generator, progress).loss(val)
