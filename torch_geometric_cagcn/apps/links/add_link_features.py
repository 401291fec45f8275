from collections.abc import Sequence

import torch
from torch_geometric.data import Data
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.apps.links.features import (
    GROUPS,
    LinkFeatures,
    checked_groups,
    columns_of,
)
from torch_geometric_cagcn.utils.labels import pairs_of
from torch_geometric_cagcn.utils.pair_rows import labelled_stores, set_pair_rows
from torch_geometric_cagcn.utils.relations import label_prefixes
from torch_geometric_cagcn.utils.undirected import check_homogeneous, checked_pairs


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
            (default: :obj:`False`)

    Attributes:
        columns (tuple[str]): The names of the columns. Without :obj:`groups`, they
            are those of the latest graph, where :obj:`"content"` comes last.
    """

    def __init__(
        self,
        groups: Sequence[str] | None = None,
        attr_name: str = "edge_label_attr",
        *,
        progress: bool = False,
    ) -> None:
        self.groups = checked_groups(groups)
        self.attr_name, self.progress = attr_name, progress
        self.columns = columns_of(self.groups or tuple(GROUPS))

    def forward(self, data: Data) -> Data:
        check_homogeneous(data)
        (store,) = labelled_stores(data)
        features, rows = LinkFeatures.of(data, self.groups), {}
        for prefix in label_prefixes(store):
            given = pairs_of(store, prefix)
            pairs = checked_pairs(f"{prefix}edge_label_index", given, data.num_nodes)
            found = features(pairs, self.progress).to(torch.get_default_dtype())
            rows[prefix + self.attr_name] = found.to(given.device)
        set_pair_rows(store, rows)
        self.columns = columns_of(features.groups)
        return data

    def __repr__(self) -> str:
        return (
            f"{self.__class__.__name__}(groups={self.groups}, "
            f"attr_name={self.attr_name!r})"
        )
