"""What all splits share: from a graph to its distinct pairs, and on to three graphs."""

import copy
import warnings
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.data.graph import as_edge_index
from torch_geometric_cagcn.data.pairs import (
    distinct_with_time,
    pair_keys,
    to_edge_index,
)
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.relations import EdgeType, interaction_type, reverse_types

TRAIN, VAL, TEST = np.arange(3, dtype=np.int8)


@dataclass(frozen=True)
class Pairs:
    """A relation's distinct pairs in sorted order, whatever order the graph had."""

    keys: np.ndarray
    time: np.ndarray | None
    num_users: int
    num_items: int

    @classmethod
    def of(cls, data: HeteroData, edge_type: EdgeType) -> "Pairs":
        keys, time, *size = edges_of(data, edge_type)
        return cls(*distinct_with_time(keys, time), *size)

    @property
    def users(self) -> np.ndarray:
        return self.keys // max(self.num_items, 1)

    def select(self, mask: np.ndarray) -> "Pairs":
        time = None if self.time is None else self.time[mask]
        return Pairs(self.keys[mask], time, self.num_users, self.num_items)


def edges_of(
    data: HeteroData, edge_type: EdgeType
) -> tuple[np.ndarray, np.ndarray | None, int, int]:
    """The key and the time of each edge, and the numbers of users and items."""
    store = data[edge_type]
    if "edge_index" not in store:
        raise InputError(
            f"{edge_type} has no 'edge_index'; split the graph before 'ToSparseTensor'"
        )
    size = data[edge_type[0]].num_nodes or 0, data[edge_type[2]].num_nodes or 0
    time = store.time.detach().cpu().numpy() if "time" in store else None
    return checked_keys("edge_index", store.edge_index, *size), time, *size


def checked_keys(
    name: str, edge_index: Tensor | np.ndarray, num_users: int, num_items: int
) -> np.ndarray:
    users, items = as_edge_index(name, edge_index, num_users, num_items).cpu().numpy()
    return pair_keys(users, items, num_items)


class Split(BaseTransform):
    """Returns ``(train, val, test)``. A subclass only chooses the held-out pairs."""

    edge_type: EdgeType | None

    @abstractmethod
    def divide(self, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
        """All pairs, and for each one ``TRAIN``, ``VAL`` or ``TEST``."""

    def forward(self, data: HeteroData) -> tuple[HeteroData, HeteroData, HeteroData]:
        edge_type = interaction_type(data, self.edge_type)
        mirrors = reverse_types(data, edge_type)
        device = data[edge_type].get("edge_index", torch.empty(0)).device
        pairs, part = self.divide(Pairs.of(data, edge_type))
        _drop_edge_attributes(data, [edge_type, *mirrors])

        def edges(mask: np.ndarray) -> Tensor:
            edge_index = to_edge_index(pairs.keys[mask], pairs.num_items)
            return torch.from_numpy(edge_index).to(device)

        def graph(mask: np.ndarray) -> HeteroData:
            out, edge_index = copy.copy(data), edges(mask)
            # A count inferred from the edges would shrink along with them.
            out[edge_type[0]].num_nodes = pairs.num_users
            out[edge_type[2]].num_nodes = pairs.num_items
            out[edge_type].edge_index = edge_index
            for mirror in mirrors:
                out[mirror].edge_index = edge_index.flip(0)
            if pairs.time is not None:
                time = torch.from_numpy(pairs.time[mask]).to(device)
                for relation in (edge_type, *mirrors):
                    out[relation].time = time
            return out

        train = graph(part == TRAIN)
        val = copy.copy(train)
        test = graph(part != TEST) if (part == VAL).any() else copy.copy(train)
        train[edge_type].edge_label_index = train[edge_type].edge_index
        val[edge_type].edge_label_index = edges(part == VAL)
        test[edge_type].edge_label_index = edges(part == TEST)
        return train, val, test

    def __repr__(self) -> str:
        shown = [f"{k}={v!r}" for k, v in vars(self).items() if v is not None]
        return f"{type(self).__name__}({', '.join(shown)})"


def _drop_edge_attributes(data: HeteroData, edge_types: list[EdgeType]) -> None:
    """Whatever was computed on the whole graph knows of the held-out edges."""
    dropped = set()
    for edge_type in edge_types:
        store = data[edge_type]
        dropped.update(store.edge_attrs())
        for key in {*store.edge_attrs(), "edge_label_index", "edge_label", "adj_t"}:
            store.pop(key, None)
    dropped -= {"edge_index", "edge_label_index", "edge_label", "time"}
    if dropped:
        warnings.warn(
            f"The split drops the edge attributes {sorted(dropped)}, which may have "
            "been computed from held-out edges; add weights after the split",
            stacklevel=4,
        )
