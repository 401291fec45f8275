"""A fitted link predictor: its scores, and the candidates for its top links."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.links import kernels
from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.features import LinkFeatures
from torch_geometric_cagcn.apps.links.network import PairNetwork
from torch_geometric_cagcn.apps.neighbors.nearest_rows import ranks_in_rows
from torch_geometric_cagcn.ops.backend import chunks, launch
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import top_products
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.utils.undirected import pair_keys, pairs_of_keys

_MIN_CANDIDATES = 100
_PAIRS_PER_BLOCK = 2**19


@dataclass(frozen=True, eq=False)
class LinkModel:
    features: LinkFeatures
    network: PairNetwork
    embeddings: Embeddings | None = None

    @property
    def num_nodes(self) -> int:
        return self.features.graph.num_rows

    def scores(self, pairs: Tensor, progress: bool = False) -> Tensor:
        """A pair and its reverse are scored once, so their scores are equal."""
        keys, position = pair_keys(pairs, self.num_nodes).unique(return_inverse=True)
        out = torch.empty(len(keys), dtype=torch.float32)
        with progress_bar("Scoring", len(keys), progress, unit="pair") as bar:
            for start in range(0, len(keys), _PAIRS_PER_BLOCK):
                rows = slice(start, start + _PAIRS_PER_BLOCK)
                block = pairs_of_keys(keys[rows], self.num_nodes)
                x = self.features(block)
                if self.embeddings is not None:
                    x = torch.cat([x, self.embeddings.features(block)], dim=1)
                out[rows] = self.network(x)
                bar.update(len(x))
        return out[position]

    def top_k(self, sources: Tensor, k: int, progress: bool) -> tuple[Tensor, Tensor]:
        """The best candidates of each source, and their scores."""
        nodes = torch.full((len(sources), k), -1)
        scores = torch.full(nodes.shape, -torch.inf, dtype=torch.float32)
        count = min(max(_MIN_CANDIDATES, 3 * k // 2), self.num_nodes)
        size = max(_PAIRS_PER_BLOCK // count, 1)
        with progress_bar("Top links", len(sources), progress, unit="node") as bar:
            for start in range(0, len(sources), size):
                batch = sources[start : start + size]
                pairs = candidate_pairs(self.features, batch, count, self.embeddings)
                row, node = _fill_with_popular(pairs, self.features.graph, batch, k)
                score = self.scores(torch.stack([batch[row], node]))
                pattern = Csr(pointers(row.bincount()), node.int(), self.num_nodes)
                rank = ranks_in_rows(Matrix(pattern, score))
                is_top = rank < k
                index = start + row[is_top], rank[is_top]
                nodes[index], scores[index] = node[is_top], score[is_top]
                bar.update(len(batch))
        return nodes, scores


def candidate_pairs(
    features: LinkFeatures,
    sources: Tensor,
    count: int,
    embeddings: Embeddings | None = None,
) -> Tensor:
    """Each source with the ``count`` nodes that its walk visits most, and half as many
    that are nearest by content and by embeddings.

    A pair is a position in ``sources`` and a node. The pairs are sorted and distinct,
    and none is an edge.
    """
    graph, neighbours = features.graph, features.graph.select(sources)[0]
    lists = [sources.new_empty(len(sources), count)]
    spans = chunks(len(sources), 16)
    launch(kernels.most_visited, spans, graph.ptr, graph.col, sources, lists[0])
    depth = min(count // 2 + 1, graph.num_rows)
    if features.content is not None:
        vectors = features.content.vectors
        lists.append(top_products(vectors[sources], vectors, depth, neighbours)[0])
    if embeddings is not None:
        table = embeddings.table
        lists.append(
            top_products(table[sources] * embeddings.values, table, depth, neighbours)[
                0
            ]
        )
    nodes = torch.cat(lists, dim=1)
    position = torch.arange(len(sources))[:, None].expand_as(nodes)
    is_kept = (nodes >= 0) & (nodes != sources[:, None])
    return _unique_pairs(position[is_kept], nodes[is_kept], graph.num_rows)


def _fill_with_popular(pairs: Tensor, graph: Csr, sources: Tensor, k: int) -> Tensor:
    """Adds nodes of high degree for the sources that have fewer than ``k`` pairs."""
    short = (pairs[0].bincount(minlength=len(sources)) < k).nonzero()[:, 0]
    if not len(short):
        return pairs
    neighbours, num_nodes = graph.select(sources)[0], graph.num_rows
    depth = (k + 1 + neighbours.degree[short]).clamp(max=num_nodes)
    popular = graph.degree.topk(int(depth.max())).indices
    position = short.repeat_interleave(depth)
    starts = (depth.cumsum(0) - depth).repeat_interleave(depth)
    nodes = popular[torch.arange(len(position)) - starts]
    is_edge = find_keys(
        neighbours.row * num_nodes + neighbours.col, position * num_nodes + nodes
    )[1]
    added = torch.stack([position, nodes])[:, ~is_edge & (nodes != sources[position])]
    position, nodes = torch.cat([pairs, added], dim=1)
    return _unique_pairs(position, nodes, num_nodes)


def _unique_pairs(position: Tensor, nodes: Tensor, num_nodes: int) -> Tensor:
    return pairs_of_keys((position * num_nodes + nodes).unique(), num_nodes)
