"""From the histories and the rules of a request, in ids, to positions."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.apps.recommender.serve import later_files
from torch_geometric_cagcn.apps.recommender.serve.catalogue import (
    Catalogue,
    as_ids,
    is_frame,
    is_one_id,
)
from torch_geometric_cagcn.apps.recommender.serve.id_lists import KnownIds, is_table
from torch_geometric_cagcn.data.feedback import Feedback
from torch_geometric_cagcn.data.ids import extend_ids
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.meaning import Meaning
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.read.id_lists import IdFile, IdKind, read_id_table
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr

_PLACES = {"history": "history", "recent": "list of recent items"}


@dataclass(frozen=True)
class Histories:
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


def read_item_lists(
    catalogue: Catalogue, name: str, value: Any, like: ReadingProfile, meaning: Meaning
) -> Histories:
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
) -> Histories:
    owner, ids = flattened(name, lists)
    item = catalogue.find_items(ids, _PLACES[name])
    return Histories(list(lists), owner[item >= 0], item[item >= 0])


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
) -> Histories:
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
    return Histories(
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
    catalogue: Catalogue, given: Histories, names: list[Any], role: str
) -> tuple[Histories, torch.Tensor, list[Any]]:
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


class RuleParts(NamedTuple):
    """The items for all lists, and the pairs for the lists of particular owners."""

    for_all: Any
    by_owner: Any


@dataclass(frozen=True)
class RuleReader:
    """For the lists of ``names``, which are the ids of users or, for similar items, of
    items. ``owners`` are all such ids.
    """

    catalogue: Catalogue
    users: KnownIds
    items: KnownIds
    owners: KnownIds
    names: Any
    device: torch.device

    def rules(self, allow: Any, block: Any) -> Rules:
        rules, is_open = Rules(), None
        for name, value in ("allow", allow), ("block", block):
            for_all, by_owner = self._parts(value)
            if for_all is not None:
                is_listed = self._is_listed(name, for_all)
                is_fit = is_listed if name == "allow" else ~is_listed
                is_open = is_fit if is_open is None else is_open & is_fit
            if by_owner is not None:
                rules = self._with_pairs(rules, name, by_owner)
        if is_open is None:
            return rules
        items = torch.from_numpy(np.flatnonzero(is_open))
        return replace(rules, items=items.to(self.device))

    def _parts(self, value: Any) -> tuple[Any, Any]:
        if isinstance(value, RuleParts):
            return value
        if isinstance(value, Mapping):
            by_owner = {key: items for key, items in value.items() if key is not None}
            return value.get(None), by_owner or None
        if hasattr(value, "edge_index"):
            return None, value
        if not is_table(value):
            return value, None
        owners = self.owners.kind
        if owners.role == "item":
            owners = IdKind("user", owners.is_known, "query")
        table = read_id_table(value, [self.items.kind, owners])
        of_items = self.items.kind.named(table.header)
        if table.header:
            holding = [p for p in table.holding(owners) if p not in of_items]
            has_owners = bool(owners.named(table.header) or holding)
        else:
            has_owners = table.holding(owners)[:1] == [0]
            has_owners &= table.holding(self.items.kind)[:1] == [1]
        if has_owners and len(table.columns) > 1:
            encoding = value.encoding if isinstance(value, IdFile) else None
            return None, later_files.read_pairs(value, self.items.profile, encoding)
        return table, None

    def _is_listed(self, name: str, value: Any) -> np.ndarray:
        ids = self.items.listed(name, value, self.users)
        is_typed = isinstance(value, str | int | list | tuple | set | np.ndarray)
        found = self._find_items(name, ids, strict=not is_typed)
        is_listed = np.zeros(len(self.items.ids), bool)
        is_listed[found[found >= 0]] = True
        return is_listed

    def _with_pairs(self, rules: Rules, name: str, pairs: Any) -> Rules:
        is_typed = isinstance(pairs, Mapping)
        if is_typed:
            names, (owner, ids) = list(pairs), flattened(name, pairs)
            item = self._find_items(name, ids, strict=False)
        else:
            names, (owner, item) = pairs.user_ids.tolist(), pairs.edge_index
            item = self._find_items(name, pairs.item_ids.tolist(), strict=True)[item]
        given = Histories(names, owner[item >= 0], item[item >= 0])
        given, rows, strays = in_rows(
            self.catalogue, given, list(self.names), self.owners.role
        )
        self.owners.check(name, names, strays, strict=not is_typed)
        size = len(given.names), len(self.items.ids)
        matrix = Log.of(given.owner, given.item, size).pairs.select(rows)[0]
        if name == "block":
            return replace(rules, blocked=matrix.to(self.device))
        is_named = (rows < len(given.names) - 1).to(self.device)
        return replace(rules, allowed=matrix.to(self.device), is_limited=is_named)

    def _find_items(self, name: str, ids: list[Any], strict: bool) -> np.ndarray:
        found = self.catalogue.find("item", ids, warn=False)
        if (found < 0).any():
            self.items.check(name, ids, [*compress(ids, found < 0)], strict)
        return found
