from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.utils.relations import EdgeType
from torch_geometric_cagcn.utils.stores import (
    check_one_graph,
    edges_of,
    has_weights,
    set_weights,
    size_of,
    weighted_edges_of,
)


class ScaleSampledEdges(BaseTransform):
    r"""Scales the final weights of a sampled batch by each target's degree over its
    sampled degree, so that a layer's sum estimates the whole graph's without bias.

    Give it to a PyG loader as its :obj:`transform`. It scales every weighted relation.

    Args:
        data (Data or HeteroData): The whole graph that the loader samples from, with
            the weights of :class:`CAGCNNorm` or of a :class:`CIRGate`.
    """

    def __init__(self, data: Data | HeteroData) -> None:
        check_one_graph(data, "ScaleSampledEdges(data)")
        stores = {None: data} if isinstance(data, Data) else dict(data.edge_items())
        self.degrees: dict[EdgeType | None, Tensor] = {
            key: edges_of(store)[1].bincount(minlength=size_of(data, key)[1])
            for key, store in stores.items()
            if has_weights(store)
        }
        if not self.degrees:
            raise InputError(
                "The graph has no 'edge_weight' to scale; apply 'AddCIRWeights' and "
                "'CAGCNNorm' to it first"
            )

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        for key, degree in self.degrees.items():
            store, targets = (data, data) if key is None else (data[key], data[key[2]])
            edges, weight = weighted_edges_of(store)
            if "n_id" not in targets or weight is None:
                raise InputError(
                    "'ScaleSampledEdges' takes a loader's batches of the weighted "
                    "graph, which have an 'n_id'; pass it as the loader's 'transform'"
                )
            target = edges[1]
            whole = degree.to(target.device)[targets.n_id[target]]
            scale = whole / target.bincount()[target]
            set_weights(store, weight * scale.to(weight.dtype), size_of(data, key))
        return data
