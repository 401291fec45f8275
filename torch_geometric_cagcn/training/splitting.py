"""Holding out validation pairs from a training graph and its supervision pairs."""

import numpy as np
import torch
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.config.training import TrainSettings
from torch_geometric_cagcn.data.graph import labelled_pairs
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.splits import RandomUserSplit, with_latest_pairs
from torch_geometric_cagcn.utils.relations import EdgeType, interaction_type
from torch_geometric_cagcn.utils.stores import edges_of


class TrainingSplit(RandomUserSplit):
    """Splits the edges of ``data``, together with its supervision pairs."""

    def __init__(
        self, data: HeteroData, settings: TrainSettings, edge_type: EdgeType | None
    ) -> None:
        super().__init__(settings.num_val, 0.0, settings.seed, edge_type)
        edge_type = interaction_type(data, edge_type)
        self.all_pairs = edges_of(data[edge_type]).cpu()
        self._added = labelled_pairs(data, edge_type, quiet=False)
        if self._added.size:
            self.all_pairs = torch.cat(
                [self.all_pairs, torch.from_numpy(self._added)], dim=1
            )

    def divide(self, rows: Interactions) -> tuple[Interactions, np.ndarray]:
        return super().divide(with_latest_pairs(rows, self._added))
