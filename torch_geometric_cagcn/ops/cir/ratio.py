"""From a list of edges to their CIR: which path sums to take, and their weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
)
from torch_geometric_cagcn.ops.cir import cost
from torch_geometric_cagcn.ops.cir.graph import (
    METRICS,
    DegreeSortedCsr,
    EndsFunction,
    InnerFunction,
    Normaliser,
    PathWeights,
    Repeats,
    Walks,
)
from torch_geometric_cagcn.ops.cir.sums import factored_sums, two_step_sums, walk_sums
from torch_geometric_cagcn.ops.dispatch import backend_of
from torch_geometric_cagcn.progress import fraction_bar

_LARGEST_OPTION = 1000  # A larger L would take practically forever.
_MAX_DENSE_NODES = 128  # Up to here, dense products cost less than a kernel's layout.


@dataclass(frozen=True, eq=False)
class _PathCounter:
    """Sums paths of each length, for the first one or both of the ``sides``."""

    sides: tuple[DegreeSortedCsr, DegreeSortedCsr]
    num_sides: int
    mirror: Tensor
    normaliser: Normaliser
    homogeneous: bool
    progress: bool
    cluster: Cluster

    def up_to(
        self, L: int, beta: float | str, walks: bool
    ) -> tuple[list[Tensor], float]:
        """Returns the sums over all lengths divided by ``beta ** 2``, and ``beta``."""
        if L > 1 or not self._is_factored:
            cost.warn_of_slow_cir(self.sides[: self.num_sides], L, self.normaliser.name)
        if L == 1:
            return self._two_steps(), 1.0 if isinstance(beta, str) else beta
        if walks and not isinstance(beta, str):
            return self._walks(Walks(L, float(beta) ** 2, with_shorter=True)), beta

        shorter = self._two_steps()
        longest = self._walks(Walks(L)) if walks else self._four_step_paths(shorter)
        if isinstance(beta, str):
            beta = _balancing_beta(torch.cat(shorter), torch.cat(longest), L)
        if L > 2:
            shorter = self._walks(Walks(L - 1, beta**2, with_shorter=True))
        for total, of_longest in zip(shorter, longest, strict=True):
            total.add_(of_longest, alpha=beta ** (2 * L - 2))
        return shorter, beta

    def _two_steps(self) -> list[Tensor]:
        if not self._is_factored:
            return self._each_side(two_step_sums, 1, [()] * self.num_sides)
        with fraction_bar(self._title(1), self.progress) as report:
            request = self.sides, self.mirror, self.normaliser
            return factored_sums(*request, report, self.cluster)[: self.num_sides]

    def _walks(self, walks: Walks) -> list[Tensor]:
        options = [(walks, None)] * self.num_sides
        return self._each_side(walk_sums, walks.length, options)

    def _four_step_paths(self, two_steps: list[Tensor]) -> list[Tensor]:
        repeats = [
            Repeats.of(side, weights, self.homogeneous)
            for side, weights in zip(self.sides, self._weights, strict=False)
        ]
        sums = self._each_side(walk_sums, 2, [(Walks(2), each) for each in repeats])
        # Where all walks repeat a node, what is left is rounding error, not a path.
        for k, total in enumerate(sums):
            error = two_steps[k] * repeats[k].rounding_error(self._weights[k])
            total.masked_fill_(total < error, 0)
        return sums

    def _each_side(
        self, operation: Callable[..., Tensor], length: int, options: list[tuple]
    ) -> list[Tensor]:
        """Runs the operation on each side with its ``options``, under one bar."""
        sums: list[Tensor] = []
        with fraction_bar(self._title(length), self.progress) as report:

            def report_side(done: float) -> None:
                report((len(sums) + done) / self.num_sides)

            for k, weights in enumerate(self._weights):
                arguments = self.mirror, self.sides[k], weights, *options[k]
                sums.append(operation(*arguments, report_side, self.cluster))
        return sums

    def _title(self, length: int) -> str:
        return f"CIR ({self.normaliser.name}, L={length})"

    @cached_property
    def _weights(self) -> list[PathWeights]:
        return [
            self.normaliser.weights(side.forward.degree, side.backward.degree)
            for side in self.sides[: self.num_sides]
        ]

    @property
    def _is_factored(self) -> bool:
        """Whether two steps are counted as 4-cycles, as only the CPU's kernels can."""
        has_kernel = backend_of("two_step_sums", self.mirror) == "compiled"
        return has_kernel and self.normaliser.exponent is not None


def _balancing_beta(shortest: Tensor, longest: Tensor, L: int) -> float:
    """Gives short and long paths equal weight at the median edge with long paths."""
    is_long = longest > 0
    ratios = (shortest / longest).masked_fill_(~is_long, torch.nan)
    return float(ratios.nanmedian()) ** (1 / (2 * L - 2)) if is_long.any() else 1.0


class Ratios(NamedTuple):
    forward: Tensor  # Of each edge, in the caller's order.
    backward: Tensor | None  # Of each edge's reverse, if asked for.
    num_repeats: int
    beta: float = 1.0  # What "auto" came to.


def check_cir_options(
    L: int,
    metric: str | EndsFunction,
    beta: float | str,
    *,
    inner: InnerFunction | None = None,
    walks: bool = True,
) -> None:
    check_integer("L", L)
    if not callable(metric):
        check_choice("metric", metric, METRICS)
    if inner is not None and not callable(inner):
        raise InputError(f"'inner' must be a function of degrees (got {inner!r})")
    if inner is not None and metric == "uniform":
        raise InputError("'inner' needs a 'metric' other than 'uniform'")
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
    metric: str | EndsFunction = "jc",
    beta: float | str = 1.0,
    *,
    inner: InnerFunction | None = None,
    walks: bool = True,
    homogeneous: bool = False,
    backward: bool = False,
    progress: bool = False,
    cluster: Cluster = ONE_PROCESS,
) -> Ratios:
    """The ratio ``phi_u(j)`` of each edge ``j -> u`` of a bipartite graph.

    In a ``homogeneous`` graph, which is symmetric, both sides are the same nodes. The
    caller has checked the edges.
    """
    check_cir_options(L, metric, beta, inner=inner, walks=walks)
    is_default = L == 1 and metric == "jc" and beta in ("auto", 1) and inner is None
    is_small = max(size) <= _MAX_DENSE_NODES
    if (
        is_default
        and is_small
        and backend_of("two_step_sums", edge_index) == "compiled"
    ):
        return _dense_jaccard(edge_index, size, backward)
    side, other, slot, mirror = DegreeSortedCsr.both(edge_index, size, homogeneous)
    sides = [side, other] if backward else [side]
    dtype, step = torch.get_default_dtype(), 1.0
    if metric == "uniform" or not len(mirror):
        ratios = [torch.ones_like(mirror, dtype=dtype) for _ in sides]
    else:
        # Both directions of a graph share one beta, whichever of them is asked for.
        needs_both = backward or (beta == "auto" and L > 1 and not homogeneous)
        paths = _PathCounter(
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
    forward = ratios[0].index_select(0, slot)
    return Ratios(forward, reverse, len(slot) - len(mirror), step)


def _dense_jaccard(edge_index: Tensor, size: tuple[int, int], backward: bool) -> Ratios:
    """The default CIR of a small graph. NumPy's calls cost less than torch's."""

    def ratios(a: np.ndarray, source: np.ndarray, target: np.ndarray) -> Tensor:
        common = a @ a.T
        degree = common.diagonal().clip(min=1)
        sums = common / (degree[:, None] + degree - common) @ a
        found = sums[source, target] / a.sum(0)[target]
        return torch.from_numpy(found).to(torch.get_default_dtype())

    (row, col), matrix = edge_index.numpy(), np.zeros(size)
    matrix[row, col] = 1
    reverse = ratios(matrix.T, col, row) if backward else None
    return Ratios(ratios(matrix, row, col), reverse, len(row) - int(matrix.sum()))
