"""CIR at serving time: of a new user's edges, and of a user's candidates."""

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import (
    InputError,
)
from torch_geometric_cagcn.ops.cir.features import (
    COLUMNS,
    Terms,
    fill_features,
)
from torch_geometric_cagcn.ops.cir.graph import Normaliser, Walks
from torch_geometric_cagcn.ops.cir.sums import (
    dense_blocks,
    walks_from,
)
from torch_geometric_cagcn.ops.csr import Csr, check_index


def cir_for_new_node(
    graph: Csr, sources: Tensor, L: int, metric: str, beta: float
) -> Tensor:
    """The ratios of a new target with edges from ``sources``, rows of ``graph``.

    The new edges themselves add no path and change no degree.
    """
    if metric == "uniform":
        return torch.ones(len(sources), device=sources.device)
    walks = Walks(L, beta**2, with_shorter=True)
    sums = sums_within(graph, sources, Normaliser(metric), walks)
    return (sums * beta**2 / len(sources)).to(torch.get_default_dtype())


def sums_within(
    graph: Csr, sources: Tensor, normaliser: Normaliser, walks: Walks
) -> Tensor:
    """The sums for a new target, not in ``graph``, whose neighbours are ``sources``."""
    back = graph.transposed[0]
    col_degree = back.degree
    if walks.length == 1:  # Only these nodes and their neighbours take part.
        own = graph.select(sources)[0]
        columns, place = own.col.unique(return_inverse=True)
        graph, col_degree = Csr(own.ptr, place.int(), len(columns)), col_degree[columns]
        sources = torch.arange(len(sources), device=sources.device)
    weights = normaliser.weights(graph.degree, col_degree)
    sums = [
        walks_from(graph, back, block, weights, walks)[sources].sum(0)
        for block in dense_blocks(graph, sources)
    ]
    return torch.cat([weights.row[:0], *sums])


def candidate_features(
    graph: Csr,
    histories: Csr,
    candidates: Tensor,
    *,
    own_rows: Tensor,
    weights: Tensor | None = None,
) -> Tensor:
    """The Jaccard features of each history's candidates: ``[rows, C, columns]``.

    A candidate may be in its history. The terms of the item with itself and of the user
    with themself are then left out, and the graph is otherwise taken as it is.

    Args:
        graph: Users by items.
        histories: The items of each user.
        candidates: ``[rows, C]`` items, padded with -1, whose features are 0.
        own_rows: Each user's row of ``graph``, or -1 if new.
        weights: ``[entries of histories, W]``, none negative. Each of the ``W`` adds
            two columns after :data:`COLUMNS`: the sum and the maximum of the weighted
            item terms.
    """
    _check_request(graph, histories, candidates, own_rows, weights)
    by_item = graph.transposed[0]
    user_terms = Terms(histories, by_item, by_item, graph, own_rows.long())

    # Paths from a candidate matter only if they end at an item of some history. For one
    # user that leaves very few.
    items, position = histories.col.unique(return_inverse=True)
    items = items.long()
    of_histories = by_item.select(items)[0]
    itself = items.new_full((graph.num_cols,), -1)
    itself[items] = torch.arange(len(items), device=items.device)
    item_terms = Terms(
        by_item,
        of_histories.transposed[0],
        Csr(histories.ptr, position.int(), len(items)),
        of_histories,
        itself,
        weights=None if weights is None else weights.float(),
    )

    flat = candidates.flatten()
    rows = (flat != -1).nonzero().flatten()
    wanted = flat[rows]
    check_index("candidates", wanted, graph.num_cols)
    pairs = rows // max(candidates.size(1), 1), wanted.long(), rows
    width = len(COLUMNS) + (0 if weights is None else 2 * weights.size(1))
    out = flat.new_zeros((len(flat), width), dtype=torch.float32)
    fill_features(out, item_terms, user_terms, pairs, progress=False)
    return out.view(*candidates.shape, width)


def _check_request(
    graph: Csr,
    histories: Csr,
    candidates: Tensor,
    own_rows: Tensor,
    weights: Tensor | None,
) -> None:
    """The kernels do not check bounds."""
    num_rows, num_entries = histories.num_rows, len(histories.col)
    if candidates.shape[:-1] != (num_rows,) or own_rows.shape != (num_rows,):
        raise InputError(
            f"'candidates' and 'own_rows' need a row for each of {num_rows} histories "
            f"(got shapes {list(candidates.shape)} and {list(own_rows.shape)})"
        )
    if weights is not None and weights.shape[:-1] != (num_entries,):
        raise InputError(
            f"'weights' needs a row for each of the histories' {num_entries} entries "
            f"(got shape {list(weights.shape)})"
        )
    check_index("histories", histories.col, graph.num_cols)
    check_index("own_rows", own_rows, graph.num_rows, padded=True)
