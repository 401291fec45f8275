"""Cutting validation data from all the pairs that a training graph gives to learn."""

import numpy as np
import torch
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.config.training import TrainSettings
from torch_geometric_cagcn.data.pairs import to_edge_index
from torch_geometric_cagcn.data.split_base import Pairs, further_training_keys
from torch_geometric_cagcn.data.splits import RandomUserSplit
from torch_geometric_cagcn.ops.stores import edges_of, size_of
from torch_geometric_cagcn.relations import EdgeType, interaction_type


class TrainingSplit(RandomUserSplit):
    """Splits the edges of ``data``, together with its supervision pairs."""

    def __init__(
        self, data: HeteroData, settings: TrainSettings, edge_type: EdgeType | None
    ) -> None:
        super().__init__(settings.num_val, 0.0, settings.seed, edge_type)
        edge_type = interaction_type(data, edge_type)
        self.all_pairs = edges_of(data[edge_type]).cpu()
        self._added = further_training_keys(data, edge_type)
        if len(self._added):
            added = to_edge_index(self._added, size_of(data, edge_type)[1])
            self.all_pairs = torch.cat([self.all_pairs, torch.from_numpy(added)], dim=1)

    def divide(self, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
        if len(self._added):
            pairs = pairs.including(self._added)
        return super().divide(pairs)
