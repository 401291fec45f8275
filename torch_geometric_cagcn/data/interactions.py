"""Interactions in the user's own ids."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from torch_geometric_cagcn.data.ids import match_ids
from torch_geometric_cagcn.data.pairs import (
    distinct_with_time,
    pair_keys,
    to_edge_index,
)
from torch_geometric_cagcn.data.summary import Summary
from torch_geometric_cagcn.errors import InputError

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    r"""Who interacted with what. :func:`read_interactions` makes one.

    Args:
        user_ids (pandas.Index): The id of each user.
        item_ids (pandas.Index): The id of each item.
        edge_index (np.ndarray): Distinct pairs of positions in :obj:`user_ids` and
            :obj:`item_ids`, sorted, in the shape :obj:`[2, num_edges]`.
        time (np.ndarray, optional): When each pair first occurred.
        summary (Summary, optional): How the source was read.
    """

    user_ids: pd.Index
    item_ids: pd.Index
    edge_index: np.ndarray
    time: np.ndarray | None = None
    summary: Summary = field(default_factory=Summary)

    @property
    def num_users(self) -> int:
        return len(self.user_ids)

    @property
    def num_items(self) -> int:
        return len(self.item_ids)

    @property
    def num_edges(self) -> int:
        return self.edge_index.shape[1]

    @classmethod
    def from_data(
        cls, data: "HeteroData", edge_type: tuple[str, str, str] | None = None
    ) -> "Interactions":
        r"""The edges of a user-item graph, with node positions as ids."""
        from torch_geometric_cagcn.data.split_base import Pairs
        from torch_geometric_cagcn.relations import interaction_type

        pairs = Pairs.of(data, interaction_type(data, edge_type))
        ids = pd.RangeIndex(pairs.num_users), pd.RangeIndex(pairs.num_items)
        return cls(*ids, to_edge_index(pairs.keys, pairs.num_items), pairs.time)

    def to_data(self) -> "HeteroData":
        r"""The graph, in which node :obj:`n` has the :obj:`n`-th id."""
        from torch_geometric_cagcn.data.graph import interaction_graph

        size = self.num_users, self.num_items
        return interaction_graph(self.edge_index, *size, self.time)

    def __repr__(self) -> str:
        return (
            f"Interactions(num_users={self.num_users}, num_items={self.num_items}, "
            f"num_edges={self.num_edges})"
        )


def align(train: Interactions, test: Interactions) -> tuple[Interactions, Interactions]:
    r"""Gives both sets the same ids. Those of :obj:`train` keep their positions, and
    those that only :obj:`test` has come after them.

    Args:
        train (Interactions): The training interactions.
        test (Interactions): The test interactions.
    """
    user_ids, users = _extend("user", train.user_ids, test.user_ids)
    item_ids, items = _extend("item", train.item_ids, test.item_ids)
    keys = pair_keys(
        users[test.edge_index[0]], items[test.edge_index[1]], len(item_ids)
    )
    keys, time = distinct_with_time(keys, test.time)
    edge_index = to_edge_index(keys, len(item_ids))
    return (
        replace(train, user_ids=user_ids, item_ids=item_ids),
        Interactions(user_ids, item_ids, edge_index, time, test.summary),
    )


def _extend(role: str, known: pd.Index, other: pd.Index) -> tuple[pd.Index, np.ndarray]:
    """All ids, and where among them each of ``other`` is."""
    position = match_ids(known, other)
    is_new = position < 0
    if is_new.all():
        raise InputError(
            f"The training and test data share no {role}: the first has ids such as "
            f"{known[:3].tolist()}, the second {other[:3].tolist()}. Check that both "
            f"write ids alike, and that --{role}-column suits both"
        )
    if not is_new.any():
        return known, position
    position[is_new] = len(known) + np.arange(is_new.sum())
    new = other[is_new].astype(str)
    if known.dtype.kind not in "iu":
        return known.append(new), position
    whole = new.str.replace(r"\.0+$", "", regex=True)
    if whole.str.fullmatch(r"0|-?[1-9]\d{0,17}").all() or other.dtype.kind == "i":
        return known.append(whole.astype(np.int64)), position
    return known.astype(str).append(new), position
