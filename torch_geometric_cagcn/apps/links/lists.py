"""Lists to learn from: a held-out edge, and its negatives from the same end."""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from torch_geometric_cagcn.apps.links.candidates import near_pairs
from torch_geometric_cagcn.apps.links.features import LinkFeatures, columns_of
from torch_geometric_cagcn.ops.csr import pointers
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.utils.undirected import (
    graph_of_keys,
    pair_keys,
    pairs_of_keys,
)

_MAX_EDGES = 1500
_FOLD_SHARE = 0.1
_MAX_FOLDS = 4
_DEPTH, _RIVALS = 40, 7
# Where any two nodes share this many neighbours on average, uniform non-edges are near
# enough, and the nearest pairs are mostly links that are yet to be found.
_MANY_COMMON_NEIGHBOURS = 10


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
    for held_out in chosen[:_MAX_EDGES].split(size)[:_MAX_FOLDS]:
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
