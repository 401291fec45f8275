"""A graph prepared for counting paths: its layout, and the weights of its paths."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.backend import as_precise, empty
from torch_geometric_cagcn.ops.cir import spgemm
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.indexing import add_at
from torch_geometric_cagcn.ops.keys import find_keys
from torch_geometric_cagcn.ops.spmm import bag_sum

METRICS = ("jc", "sc", "lhn", "cn", "ra", "aa", "uniform")

EndsFunction = Callable[[Tensor, Tensor], Tensor]
InnerFunction = Callable[[Tensor], Tensor]

# These metrics divide by a power of `d_i * d_j`.
_EXPONENTS = {"sc": 0.5, "lhn": 1.0, "cn": 0.0, "ra": 0.0, "aa": 0.0}
_INNER: dict[str, InnerFunction] = {"ra": torch.clone, "aa": torch.log1p}
_ROUNDING_ULPS = 64


class Walks(NamedTuple):
    """The walks of ``2 * length`` steps, which each weigh ``decay ** (length - 1)``."""

    length: int
    decay: float = 1.0
    with_shorter: bool = False  # Adds every smaller length, weighted by the same rule.


@dataclass(frozen=True)
class DegreeSortedCsr:
    """One direction of a bipartite graph whose nodes are numbered by descending degree.

    Nodes without edges are left out. A homogeneous graph is taken as two copies of its
    nodes, which have the same walks.
    """

    forward: Csr
    backward: Csr
    rank_key: Tensor  # Orders nodes by degree, with no tie between the two sides.

    @classmethod
    def both(
        cls, edge_index: Tensor, size: tuple[int, int], homogeneous: bool = False
    ) -> tuple[Self, Self, Tensor, Tensor]:
        """Returns both directions, the position of each edge in the first, and that of
        each entry of the second.

        The two copies of a ``homogeneous`` graph's nodes get the same numbers.
        """
        renumbered = empty(edge_index[:, :0].int(), *edge_index.shape)
        keys: list[Tensor] = []
        for side, index in enumerate(edge_index):
            if size[side] > len(index):  # Keeps the counts no longer than the edges.
                index = index.unique(return_inverse=True)[1]
            if side == 0 or not homogeneous:
                # Only in ascending order does torch sort in linear time.
                degree, order = index.bincount().neg_().sort(stable=True)
                degree = -degree[: degree.count_nonzero()]
                places = torch.arange(
                    len(order), dtype=torch.int32, device=order.device
                )
                rank = torch.empty_like(places).scatter_(0, order, places)
            keys.append(2 * degree + side)
            torch.index_select(rank, 0, index, out=renumbered[side])
        forward, slot = Csr.from_edges(renumbered, (len(keys[0]), len(keys[1])))
        backward, mirror = forward.transposed
        sides = cls(forward, backward, keys[0]), cls(backward, forward, keys[1])
        return *sides, slot, mirror

    @cached_property
    def sources_by_hub(self) -> Tensor:
        """On the CPU, the rows by first neighbour, then degree, then neighbours."""
        ptr, col = self.forward.ptr.numpy(), self.forward.col.numpy()
        # The checksum makes equal rows adjacent.
        checksum = np.add.reduceat(col, ptr[:-1], dtype=col.dtype)
        sources = torch.from_numpy(checksum).argsort(stable=True)
        keys = torch.from_numpy((col[ptr[:-1]].astype(np.int64) << 32) + np.diff(ptr))
        return sources[keys[sources].argsort(stable=True)]

    @property
    def arrays(self) -> tuple[Tensor, ...]:
        """The pointers and columns of both directions, for the kernels."""
        return self.forward.ptr, self.forward.col, self.backward.ptr, self.backward.col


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
    """What a path is divided by: a function of its ends, and of each inner node."""

    metric: str | EndsFunction
    inner: InnerFunction | None = None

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
        """The table is small: ``E`` edges give under ``sqrt(2 * E)`` degrees."""
        degrees, degree_class = row_degree[:0], row_degree  # Jaccard has no table.
        if self.metric != "jc":
            degrees, degree_class = row_degree.clamp(min=1).unique(return_inverse=True)
        degrees = as_precise(degrees)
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


class Repeats(NamedTuple):
    """The walks of four steps that repeat a node, which ``walks=False`` subtracts.

    Let ``v`` be the weights of inner nodes, ``s_x`` their sum around ``x``, and
    ``C_ji`` their sum over the common neighbours ``a`` of two different nodes. By
    inclusion and exclusion, such walks from ``j`` to ``i`` weigh::

        C_ji * (v_j * s_j + v_i * s_i)          a step out and back at either end
        + sum of v_a**2 * (s_a - v_j - v_i)     the same at the middle, to a third node
        + v_j * t_j + v_i * t_i - 3 * v_j * v_i * C_ji

    The last line applies only if ``j`` and ``i`` are neighbours. It counts the walks
    around a triangle at either end: ``t_x`` is the sum of ``v_y * C_xy`` around ``x``.
    """

    steps: DegreeSortedCsr  # The graph without self-loops, which no path takes.
    detours: Tensor  # `v_x * s_x` of each row.
    around: Tensor  # `s_a` of each column.
    triangles: Tensor  # The last line, for each entry of `steps`; empty if bipartite.

    @classmethod
    def of(cls, side: DegreeSortedCsr, weights: PathWeights, homogeneous: bool) -> Self:
        triangles = weights.row[:0]
        if homogeneous:
            graph = side.forward
            graph = graph.where(graph.row != graph.col)
            side = DegreeSortedCsr(graph, graph, side.rank_key)
            triangles = _triangle_rounds(graph, weights.row)
        detours = weights.row * _sum_around(side.forward, weights.col)
        return cls(side, detours, _sum_around(side.backward, weights.row), triangles)

    def rounding_error(self, weights: PathWeights) -> Tensor:
        """A bound on what subtracting these leaves, relative to the two-step sums."""
        largest = torch.cat([self.detours, weights.col * self.around]).max()
        return largest * _ROUNDING_ULPS * torch.finfo(largest.dtype).eps


def _sum_around(graph: Csr, weight: Tensor, value: Tensor | None = None) -> Tensor:
    return bag_sum(graph, weight[:, None], value)[:, 0]


def _triangle_rounds(graph: Csr, weight: Tensor) -> Tensor:
    row, col = graph.row, graph.col.long()
    keys, common = row * graph.num_cols + col, weight.new_zeros(len(col))
    # Each edge looks up the neighbours of its later node, which has fewer of them.
    edges = (row > col).nonzero().flatten()
    for block in spgemm.blocks(pointers(graph.degree[row[edges]])):
        thirds = graph.select(row[edges[block]])[0]
        edge = edges[block][thirds.row]
        wanted = col[edge] * graph.num_cols + thirds.col
        closes = find_keys(keys, wanted)[1]
        add_at(common, edge[closes], weight[thirds.col[closes]])
    common += common[graph.transposed[1]]
    rounds = weight * _sum_around(graph, weight, common)
    return rounds[row] + rounds[col] - 3 * weight[row] * weight[col] * common
