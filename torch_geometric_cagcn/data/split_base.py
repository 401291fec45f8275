"""What all splits share: from a graph to its distinct pairs, and on to three graphs."""

import copy
import warnings
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.data.graph import as_edge_index
from torch_geometric_cagcn.data.pairs import (
    distinct,
    distinct_with_time,
    is_among,
    pair_keys,
    to_edge_index,
)
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops import stores
from torch_geometric_cagcn.ops.labels import supervision_pairs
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

    def including(self, keys: np.ndarray) -> "Pairs":
        """With further pairs. Those that are new count as the latest."""
        time = self.time
        if time is not None:
            latest = np.nanmax(time, initial=0)
            time = np.pad(time, (0, len(keys)), constant_values=latest)
        keys, time = distinct_with_time(np.concatenate([self.keys, keys]), time)
        return Pairs(keys, time, self.num_users, self.num_items)


def edges_of(
    data: HeteroData, edge_type: EdgeType
) -> tuple[np.ndarray, np.ndarray | None, int, int]:
    """The key and the time of each edge, and the numbers of users and items."""
    store, size = data[edge_type], stores.size_of(data, edge_type)
    keys = checked_keys("edge_index", stores.edges_of(store), *size)
    time = store.time.detach().cpu().numpy() if "time" in store else None
    if time is not None and len(time) != len(keys):
        raise InputError(
            f"{edge_type} has {len(keys):,} edges but {len(time):,} times. If "
            "'ToSparseTensor' has merged repeated edges, give it "
            "'remove_edge_index=False'"
        )
    return keys, time, *size


def supervision_keys(data: HeteroData, edge_type: EdgeType) -> np.ndarray:
    """The sorted keys of the supervision pairs that are not edges too."""
    pairs = supervision_pairs(data[edge_type])
    if pairs is None:
        return np.empty(0, dtype=np.int64)
    edges, _, *size = edges_of(data, edge_type)
    keys = distinct(checked_keys("edge_label_index", pairs, *size))
    return keys[~is_among(keys, distinct(edges))]


def further_training_keys(data: HeteroData, edge_type: EdgeType) -> np.ndarray:
    """The supervision pairs that a fit learns beside the edges, with a warning."""
    keys = supervision_keys(data, edge_type)
    if len(keys):
        # PyG gives a test part the very same form, so only the user can tell.
        warnings.warn(
            f"Also learning the {len(keys):,} labelled pairs that are not edges, as "
            "'disjoint_train_ratio' leaves them. If this is the validation or test "
            "part of a split, pass the training part instead",
            stacklevel=4,
        )
    return keys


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
        device = stores.edges_of(data[edge_type]).device
        pairs, part = self.divide(Pairs.of(data, edge_type))
        size = pairs.num_users, pairs.num_items
        _warn_of_lost_pairs(supervision_keys(data, edge_type), pairs)
        _drop_edge_attributes(data, [edge_type, *mirrors])

        def edges(mask: np.ndarray) -> Tensor:
            edge_index = to_edge_index(pairs.keys[mask], pairs.num_items)
            return torch.from_numpy(edge_index).to(device)

        def graph(mask: np.ndarray, edge_index: Tensor) -> HeteroData:
            out = copy.copy(data)
            time = None
            if pairs.time is not None:
                time = torch.from_numpy(pairs.time[mask]).to(device)
            # A count inferred from the edges would shrink along with them.
            out[edge_type[0]].num_nodes = pairs.num_users
            out[edge_type[2]].num_nodes = pairs.num_items
            _set_edges(out[edge_type], edge_index, time, size)
            for mirror in mirrors:
                _set_edges(out[mirror], edge_index.flip(0), time, size[::-1])
            return out

        train_edges = edges(part == TRAIN)
        train = graph(part == TRAIN, train_edges)
        val, test = copy.copy(train), copy.copy(train)
        if (part == VAL).any():
            test = graph(part != TEST, edges(part != TEST))
        train[edge_type].edge_label_index = train_edges
        val[edge_type].edge_label_index = edges(part == VAL)
        test[edge_type].edge_label_index = edges(part == TEST)
        return train, val, test

    def __repr__(self) -> str:
        shown = [f"{k}={v!r}" for k, v in vars(self).items() if v is not None]
        return f"{type(self).__name__}({', '.join(shown)})"


def _set_edges(
    store: Any, edge_index: Tensor, time: Tensor | None, size: tuple[int, int]
) -> None:
    """Replaces a relation's edges, in each form in which it holds them."""
    if stores.has_matrix(store):
        order = edge_index[1].argsort(stable=True)
        edge_index = edge_index[:, order]
        time = None if time is None else time[order]
        store.adj_t = stores.matrix_like(store.adj_t, edge_index, size)
    if "edge_index" in store or not stores.has_matrix(store):
        store.edge_index = edge_index
    if time is not None:
        store.time = time


def _warn_of_lost_pairs(supervision: np.ndarray, pairs: Pairs) -> None:
    if count := (~is_among(supervision, pairs.keys)).sum():
        warnings.warn(
            f"The split drops {count:,} labelled pairs that are not edges; to keep "
            "them, split the graph that 'RandomLinkSplit' was given",
            stacklevel=4,
        )


def _drop_edge_attributes(data: HeteroData, edge_types: list[EdgeType]) -> None:
    """Whatever was computed on the whole graph knows of the held-out edges."""
    dropped = set()
    for edge_type in edge_types:
        store = data[edge_type]
        # First, since PyG would count the labels of a matrix as its edges.
        for key in [key for key in store if "edge_label" in key]:
            del store[key]
        attributes = set(stores.edge_attributes(store))
        dropped |= attributes - {"time"}
        if stores.has_weighted_matrix(store):
            dropped.add("edge_weight")
        for key in {*attributes, "adj"}:
            store.pop(key, None)
        if not stores.has_matrix(store):
            store.pop("adj_t", None)
    if dropped:
        warnings.warn(
            f"The split drops the edge attributes {sorted(dropped)}, which may have "
            "been computed from held-out edges; add weights after the split",
            stacklevel=4,
        )
