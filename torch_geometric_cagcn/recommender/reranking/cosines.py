"""What embeddings say of a candidate, beyond its score."""

from collections.abc import Iterator

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.topk import top_products
from torch_geometric_cagcn.recommender.reranking.candidates import CONTEXT
from torch_geometric_cagcn.recommender.scorers.inner_products import (
    InnerProducts,
    unit_scale,
)
from torch_geometric_cagcn.recommender.users import Users

_NEAREST_USERS, _MAX_USERS = (10, 50), 2**15
_NUMBERS_PER_BLOCK = 2**20


def item_cosines(scorer: InnerProducts, graph: Csr) -> list[Tensor]:
    """How near each item is to its own users, and to its nearest ones.

    An item that is near to everyone needs a higher cosine to stand out.
    """
    users = scorer.user_table * unit_scale(scorer.user_table)[:, None]
    items, by_item = scorer.directions, graph.transposed[0]
    total = Matrix(by_item, users.new_ones(len(graph.col))).matmul(users)
    own = (total * items).sum(1) / by_item.degree.clamp(min=1)
    sample = users[:: len(users) // _MAX_USERS + 1].contiguous()
    nearest = top_products(items, sample, min(_NEAREST_USERS[-1], len(sample)))[1]
    return [own, *(nearest[:, :count].mean(1) for count in _NEAREST_USERS)]


def candidate_cosines(scorer: InnerProducts, users: Users, items: Tensor) -> Tensor:
    """``[users, candidates, 5]``: the cosine with the user and with their best
    candidates, and a sharp and two soft maxima of those with their own items.
    """
    history, vectors = users.history, scorer.user_vectors(users)
    vectors, degree = vectors * unit_scale(vectors)[:, None], history.degree
    out = vectors.new_zeros(*items.shape, 5)
    if not len(history.col):
        return out
    for rows, width in _blocks_by_degree(degree, items.size(1), vectors.size(1)):
        places = torch.arange(width, device=items.device)
        entries = (history.ptr[rows, None] + places).clamp_(max=len(history.col) - 1)
        own = scorer.directions[history.col[entries].long()]
        own *= (places < degree[rows, None])[..., None]
        candidates = scorer.directions[items[rows]]
        context = candidates[:, :CONTEXT].mean(1)
        targets = torch.cat([vectors[rows, None], context[:, None], own], 1)
        cosines = targets @ candidates.mT
        terms = cosines[:, 2:].clamp(min=0)
        largest, fourth = terms.amax(1), terms.square_().square_().sum(1)
        soft = torch.stack([fourth, terms.square_().sum(1)], 2).add_(1e-4).log_()
        out[rows] = torch.cat([cosines[:, :2].mT, largest[..., None], soft], 2)
    return out


def _blocks_by_degree(
    degree: Tensor, candidates: int, columns: int
) -> Iterator[tuple[Tensor, int]]:
    """Users of like degree, so that little is padded, and the largest of those."""
    degree, order = degree.sort(descending=True, stable=True)
    widths, start = degree.clamp(min=1).tolist(), 0
    while start < len(widths):
        width = widths[start]
        size = _NUMBERS_PER_BLOCK // ((width + candidates) * max(columns, candidates))
        size = max(size, 1) * (1 if degree.is_cpu else 32)
        yield order[start : start + size], width
        start += size
