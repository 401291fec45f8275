"""Reading a graph and its weights from any of the forms that PyG has for them."""

import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr, match_edges
from torch_geometric_cagcn.utils.stores import (
    edges_of,
    entries_of,
    has_matrix,
    is_sparse,
    with_values,
)


@dataclass(eq=False)  # An older torch cannot compile a named tuple's properties.
class LayerCall:
    """The arguments of a layer, seen with messages flowing from source to target."""

    x: Any
    adjacency: Any
    weight: Tensor | None
    size: Any
    node_dim: int
    flow: str

    @property
    def is_flipped(self) -> bool:
        return self.flow == "target_to_source" and not is_sparse(self.adjacency)

    @property
    def is_bipartite(self) -> bool:
        return not isinstance(self.x, Tensor)

    def graph(self) -> tuple[Tensor, Tensor | None, tuple[int, int]]:
        """The edges, their weights, and the numbers of sources and targets."""
        edges, weight, stated = unpack(self.adjacency, self.weight)
        if weight is not None:
            check_weight_shape(weight, edges)
        given = self.size or (None, None)
        if self.is_flipped:
            edges, stated, given = edges.flip(0), stated[::-1], given[::-1]
        source, target = self.features()
        if self.is_bipartite and target is not None:
            own = target.size(self.node_dim)
            if given[1] not in (None, own):
                raise InputError(
                    f"'x' has {own} target nodes, but 'size' gives {given[1]}"
                )
            given = (given[0], own)
        num_sources = source.size(self.node_dim)

        def count(side: int) -> int:
            known = stated[side] if given[side] is None else given[side]
            return num_sources if known is None else known

        return edges, weight, (count(0), count(1))

    def source_features(self, size: tuple[int, int]) -> Tensor:
        x = self.features()[0]
        if not x.is_floating_point():
            raise InputError(f"'x' must hold floating-point features (got {x.dtype})")
        if x.size(self.node_dim) != size[0]:
            raise InputError(
                f"'x' has {x.size(self.node_dim)} source nodes, but the graph has "
                f"{size[0]}"
            )
        return x

    def features(self) -> tuple[Tensor, Tensor | None]:
        """The source features and the target features."""
        first, second = self.x if self.is_bipartite else (self.x, self.x)
        return (second, first) if self.is_flipped else (first, second)


def unpack(
    graph: Any, edge_weight: Tensor | None
) -> tuple[Tensor, Tensor | None, tuple[int | None, int | None]]:
    """A plain ``edge_index``, its weights, and the size that the graph states."""
    if isinstance(graph, EdgeIndex):
        return graph.as_tensor(), edge_weight, graph.sparse_size()
    if not is_sparse(graph):
        if not isinstance(graph, Tensor) or graph.dim() != 2 or graph.size(0) != 2:
            got = getattr(graph, "shape", type(graph).__name__)
            raise InputError(
                "'edge_index' must be a tensor of shape [2, num_edges] or a sparse "
                f"matrix (got {got})"
            )
        return graph, edge_weight, (None, None)

    if edge_weight is not None:
        raise InputError(
            "A sparse matrix carries its own weights, so 'edge_weight' would be "
            "ignored; leave it out, since 'AddCIRWeights' writes to the matrix"
        )
    return *entries_of(graph), (graph.size(1), graph.size(0))


def of_store(store: Any) -> tuple[Tensor, Tensor | None]:
    """The edges of a graph or a relation and their weights, also from an ``adj_t``."""
    if "edge_index" in store or not has_matrix(store):
        return edges_of(store), store.get("edge_weight")
    return _of_sparse_store(store)


@torch.compiler.disable
def _of_sparse_store(store: Any) -> tuple[Tensor, Tensor | None]:
    edges, values = entries_of(store["adj_t"])
    if values is not None:  # The compiler fails on a view into a sparse matrix.
        values = values.clone()
    return edges, store.get("edge_weight", values)


def set_weights(
    store: Any, weights: Tensor, size: tuple[int, int], *, add_copies: bool = False
) -> None:
    """Writes a weight for each of the store's edges, to every form that holds them.

    Where its matrix has merged an edge's copies, the entry gets the weight of one of
    them or, with ``add_copies``, their sum.
    """
    if "edge_index" in store or "edge_weight" in store or not has_matrix(store):
        store.edge_weight = weights
    if not has_matrix(store):
        return
    edges, entries = edges_of(store), entries_of(store["adj_t"])[0]
    position = match_edges(edges, entries, size)
    if position is None:  # The matrix is of another graph.
        return
    values = weights[position]
    if add_copies and entries.size(1) < edges.size(1):
        slot = Csr.from_edges(edges, size)[1]
        values = values * slot.bincount()[slot[position]]
    store["adj_t"] = with_values(store["adj_t"], entries, values)


def check_weight_shape(weight: Tensor, edge_index: Tensor) -> None:
    if not isinstance(weight, Tensor) or weight.shape != edge_index.shape[1:]:
        got = list(weight.shape) if isinstance(weight, Tensor) else weight
        raise InputError(
            f"'edge_weight' must hold one value for each of the {edge_index.size(1)} "
            f"edges (got {got}); where edges are dropped, drop their weights too"
        )


def check_cir_values(phi: Tensor) -> None:
    if len(phi) and not 0 <= phi.min() <= phi.max() < torch.inf:
        raise InputError(
            "'edge_weight' must hold finite values of at least 0, as 'AddCIRWeights' "
            "gives; for weights that are final, pass 'normalize=False'"
        )


def warn_if_unweighted(values: Tensor | None) -> None:
    """Warns if a sparse matrix has only ones, and so carries no CIR."""
    if values is not None and len(values) > 1 and bool((values == 1).all()):
        warnings.warn(
            "All values of the sparse matrix are 1, as for an unweighted graph; for "
            "CIR, apply 'AddCIRWeights'",
            stacklevel=2,
        )


def warn_of_default_weights() -> None:
    warnings.warn(
        "Got no edge weights, so CIR is computed with its defaults (L=1, metric='jc'). "
        "Weights from 'AddCIRWeights' take effect only if they are passed in",
        stacklevel=2,
    )
