from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.ops.cir import check_cir_options, cir
from torch_geometric_cagcn.ops.cir.ratio import Ratios
from torch_geometric_cagcn.progress import is_shown
from torch_geometric_cagcn.transforms.fingerprint import describe
from torch_geometric_cagcn.utils.relations import EdgeType, checked_relation
from torch_geometric_cagcn.utils.stores import (
    check_one_graph,
    graph_of_edges,
    has_weights,
    set_weights,
    size_of,
)


@functional_transform("add_cir_weights")
class AddCIRWeights(BaseTransform):
    r"""Adds the Common Interacted Ratio (CIR) from the `"Collaboration-Aware Graph
    Convolutional Network for Recommender Systems" <https://doi.org/10.1145/3543507.3583229>`_
    paper to the edges of a graph (functional name: :obj:`add_cir_weights`).

    The edge :math:`j \to u` gets

    .. math::
        \phi_u(j) = \frac{1}{d_u} \sum_{i \in \mathcal{N}(u)} \sum_{l=1}^{L} \beta^{2l}
        \sum_{P \in \mathcal{P}^{2l}_{ji}} \frac{1}{f(i, j) \prod_{k \in P} h(d_k)},

    over the walks :math:`P` of :math:`2l` steps from :math:`j` to :math:`i`, and their
    inner nodes :math:`k`.

    Apply it after :class:`~torch_geometric.transforms.ToUndirected` and after any
    split, so that each direction gets its own value and no held-out edge shapes one.
    In a graph that has an :obj:`adj_t`, the weights become the values of that matrix.

    Args:
        L (int, optional): Walks of up to :obj:`2 * L` steps are counted.
            (default: :obj:`1`)
        metric (str or callable, optional): The normaliser. As :math:`f`, :obj:`"jc"` is
            the size of the joint neighbourhood, :obj:`"sc"` is :math:`\sqrt{d_i d_j}`,
            :obj:`"lhn"` is :math:`d_i d_j`, :obj:`"cn"` is 1, and a function maps two
            tensors of degrees, :math:`d_i` and :math:`d_j`, to values above 0. As
            :math:`h`, :obj:`"ra"` is :math:`d_k` and :obj:`"aa"` is
            :math:`\log(1 + d_k)`. The control :obj:`"uniform"` gives every edge 1.
            (default: :obj:`"jc"`)
        beta (float or str, optional): The weight of one step. Under :obj:`"auto"`, the
            shortest and the longest walks weigh the same at the median edge, in each
            graph of a batch by itself; at :obj:`L=1` it is 1. At :obj:`beta=1`, the
            longest walks make up nearly all of a weight. (default: :obj:`"auto"`)
        attr_name (str, optional): The edge attribute to write.
            (default: :obj:`"edge_weight"`)
        edge_types (list, optional): The relations of a
            :class:`~torch_geometric.data.HeteroData` to weight. (default: all)
        inner (callable, optional): A function :math:`h` that maps a tensor of degrees
            to values above 0. It divides in addition to :obj:`metric`.
            (default: :obj:`None`)
        walks (bool, optional): If :obj:`False`, only the paths that repeat no node
            count at four steps, and :obj:`L` can be 2 at most. (default: :obj:`True`)
        progress (bool, optional): Whether long runs show a progress bar.
            (default: on a terminal)
    """

    def __init__(
        self,
        L: int = 1,
        metric: str | Callable[[Tensor, Tensor], Tensor] = "jc",
        beta: float | str = "auto",
        attr_name: str = "edge_weight",
        edge_types: Sequence[EdgeType] | EdgeType | None = None,
        *,
        inner: Callable[[Tensor], Tensor] | None = None,
        walks: bool = True,
        progress: bool | None = None,
    ) -> None:
        check_cir_options(L, metric, beta, inner=inner, walks=walks)
        self.L, self.metric, self.beta = L, metric, beta
        self.inner, self.walks = inner, walks
        self.attr_name = attr_name
        self.edge_types: list | None = None
        if edge_types is not None:
            is_single = bool(edge_types) and isinstance(edge_types[0], str)
            listed = [edge_types] if is_single else edge_types
            self.edge_types = [tuple(edge_type) for edge_type in listed]
        self.progress = progress

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        check_one_graph(data, "AddCIRWeights()")
        weights, num_repeats = self._weights(data)
        stores = {key: data if key is None else data[key] for key in weights}
        if num_repeats:
            warn(
                f"The graph repeats {num_repeats:,} edges; CIR counts each pair once. "
                "If you use 'ToSparseTensor', apply it first, since it may add up the "
                "copies' weights"
            )
        if any(map(self._overwrites, stores.values())):
            warn(
                f"Overwriting {self.attr_name!r} with CIR; to keep it, pass another "
                "'attr_name'"
            )
        for key, store in stores.items():
            if self.attr_name == "edge_weight":
                set_weights(store, weights[key], size_of(data, key))
            else:
                store[self.attr_name] = weights[key]
        return data

    def _overwrites(self, store: Any) -> bool:
        if self.attr_name == "edge_weight":
            return has_weights(store)
        return self.attr_name in store

    def _edge_types(self, data: Data | HeteroData) -> list[EdgeType | None]:
        if isinstance(data, Data):
            return [None]
        if self.edge_types is None:
            return [key for key, store in data.edge_items() if len(store)]
        if unknown := [key for key in self.edge_types if key not in data.edge_types]:
            raise InputError(
                f"The graph has no relation {unknown[0]}; choose 'edge_types' from "
                f"{data.edge_types}"
            )
        return self.edge_types

    def _weights(
        self, data: Data | HeteroData
    ) -> tuple[dict[EdgeType | None, Tensor], int]:
        """Each relation's CIR, and the number of repeated edges."""
        wanted, num_repeats = self._edge_types(data), 0
        weights: dict[EdgeType | None, Tensor] = {}
        for key in wanted:
            if key in weights:
                continue
            try:
                _, edges, size, homogeneous, reverse, mirrored = checked_relation(
                    data, key
                )
            except InputError as error:
                if len(wanted) == 1:
                    raise
                raise InputError(
                    f"{error}. To leave {key} unweighted, list the other relations "
                    "in 'edge_types='"
                ) from None
            count = partial(
                cir,
                size=size,
                L=self.L,
                metric=self.metric,
                beta=self.beta,
                inner=self.inner,
                walks=self.walks,
                homogeneous=homogeneous,
                backward=reverse is not None and reverse in wanted,
                progress=is_shown(self.progress),
            )
            # Otherwise a graph's weights do not depend on the others in its batch.
            is_balanced = self.beta == "auto" and self.L > 1
            graphs = graph_of_edges(data, key, edges) if is_balanced else None
            ratios = count(edges) if graphs is None else _by_graph(count, edges, graphs)
            weights[key] = ratios.forward
            num_repeats += ratios.num_repeats
            if ratios.backward is not None:
                weights[reverse] = ratios.backward[mirrored]
                num_repeats += max(len(weights[reverse]) - len(ratios.forward), 0)
        return weights, num_repeats

    def __repr__(self) -> str:
        beta = 1.0 if (self.L, self.beta) == (1, "auto") else self.beta
        extra = "" if self.inner is None else f", inner={describe(self.inner)}"
        extra += "" if self.walks else ", walks=False"
        return (
            f"{self.__class__.__name__}(L={self.L}, metric={describe(self.metric)}, "
            f"beta={describe(beta)}, attr_name={self.attr_name!r}, "
            f"edge_types={self.edge_types}{extra})"
        )


def _by_graph(
    count: Callable[[Tensor], Ratios], edges: Tensor, graphs: Tensor
) -> Ratios:
    """Counts each graph of a batch alone. ``graphs`` has the graph of each edge."""
    order = graphs.argsort(stable=True)
    parts = [
        count(part) for part in edges[:, order].split(graphs.bincount().tolist(), 1)
    ]
    place, backward = (
        order.argsort(),
        [part.backward for part in parts if part.backward is not None],
    )
    return Ratios(
        torch.cat([part.forward for part in parts])[place],
        torch.cat(backward)[place] if backward else None,
        sum(part.num_repeats for part in parts),
    )
