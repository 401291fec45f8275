"""The named features of node pairs, each as if the pair's own edge were absent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.links.content import COSINES, Content
from torch_geometric_cagcn.apps.links.kernels import (
    link_content,
    link_overlap,
    link_walks,
)
from torch_geometric_cagcn.errors import InputError, check_choice
from torch_geometric_cagcn.ops.backend import (
    chunks,
    launch,
    without_autocast,
)
from torch_geometric_cagcn.ops.cir.features import SUMMARIES, Terms
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.dispatch import use_backend
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.utils.undirected import (
    pair_keys,
    pairs_of_keys,
    undirected_graph,
)

HUB_DEGREE = 2500  # CIR leaves out what a node with more neighbours would cost.
_PAIRS_PER_CHUNK, _PAIRS_PER_BLOCK = 256, 2**18
_CIR = ("reach", "salton_mean", "damped_mean", "damped_max")  # The others add nothing.


class Group(NamedTuple):
    of_pair: tuple[str, ...]
    of_end: tuple[str, ...]  # Each gives a column for the lighter end and the heavier.

    @property
    def columns(self) -> tuple[str, ...]:
        ends = [f"{end}_{name}" for end in ("light", "heavy") for name in self.of_end]
        return (*self.of_pair, *ends)


GROUPS = {
    "overlap": Group(
        ("common_neighbours", "adamic_adar", "resource_allocation", "jaccard"), ()
    ),
    "cir": Group((), tuple(f"cir_{name}" for name in _CIR)),
    "walks": Group(link_walks.OF_PAIR, link_walks.OF_END),
    "nodes": Group((), ("degree", "neighbours_degree")),
    "content": Group(
        (*COSINES, *link_walks.CONTENT_OF_PAIR, *link_content.OF_PAIR),
        (*link_walks.CONTENT_OF_END, *link_content.OF_END),
    ),
}


def columns_of(groups: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for group in groups for name in GROUPS[group].columns)


def checked_groups(groups: Sequence[str] | None) -> tuple[str, ...] | None:
    if groups is None:
        return None
    given = (groups,) if isinstance(groups, str) else tuple(groups)
    for group in given or [None]:  # An empty list fails the check too.
        check_choice("groups", group, GROUPS)
    return tuple(dict.fromkeys(given))


@dataclass(frozen=True, eq=False)
class LinkFeatures:
    """Of a symmetric ``graph`` without self-loops, on the CPU."""

    graph: Csr
    groups: tuple[str, ...]
    content: Content | None = None

    @classmethod
    def of(cls, data: Any, groups: tuple[str, ...] | None) -> Self:
        """Without ``groups``, all that ``data`` allows."""
        graph, x = undirected_graph(data), data.x
        has_content = x is not None and 0 not in getattr(x, "shape", ())
        if groups is None:
            groups = tuple(name for name in GROUPS if has_content or name != "content")
        if "content" not in groups:
            return cls(graph, groups)
        if not has_content:
            raise InputError("The group 'content' needs node features; set 'x'")
        with without_autocast(graph.ptr.device):
            return cls(graph, groups, Content.of(x, graph.num_rows))

    def __call__(self, pairs: Tensor, progress: bool = False) -> Tensor:
        """A row of ``columns_of(groups)`` for each pair."""
        num_nodes = self.graph.num_rows
        keys, position = pair_keys(pairs, num_nodes).unique(return_inverse=True)
        distinct, order = _in_runs(pairs_of_keys(keys, num_nodes))
        shape = len(keys), len(columns_of(self.groups))
        out = torch.empty(shape, dtype=torch.float32)
        with (
            use_backend("compiled"),
            without_autocast(out.device),
            progress_bar("Link features", len(keys), progress, unit="pair") as bar,
        ):
            for rows in order.split(_PAIRS_PER_BLOCK) if len(keys) else ():
                out[rows] = _Block(self, distinct[:, rows]).features()
                bar.update(len(rows))
        return out[position]

    @cached_property
    def without_hubs(self) -> Csr:
        """The graph with the rows of hubs emptied. An end of a pair is compared with
        the limit without the pair's own edge, so the limit here is one higher.
        """
        degree = self.graph.degree
        if not len(degree) or degree.max() <= HUB_DEGREE + 1:
            return self.graph
        return self.graph.where((degree <= HUB_DEGREE + 1).repeat_interleave(degree))

    @cached_property
    def neighbours_degrees(self) -> Tensor:
        """For each node, the sum of its neighbours' degrees."""
        graph = self.graph
        return pointers(graph.degree[graph.col])[graph.ptr].diff()


def _in_runs(pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The pairs with their more frequent end first, and their order by that end."""
    _, node, count = pairs.unique(return_inverse=True, return_counts=True)
    turned = pairs.where(count[node[0]] >= count[node[1]], pairs.flip(0))
    return turned, turned[0].argsort(stable=True)


def _no_words(num_nodes: int) -> Matrix:
    ptr, col = torch.zeros(num_nodes + 1).long(), torch.empty(0).int()
    return Matrix(Csr(ptr, col, 0), col.float())


class _Block:
    """A group's method gives ``[pairs, of_pair]`` and ``[pairs, 2, of_end]``."""

    def __init__(self, source: LinkFeatures, pairs: Tensor) -> None:
        self.source, self.graph, self.pairs = source, source.graph, pairs
        self.count = pairs.size(1)
        self.spans = chunks(self.count, _PAIRS_PER_CHUNK)
        found = self._zeros(4)
        arrays = self.graph.ptr, self.graph.col, pairs
        launch(link_overlap.common_neighbours, self.spans, *arrays, found)
        self.is_edge, self.common = found[:, 0] > 0, found[:, 1:]
        whole_degree = (self.graph.ptr[pairs + 1] - self.graph.ptr[pairs]).T
        self.degree = whole_degree - self.is_edge[:, None].long()

    def features(self) -> Tensor:
        first, second = self.degree.T[..., None]
        columns = []
        for group in self.source.groups:
            of_pair, of_ends = getattr(self, group)()
            one, other = of_ends.unbind(1)
            # Ends of equal degree get the smaller and the larger of each value.
            smaller, larger = torch.minimum(one, other), torch.maximum(one, other)
            light = one.where(first < second, other).where(first != second, smaller)
            heavy = other.where(first < second, one).where(first != second, larger)
            columns += [of_pair, light, heavy]
        return torch.cat(columns, dim=1)

    def overlap(self) -> tuple[Tensor, Tensor]:
        count = self.common[:, :1]
        union = self.degree.sum(1, keepdim=True) - count
        jaccard = count / union.clamp(min=1)
        return torch.cat([self.common, jaccard], dim=1), self._zeros(2, 0)

    def cir(self) -> tuple[Tensor, Tensor]:
        """An end's terms compare the other end with each of its own neighbours."""
        graph, itself = self.graph, torch.arange(self.graph.num_rows)
        terms = Terms(
            graph, self.source.without_hubs, graph, graph, itself, without_edge=True
        )
        out = self._zeros(2, len(SUMMARIES))
        # Both ends in one call, so that each node's paths are counted once.
        rows = (self.degree <= HUB_DEGREE).flatten().nonzero()[:, 0]
        owners, others = self.pairs.T.flatten(), self.pairs.flip(0).T.flatten()
        asked = others[rows], owners[rows], rows
        terms.summarise(asked, out.flatten(0, 1), 0, lambda done: None)
        return self._zeros(0), out[..., [SUMMARIES.index(name) for name in _CIR]]

    def walks(self) -> tuple[Tensor, Tensor]:
        of_pair, of_ends = self._walked
        return (
            of_pair[:, : len(link_walks.OF_PAIR)],
            of_ends[..., : len(link_walks.OF_END)],
        )

    def nodes(self) -> tuple[Tensor, Tensor]:
        lost = (self.degree.flip(1) + 1) * self.is_edge[:, None]
        total = self.source.neighbours_degrees[self.pairs.T] - lost
        mean = total / self.degree.clamp(min=1)
        return self._zeros(0), torch.stack([self.degree.float(), mean.float()], dim=2)

    def content(self) -> tuple[Tensor, Tensor]:
        content = self.source.content
        assert content is not None
        of_pair = self._zeros(len(link_content.OF_PAIR))
        of_ends = self._zeros(2, len(link_content.OF_END))
        words = content.words or _no_words(self.graph.num_rows)
        launch(
            link_content.describe_pairs,
            self.spans,
            (self.graph.ptr, self.graph.col),
            *(words.arrays, words.pattern.num_cols, content.alike.arrays),
            *(self.pairs, of_pair, of_ends),
        )
        walked_pair = self._walked[0][:, len(link_walks.OF_PAIR) :]
        walked_ends = self._walked[1][..., len(link_walks.OF_END) :]
        return (
            torch.cat([content.cosines(self.pairs), walked_pair, of_pair], dim=1),
            torch.cat([walked_ends, of_ends], dim=2),
        )

    @cached_property
    def _walked(self) -> tuple[Tensor, Tensor]:
        content = self.source.content
        vectors = torch.empty(self.graph.num_rows, 0, dtype=torch.float32)
        if content is not None:
            vectors = content.vectors
        of_pair = self._zeros(len(link_walks.OF_PAIR + link_walks.CONTENT_OF_PAIR))
        of_ends = self._zeros(2, len(link_walks.OF_END + link_walks.CONTENT_OF_END))
        launch(
            link_walks.describe_pairs,
            self.spans,
            *(self.graph.ptr, self.graph.col, self.pairs, self.is_edge),
            *(vectors, of_pair, of_ends),
        )
        return of_pair, of_ends

    def _zeros(self, *shape: int) -> Tensor:
        return torch.zeros(self.count, *shape, dtype=torch.float32)
