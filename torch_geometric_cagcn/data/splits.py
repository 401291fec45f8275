"""Transforms that hold out interactions for validation and test."""

import copy
import hashlib
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.fold import TEST, TRAIN, VAL, check_sizes, label_rows
from torch_geometric_cagcn.data.graph import as_edge_index, labelled_pairs
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.pairs import distinct, is_among, pair_keys
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.utils import stores
from torch_geometric_cagcn.utils.relations import (
    EdgeType,
    interaction_type,
    reverse_types,
)


class Split(BaseTransform):
    """Returns ``(train, val, test)``."""

    edge_type: EdgeType | None
    num_val: float
    num_test: float
    kind: Any  # One of `labels.KINDS`.
    seed = 0

    def divide(self, rows: Interactions) -> tuple[Interactions, np.ndarray]:
        """All rows, and for each of their pairs ``TRAIN``, ``VAL`` or ``TEST``.

        :meta private:
        """
        time = None if self.kind == "random" else rows.time
        sizes = self.num_val, self.num_test, self.seed
        return rows, label_rows(rows.edge_index[0], time, self.kind, *sizes)

    @on_host()
    def forward(self, data: HeteroData) -> tuple[HeteroData, HeteroData, HeteroData]:
        edge_type = interaction_type(data, self.edge_type)
        reverses = reverse_types(data, edge_type)
        device = stores.edges_of(data[edge_type]).device
        pairs, part = self.divide(Interactions.from_data(data, edge_type))
        size = pairs.size
        _warn_of_lost_pairs(labelled_pairs(data, edge_type, quiet=True), pairs)
        _drop_edge_attributes(data, [edge_type, *reverses])

        def edges(mask: np.ndarray) -> Tensor:
            return torch.from_numpy(pairs.edge_index.compress(mask, axis=1)).to(device)

        def graph(mask: np.ndarray, edge_index: Tensor) -> HeteroData:
            out = copy.copy(data)
            time = None
            if pairs.time is not None:
                time = torch.from_numpy(pairs.time[mask]).to(device)
            # A count inferred from the edges would shrink along with them.
            out[edge_type[0]].num_nodes = pairs.num_users
            out[edge_type[2]].num_nodes = pairs.num_items
            _set_edges(out[edge_type], edge_index, time, size)
            for reverse in reverses:
                _set_edges(out[reverse], edge_index.flip(0), time, size[::-1])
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


class RandomUserSplit(Split):
    r"""Holds out a random share of each user's items, and returns
    :obj:`(train, val, test)` as :class:`~torch_geometric.transforms.RandomLinkSplit`
    does. Counts are rounded up or down at random, so that light users are held out
    in proportion too. Every user keeps a training edge.

    Args:
        num_val (float, optional): The share for validation. (default: :obj:`0.1`)
        num_test (float, optional): The share for test. (default: :obj:`0.2`)
        seed (int, optional): Decides the split. (default: :obj:`0`)
        edge_type (tuple, optional): The relation from users to items, if the graph
            has several. (default: :obj:`None`)
    """

    kind = "random"

    def __init__(
        self,
        num_val: float = 0.1,
        num_test: float = 0.2,
        seed: int = 0,
        edge_type: EdgeType | None = None,
    ) -> None:
        check_sizes(self.kind, num_val, num_test, seed)
        self.num_val, self.num_test = num_val, num_test
        self.seed, self.edge_type = seed, edge_type


class TemporalSplit(Split):
    r"""Holds out the latest interactions of the whole graph, by the edge attribute
    :obj:`time`. Edges of equal time stay together, on the earlier side of a cut.

    Args:
        num_val (float, optional): The share for validation. (default: :obj:`0.1`)
        num_test (float, optional): The share for test. (default: :obj:`0.2`)
        edge_type (tuple, optional): The relation from users to items, if the graph
            has several. (default: :obj:`None`)
    """

    kind = "time"

    def __init__(
        self,
        num_val: float = 0.1,
        num_test: float = 0.2,
        edge_type: EdgeType | None = None,
    ) -> None:
        check_sizes(self.kind, num_val, num_test, self.seed)
        self.num_val, self.num_test, self.edge_type = num_val, num_test, edge_type


class LeaveLastOutSplit(Split):
    r"""Holds out each user's latest interactions, by the edge attribute :obj:`time`.
    A user's edges of equal time are one basket, which is never cut in two. A user
    with few baskets fills training first, with one basket, and then test.

    Args:
        num_val (int or float, optional): Validation baskets for each user or, as a
            float, their share. (default: :obj:`1`)
        num_test (int or float, optional): The same for test. (default: :obj:`1`)
        seed (int, optional): Rounds shares up or down. (default: :obj:`0`)
        edge_type (tuple, optional): The relation from users to items, if the graph
            has several. (default: :obj:`None`)
    """

    def __init__(
        self,
        num_val: float = 1,
        num_test: float = 1,
        seed: int = 0,
        edge_type: EdgeType | None = None,
    ) -> None:
        self.num_val, self.num_test = num_val, num_test
        self.seed, self.edge_type = seed, edge_type
        check_sizes(self.kind, num_val, num_test, seed)

    @property
    def kind(self) -> str:
        """:meta private:"""
        are_shares = isinstance(self.num_val, float) or isinstance(self.num_test, float)
        return "order" if are_shares else "last"


class GivenSplit(Split):
    r"""Holds out the given pairs, and returns :obj:`(train, val, test)`. The graph need
    not contain them; those that it does contain are removed from it. A pair given for
    both validation and test goes to test.

    Args:
        test_edge_index (torch.Tensor): The test pairs.
        val_edge_index (torch.Tensor, optional): The validation pairs.
            (default: :obj:`None`)
        num_val (float, optional): Without :obj:`val_edge_index`, the share of each
            user's other items to draw for validation. (default: :obj:`0.0`)
        seed (int, optional): Decides that draw. (default: :obj:`0`)
        edge_type (tuple, optional): The relation from users to items, if the graph
            has several. (default: :obj:`None`)
    """

    def __init__(
        self,
        test_edge_index: Tensor | np.ndarray,
        val_edge_index: Tensor | np.ndarray | None = None,
        num_val: float = 0.0,
        seed: int = 0,
        edge_type: EdgeType | None = None,
    ) -> None:
        if val_edge_index is not None and num_val:
            raise InputError(
                f"Pass either 'val_edge_index' or {argument('num_val')}, not both"
            )
        if val_edge_index is None:
            val_edge_index = torch.empty(2, 0, dtype=torch.long)
        self.test_edge_index = torch.as_tensor(test_edge_index)
        self.val_edge_index = torch.as_tensor(val_edge_index)
        self.draw = RandomUserSplit(num_val, 0.0, seed)
        self.edge_type = edge_type

    def divide(self, rows: Interactions) -> tuple[Interactions, np.ndarray]:
        """:meta private:"""
        val, test = (
            as_edge_index(name, getattr(self, name), *rows.size).cpu().numpy()
            for name in ("val_edge_index", "test_edge_index")
        )
        rows = with_latest_pairs(rows, np.concatenate([val, test], axis=1))
        keys, part = distinct(rows.keys), np.full(rows.num_edges, TRAIN)
        for label, (users, items) in (VAL, val), (TEST, test):
            part[keys.searchsorted(pair_keys(users, items, rows.num_items))] = label
        if self.draw.num_val:
            users = rows.edge_index[0, part == TRAIN]
            sizes = self.draw.num_val, 0.0, self.draw.seed
            part[part == TRAIN] = label_rows(users, None, "random", *sizes)
        return rows, part

    def __repr__(self) -> str:
        # PyG compares this text to notice that a cached `pre_transform` is stale.
        given = self.test_edge_index, self.val_edge_index
        digest = hashlib.sha256(b"|".join(e.cpu().numpy().tobytes() for e in given))
        relation = "" if self.edge_type is None else f", edge_type={self.edge_type}"
        return (
            f"GivenSplit(pairs={digest.hexdigest()[:8]}, "
            f"num_val={self.draw.num_val}, seed={self.draw.seed}{relation})"
        )


def with_latest_pairs(rows: Interactions, edge_index: np.ndarray) -> Interactions:
    """Appends pairs, which get the latest time of the rows."""
    latest = 0 if rows.row_time is None else np.nanmax(rows.row_time, initial=0)
    return rows.with_pairs(edge_index, latest)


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


def _warn_of_lost_pairs(labelled: np.ndarray, pairs: Interactions) -> None:
    keys = pair_keys(labelled[0], labelled[1], pairs.num_items)
    if len(keys) and (count := (~is_among(keys, distinct(pairs.keys))).sum()):
        warn(
            f"The split drops {count:,} labelled pairs that are not edges; to keep "
            "them, split the graph that 'RandomLinkSplit' was given"
        )


def _drop_edge_attributes(data: HeteroData, edge_types: list[EdgeType]) -> None:
    """Attributes that were computed on the whole graph leak the held-out edges."""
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
        warn(
            f"The split drops the edge attributes {sorted(dropped)}, which may have "
            "been computed from held-out edges; add weights after the split"
        )
