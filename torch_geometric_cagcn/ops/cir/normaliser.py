"""What a path is divided by: a function of its ends, and one of each inner node."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError, check_choice
from torch_geometric_cagcn.ops.backend import as_precise

METRICS = ("jc", "sc", "lhn", "cn", "ra", "aa", "uniform")

OfEnds = Callable[[Tensor, Tensor], Tensor]
OfInner = Callable[[Tensor], Tensor]

# These metrics divide by a power of `d_i * d_j`.
_EXPONENTS = {"sc": 0.5, "lhn": 1.0, "cn": 0.0, "ra": 0.0, "aa": 0.0}
_INNER: dict[str, OfInner] = {"ra": torch.clone, "aa": torch.log1p}


class PathWeights(NamedTuple):
    """A normaliser's reciprocals, for the paths between the rows of one graph."""

    row: Tensor  # Of each row as an inner node.
    col: Tensor
    degree_class: Tensor  # Each row's place among the distinct degrees.
    table: Tensor  # By the source's class, then the other end's. Empty for Jaccard.

    def of_ends(
        self, source: Tensor, end: Tensor, degree: Tensor, common: Tensor
    ) -> Tensor:
        if len(self.table):
            return self.table[self.degree_class[source], self.degree_class[end]]
        return as_precise(degree[source] + degree[end] - common).reciprocal_()


class Normaliser(NamedTuple):
    metric: str | OfEnds
    inner: OfInner | None = None

    def check(self) -> None:
        metric, inner = self
        if not callable(metric):
            check_choice("metric", metric, METRICS)
        if inner is not None and not callable(inner):
            raise InputError(f"'inner' must be a function of degrees (got {inner!r})")
        if inner is not None and metric == "uniform":
            raise InputError("'inner' needs a 'metric' other than 'uniform'")

    @property
    def name(self) -> str:
        return "custom" if callable(self.metric) else self.metric

    @property
    def exponent(self) -> float | None:
        """The power of ``d_i * d_j`` that the ends give, if they factor in that way."""
        return _EXPONENTS.get(self.name)

    def inner_weight(self, degree: Tensor) -> Tensor:
        degree = as_precise(degree.clamp(min=1))
        weight = torch.ones_like(degree)
        for function in (_INNER.get(self.name), self.inner):
            if function is not None:
                weight *= _reciprocal("inner", function, degree)
        return weight

    def weights(self, row_degree: Tensor, col_degree: Tensor) -> PathWeights:
        """``E`` edges allow under ``sqrt(2 * E)`` degrees, so the table is small."""
        degrees, degree_class = row_degree.clamp(min=1).unique(return_inverse=True)
        degrees = as_precise(degrees[:0] if self.metric == "jc" else degrees)
        source, end = torch.meshgrid(degrees, degrees, indexing="ij")
        if callable(self.metric):
            table = _reciprocal("metric", self.metric, end, source)
        else:
            table = (source * end).pow_(-(self.exponent or 0))
        row, col = map(self.inner_weight, (row_degree, col_degree))
        return PathWeights(row, col, degree_class, table)


def _reciprocal(name: str, function: Callable[..., Tensor], *degrees: Tensor) -> Tensor:
    like = degrees[0]
    value = function(*(degree.clone() for degree in degrees))
    value = torch.as_tensor(value, dtype=like.dtype, device=like.device).detach()
    if value.shape not in ((), like.shape):
        raise InputError(
            f"'{name}' must give a value for each degree, in shape {list(like.shape)} "
            f"(got {list(value.shape)})"
        )
    value = value.expand_as(like)
    is_bad = ~(value.isfinite() & (value > 0))
    if is_bad.any():
        where = " and ".join(f"{float(degree[is_bad][0]):.0f}" for degree in degrees)
        raise InputError(
            f"'{name}' must give finite values above 0, but gives "
            f"{float(value[is_bad][0]):g} at degree {where}"
        )
    return value.reciprocal()
