from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.fusion import (
    Fusion,
    Gamma,
    check_fusion_options,
    ignores_cir,
)
from torch_geometric_cagcn.transforms.fingerprint import describe
from torch_geometric_cagcn.utils.prepared import PreparedGraph
from torch_geometric_cagcn.utils.stores import (
    check_one_graph,
    check_weight_shape,
    has_weights,
    set_weights,
    size_of,
    weighted_edges_of,
)


@functional_transform("cagcn_norm")
class CAGCNNorm(BaseTransform):
    r"""Replaces the raw CIR in :obj:`edge_weight` with the final weights of
    :class:`CAGCNConv` (functional name: :obj:`cagcn_norm`), as
    :class:`~torch_geometric.transforms.GCNNorm` does for GCN. It does the same to the
    values of an :obj:`adj_t`.

    Apply it to the whole graph, after :class:`AddCIRWeights`. A layer or a model with
    :obj:`normalize=False` takes the result, also in the batches of a loader that has
    :class:`ScaleSampledEdges` as its transform.
    In a :class:`~torch_geometric.data.HeteroData`, each weighted relation is fused from
    its own edges. The weights are constants, so nothing in the fusion is learned.

    Args:
        gamma (float or torch.Tensor or dict, optional): As in :class:`CAGCNConv`, or a
            dictionary with that of each type of node. (default: :obj:`1.0`)
        fusion (str or callable, optional): As in :class:`CAGCNConv`.
            (default: :obj:`"sum"`)
    """

    def __init__(
        self, gamma: Gamma | Mapping[str, Gamma] = 1.0, fusion: Fusion = "sum"
    ) -> None:
        for value in gamma.values() if isinstance(gamma, Mapping) else [gamma]:
            check_fusion_options(value, fusion)
        self.gamma, self.fusion = gamma, fusion

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        check_one_graph(data, "CAGCNNorm()")
        if isinstance(data, Data):
            self._fuse(data, size_of(data, None), None)
            return data
        weighted = [key for key in data.edge_types if has_weights(data[key])]
        graphs = []  # Kept, so that a relation is checked against its reverse.
        for key in weighted or data.edge_types:
            graphs.append(self._fuse(data[key], size_of(data, key), key[2]))
        return data

    @torch.no_grad()
    def _fuse(
        self, store: Any, size: tuple[int, int], target: str | None
    ) -> PreparedGraph:
        gamma = self.gamma
        if isinstance(gamma, Mapping):
            if target is None or target not in gamma:
                raise InputError(f"'gamma' has no value for nodes of type {target!r}")
            gamma = gamma[target]
        edges, ratios = weighted_edges_of(store)
        check_weight_shape(ratios, edges)
        needs_cir = not ignores_cir(gamma, self.fusion)
        if needs_cir and ratios is None:
            raise InputError(
                "The graph has no 'edge_weight'; apply 'AddCIRWeights' before "
                "'CAGCNNorm'"
            )
        graph = PreparedGraph.of(edges, size)
        ratios = graph.raw_cir(
            ratios, needs_cir, from_matrix="edge_weight" not in store
        )
        gamma = gamma.to(ratios.device) if isinstance(gamma, Tensor) else gamma
        graph.check_cir(ratios)
        weights = graph.fuse(ratios, gamma, self.fusion)
        set_weights(store, weights, size, add_copies=True)
        return graph

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}(gamma={describe(self.gamma)}, "
            f"fusion={describe(self.fusion)})"
        )
