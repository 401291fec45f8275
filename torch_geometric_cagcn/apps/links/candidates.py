"""The few nodes that are worth scoring as a node's next link."""

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.features import LinkFeatures
from torch_geometric_cagcn.apps.links.kernels import link_walks
from torch_geometric_cagcn.ops.backend import chunks, launch
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.ops.topk import top_products
from torch_geometric_cagcn.utils.undirected import pairs_of_keys


def near_pairs(
    features: LinkFeatures,
    sources: Tensor,
    count: int,
    embeddings: Embeddings | None = None,
) -> Tensor:
    """Each source with the ``count`` nodes that its walk visits most, and half as many
    that are nearest by content and by embeddings.

    A pair is a position in ``sources`` and a node. It is no edge, and comes once.
    """
    graph, own = features.graph, features.graph.select(sources)[0]
    lists = [sources.new_empty(len(sources), count)]
    spans = chunks(len(sources), 16)
    launch(link_walks.nearest_nodes, spans, graph.ptr, graph.col, sources, lists[0])
    depth = min(count // 2 + 1, graph.num_rows)
    if features.content is not None:
        vectors = features.content.vectors
        lists.append(top_products(vectors[sources], vectors, depth, own)[0])
    if embeddings is not None:
        table = embeddings.table
        lists.append(
            top_products(table[sources] * embeddings.values, table, depth, own)[0]
        )
    nodes = torch.cat(lists, dim=1)
    position = torch.arange(len(sources))[:, None].expand_as(nodes)
    is_kept = (nodes >= 0) & (nodes != sources[:, None])
    return _distinct(position[is_kept], nodes[is_kept], graph.num_rows)


def filled_with_popular(pairs: Tensor, graph: Csr, sources: Tensor, k: int) -> Tensor:
    """Adds nodes of high degree for the sources that have fewer than ``k`` pairs."""
    short = (pairs[0].bincount(minlength=len(sources)) < k).nonzero()[:, 0]
    if not len(short):
        return pairs
    own, num_nodes = graph.select(sources)[0], graph.num_rows
    depth = (k + 1 + own.degree[short]).clamp(max=num_nodes)
    popular = graph.degree.topk(int(depth.max())).indices
    position = short.repeat_interleave(depth)
    starts = (depth.cumsum(0) - depth).repeat_interleave(depth)
    nodes = popular[torch.arange(len(position)) - starts]
    is_edge = find_keys(own.row * num_nodes + own.col, position * num_nodes + nodes)[1]
    added = torch.stack([position, nodes])[:, ~is_edge & (nodes != sources[position])]
    position, nodes = torch.cat([pairs, added], dim=1)
    return _distinct(position, nodes, num_nodes)


def _distinct(position: Tensor, nodes: Tensor, num_nodes: int) -> Tensor:
    return pairs_of_keys((position * num_nodes + nodes).unique(), num_nodes)
