"""From the histories and the rules of a request, in ids, to positions."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.apps.recommender.serve import later_files
from torch_geometric_cagcn.apps.recommender.serve.catalogue import (
    Catalogue,
    as_ids,
    is_frame,
    is_one_id,
)
from torch_geometric_cagcn.data.feedback import Feedback
from torch_geometric_cagcn.data.ids import extend_ids
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.meaning import Meaning
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr

_PLACES = {"history": "history", "recent": "list of recent items"}


@dataclass(frozen=True)
class ItemsByName:
    """Rows that each give one of ``names`` a known item. They are in order, unless they
    have a ``time``. ``left_out`` has each name's items that a rating filter left out.
    """

    names: list[Any]
    owner: np.ndarray
    item: np.ndarray
    time: np.ndarray | None = None
    left_out: Csr | None = None
    feedback: Feedback | None = None

    def as_log(self, model: Model) -> Log:
        """A user for each name, on the model's clock."""
        time = model.log.times_for(len(self.item), self.time)
        feedback = self.feedback or Feedback.blank(model.log.meaning, len(self.item))
        size = len(self.names), model.log.size[1]
        return Log.of(self.owner, self.item, size, time, feedback)


def is_by_name(value: Any) -> bool:
    is_read = hasattr(value, "edge_index")
    return isinstance(value, Mapping | os.PathLike) or is_frame(value) or is_read


def items_by_name(
    catalogue: Catalogue, name: str, value: Any, like: ReadingProfile, meaning: Meaning
) -> ItemsByName:
    """From the argument ``name``: a mapping of lists, or a frame or a file of pairs."""
    if is_frame(value) and not len(value):
        value = {}
    if isinstance(value, Mapping):
        return _from_mapping(catalogue, name, value)
    return _from_pairs(
        catalogue, name, later_files.read_histories(value, like), meaning
    )


def _from_mapping(
    catalogue: Catalogue, name: str, lists: Mapping[Any, Any]
) -> ItemsByName:
    owner, ids = flattened(name, lists)
    item = catalogue.find_items(ids, _PLACES[name])
    return ItemsByName(list(lists), owner[item >= 0], item[item >= 0])


def flattened(name: str, lists: Mapping[Any, Any]) -> tuple[np.ndarray, list[Any]]:
    """For each item of a mapping's lists, the position of its key, and its id."""
    for key, items in lists.items():
        if is_one_id(items):
            raise InputError(
                f"A mapping as '{name}' needs a list of items for each user (got "
                f"{key!r}: {items!r}); if its keys are items, pass a list of them"
            )
    ids = [as_ids(f"{name}[{key!r}]", items) for key, items in lists.items()]
    owner = np.arange(len(ids)).repeat([*map(len, ids)])
    return owner, [each for own in ids for each in own]


def _from_pairs(
    catalogue: Catalogue, name: str, pairs: Interactions, meaning: Meaning
) -> ItemsByName:
    names, left_out = pairs.user_ids, None
    if (low := pairs.left_out) is not None:
        names, owner = extend_ids(names if len(names) else low.user_ids, low.user_ids)
        owner = owner[low.edge_index[0]]
        item = catalogue.find("item", low.item_ids.tolist())[low.edge_index[1]]
        size = len(names), len(catalogue.item_ids)
        left_out = Log.of(owner[item >= 0], item[item >= 0], size).pairs
    item = catalogue.find_items(pairs.item_ids.tolist(), _PLACES[name])[pairs.item]
    known = pairs.take(item >= 0)
    time = None if known.is_row_order else known.row_time
    feedback = Feedback.of(known, meaning)
    return ItemsByName(
        names.tolist(), known.user, item[item >= 0], time, left_out, feedback
    )


def with_stored(model: Model, rows: np.ndarray, recent: Log | None) -> Users:
    """The model's users at ``rows``, where -1 is none, with their ``recent`` rows."""
    row = torch.from_numpy(rows)
    is_known = row >= 0
    stored = model.log.select(row.clamp(min=0))
    stored = stored.where(stored.per_row(is_known[stored.pairs.row]))
    log = stored if recent is None else stored.joined(recent)
    is_stored = is_known & (log.pairs.degree == stored.pairs.degree)
    if recent is not None and recent.feedback is not None:  # A like may be taken back.
        num_likes = log.liked.pairs.degree
        is_stored &= stored.liked.pairs.degree == num_likes
        is_stored &= stored.liked.joined(log.liked).pairs.degree == num_likes
    return Users(log, row.to(model.device), is_stored.to(model.device))


def in_rows(
    catalogue: Catalogue, given: ItemsByName, names: list[Any], role: str
) -> tuple[ItemsByName, torch.Tensor, list[Any]]:
    """``given`` with each user once, the row there of each of ``names``, and the names
    in ``given`` that neither the model nor ``names`` has.

    It gets a last row without items, for all whom it does not name.
    """

    def identities(ids: list[Any]) -> list[str]:
        found = catalogue.find(role, ids, warn=False)
        return [
            f"#{at}" if at >= 0 else f"?{i}" for i, at in zip(ids, found, strict=True)
        ]

    asked, keys = identities(names), identities(given.names)
    present = set(asked)
    is_stray = [key[0] == "?" and key not in present for key in keys]
    codes, distinct = pd.factorize(np.array(keys, dtype=object))
    rows = pd.Index(distinct).get_indexer(np.array(asked, dtype=object))
    rows[rows < 0] = len(distinct)
    left_out = given.left_out
    if left_out is not None:
        size = len(distinct) + 1, left_out.num_cols
        left_out = Log.of(codes[left_out.row.numpy()], left_out.col.numpy(), size).pairs
    merged = replace(
        given, names=[*distinct, None], owner=codes[given.owner], left_out=left_out
    )
    return merged, torch.from_numpy(rows), [*compress(given.names, is_stray)]
