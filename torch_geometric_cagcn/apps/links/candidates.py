"""The shortlist of each node's likeliest new links."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torch_geometric_cagcn.apps.links import kernels
from torch_geometric_cagcn.apps.links.features import LinkFeatures
from torch_geometric_cagcn.apps.links.recency import HALF_LIVES
from torch_geometric_cagcn.apps.links.whole_graph import WholeGraphModel
from torch_geometric_cagcn.ops.backend import chunks, launch
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.keys import entry_keys, find_keys
from torch_geometric_cagcn.ops.spmm import bag_sum
from torch_geometric_cagcn.ops.topk import top_products

# A walk's budget for each neighbour. Across types it takes three steps to a candidate.
_BUDGET, _TYPED_BUDGET = 400, 4000


def candidate_pairs(
    features: LinkFeatures,
    sources: Tensor,
    count: int,
    at_least: int = 0,
    graph_model: WholeGraphModel | None = None,
) -> Csr:
    """For each of the distinct ``sources``, possible partners that are not yet linked.

    They are the ``count`` that its walk visits most, and its neighbours by a reverse
    edge or another relation. Content, the ``graph_model`` and recent activity each add
    half of ``count``. Popular nodes fill a list up to ``at_least``.
    """
    possible, seen = features.possible, features.edges.outgoing.select(sources)[0]
    size = len(sources), possible.num_nodes

    def checked(parts: list[Tensor]) -> Csr:
        row, node = pairs = torch.cat(parts, dim=1)
        is_new = ~find_keys(entry_keys(seen), row * size[1] + node)[1]
        is_possible = possible.allows(torch.stack([sources[row], node]))
        return Csr.from_edges(
            pairs[:, is_new & is_possible & (node != sources[row])], size
        )[0]

    parts = [*_visited(features, sources, count), *_tied(features, sources)]
    # A batch may have many small graphs, which are not worth a search each.
    is_small = (possible.num_partners()[sources] <= count) & bool(possible.batch.any())
    small, large = is_small.nonzero()[:, 0], (~is_small).nonzero()[:, 0]
    partners = possible.partners(sources[small])
    parts.append(torch.stack([small[partners.row], partners.col.long()]))
    groups = [(large[rows], nodes) for rows, nodes in possible.by_group(sources[large])]

    depth, popularity = min(count // 2 + 1, size[1]), _popularity(features)
    for rows, nodes in groups:
        own, hidden = sources[rows], seen.select(rows)[0]
        if features.content is not None:
            vectors = features.content.vectors
            queries = _content_queries(features, own, vectors)
            parts.append(
                _listed(top_products(queries, vectors, depth, hidden, nodes)[0], rows)
            )
        if graph_model is not None:
            parts.append(_listed(graph_model.top(own, depth, hidden, nodes), rows))
        if "time" in features.groups:
            parts.append(
                _popular(popularity, nodes, rows, torch.full_like(rows, depth))
            )
    found = checked(parts)

    parts = []
    for rows, nodes in groups:
        if len(short := rows[found.degree[rows] < at_least]):
            parts.append(
                _popular(popularity, nodes, short, at_least + 1 + seen.degree[short])
            )
    return checked([found.edge_index, *parts]) if parts else found


def _visited(features: LinkFeatures, sources: Tensor, count: int) -> Iterator[Tensor]:
    possible, graphs = features.possible, [features.graph]
    if features.other_edges:
        graphs += [each.undirected for each in features.other_edges.values()]
        size = possible.num_nodes, possible.num_nodes
        union = Csr.from_edges(
            torch.cat([each.edge_index for each in graphs], dim=1), size
        )[0]
        graphs = [features.graph, union]
    for graph in graphs:
        out = sources.new_empty(len(sources), count)
        budget = _TYPED_BUDGET if possible.is_typed else _BUDGET
        rules = possible.node_type, possible.joined, budget
        launch(
            kernels.most_visited,
            chunks(len(sources), 16),
            graph.ptr,
            graph.col,
            *rules,
            sources,
            out,
        )
        yield _listed(out, torch.arange(len(sources)))


def _tied(features: LinkFeatures, sources: Tensor) -> Iterator[Tensor]:
    """The neighbours by a reverse edge, or in another relation."""
    for edges in features.other_edges.values():
        yield edges.undirected.select(sources)[0].edge_index
    if features.possible.directed:
        yield features.graph.select(sources)[0].edge_index


def _content_queries(
    features: LinkFeatures, sources: Tensor, vectors: Tensor
) -> Tensor:
    """Across types, a partner is like the source's neighbours, and not like itself."""
    if not features.possible.is_typed:
        return vectors[sources]
    return vectors[sources] + normalize(
        bag_sum(features.graph.select(sources)[0], vectors)
    )


def _popularity(features: LinkFeatures) -> Tensor:
    if "time" in features.groups:
        return features.recency.totals["events"][:, list(HALF_LIVES).index("medium")]
    return features.graph.degree


def _popular(
    popularity: Tensor, nodes: Tensor | None, rows: Tensor, depth: Tensor
) -> Tensor:
    """Each of the ``rows`` with its ``depth`` most popular of the ``nodes``."""
    nodes = torch.arange(len(popularity)) if nodes is None else nodes
    depth = depth.clamp(max=len(nodes))
    best = nodes[popularity[nodes].topk(int(depth.max())).indices]
    starts = pointers(depth)[:-1].repeat_interleave(depth)
    rank = torch.arange(len(starts)) - starts
    return torch.stack([rows.repeat_interleave(depth), best[rank]])


def _listed(nodes: Tensor, rows: Tensor) -> Tensor:
    is_filled = nodes >= 0
    return torch.stack([rows[:, None].expand_as(nodes)[is_filled], nodes[is_filled]])
