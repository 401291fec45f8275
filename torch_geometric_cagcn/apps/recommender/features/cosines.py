"""Features of the second stage that are cosines of embeddings."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from torch_geometric_cagcn.apps.neighbors.cells import Cells
from torch_geometric_cagcn.apps.recommender import kernels
from torch_geometric_cagcn.apps.recommender.features.candidates import CONTEXT
from torch_geometric_cagcn.apps.recommender.scorers.inner_products import (
    InnerProducts,
    unit_scale,
)
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.cluster import Cluster
from torch_geometric_cagcn.ops.backend import block_size, chunks, launch
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.dispatch import Operation
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import top_products

_NEAREST_USERS, _MAX_USERS = (10, 50), 2**15
_NUMBERS_PER_BLOCK = 2**20


def item_cosines(
    scorer: InnerProducts, graph: Csr, cluster: Cluster, is_bounded: bool
) -> list[Tensor]:
    """Each item's mean cosine with its own users, and with its 10 and 50 nearest users.

    They reveal hubs: an item that is near to everyone needs a higher cosine to matter.
    """
    users = scorer.user_table * unit_scale(scorer.user_table)[:, None]
    items, by_item = scorer.directions, graph.transposed[0]
    total = Matrix(by_item, users.new_ones(len(graph.col))).matmul(users)
    own = (total * items).sum(1) / by_item.degree.clamp(min=1)
    sample = users[:: len(users) // _MAX_USERS + 1].contiguous()
    depth = min(_NEAREST_USERS[-1], len(sample))
    if is_bounded and (cells := Cells.of(sample)):
        nearest = cells.top(cluster.share(items), depth)[1]
    else:
        nearest = top_products(cluster.share(items), sample, depth)[1]
    nearest = cluster.all_rows(nearest, len(items))
    return [own, *(nearest[:, :count].mean(1) for count in _NEAREST_USERS)]


def candidate_cosines(scorer: InnerProducts, users: Users, items: Tensor) -> Tensor:
    """Returns ``[users, candidates, 5]``: a candidate's cosine with the user; its mean
    cosine with the user's top candidates; and, over its cosines with the user's items,
    the maximum and the logarithms of the sums of the fourth and the eighth powers.
    """
    history, directions = users.history, scorer.directions
    vectors = normalize(scorer.user_vectors(users))
    vectors = torch.stack([vectors, directions[items[:, :CONTEXT]].mean(1)], 1)
    out = vectors.new_zeros(*items.shape, 5)
    _cosine_summaries(vectors, history, directions, items, out)
    out[..., 3:].add_(1e-4).log_()
    return out


@Operation
def _cosine_summaries(
    vectors: Tensor, history: Csr, directions: Tensor, items: Tensor, out: Tensor
) -> None:
    degree, col = history.degree, pad(history.col.long(), (0, 1))  # Never empty.
    for rows, width in _blocks_by_degree(degree, items.size(1), vectors.size(2)):
        places = torch.arange(width, device=items.device)
        entries = (history.ptr[rows, None] + places).clamp_(max=len(col) - 1)
        own = directions[col[entries]]
        own *= (places < degree[rows, None])[..., None]
        cosines = torch.cat([vectors[rows], own], 1) @ directions[items[rows]].mT
        terms = cosines[:, 2:].clamp(min=0)
        largest = terms.amax(1)
        fourth = terms.square_().square_().sum(1)
        eighth = terms.square_().sum(1)
        summaries = torch.stack([largest, fourth, eighth], 2)
        out[rows] = torch.cat([cosines[:, :2].mT, summaries], 2)


@_cosine_summaries.compiled
def _cosine_summaries_cpu(
    vectors: Tensor, history: Csr, directions: Tensor, items: Tensor, out: Tensor
) -> None:
    arguments = vectors, history.ptr, history.col, directions, items, out
    launch(kernels.cosine_summaries, chunks(len(out), 8), *arguments)


def _blocks_by_degree(
    degree: Tensor, candidates: int, columns: int
) -> Iterator[tuple[Tensor, int]]:
    """Yields blocks of users with similar degrees, each with its largest degree."""
    degree, order = degree.sort(descending=True, stable=True)
    widths, start = degree.clamp(min=1).tolist(), 0
    numbers = block_size(degree.device, _NUMBERS_PER_BLOCK, 16)
    while start < len(widths):
        width = widths[start]
        size = max(numbers // ((width + candidates) * max(columns, candidates)), 1)
        yield order[start : start + size], width
        start += size
