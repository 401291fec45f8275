"""Features of node pairs, each computed as if the pair's own edge were absent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.apps.links import kernels
from torch_geometric_cagcn.apps.links.content import COSINES, Content
from torch_geometric_cagcn.errors import InputError, check_choice
from torch_geometric_cagcn.ops.backend import chunks, launch, on_host, without_autocast
from torch_geometric_cagcn.ops.cir.features import SUMMARIES, Terms
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.dispatch import use_backend
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.progress import is_shown, progress_bar
from torch_geometric_cagcn.utils.labels import labelled_stores, pairs_of, set_pair_rows
from torch_geometric_cagcn.utils.relations import label_prefixes
from torch_geometric_cagcn.utils.undirected import (
    check_homogeneous,
    checked_pairs,
    pair_keys,
    pairs_of_keys,
    undirected_graph,
)

HUB_DEGREE = 2500  # CIR skips nodes with more neighbours, which cost too much.
_PAIRS_PER_CHUNK, _PAIRS_PER_BLOCK = 256, 2**18
_CIR = ("reach", "salton_mean", "damped_mean", "damped_max")  # The others do not help.


class Group(NamedTuple):
    pair: tuple[str, ...]
    end: tuple[str, ...]  # Each gives two columns: for the lower and the higher degree.

    @property
    def columns(self) -> tuple[str, ...]:
        ends = [f"{end}_{name}" for end in ("light", "heavy") for name in self.end]
        return (*self.pair, *ends)


GROUPS = {
    "overlap": Group(
        ("common_neighbours", "adamic_adar", "resource_allocation", "jaccard"), ()
    ),
    "cir": Group((), tuple(f"cir_{name}" for name in _CIR)),
    "walks": Group(kernels.WALK_PAIR_COLUMNS, kernels.WALK_END_COLUMNS),
    "nodes": Group((), ("degree", "neighbours_degree")),
    "content": Group(
        (*COSINES, *kernels.WALK_CONTENT_PAIR_COLUMNS, *kernels.CONTENT_PAIR_COLUMNS),
        (*kernels.WALK_CONTENT_END_COLUMNS, *kernels.CONTENT_END_COLUMNS),
    ),
}


def column_names(groups: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for group in groups for name in GROUPS[group].columns)


def validate_groups(groups: Sequence[str] | None) -> tuple[str, ...] | None:
    if groups is None:
        return None
    given = (groups,) if isinstance(groups, str) else tuple(groups)
    for group in given or [None]:  # An empty list fails the check too.
        check_choice("groups", group, GROUPS)
    return tuple(dict.fromkeys(given))


@functional_transform("add_link_features")
class AddLinkFeatures(BaseTransform):
    r"""Adds link prediction heuristics for the node pairs in :obj:`edge_label_index` of
    an undirected graph (functional name: :obj:`add_link_features`).

    A pair and its reverse get the same row. A pair that is an edge is computed exactly
    as if that edge were absent, so a training label never shows in its own features.
    Self-loops and edge weights play no part. After :obj:`split_labels=True`, the
    features go to :obj:`pos_edge_label_attr` and :obj:`neg_edge_label_attr`.

    Args:
        groups (list[str], optional): Any of :obj:`"overlap"` (common neighbours),
            :obj:`"cir"`, :obj:`"walks"` (random walks from both ends), :obj:`"nodes"`
            (degrees) and :obj:`"content"` (cosines of :obj:`x`). (default: all, with
            :obj:`"content"` only if the graph has an :obj:`x`)
        attr_name (str, optional): The attribute to write, with a row for each pair.
            (default: :obj:`"edge_label_attr"`)
        progress (bool, optional): Whether long runs show a progress bar.
            (default: on a terminal)

    Attributes:
        columns (tuple[str]): The names of the columns. Without :obj:`groups`, they
            are those of the latest graph, where :obj:`"content"` comes last.
    """

    def __init__(
        self,
        groups: Sequence[str] | None = None,
        attr_name: str = "edge_label_attr",
        *,
        progress: bool | None = None,
    ) -> None:
        self.groups = validate_groups(groups)
        self.attr_name, self.progress = attr_name, progress
        self.columns = column_names(self.groups or tuple(GROUPS))

    @on_host()
    def forward(self, data: Data) -> Data:
        check_homogeneous(data)
        (store,) = labelled_stores(data)
        features, rows = LinkFeatures.of(data, self.groups), {}
        for prefix in label_prefixes(store):
            given = pairs_of(store, prefix)
            pairs = checked_pairs(f"{prefix}edge_label_index", given, data.num_nodes)
            found = features(pairs, is_shown(self.progress)).to(
                torch.get_default_dtype()
            )
            rows[prefix + self.attr_name] = found.to(given.device)
        set_pair_rows(store, rows)
        self.columns = column_names(features.groups)
        return data

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}(groups={self.groups}, "
            f"attr_name={self.attr_name!r})"
        )


@dataclass(frozen=True, eq=False)
class LinkFeatures:
    """Computes features on the CPU. ``graph`` is symmetric, and has no self-loops."""

    graph: Csr
    groups: tuple[str, ...]
    content: Content | None = None

    @classmethod
    def of(cls, data: Any, groups: tuple[str, ...] | None) -> Self:
        """Without ``groups``, it takes all that ``data`` supports."""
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
        """A row of ``column_names(groups)`` for each pair."""
        num_nodes = self.graph.num_rows
        keys, position = pair_keys(pairs, num_nodes).unique(return_inverse=True)
        distinct, order = _group_by_first_end(pairs_of_keys(keys, num_nodes))
        shape = len(keys), len(column_names(self.groups))
        out = torch.empty(shape, dtype=torch.float32)
        with (
            use_backend("compiled"),
            without_autocast(out.device),
            progress_bar("Link features", len(keys), progress, unit="pair") as bar,
        ):
            for rows in order.split(_PAIRS_PER_BLOCK) if len(keys) else ():
                out[rows] = _PairBlock(self, distinct[:, rows]).features()
                bar.update(len(rows))
        return out[position]

    @cached_property
    def without_hubs(self) -> Csr:
        """The graph with the rows of hubs emptied. The limit is one higher here, since
        these degrees include the pair's own edge.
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


def _group_by_first_end(pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The pairs with their more frequent end first, and the order that sorts them by
    that end, so that consecutive pairs share its walk.
    """
    _, node, count = pairs.unique(return_inverse=True, return_counts=True)
    flipped = pairs.where(count[node[0]] >= count[node[1]], pairs.flip(0))
    return flipped, flipped[0].argsort(stable=True)


def _empty_matrix(num_nodes: int) -> Matrix:
    ptr, col = torch.zeros(num_nodes + 1).long(), torch.empty(0).int()
    return Matrix(Csr(ptr, col, 0), col.float())


class _PairBlock:
    """Has a method for each group, which returns the pairs' columns, of shape
    ``[pairs, columns]``, and those of their ends, of shape ``[pairs, 2, columns]``.
    """

    def __init__(self, parent: LinkFeatures, pairs: Tensor) -> None:
        self.parent, self.graph, self.pairs = parent, parent.graph, pairs
        self.count = pairs.size(1)
        self.spans = chunks(self.count, _PAIRS_PER_CHUNK)
        found = self._zeros(4)
        arrays = self.graph.ptr, self.graph.col, pairs
        launch(kernels.common_neighbours, self.spans, *arrays, found)
        self.is_edge, self.common = found[:, 0] > 0, found[:, 1:]
        full_degree = (self.graph.ptr[pairs + 1] - self.graph.ptr[pairs]).T
        self.degree = full_degree - self.is_edge[:, None].long()

    def features(self) -> Tensor:
        first, second = self.degree.T[..., None]
        columns = []
        for group in self.parent.groups:
            pair_out, end_out = getattr(self, group)()
            one, other = end_out.unbind(1)
            # Ends of equal degree get the smaller and the larger of each value.
            smaller, larger = torch.minimum(one, other), torch.maximum(one, other)
            light = one.where(first < second, other).where(first != second, smaller)
            heavy = other.where(first < second, one).where(first != second, larger)
            columns += [pair_out, light, heavy]
        return torch.cat(columns, dim=1)

    def overlap(self) -> tuple[Tensor, Tensor]:
        count = self.common[:, :1]
        union = self.degree.sum(1, keepdim=True) - count
        jaccard = count / union.clamp(min=1)
        return torch.cat([self.common, jaccard], dim=1), self._zeros(2, 0)

    def cir(self) -> tuple[Tensor, Tensor]:
        """An end's terms compare the other end with each of its own neighbours."""
        graph, identity = self.graph, torch.arange(self.graph.num_rows)
        terms = Terms(
            graph, self.parent.without_hubs, graph, graph, identity, without_edge=True
        )
        out = self._zeros(2, len(SUMMARIES))
        # Both ends in one call, so that each node's paths are counted once.
        rows = (self.degree <= HUB_DEGREE).flatten().nonzero()[:, 0]
        owners, others = self.pairs.T.flatten(), self.pairs.flip(0).T.flatten()
        queries = others[rows], owners[rows], rows
        terms.summarise(queries, out.flatten(0, 1), 0, lambda done: None)
        return self._zeros(0), out[..., [SUMMARIES.index(name) for name in _CIR]]

    def walks(self) -> tuple[Tensor, Tensor]:
        pair_out, end_out = self._walk_columns
        return (
            pair_out[:, : len(kernels.WALK_PAIR_COLUMNS)],
            end_out[..., : len(kernels.WALK_END_COLUMNS)],
        )

    def nodes(self) -> tuple[Tensor, Tensor]:
        own_edge = (self.degree.flip(1) + 1) * self.is_edge[:, None]
        total = self.parent.neighbours_degrees[self.pairs.T] - own_edge
        mean = total / self.degree.clamp(min=1)
        return self._zeros(0), torch.stack([self.degree.float(), mean.float()], dim=2)

    def content(self) -> tuple[Tensor, Tensor]:
        content = self.parent.content
        assert content is not None
        pair_out = self._zeros(len(kernels.CONTENT_PAIR_COLUMNS))
        end_out = self._zeros(2, len(kernels.CONTENT_END_COLUMNS))
        words = content.words or _empty_matrix(self.graph.num_rows)
        launch(
            kernels.content_features,
            self.spans,
            (self.graph.ptr, self.graph.col),
            *(words.arrays, words.pattern.num_cols, content.similar.arrays),
            *(self.pairs, pair_out, end_out),
        )
        walk_pair = self._walk_columns[0][:, len(kernels.WALK_PAIR_COLUMNS) :]
        walk_ends = self._walk_columns[1][..., len(kernels.WALK_END_COLUMNS) :]
        return (
            torch.cat([content.cosines(self.pairs), walk_pair, pair_out], dim=1),
            torch.cat([walk_ends, end_out], dim=2),
        )

    @cached_property
    def _walk_columns(self) -> tuple[Tensor, Tensor]:
        content = self.parent.content
        vectors = torch.empty(self.graph.num_rows, 0, dtype=torch.float32)
        if content is not None:
            vectors = content.vectors
        pair_names = kernels.WALK_PAIR_COLUMNS + kernels.WALK_CONTENT_PAIR_COLUMNS
        end_names = kernels.WALK_END_COLUMNS + kernels.WALK_CONTENT_END_COLUMNS
        pair_out, end_out = self._zeros(len(pair_names)), self._zeros(2, len(end_names))
        launch(
            kernels.walk_features,
            self.spans,
            *(self.graph.ptr, self.graph.col, self.pairs, self.is_edge),
            *(vectors, pair_out, end_out),
        )
        return pair_out, end_out

    def _zeros(self, *shape: int) -> Tensor:
        return torch.zeros(self.count, *shape, dtype=torch.float32)
