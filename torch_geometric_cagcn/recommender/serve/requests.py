"""From the histories and the rules of a request, in ids, to positions."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.data.interactions import Interactions, extend_ids
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.log_joining import join_logs, times_for_new_rows
from torch_geometric_cagcn.data.log_reading import rows_in_order
from torch_geometric_cagcn.data.reading_profile import ReadingProfile
from torch_geometric_cagcn.data.signals import Signals
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.rules import Rules
from torch_geometric_cagcn.recommender.scorers.users import Users
from torch_geometric_cagcn.recommender.serve import later_files
from torch_geometric_cagcn.recommender.serve.catalogue import (
    Catalogue,
    as_ids,
    is_frame,
    is_one_id,
)

_PLACES = {
    "history": "history",
    "recent": "list of recent items",
    "allow": "allow list",
    "block": "block list",
}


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
    signals: Signals | None = None

    def as_log(self, model: Model) -> Log:
        """A user for each name, on the model's clock."""
        time = times_for_new_rows(model.log, len(self.item), self.time)
        signals = Signals.understood(self.signals, model.log.meaning, len(self.item))
        size = len(self.names), model.log.size[1]
        return Log.of(self.owner, self.item, size, time, signals)


def is_by_name(value: Any) -> bool:
    is_read = hasattr(value, "edge_index")
    return isinstance(value, Mapping | os.PathLike) or is_frame(value) or is_read


def items_by_name(
    catalogue: Catalogue, name: str, value: Any, like: ReadingProfile | None
) -> ItemsByName:
    """From the argument ``name``: a mapping of lists, or a frame or a file of pairs."""
    if is_frame(value) and not len(value):
        value = {}
    if isinstance(value, Mapping):
        return _from_mapping(catalogue, name, value)
    if name in ("allow", "block"):
        return _from_pairs(catalogue, name, later_files.read_pairs(value, like))
    return _from_pairs(catalogue, name, later_files.read_histories(value, like))


def _from_mapping(
    catalogue: Catalogue, name: str, lists: Mapping[Any, Any]
) -> ItemsByName:
    for key, items in lists.items():
        if is_one_id(items):
            raise InputError(
                f"A mapping as '{name}' needs a list of items for each user (got "
                f"{key!r}: {items!r}); if its keys are items, pass a list of them"
            )
    ids = [as_ids(f"{name}[{key!r}]", items) for key, items in lists.items()]
    owner = np.arange(len(ids)).repeat([*map(len, ids)])
    item = catalogue.find_items([each for own in ids for each in own], _PLACES[name])
    return ItemsByName(list(lists), owner[item >= 0], item[item >= 0])


def _from_pairs(catalogue: Catalogue, name: str, pairs: Interactions) -> ItemsByName:
    names, left_out = pairs.user_ids, None
    if (low := pairs.left_out) is not None:
        names, owner = extend_ids(names if len(names) else low.user_ids, low.user_ids)
        owner = owner[low.edge_index[0]]
        item = catalogue.find("item", low.item_ids.tolist())[low.edge_index[1]]
        size = len(names), len(catalogue.item_ids)
        left_out = Log.of(owner[item >= 0], item[item >= 0], size).pairs
    (owner, item), time = rows_in_order(pairs)
    item = catalogue.find_items(pairs.item_ids.tolist(), _PLACES[name])[item]
    is_known = item >= 0
    time = None if time is None else time[is_known]
    signals = pairs.signals and pairs.signals.take(is_known)
    rows = owner[is_known], item[is_known], time
    return ItemsByName(names.tolist(), *rows, left_out, signals)


def with_stored(model: Model, rows: np.ndarray, recent: Log | None) -> Users:
    """The model's users at ``rows``, where -1 is none, with their ``recent`` rows."""
    row = torch.from_numpy(rows)
    is_known = row >= 0
    stored = model.log.select(row.clamp(min=0))
    stored = stored.where(stored.per_row(is_known[stored.pairs.row]))
    log = stored if recent is None else join_logs(stored, recent)
    is_stored = is_known & (log.pairs.degree == stored.pairs.degree)
    if recent is not None and recent.signals is not None:  # A like may be taken back.
        num_likes = log.liked.pairs.degree
        is_stored &= stored.liked.pairs.degree == num_likes
        is_stored &= join_logs(stored.liked, log.liked).pairs.degree == num_likes
    return Users(log, row.to(model.device), is_stored.to(model.device))


def rules_for(
    model: Model,
    catalogue: Catalogue,
    like: ReadingProfile | None,
    names: Any,
    role: str,
    **lists: Any,
) -> Rules:
    """From the ``allow`` and ``block`` of those with the given ``names``."""
    rules, device, num_items = Rules(), model.device, model.log.size[1]
    is_open = None
    for name, value in lists.items():
        own = None
        if isinstance(value, Mapping) and None in value:
            own = {key: items for key, items in value.items() if key is not None}
            value = value[None]
        elif is_by_name(value):
            own, value = value, None
        if value is not None:
            found = catalogue.find_items(as_ids(name, value), _PLACES[name])
            is_listed = np.zeros(num_items, bool)
            is_listed[found[found >= 0]] = True
            is_fit = is_listed if name == "allow" else ~is_listed
            is_open = is_fit if is_open is None else is_open & is_fit
        if own is not None:
            given = items_by_name(catalogue, name, own, like)
            given, rows = in_rows(catalogue, given, list(names), name, role)
            size = len(given.names), num_items
            matrix = Log.of(given.owner, given.item, size).pairs.select(rows)[0]
            if name == "block":
                rules = replace(rules, blocked=matrix.to(device))
            else:
                is_named = (rows < len(given.names) - 1).to(device)
                rules = replace(rules, allowed=matrix.to(device), is_limited=is_named)
    if is_open is None:
        return rules
    return replace(rules, items=torch.from_numpy(np.flatnonzero(is_open)).to(device))


def in_rows(
    catalogue: Catalogue, given: ItemsByName, names: list[Any], name: str, role: str
) -> tuple[ItemsByName, torch.Tensor]:
    """``given`` with each user once, and the row there of each of ``names``.

    It gets a last row without items, for all whom it does not name.
    """

    def identities(ids: list[Any]) -> list[str]:
        found = catalogue.find(role, ids)
        return [
            f"#{at}" if at >= 0 else f"?{i}" for i, at in zip(ids, found, strict=True)
        ]

    asked, keys = identities(names), identities(given.names)
    strays = {key for key in keys if key[0] == "?"}.difference(asked)
    if strays:
        warnings.warn(
            f"The {_PLACES[name]} names {len(strays):,} {role}s that neither the model "
            f"nor this request has, such as {min(strays)[1:]!r}",
            stacklevel=5,
        )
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
    return merged, torch.from_numpy(rows)
