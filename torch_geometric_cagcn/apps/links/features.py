"""Features of node pairs, each computed as if the pair's own edge were absent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from torch_geometric_cagcn.apps.links import kernels
from torch_geometric_cagcn.apps.links.content import COSINES, Content
from torch_geometric_cagcn.apps.links.evidence import Evidence, warn_of_unused
from torch_geometric_cagcn.apps.links.recency import HALF_LIVES, Recency
from torch_geometric_cagcn.errors import InputError, check_choice
from torch_geometric_cagcn.ops.backend import chunks, launch, without_autocast
from torch_geometric_cagcn.ops.cir.features import SUMMARIES, Terms
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.dispatch import use_backend
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.utils.link_graph import LinkGraph, LinkRelation, edge_time
from torch_geometric_cagcn.utils.possible_pairs import PossiblePairs
from torch_geometric_cagcn.utils.stores import edges_of

HUB_DEGREE = 2500  # CIR skips nodes with more neighbours, which cost too much.
_PAIRS_PER_CHUNK, _PAIRS_PER_BLOCK = 256, 2**18
_CIR = ("reach", "salton_mean", "damped_mean", "damped_max")  # The others do not help.


_STEPS = "shared_targets", "shared_sources", "forward_paths", "backward_paths"

Weighted = tuple[Csr, Tensor]  # With a row of weights for each entry.


class Group(NamedTuple):
    pair: tuple[str, ...] = ()
    end: tuple[str, ...] = ()  # Each gives a column for each end.

    def columns(self, is_ordered: bool) -> tuple[str, ...]:
        """The ends go by their degree, unless direction or types give them an order."""
        ends = ("source", "target") if is_ordered else ("light", "heavy")
        return (*self.pair, *(f"{end}_{name}" for end in ends for name in self.end))


def _recent(*names: str) -> tuple[str, ...]:
    return tuple(f"{life}_{name}" for name in names for life in HALF_LIVES)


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
    "types": Group(),  # The columns of these two depend on the graph.
    "relations": Group(),
    "direction": Group(
        (
            "reverse_edge",
            *(name + kind for name in _STEPS for kind in ("", "_allocation")),
        ),
        ("out_degree", "in_degree", *(f"directed_cir_{name}" for name in _CIR)),
    ),
    "time": Group(
        _recent("common_neighbours"),
        _recent("degree", "new_neighbours", "shared", "cir_sum", "cir_max"),
    ),
    "replies": Group(_recent("reverse_edge"), _recent("out_degree")),
}
PLAIN_GROUPS = "overlap", "cir", "walks", "nodes", "content"
_NEEDS = {
    "content": "node features; set 'x'",
    "types": "a 'node_type', and edges between several pairs of types",
    "relations": "a 'HeteroData' with a further relation among the same nodes",
    "direction": "'directed=True'",
    "time": "a 'time' for each edge",
    "replies": "'directed=True', and a 'time' for each edge",
}


def validate_groups(groups: Sequence[str] | None) -> tuple[str, ...] | None:
    if groups is None:
        return None
    given = (groups,) if isinstance(groups, str) else tuple(groups)
    for group in given or [None]:  # An empty list fails the check too.
        check_choice("groups", group, GROUPS)
    return tuple(dict.fromkeys(given))


@dataclass(frozen=True, eq=False)
class LinkFeatures:
    """Computes features on the CPU. Most groups see the ``edges`` without direction."""

    edges: LinkGraph
    groups: tuple[str, ...]
    content: Content | None = None
    other_edges: Mapping[str, LinkGraph] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        data: Any,
        relation: LinkRelation,
        groups: tuple[str, ...] | None,
        directed: bool,
        find_sides: bool = True,
    ) -> Self:
        """Without ``groups``, it takes all that ``data`` supports."""
        store = relation.store(data)
        pairs = relation.numbered("edge_index", edges_of(store))
        relation.check_both_directions(data, directed)
        possible = relation.possible_pairs(data, pairs, directed, find_sides)
        edges = LinkGraph.of(possible, pairs, edge_time(store))
        evidence = Evidence(data, relation)
        others = evidence.inner_graphs()
        warn_of_unused(data, relation)

        joined = possible.joined if directed else possible.joined.triu()
        has = {
            "content": evidence.has_attributes,
            "types": "node_type" in relation.node_stores(data)[0] and joined.sum() > 1,
            "relations": bool(others),
            "direction": possible.directed,
            "time": edges.time is not None,
            "replies": possible.directed and edges.time is not None,
        }
        groups = groups or tuple(name for name in GROUPS if has.get(name, True))
        for name in groups:
            if not has.get(name, True):
                raise InputError(f"The group {name!r} needs {_NEEDS[name]}")
        content = None
        if "content" in groups:
            with without_autocast(pairs.device):
                content = Content.of(evidence.attributes(), relation.num_nodes)
        return cls(edges, groups, content, others if "relations" in groups else {})

    @property
    def possible(self) -> PossiblePairs:
        return self.edges.possible

    @property
    def graph(self) -> Csr:
        return self.edges.undirected

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for group in self.groups for name in self.names_of(group))

    def names_of(self, group: str) -> tuple[str, ...]:
        def by_relation(*names: str) -> tuple[str, ...]:
            return tuple(f"{key}_{name}" for key in self.other_edges for name in names)

        types = tuple(f"type_{each}" for each in range(len(self.possible.joined)))
        groups = GROUPS | {
            "types": Group((), types),
            "relations": Group(
                by_relation("edge", "common"), by_relation("degree", "linked")
            ),
        }
        return groups[group].columns(self.possible.is_ordered)

    def types_with_content(self) -> list[int]:
        if self.content is None:
            return []
        return self.possible.node_type[self.content.vectors.any(1)].unique().tolist()

    def before(self, time: float) -> Self:
        others = {name: each.before(time) for name, each in self.other_edges.items()}
        return replace(self, edges=self.edges.before(time), other_edges=others)

    def without_edges(self, keys: Tensor) -> Self:
        return replace(self, edges=self.edges.without(keys))

    def without_groups(self, *names: str) -> Self:
        groups = tuple(name for name in self.groups if name not in names)
        content = self.content if "content" in groups else None
        return replace(self, groups=groups, content=content)

    def __call__(self, pairs: Tensor, progress: bool = False) -> Tensor:
        """A row of ``names`` for each pair."""
        keys, position = self.possible.keys(pairs).unique(return_inverse=True)
        distinct, order = self.possible.pairs(keys), torch.arange(len(keys))
        if not self.possible.directed:
            distinct, order = _group_by_first_end(distinct)
        out = torch.empty(len(keys), len(self.names), dtype=torch.float32)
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
        return _without_hubs(self.graph)

    @cached_property
    def recency(self) -> Recency:
        return Recency.of(self.edges)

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


def _without_hubs(graph: Csr) -> Csr:
    """The graph with the rows of hubs emptied. The limit is one higher here, since
    these degrees include the pair's own edge.
    """
    is_kept = graph.degree <= HUB_DEGREE + 1
    return (
        graph if is_kept.all() else graph.where(is_kept.repeat_interleave(graph.degree))
    )


def _cir_summaries(
    lists: Csr,
    without_hubs: Csr,
    transposed: Csr,
    pairs: Tensor,
    degree: Tensor,
    weights: Tensor | None = None,
) -> Tensor:
    """Compares each pair's second end with the ``degree`` nodes in its first end's
    list. After :data:`_CIR` come the weighted sums, and then the weighted maxima.
    """
    identity = torch.arange(lists.num_rows)
    terms = Terms(
        transposed,
        without_hubs,
        lists,
        transposed,
        identity,
        weights=weights,
        without_edge=True,
    )
    width = len(SUMMARIES) + (0 if weights is None else 2 * weights.size(1))
    out = torch.zeros(len(degree), width, dtype=torch.float32)
    rows = (degree <= HUB_DEGREE).nonzero()[:, 0]
    terms.summarise((pairs[1, rows], pairs[0, rows], rows), out, 0, lambda done: None)
    sums, maxima = (range(len(SUMMARIES) + first, width, 2) for first in (0, 1))
    return out[:, [*map(SUMMARIES.index, _CIR), *sums, *maxima]]


def _with_ones(graph: Csr, width: int = 1) -> Weighted:
    return graph, torch.ones(len(graph.col), width, dtype=torch.float32)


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
        first, second = self._order().T[..., None]
        columns = []
        for group in self.parent.groups:
            pair_out, end_out = getattr(self, group)()
            one, other = end_out.unbind(1)
            # Ends that tie get the smaller and the larger of each value.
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
        return self._zeros(0), self._cir_columns[..., : len(_CIR)]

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

    def types(self) -> tuple[Tensor, Tensor]:
        possible = self.parent.possible
        ends = one_hot(possible.node_type[self.pairs.T], len(possible.joined))
        return self._zeros(0), ends.float()

    def relations(self) -> tuple[Tensor, Tensor]:
        """``linked`` counts an end's neighbours there that link to the other end."""
        pair_out, end_out, own = [], [], _with_ones(self.graph)
        for edges in self.parent.other_edges.values():
            other = _with_ones(edges.undirected)
            is_edge = edges.contains(self.pairs)
            pair_out += [is_edge[:, None].float(), self._path_sums(other, other)]
            linked = self._path_sums(other, own), self._path_sums(own, other)
            end_out += [
                other[0].degree[self.pairs.T, None].float(),
                torch.stack(linked, dim=1),
            ]
        return torch.cat(pair_out, dim=1), torch.cat(end_out, dim=2)

    def direction(self) -> tuple[Tensor, Tensor]:
        edges, pairs = self.parent.edges, self.pairs
        outgoing, incoming = edges.outgoing, edges.outgoing.transposed[0]
        both_ways = edges.contains(pairs), edges.contains(pairs.flip(0))
        exists = torch.stack(both_ways, dim=1).float()
        out_degree = outgoing.degree[pairs.T] - exists
        in_degree = incoming.degree[pairs.T] - exists.flip(1)

        root = self.graph.degree.float().rsqrt()
        weights = torch.stack([torch.ones_like(root), root], dim=1)
        out, back = ((each, weights[each.col]) for each in (outgoing, incoming))
        steps = (out, out), (back, back), (out, back), (back, out)
        cir = [
            _cir_summaries(lists, _without_hubs(lists), transposed, ends, degree)
            for lists, transposed, ends, degree in (
                (outgoing, incoming, pairs, out_degree[:, 0]),
                (incoming, outgoing, pairs.flip(0), in_degree[:, 1]),
            )
        ]
        return (
            torch.cat(
                [exists[:, 1:], *(self._path_sums(*each) for each in steps)], dim=1
            ),
            torch.cat(
                [out_degree[..., None], in_degree[..., None], torch.stack(cir, dim=1)],
                dim=2,
            ),
        )

    def time(self) -> tuple[Tensor, Tensor]:
        """An end's ``shared`` weights the common neighbours by its own edges alone."""
        recency = self.parent.recency
        recent = self.graph, recency.latest
        ones = _with_ones(self.graph, len(HALF_LIVES))
        shared = self._path_sums(recent, ones), self._path_sums(ones, recent)
        ends = (
            *(recency.of_ends(name, self.pairs) for name in ("events", "first")),
            torch.stack(shared, dim=1),
            self._cir_columns[..., len(_CIR) :],
        )
        return self._path_sums(recent, recent), torch.cat(ends, dim=2)

    def replies(self) -> tuple[Tensor, Tensor]:
        recency = self.parent.recency
        on_reverse = recency.at("sent", self.pairs.flip(0)).float()
        return on_reverse, recency.of_ends("sent", self.pairs)

    def _order(self) -> Tensor:
        """The end with the lower number here gets the first columns."""
        possible = self.parent.possible
        if possible.directed:
            return torch.arange(2).expand(self.count, 2)
        return possible.node_type[self.pairs.T] * possible.num_nodes + self.degree

    def _path_sums(self, first: Weighted, second: Weighted) -> Tensor:
        out = self._zeros(first[1].size(1))
        matrices = [
            (graph.ptr, graph.col, weights) for graph, weights in (first, second)
        ]
        launch(kernels.path_sums, self.spans, *matrices, self.pairs, out)
        return out

    @cached_property
    def _cir_columns(self) -> Tensor:
        """An end's terms compare the other end with each of its own neighbours."""
        weights = self.parent.recency.latest if "time" in self.parent.groups else None
        # Both ends in one call, so that each node's paths are counted once.
        both = torch.stack([self.pairs.T.flatten(), self.pairs.flip(0).T.flatten()])
        graphs = self.graph, self.parent.without_hubs, self.graph
        out = _cir_summaries(*graphs, both, self.degree.flatten(), weights)
        return out.unflatten(0, (self.count, 2))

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
