"""The CIR features of user-item pairs, which need not be edges."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torch_geometric_cagcn.kernels.cpu import cir_terms
from torch_geometric_cagcn.ops.backend import (
    Report,
    as_precise,
    call,
    chunks_by_work,
    launch,
)
from torch_geometric_cagcn.ops.cir import cost, spgemm
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.dispatch import Operation
from torch_geometric_cagcn.ops.indexing import sum_by
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.progress import fraction_bar

METRICS = cir_terms.METRICS
SUMMARIES = (
    "mean",
    "max",
    "top3",
    "reach",
    "norm",
    "salton_mean",
    "damped_mean",
    "damped_max",
)

COLUMNS = tuple(f"{side}_{name}" for side in ("item", "user") for name in SUMMARIES)

Pairs = tuple[Tensor, Tensor, Tensor]  # Sources, lists, and their rows of the output.

_PAIRS_PER_CHUNK = 1024


@dataclass(frozen=True, eq=False)
class Terms:
    """A pair is a source and a list. Its terms compare the source with each entry.

    For the item terms, the source is the candidate and the list is the user's history.
    For the user terms, the source is the user and the list holds the candidate's users.
    """

    sources: Csr  # Each source's neighbours.
    back: Csr  # The nodes next to each of those neighbours.
    lists: Csr
    nodes: Csr  # The transpose of `back`.
    itself: Tensor  # The node that each source is, or -1. That term is left out.
    metric: str = "jc"
    weights: Tensor | None = None  # A row for each entry of `lists`.
    without_edge: bool = False  # A source in its list loses that edge's paths as well.
    homogeneous: bool = False  # Sources, lists and nodes are all the same nodes.

    def summarise(self, pairs: Pairs, out: Tensor, column: int, report: Report) -> None:
        """Writes the summaries from ``column`` on, and the weighted ones at the end."""
        _summarise_terms(out, self, pairs, column, report)

    def steps(self, source: Tensor, lists: Tensor) -> float:
        """The work of :meth:`summarise`, in the unit of :mod:`.cost`."""
        first_step = self.sources.select(source.unique())[0]
        paths = self.back.degree[first_step.col].sum() + self.lists.degree[lists].sum()
        return cost.path_steps(source, float(paths), "summarise_terms")


@Operation
def _summarise_terms(
    out: Tensor, terms: Terms, pairs: Pairs, column: int, report: Report
) -> None:
    """A sparse product in blocks: expands the paths, counts them, looks terms up."""
    source, order = pairs[0].sort()
    lists, rows = pairs[1][order], pairs[2][order]
    active, num_pairs = source.unique_consecutive(return_counts=True)
    pair_ptr = pointers(num_pairs).cpu()
    paths = spgemm.cumulative_paths(terms.sources.select(active)[0], terms.back)
    term_ptr = pointers(terms.lists.degree[lists] + 1)
    for block in spgemm.blocks(paths):
        first_step = terms.sources.select(active[block])[0]
        keys = spgemm.expand(first_step, terms.back, active[block])[1]
        keys, counts = keys.unique(return_counts=True)
        low, high = int(pair_ptr[block.start]), int(pair_ptr[block.stop])
        for part in spgemm.blocks(term_ptr[low : high + 1] - term_ptr[low]):
            some = slice(low + part.start, low + part.stop)
            plain, weighted = _reduce(terms, source[some], lists[some], keys, counts)
            out[rows[some], column : column + len(SUMMARIES)] = plain.to(out.dtype)
            if weighted:
                extra = torch.stack(weighted, dim=1).to(out.dtype)
                out[rows[some], -len(weighted) :] = extra
            report(some.stop / len(rows))


@_summarise_terms.compiled
def _summarise_terms_cpu(
    out: Tensor, terms: Terms, pairs: Pairs, column: int, report: Report
) -> None:
    steps = terms.sources.ptr, terms.sources.col, terms.back.ptr
    groups = call(cir_terms.group_pairs, *pairs, *steps)
    spans = chunks_by_work(torch.from_numpy(groups[2]), _PAIRS_PER_CHUNK)
    launch(
        cir_terms.summarise_terms,
        spans,
        *(*groups, *steps, terms.back.col, terms.lists.ptr, terms.lists.col),
        *(terms.nodes.ptr, terms.itself),
        out.new_empty(0, 0) if terms.weights is None else terms.weights,
        cir_terms.METRICS.index(terms.metric),
        *(terms.without_edge, terms.homogeneous, out, column),
        # Reporting progress takes another thread, which would slow a small request.
        on_progress=report if len(spans) > 16 else None,
    )


def _reduce(
    terms: Terms, source: Tensor, lists: Tensor, keys: Tensor, counts: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The plain and the weighted summaries of some pairs, given the sorted ``keys`` of
    the (source, node) two steps apart, and their ``counts`` of common neighbours.
    """
    listed, entry = terms.lists.select(lists)
    pair, node = listed.row, listed.col.long()
    is_itself = node == terms.itself[source][pair]
    is_edge = pair[is_itself].bincount(minlength=len(source))
    removed = is_edge if terms.without_edge else torch.zeros_like(is_edge)

    place, is_found = find_keys(keys, source[pair] * terms.back.num_cols + node)
    is_reached = (is_found & ~is_itself).nonzero().flatten()
    pair, node, entry, place = (t[is_reached] for t in (pair, node, entry, place))
    common, degree = counts[place] - removed[pair], terms.nodes.degree[node]
    if terms.homogeneous:  # With a self-loop the list's owner loses the edge too.
        distinct, inverse = source.unique(return_inverse=True)
        neighbours = terms.sources.select(distinct)[0]
        loops = neighbours.row[neighbours.col == distinct[neighbours.row]]
        source_loop = loops.bincount(minlength=len(distinct))[inverse]
        is_owner = removed[pair] * (node == lists[pair])
        common, degree = common - is_owner * source_loop[pair], degree - is_owner

    size = terms.sources.ptr[source + 1] - terms.sources.ptr[source] - removed
    common, degree = as_precise(common), as_precise(degree.clamp(min=1))
    size = as_precise(size.clamp(min=1))[pair]
    cosine = common / (degree * size).sqrt()
    damped = common / (degree + cir_terms.DAMPING)
    if terms.metric == "jc":
        term = common / (degree + size - common)
    elif terms.metric == "sc":
        term = cosine
    elif terms.metric == "lhn":
        term = common / (degree * size)
    else:
        term = common

    def total(values: Tensor) -> Tensor:
        return sum_by(pair, values, len(source))

    def largest(values: Tensor) -> Tensor:
        return values.new_zeros(len(source)).scatter_reduce_(0, pair, values, "amax")

    top, rest = [], term
    missing = term.new_full((len(source),), 3)
    for _ in range(3):  # Each round takes the largest value, with its ties.
        best = largest(rest)
        is_best = rest == best[pair]
        taken = torch.minimum(total(is_best.to(rest.dtype)), missing)
        top.append(best * taken)
        rest, missing = rest.masked_fill(is_best, 0), missing - taken

    num_terms = (listed.degree - is_edge).clamp(min=1)
    plain = [
        total(term) / num_terms,
        largest(term),
        torch.stack(top).sum(0) / 3,
        total(common.sign()) / num_terms,
        total(term.square()).sqrt(),
        total(cosine) / num_terms,
        total(damped) / num_terms,
        largest(damped),
    ]
    weights = () if terms.weights is None else terms.weights[entry].T
    weighted = [reduce(term * w) for w in weights for reduce in (total, largest)]
    return torch.stack(plain, dim=1), weighted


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
    fill_features(out, item_terms, user_terms, (users, items, rows), progress)
    return out


def fill_features(
    out: Tensor, item_terms: Terms, user_terms: Terms, pairs: Pairs, progress: bool
) -> None:
    users, items, rows = pairs
    with fraction_bar("CIR features", progress) as report:
        item_terms.summarise((items, users, rows), out, 0, lambda x: report(x / 2))
        user_terms.summarise(pairs, out, len(SUMMARIES), lambda x: report((1 + x) / 2))
