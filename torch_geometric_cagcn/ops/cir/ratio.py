"""From a list of edges to their ratios."""

from typing import NamedTuple

import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.errors import InputError, check_integer, check_number
from torch_geometric_cagcn.ops.cir import portable
from torch_geometric_cagcn.ops.cir.graph import DegreeSortedCsr, Walks
from torch_geometric_cagcn.ops.cir.normaliser import Normaliser, OfEnds, OfInner
from torch_geometric_cagcn.ops.cir.sums import PathSums
from torch_geometric_cagcn.ops.csr import Csr

_LARGEST_OPTION = 1000  # Far past any use; a larger L would run without end.


class Ratios(NamedTuple):
    forward: Tensor  # Of each edge, in the caller's order.
    backward: Tensor | None  # Of each edge's reverse, if asked for.
    num_repeats: int


def check_cir_options(
    L: int,
    metric: str | OfEnds,
    beta: float | str,
    *,
    inner: OfInner | None = None,
    walks: bool = True,
) -> None:
    check_integer("L", L)
    Normaliser(metric, inner).check()
    if isinstance(beta, str) and beta != "auto":
        raise InputError(
            f"{argument('beta')} must be a number above 0, or 'auto' (got {beta!r})"
        )
    if beta != "auto":
        check_number("beta", beta, positive=True)
    for name, value in (("L", L), ("beta", beta)):
        if not isinstance(value, str) and value > _LARGEST_OPTION:
            raise InputError(
                f"{argument(name)} can be {_LARGEST_OPTION} at most (got {value})"
            )
    if walks not in (True, False):
        raise InputError(f"'walks' must be True or False (got {walks!r})")
    if not walks and L > 2:
        raise InputError(
            f"With walks=False, {argument('L')} can be 2 at most (got {L}); lower it, "
            "or count walks, which may repeat a node"
        )


def cir(
    edge_index: Tensor,
    size: tuple[int, int],
    L: int = 1,
    metric: str | OfEnds = "jc",
    beta: float | str = 1.0,
    *,
    inner: OfInner | None = None,
    walks: bool = True,
    homogeneous: bool = False,
    backward: bool = False,
    progress: bool = False,
    cluster: Cluster = ONE_PROCESS,
) -> Ratios:
    """The ratio ``phi_u(j)`` of each edge ``j -> u`` of a bipartite graph.

    In a ``homogeneous`` graph, which is symmetric, both sides are the same nodes.
    """
    check_cir_options(L, metric, beta, inner=inner, walks=walks)
    side, other, slot, mirror = DegreeSortedCsr.both(edge_index, size, homogeneous)
    sides = [side, other] if backward else [side]
    dtype = torch.get_default_dtype()
    if metric == "uniform" or not len(mirror):
        ratios = [torch.ones_like(mirror, dtype=dtype) for _ in sides]
    else:
        # Both directions of a graph share one beta, whichever of them is asked for.
        needs_both = backward or (beta == "auto" and L > 1 and not homogeneous)
        paths = PathSums(
            sides=(side, other),
            num_sides=2 if needs_both else 1,
            mirror=mirror,
            normaliser=Normaliser(metric, inner),
            homogeneous=homogeneous,
            progress=progress,
            cluster=cluster,
        )
        sums, step = paths.up_to(int(L), beta, walks)
        ratios = []
        for each, total in zip(sides, sums, strict=False):
            scale = step**2 / each.backward.degree.to(total.dtype)
            ratios.append(total.mul_(scale.index_select(0, each.forward.col)).to(dtype))
    if any(len(r) and not 0 < r.min() <= r.max() < torch.inf for r in ratios):
        raise InputError(
            f"With {argument_with('L', L)} and {argument_with('beta', beta)}, CIR "
            f"leaves the range of {dtype}; lower {argument('L')}, or change "
            f"{argument('beta')}"
        )
    reverse = None
    if backward:
        ratios[1] = torch.empty_like(ratios[1]).scatter_(0, mirror, ratios[1])
        reverse = ratios[1].index_select(0, slot)
    return Ratios(ratios[0].index_select(0, slot), reverse, len(slot) - len(mirror))


def cir_for_new_node(
    graph: Csr, sources: Tensor, L: int, metric: str, beta: float
) -> Tensor:
    """The ratios of a new target with edges from ``sources``, rows of ``graph``.

    The new edges themselves add no path and change no degree.
    """
    if metric == "uniform":
        return torch.ones(len(sources), device=sources.device)
    walks = Walks(L, beta**2, with_shorter=True)
    sums = portable.sums_within(graph, sources, Normaliser(metric), walks)
    return (sums * beta**2 / len(sources)).to(torch.get_default_dtype())
