from collections.abc import Sequence

import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.datapipes import functional_transform
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.apps.links.features import (
    GROUPS,
    PLAIN_GROUPS,
    LinkFeatures,
    validate_groups,
)
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.progress import is_shown
from torch_geometric_cagcn.utils.labels import labelled_stores, pairs_of, set_pair_rows
from torch_geometric_cagcn.utils.link_graph import LinkRelation
from torch_geometric_cagcn.utils.relations import EdgeType, label_prefixes


@functional_transform("add_link_features")
class AddLinkFeatures(BaseTransform):
    r"""Adds link prediction heuristics for the node pairs in :obj:`edge_label_index`
    (functional name: :obj:`add_link_features`).

    A pair that is an edge is computed as if that edge were absent, so a training label
    never shows in its own features. Unless the graph is directed, a pair and its
    reverse get the same row. After :obj:`split_labels=True`, the features go to
    :obj:`pos_edge_label_attr` and :obj:`neg_edge_label_attr`.

    Args:
        groups (list[str], optional): Which :doc:`groups of columns </links>` to write.
            (default: all that the graph supports)
        attr_name (str, optional): The attribute to write, with a row for each pair.
            (default: :obj:`"edge_label_attr"`)
        edge_type ((str, str, str), optional): The relation, if the graph has several.
            (default: the one with labels)
        directed (bool, optional): Whether the edges have a direction.
            (default: :obj:`False`)
        progress (bool, optional): Whether long runs show a progress bar.
            (default: on a terminal)

    Attributes:
        columns (tuple[str]): The names of the columns for the latest graph, and before
            that for an undirected one with an :obj:`x`.
    """

    def __init__(
        self,
        groups: Sequence[str] | None = None,
        attr_name: str = "edge_label_attr",
        *,
        edge_type: EdgeType | None = None,
        directed: bool = False,
        progress: bool | None = None,
    ) -> None:
        self.groups = validate_groups(groups)
        self.attr_name, self.progress = attr_name, progress
        self.edge_type, self.directed = edge_type, bool(directed)
        self.columns = tuple(
            name
            for group in self.groups or PLAIN_GROUPS
            for name in GROUPS[group].columns(is_ordered=self.directed)
        )

    @on_host()
    def forward(self, data: Data | HeteroData) -> Data | HeteroData:
        relation = LinkRelation.of(data, self.edge_type)
        store, rows = relation.store(data), {}
        if not any(each is store or store is data for each in labelled_stores(data)):
            raise InputError(f"{relation.edge_type} has no 'edge_label_index'")
        # Sides that were only guessed would change the columns from split to split.
        features = LinkFeatures.of(
            data, relation, self.groups, self.directed, find_sides=False
        )
        for prefix in label_prefixes(store):
            given = pairs_of(store, prefix)
            pairs = relation.numbered(f"{prefix}edge_label_index", given)
            found = features(pairs, is_shown(self.progress))
            rows[prefix + self.attr_name] = found.to(
                given.device, torch.get_default_dtype()
            )
        set_pair_rows(store, rows)
        self.columns = features.names
        return data

    def __repr__(self) -> str:
        options = {"edge_type": self.edge_type, "directed": self.directed}
        given = "".join(f", {name}={value}" for name, value in options.items() if value)
        return (
            f"{self.__class__.__name__}(groups={self.groups}, "
            f"attr_name={self.attr_name!r}{given})"
        )
