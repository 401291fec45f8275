"""The CIR features of user-item pairs, which need not be edges."""

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.cir import cost
from torch_geometric_cagcn.ops.cir.terms import SUMMARIES, Terms
from torch_geometric_cagcn.ops.csr import Csr, check_index
from torch_geometric_cagcn.progress import progress_bar

COLUMNS = tuple(f"{side}_{name}" for side in ("item", "user") for name in SUMMARIES)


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
        histories: The items of each asking user.
        candidates: ``[rows, C]`` items, padded with -1, whose features are 0.
        own_rows: Each asking user's row of ``graph``, or -1 if new.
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
    _fill(out, item_terms, user_terms, pairs, progress=False)
    return out.view(*candidates.shape, width)


def pair_features(
    graph: Csr,
    pairs: Tensor,
    metric: str,
    *,
    homogeneous: bool = False,
    progress: bool = False,
) -> Tensor:
    """A row of :data:`COLUMNS` for each of the ``[2, n]`` pairs of a row and a column.

    A pair that is an edge is computed as if that edge were absent; in a ``homogeneous``
    graph, which is symmetric, so is its reverse.
    """

    def terms(sources: Csr, back: Csr) -> Terms:
        itself = torch.arange(sources.num_rows, device=pairs.device)
        return Terms(
            sources,
            back,
            lists=back,
            nodes=sources,
            itself=itself,
            metric=metric,
            without_edge=True,
            homogeneous=homogeneous,
        )

    by_item = graph if homogeneous else graph.transposed[0]
    users, items = pairs.long()
    rows = torch.arange(len(users), device=pairs.device)
    out = rows.new_zeros((len(rows), len(COLUMNS)), dtype=torch.float32)
    item_terms, user_terms = terms(by_item, graph), terms(graph, by_item)
    steps = item_terms.steps(items, users) + user_terms.steps(users, items)
    cost.warn_if_slow("Computing CIR features", steps, pairs, "fewer pairs")
    _fill(out, item_terms, user_terms, (users, items, rows), progress)
    return out


def _fill(
    out: Tensor,
    item_terms: Terms,
    user_terms: Terms,
    pairs: tuple[Tensor, Tensor, Tensor],
    progress: bool,
) -> None:
    users, items, rows = pairs
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with progress_bar("CIR features", 2, progress, bar_format=layout) as bar:
        item_terms.summarise(
            (items, users, rows), out, 0, lambda done: bar.update(done - bar.n)
        )
        user_terms.summarise(
            pairs, out, len(SUMMARIES), lambda done: bar.update(1 + done - bar.n)
        )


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
    check_index("own_rows", own_rows[own_rows != -1], graph.num_rows)
