from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.errors import check_choice
from torch_geometric_cagcn.ops.cir.features import COLUMNS, METRICS, pair_features
from torch_geometric_cagcn.ops.csr import Csr, check_edge_index
from torch_geometric_cagcn.progress import is_shown
from torch_geometric_cagcn.utils.labels import labelled_stores, pairs_of, set_pair_rows
from torch_geometric_cagcn.utils.relations import checked_relation, label_prefixes
from torch_geometric_cagcn.utils.stores import check_one_graph


@functional_transform("add_cir_features")
class AddCIRFeatures(BaseTransform):
    r"""Adds features from the Common Interacted Ratio (CIR) for the node pairs in
    :obj:`edge_label_index` (functional name: :obj:`add_cir_features`).

    A pair :math:`(u, j)` has an *item term* for each :math:`i \in \mathcal{N}(u)`, and
    a *user term* for each :math:`v \in \mathcal{N}(j)`:

    .. math::
        \frac{(\mathbf{A}^2)_{j,i}}{f(i, j)}, \qquad
        \frac{(\mathbf{A}^2)_{u,v}}{f(u, v)}.

    Each side is summarised in eight numbers, which :attr:`columns` names. A pair that
    is an edge is computed as if that edge were absent, so a training label never shows
    in its own features. In a :class:`~torch_geometric.data.HeteroData`, each relation
    that has an :obj:`edge_label_index` gets features from its own edges. After
    :obj:`split_labels=True`, the features go to :obj:`pos_edge_label_attr` and
    :obj:`neg_edge_label_attr`.

    .. note::
        Where there are as many pairs as edges, PyG takes the features for an edge
        attribute, and :class:`~torch_geometric.transforms.ToSparseTensor` would sort
        them along with the edges. The edges and their attributes are then put in that
        order here, so that it has nothing to move. The pairs keep their order.

    Args:
        metric (str, optional): The normaliser :math:`f`, as in :class:`AddCIRWeights`:
            :obj:`"jc"`, :obj:`"sc"`, :obj:`"lhn"` or :obj:`"cn"`.
            (default: :obj:`"jc"`)
        attr_name (str, optional): The attribute to write, with a row for each pair.
            (default: :obj:`"edge_label_attr"`)
        progress (bool, optional): Whether long runs show a progress bar.
            (default: on a terminal)

    Attributes:
        columns (tuple[str]): The names of the 16 columns, the item side's first.
    """

    columns: tuple[str, ...] = COLUMNS

    def __init__(
        self,
        metric: str = "jc",
        attr_name: str = "edge_label_attr",
        *,
        progress: bool | None = None,
    ) -> None:
        check_choice("metric", metric, METRICS)
        self.metric, self.attr_name, self.progress = metric, attr_name, progress

    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        check_one_graph(data, "AddCIRFeatures()")
        stores = labelled_stores(data)
        features = [self._features(data, store) for store in stores]
        for store, by_name in zip(stores, features, strict=True):
            set_pair_rows(store, by_name)
        return data

    def _features(self, data: Data | HeteroData, store: Any) -> dict[str, Tensor]:
        relation = checked_relation(data, store._key)  # A `Data` has the key None.
        edge_index, size = relation.edge_index, relation.size
        graph, features = Csr.from_edges(edge_index, size)[0], {}
        for prefix in label_prefixes(store):
            pairs = pairs_of(store, prefix).to(edge_index.device)
            check_edge_index(pairs, size, f"{prefix}edge_label_index")
            rows = pair_features(
                graph,
                pairs,
                self.metric,
                homogeneous=relation.homogeneous,
                progress=is_shown(self.progress),
            )
            features[prefix + self.attr_name] = rows.to(torch.get_default_dtype())
        return features

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}(metric={self.metric!r}, "
            f"attr_name={self.attr_name!r})"
        )
