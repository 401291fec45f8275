"""The pairs that a rating filter left out. They are not learned, but they are seen."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue
from torch_geometric_cagcn.data.ids import extend_ids, match_ids
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.ops.csr import Csr


@dataclass(frozen=True, eq=False)
class LeftOut:
    """The rows of ``pairs`` are the model's users and then ``other_users``, who have
    no pair but these and may yet come with an update. So it is with the columns.
    """

    pairs: Csr
    other_users: pd.Index
    other_items: pd.Index

    @classmethod
    def of(
        cls, catalogue: Catalogue, *sources: Interactions | None
    ) -> "LeftOut | None":
        user_ids, item_ids, ends = catalogue.user_ids, catalogue.item_ids, []
        for source in sources:
            if source is not None and source.num_edges:
                user_ids, users = extend_ids(user_ids, source.user_ids)
                item_ids, items = extend_ids(item_ids, source.item_ids)
                ends.append([users[source.edge_index[0]], items[source.edge_index[1]]])
        if not ends:
            return None
        users, items = np.concatenate(ends, axis=1)
        return cls(
            Log.of(users, items, (len(user_ids), len(item_ids))).pairs,
            user_ids[len(catalogue.user_ids) :].astype("str"),
            item_ids[len(catalogue.item_ids) :].astype("str"),
        )

    def in_ids(self, catalogue: Catalogue) -> Interactions:
        user_ids = catalogue.user_ids.astype("str").append(self.other_users)
        item_ids = catalogue.item_ids.astype("str").append(self.other_items)
        rows, users = np.unique(self.pairs.row.numpy(), return_inverse=True)
        columns, items = np.unique(self.pairs.col.numpy(), return_inverse=True)
        return Interactions(user_ids[rows], item_ids[columns], np.stack([users, items]))

    @cached_property
    def of_own_users(self) -> Csr:
        """The model's users by its items."""
        num_users = self.pairs.num_rows - len(self.other_users)
        return self._of_own_items.select(torch.arange(num_users))[0]

    def of_users(self, names: Any, position: np.ndarray) -> Csr:
        """A row for each of ``names``, whose ``position`` in the model may be -1."""
        rows, nobody = position.copy(), self.pairs.num_rows
        if len(unknown := np.flatnonzero(position < 0)):
            other = match_ids(self.other_users, [names[at] for at in unknown])
            first_other = self.pairs.num_rows - len(self.other_users)
            rows[unknown] = np.where(other >= 0, first_other + other, nobody)
        return self._of_own_items.select(torch.from_numpy(rows))[0]

    @cached_property
    def _of_own_items(self) -> Csr:
        """With one more row, which is empty."""
        num_items = self.pairs.num_cols - len(self.other_items)
        own = self.pairs.where(self.pairs.col < num_items)
        return Csr(torch.cat([own.ptr, own.ptr[-1:]]), own.col, num_items)
