"""Scores from the paths item - user - item."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from torch_geometric_cagcn.kernels.cpu import paths as kernels
from torch_geometric_cagcn.ops.backend import chunks, empty, launch
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.dispatch import Operation
from torch_geometric_cagcn.ops.spmm import Matrix

_MAX_POWER_STEPS, _POWER_TOLERANCE = 100, 1e-6
_COLUMNS_PER_CHUNK = 128
_MAX_USERS_FOR_LANES = 2**18  # Each takes 64 bytes a thread, which are read at random.


@dataclass(frozen=True, eq=False)
class Paths:
    """The item-to-item matrix ``P - P @ diag(feedback) @ P``, which is never formed.

    ``P`` is ``to_users @ to_items``, and no ``feedback`` means ``P`` alone.
    """

    to_users: Matrix
    to_items: Matrix
    feedback: Tensor | None = None

    @classmethod
    def along(cls, seen: Csr, fused: Tensor, activity: float) -> Self:
        """Builds it from the fused weights of the users' rows, then the items' rows.

        A path is also weighted by its middle user's degree to the power ``activity``.
        """
        to_items, to_users = fused.split([len(seen.col)] * 2)
        middle_user = seen.transposed[0].col
        boost = seen.degree.float().pow(activity).index_select(0, middle_user)
        return cls.over(seen, boost.mul_(to_users), to_items)

    @classmethod
    def over(cls, seen: Csr, to_users: Tensor, to_items: Tensor) -> Self:
        """Builds it from weights in the order of ``seen.T`` and of ``seen``."""
        return cls(Matrix(seen.transposed[0], to_users), Matrix(seen, to_items))

    def sharpened(self, share: float) -> Self:
        """``P - share * P @ P / r``, where ``r`` is the largest eigenvalue of ``P``."""
        if not share:
            return self
        ones = self.to_items.value.new_ones(self.to_items.pattern.num_cols)
        return replace(self, feedback=ones * share / (self._largest_eigenvalue() or 1))

    def scaled(self, factor: Tensor) -> Self:
        """A copy that multiplies each item's score by its ``factor``."""
        pattern, feedback = self.to_items.pattern, self.feedback
        if feedback is not None:
            feedback = (feedback / factor).where(factor > 0, 0)
        to_items = Matrix(pattern, self.to_items.value * factor[pattern.col])
        return replace(self, to_items=to_items, feedback=feedback)

    def from_items(
        self, start: Csr, out: Tensor, weight: Tensor | None = None
    ) -> Tensor:
        """Fills ``out`` with ``start`` times this matrix; the entries of ``start`` are
        ``weight``, or else 1.
        """
        _two_hops(out, self, start, weight)
        if self.feedback is not None:
            _subtract_round(out, self, self.feedback)
        return out

    def to_item(self, item: int) -> Tensor:
        """The column of ``item``."""
        column = self.to_items.value.new_zeros(self.to_items.pattern.num_cols, 1)
        column[item] = 1
        column = self._round_back(column)
        if self.feedback is not None:
            column -= self._round_back(column * self.feedback[:, None])
        return column[:, 0]

    def _is_dense_pass_faster(self, start: Csr) -> bool:
        """Whether the rows reach so much of the graph that one pass over all of it, for
        several rows at once, beats following each row's own paths.
        """
        seen = self.to_items.pattern
        if start.num_rows < kernels.LANES or seen.num_rows > _MAX_USERS_FOR_LANES:
            return False
        paths = start.row.bincount(self._paths_from_item[start.col], start.num_rows)
        steps_alone = paths.clamp(max=len(seen.col)).double().mean() + seen.num_rows
        steps_in_lanes = len(seen.col) / 8 + 2 * seen.num_cols
        return bool(steps_in_lanes < steps_alone)

    @cached_property
    def _paths_from_item(self) -> Tensor:
        seen = self.to_items.pattern
        user_degree = seen.degree.float().repeat_interleave(seen.degree)
        return seen.col.bincount(user_degree, seen.num_cols)

    def _round(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        """``P.T @ x``."""
        return self.to_items.T.matmul(self.to_users.T.matmul(x), out=out)

    def _round_back(self, x: Tensor) -> Tensor:
        """``P @ x``."""
        return self.to_users.matmul(self.to_items.matmul(x))

    def _largest_eigenvalue(self) -> float:
        """Uses power iteration, which converges since no entry of ``P`` is negative."""
        x = self.to_items.value.new_ones(self.to_items.pattern.num_cols, 1)
        length = 1.0
        for _ in range(_MAX_POWER_STEPS):
            x = self._round_back(x / length)
            before, length = length, float(torch.linalg.vector_norm(x))
            if not length or abs(length - before) <= _POWER_TOLERANCE * length:
                break
        return length


@Operation
def _two_hops(out: Tensor, paths: Paths, start: Csr, weight: Tensor | None) -> None:
    x = out.new_zeros(start.num_cols, start.num_rows)
    x[start.col, start.row] = 1 if weight is None else weight
    out.copy_(paths._round(x).T)


@_two_hops.compiled
def _two_hops_cpu(out: Tensor, paths: Paths, start: Csr, weight: Tensor | None) -> None:
    rows = start.ptr, start.col, out.new_empty(0) if weight is None else weight
    first = paths.to_users.arrays
    if paths._is_dense_pass_faster(start):
        spans = chunks(start.num_rows, kernels.LANES)
        back = paths.to_items.T.arrays
        num_users = paths.to_items.pattern.num_rows
        launch(kernels.two_hops_in_lanes, spans, *rows, *first, *back, num_users, out)
    else:
        spans = chunks(start.num_rows, 2)
        launch(kernels.two_hops, spans, *rows, *first, *paths.to_items.arrays, out)


@Operation
def _subtract_round(out: Tensor, paths: Paths, feedback: Tensor) -> None:
    out.sub_(paths._round((out * feedback).T.contiguous()).T)


@_subtract_round.compiled
def _subtract_round_cpu(out: Tensor, paths: Paths, feedback: Tensor) -> None:
    """torch's own transposes would take as long as the products."""
    x = empty(out, *out.T.shape)
    spans = chunks(len(x), len(x) if len(out) == 1 else _COLUMNS_PER_CHUNK)
    launch(kernels.scale_and_transpose, spans, out, feedback, x)
    launch(kernels.subtract_transposed, spans, paths._round(x, out=x), out)


def popularity_boost(seen: Csr, power: float) -> Tensor:
    """Each item's degree to the given power; 0 for an item that nobody has."""
    degree = seen.transposed[0].degree
    return degree.float().pow(power).where(degree > 0, 0)
