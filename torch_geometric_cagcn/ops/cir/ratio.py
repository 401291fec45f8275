"""From a list of edges to their ratios."""

import warnings
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
)
from torch_geometric_cagcn.ops.backend import is_compiled
from torch_geometric_cagcn.ops.cir import compiled, portable
from torch_geometric_cagcn.ops.cir.graph import Side
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.progress import progress_bar

METRICS = ("jc", "sc", "lhn", "cn", "uniform")

# These metrics divide by a power of `d_i * d_j`.
_EXPONENTS = {"sc": 0.5, "lhn": 1.0, "cn": 0.0}

_LARGEST_OPTION = 1000  # Far past any use; a larger L would run without end.
_STEPS_PER_THREAD_SECOND = 4e8  # An order of magnitude, for the warning below.
_WARN_SECONDS = 600


class Ratios(NamedTuple):
    forward: Tensor  # Of each edge, in the caller's order.
    backward: Tensor | None  # Of each edge's reverse, if asked for.
    num_repeats: int


def check_cir_options(L: int, metric: str, beta: float) -> None:
    check_integer("L", L)
    check_choice("metric", metric, METRICS)
    check_number("beta", beta, positive=True)
    for name, value in (("L", L), ("beta", beta)):
        if value > _LARGEST_OPTION:
            raise InputError(f"'{name}' can be {_LARGEST_OPTION} at most (got {value})")


def cir(
    edge_index: Tensor,
    size: tuple[int, int],
    L: int = 1,
    metric: str = "jc",
    beta: float = 1.0,
    *,
    backward: bool = False,
    progress: bool = False,
    cluster: Cluster = ONE_PROCESS,
) -> Ratios:
    """The ratio ``phi_u(j)`` of each edge ``j -> u`` of a bipartite graph."""
    check_cir_options(L, metric, beta)
    side, other, slot, mirror = Side.both(edge_index, size)
    sides = [side, other][: 1 + backward]
    if metric == "uniform":
        ratios = [torch.ones_like(mirror) for _ in sides]
    else:
        _warn_if_slow(sides, L, metric)
        sums = _path_sums(
            side, other, mirror, len(sides), L, metric, beta, progress, cluster
        )
        ratios = [
            total.mul_(beta**2).div_(each.backward.degree[each.forward.col])
            for each, total in zip(sides, sums, strict=False)
        ]
    ratios = [ratio.to(torch.get_default_dtype()) for ratio in ratios]
    if any(len(r) and not 0 < r.min() <= r.max() < torch.inf for r in ratios):
        raise InputError(
            f"With L={L} and beta={beta}, CIR leaves the range of {ratios[0].dtype}; "
            "lower 'L', or change 'beta'"
        )
    reverse = None
    if backward:
        reverse = torch.empty_like(ratios[1]).scatter_(0, mirror, ratios[1])[slot]
    return Ratios(ratios[0][slot], reverse, len(slot) - len(mirror))


def cir_of_outsider(
    graph: Csr, sources: Tensor, L: int, metric: str, beta: float
) -> Tensor:
    """The ratios of a new target with edges from ``sources``, rows of ``graph``.

    The new edges themselves add no path and change no degree.
    """
    if metric == "uniform":
        return torch.ones(len(sources), device=sources.device)
    sums = portable.sums_within(graph, sources, L, beta**2, _EXPONENTS.get(metric))
    return (sums * beta**2 / len(sources)).to(torch.get_default_dtype())


def _path_sums(
    side: Side,
    other: Side,
    mirror: Tensor,
    num_sides: int,
    L: int,
    metric: str,
    beta: float,
    progress: bool,
    cluster: Cluster,
) -> list[Tensor]:
    exponent = _EXPONENTS.get(metric)
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with progress_bar(f"CIR ({metric}, L={L})", 1, progress, bar_format=layout) as bar:

        def report(done: float, part: int = 0, parts: int = 1) -> None:
            bar.update((part + done) / parts - bar.n)

        if is_compiled(mirror) and L == 1 and exponent is not None:
            return list(
                compiled.factored_sums(side, other, mirror, exponent, report, cluster)
            )
        sums = []
        for part, each in enumerate([side, other][:num_sides]):
            report_part = partial(report, part=part, parts=num_sides)
            if is_compiled(mirror) and L == 1:
                sums.append(compiled.jaccard_sums(each, report_part, cluster))
            else:
                path = compiled if is_compiled(mirror) else portable
                decay = float(beta) ** 2
                sums.append(
                    path.walk_sums(each, int(L), decay, exponent, report_part, cluster)
                )
        return sums


def _warn_if_slow(sides: list[Side], L: int, metric: str) -> None:
    if not is_compiled(sides[0].forward.col) or (L == 1 and metric != "jc"):
        return
    steps = 0.0
    for side in sides:
        graph, degree = side.forward, side.backward.degree.double()
        if L == 1:  # Each source walks its neighbours' rows twice, except its hub's.
            hubs = graph.col[graph.ptr[:-1][graph.degree > 0]]
            steps += 2 * float(degree.square().sum() - degree[hubs].sum())
        else:
            blocks = graph.num_rows / compiled.SOURCES_PER_BLOCK
            steps += blocks * len(graph.col) * 2 * (L - 1)
    threads = torch.get_num_threads()
    seconds = steps / _STEPS_PER_THREAD_SECOND / threads
    if seconds > _WARN_SECONDS:
        warnings.warn(
            f"Exact CIR with metric={metric!r} and L={L} takes about {steps:.0e} steps "
            f"on this graph, roughly {seconds / 60:,.0f} minutes on {threads} threads; "
            "metric='sc' with L=1 is far cheaper",
            stacklevel=2,
        )
