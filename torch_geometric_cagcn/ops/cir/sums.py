"""Choosing how a graph's normalised paths are summed, and weighing their lengths."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument_with
from torch_geometric_cagcn.cluster import Cluster
from torch_geometric_cagcn.ops.cir import compiled, cost, portable
from torch_geometric_cagcn.ops.cir.graph import DegreeSortedCsr, Walks
from torch_geometric_cagcn.ops.cir.normaliser import Normaliser, PathWeights
from torch_geometric_cagcn.ops.cir.repeats import Repeats
from torch_geometric_cagcn.ops.dispatch import Operation, backend_of
from torch_geometric_cagcn.progress import progress_bar

_two_step_sums = Operation(portable.two_step_sums)
_two_step_sums.compiled(compiled.two_step_sums)
_walk_sums = Operation(portable.walk_sums)
_walk_sums.compiled(compiled.walk_sums)


@dataclass(frozen=True, eq=False)
class PathSums:
    """For each entry ``j -> u`` of some sides, the paths to the neighbours of ``u``."""

    sides: tuple[DegreeSortedCsr, DegreeSortedCsr]
    num_sides: int  # The first one or both.
    mirror: Tensor
    normaliser: Normaliser
    homogeneous: bool
    progress: bool
    cluster: Cluster

    def up_to(
        self, L: int, beta: float | str, walks: bool
    ) -> tuple[list[Tensor], float]:
        """The sums over all lengths, short of a factor ``beta ** 2``; and ``beta``."""
        self._warn_if_slow(L)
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
        scale = beta ** (2 * L - 2)
        for total, of_longest in zip(shorter, longest, strict=True):
            total.add_(of_longest, alpha=scale)
        return shorter, beta

    def _two_steps(self) -> list[Tensor]:
        if self._is_factored:
            with self._reporting(1) as report:
                request = (self.sides, self.mirror, self.normaliser)
                sums = compiled.factored_sums(*request, report, self.cluster)
            return sums[: self.num_sides]
        return self._each_side(_two_step_sums, 1, [()] * self.num_sides)

    def _walks(self, walks: Walks) -> list[Tensor]:
        options = [(walks, None)] * self.num_sides
        return self._each_side(_walk_sums, walks.length, options)

    def _four_step_paths(self, two_steps: list[Tensor]) -> list[Tensor]:
        repeats = [
            Repeats.of(side, weights, self.homogeneous)
            for side, weights in zip(self.sides, self._weights, strict=False)
        ]
        options = [(Walks(2), each) for each in repeats]
        sums = self._each_side(_walk_sums, 2, options)
        # Where all walks repeat a node, what is left is rounding error, not a path.
        for k, total in enumerate(sums):
            error = two_steps[k] * repeats[k].rounding_error(self._weights[k])
            total.masked_fill_(total < error, 0)
        return sums

    def _each_side(
        self, summed: Callable[..., Tensor], length: int, options: list[tuple]
    ) -> list[Tensor]:
        with self._reporting(length) as report:
            return [
                summed(
                    self.mirror,
                    self.sides[k],
                    self._weights[k],
                    *options[k],
                    partial(report, part=k, parts=self.num_sides),
                    self.cluster,
                )
                for k in range(self.num_sides)
            ]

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

    @contextmanager
    def _reporting(self, length: int) -> Iterator[Callable[..., None]]:
        title = f"CIR ({self.normaliser.name}, L={length})"
        layout = "{l_bar}{bar}| {elapsed}<{remaining}"
        with progress_bar(title, 1, self.progress, bar_format=layout) as bar:

            def report(done: float, part: int = 0, parts: int = 1) -> None:
                bar.update((part + done) / parts - bar.n)

            yield report

    def _warn_if_slow(self, L: int) -> None:
        if L > 1 or not self._is_factored:
            steps = sum(cost.ratio_steps(s, L) for s in self.sides[: self.num_sides])
            work = (
                f"Exact CIR with {argument_with('metric', self.normaliser.name)} and "
                f"{argument_with('L', L)}"
            )
            cost.warn_if_slow(
                work,
                steps,
                self.mirror,
                f"{argument_with('metric', 'sc')} with {argument_with('L', 1)}",
            )


def _balancing_beta(shortest: Tensor, longest: Tensor, L: int) -> float:
    """Under this, both weigh the same at the median edge that has long paths at all."""
    ratios = (shortest / longest)[longest > 0]
    return float(ratios.median()) ** (1 / (2 * L - 2)) if len(ratios) else 1.0
