"""Samples a link predictor's training examples from a graph."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.apps.links.candidates import candidate_pairs
from torch_geometric_cagcn.apps.links.features import LinkFeatures
from torch_geometric_cagcn.apps.links.model import MIN_CANDIDATES
from torch_geometric_cagcn.apps.links.network import Examples
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.keys import entry_keys, find_keys
from torch_geometric_cagcn.utils.link_graph import LinkGraph
from torch_geometric_cagcn.utils.negative_edges import (
    num_negative_pairs,
    sample_negative_keys,
)

MAX_EDGES = 20_000
_MIN_NON_EDGES = 20_000
_NON_EDGES_PER_EDGE = 3
_FOLD_SHARE = 0.1
_MAX_FOLDS = 4
# From this mean number of common neighbours on, no lists are sampled: uniform non-edges
# are hard enough, and the nearest pairs are mostly missing links.
_MANY_COMMON_NEIGHBOURS = 10


class ListSizes(NamedTuple):
    edges: int  # That get a list.
    candidates: int
    negatives: int


_SHORT_LISTS = ListSizes(1500, 40, 7)
_LONG_LISTS = ListSizes(10_000, MIN_CANDIDATES, 15)


def needs_long_lists(edges: LinkGraph) -> bool:
    """With roles or times there is more to learn about the top of a list."""
    return edges.possible.is_ordered or edges.time is not None


def missing_links(
    features: LinkFeatures,
    chosen: Tensor,
    is_used: Tensor,
    generator: Generator,
    progress: bool,
) -> tuple[Examples, Examples]:
    """The pairs and the features of examples in which ``chosen`` edges are missing.

    An edge's features leave it out by themselves. For the lists, edges are removed from
    the graph in folds, since the negatives must not see the edge either.
    """
    edges, graph = features.edges, features.graph
    non_edges = _non_edges(edges, is_used, len(chosen), _MIN_NON_EDGES, generator)
    sizes = _LONG_LISTS if needs_long_lists(edges) else _SHORT_LISTS
    common_neighbours = graph.degree.double().square().sum() / graph.num_rows**2
    is_dense = common_neighbours >= _MANY_COMMON_NEIGHBOURS and sizes is _SHORT_LISTS
    size = max(int(_FOLD_SHARE * len(edges.keys)), 1)
    lists = [chosen.new_empty(2, 0, 1 + sizes.negatives)]
    rows = [_features_of(features, lists[0], progress)]
    for held_out in () if is_dense else chosen[: sizes.edges].split(size)[:_MAX_FOLDS]:
        fold = features.without_edges(held_out)
        lists.append(_lists(fold, held_out, edges.keys, sizes, generator))
        rows.append(_features_of(fold, lists[-1], progress))
    pairs = Examples(edges.possible.pairs(chosen), non_edges, torch.cat(lists, dim=1))
    return pairs, Examples(
        features(pairs.edges, progress), features(non_edges, progress), torch.cat(rows)
    )


def next_links(
    features: LinkFeatures, is_used: Tensor, generator: Generator, progress: bool
) -> tuple[Examples, Examples]:
    """The pairs and the features of examples in which links are new after some earlier
    moments.
    """
    pairs, rows, cuts = [], [], time_cuts(features.edges)
    sizes = _LONG_LISTS._replace(edges=_LONG_LISTS.edges // len(cuts))
    for start, edges, until, new in cuts:
        past = replace(features.before(start), edges=edges)
        new = new[torch.randperm(len(new), generator=generator)][
            : MAX_EDGES // len(cuts)
        ]
        non_edges = _non_edges(
            until, is_used, len(new), _MIN_NON_EDGES // len(cuts), generator
        )
        lists = _lists(past, new[: sizes.edges], until.keys, sizes, generator)
        pairs.append(Examples(features.possible.pairs(new), non_edges, lists))
        rows.append([_features_of(past, each, progress) for each in pairs[-1]])
    return (
        Examples(*(torch.cat(each, dim=1) for each in zip(*pairs, strict=True))),
        Examples(*map(torch.cat, zip(*rows, strict=True))),
    )


class TimeCut(NamedTuple):
    start: float
    past: LinkGraph
    until: LinkGraph  # The graph at its end.
    new: Tensor  # The keys of the links that it brought.


def time_cuts(edges: LinkGraph) -> list[TimeCut]:
    """The last few tenths of the events, as far as they brought new links. Events at
    one time are in a random order, so that coarse times, such as years, are cut alike.
    """
    assert edges.time is not None
    order = torch.randperm(len(edges.time), generator=Generator().manual_seed(0))
    times, place = edges.time[order].sort(stable=True)
    rank, cuts, until = order[place].argsort(), [], edges
    for fold in range(1, _MAX_FOLDS + 1) if len(times) else ():
        count = int((1 - fold * _FOLD_SHARE) * len(times))
        past = edges.where(rank < count)
        new = until.keys[~find_keys(past.keys, until.keys)[1]]
        if len(new) and len(past.keys):
            cuts.append(TimeCut(float(times[count]), past, until, new))
        until = past
    return cuts


def _features_of(features: LinkFeatures, pairs: Tensor, progress: bool) -> Tensor:
    return features(pairs.flatten(1), progress).unflatten(0, pairs.shape[1:])


def _lists(
    fold: LinkFeatures,
    held_out: Tensor,
    taken: Tensor,
    sizes: ListSizes,
    generator: Generator,
) -> Tensor:
    """Lists of an edge followed by negatives from its source's candidates, as pairs of
    shape ``[2, lists, length]``. Without direction, each end is a source.
    """
    possible = fold.possible
    edges = possible.pairs(held_out)
    if not possible.directed:
        edges = torch.cat([edges, edges.flip(0)], dim=1)
    sources, row = edges[0].unique(return_inverse=True)
    found = candidate_pairs(fold, sources, sizes.candidates)
    # An edge that is no candidate would teach the network that far pairs are better.
    is_candidate = find_keys(entry_keys(found), row * found.num_cols + edges[1])[1]
    keys = possible.keys(torch.stack([sources[found.row], found.col.long()]))
    found = found.where(~find_keys(taken, keys)[1])
    is_kept = is_candidate & (found.degree[row] > 0)
    edges, row = edges[:, is_kept], row[is_kept, None]
    draws = torch.randint(2**31, (len(row), sizes.negatives), generator=generator)
    negatives = found.col[found.ptr[row] + draws % found.degree[row]]
    others = torch.cat([edges[1, :, None], negatives], dim=1)
    lists = torch.stack([edges[0, :, None].expand_as(others), others])
    if possible.directed:  # The hardest negative is the edge's own reverse.
        reverse = edges.flip(0)
        is_free = (
            possible.allows(reverse) & ~find_keys(taken, possible.keys(reverse))[1]
        )
        lists[:, is_free, -1] = reverse[:, is_free]
    return lists


def _non_edges(
    edges: LinkGraph,
    is_used: Tensor,
    num_edges: int,
    at_least: int,
    generator: Generator,
) -> Tensor:
    """Uniform non-edges. Unused nodes may be gaps in the numbering. They are drawn only
    as far as they balance the ends that lose their one edge by being an example.
    """
    num_leaves = (edges.undirected.degree == 1).sum()
    weight = (is_used | ((~is_used).cumsum(0) <= num_leaves)).long()
    if not num_negative_pairs(edges.possible, edges.keys, weight):
        weight.fill_(1)
    available = num_negative_pairs(edges.possible, edges.keys, weight)
    if not (num_edges and available):
        missing = "no pair of nodes without an edge" if num_edges else "no edges"
        raise InputError(f"The graph has {missing}, so there is nothing to learn from")
    count = min(max(at_least, _NON_EDGES_PER_EDGE * num_edges), available)
    keys = sample_negative_keys(edges.possible, edges.keys, weight, count, generator)
    return edges.possible.pairs(keys)
