"""The walks of four steps that repeat a node, which ``walks=False`` takes off.

With ``v`` the weights of inner nodes, ``s_x`` their sum around ``x``, and ``C_ji``
their sum over the common neighbours ``a`` of two different nodes, those from ``j`` to
``i`` weigh, by inclusion and exclusion::

    C_ji * (v_j * s_j + v_i * s_i)          a step out and back at either end
    + sum of v_a**2 * (s_a - v_j - v_i)     the same at the middle, to a third node
    + v_j * t_j + v_i * t_i - 3 * v_j * v_i * C_ji

The last line is for neighbours ``j`` and ``i`` alone, and counts the rounds of a
triangle at either end: ``t_x`` is the sum of ``v_y * C_xy`` around ``x``.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.cir import spgemm
from torch_geometric_cagcn.ops.cir.graph import DegreeSortedCsr
from torch_geometric_cagcn.ops.cir.normaliser import PathWeights
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.spmm import bag_sum

_LAST_PLACES = 64


class Repeats(NamedTuple):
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
        return largest * _LAST_PLACES * torch.finfo(largest.dtype).eps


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
        closes = keys[torch.searchsorted(keys, wanted)] == wanted
        common.index_add_(0, edge[closes], weight[thirds.col[closes]])
    common += common[graph.transposed[1]]
    rounds = weight * _sum_around(graph, weight, common)
    return rounds[row] + rounds[col] - 3 * weight[row] * weight[col] * common
