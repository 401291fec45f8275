"""The users of a request: stored ones, their recent items, and new histories."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.apps.recommender.catalogue import (
    Catalogue,
    as_ids,
    is_frame,
    is_one_id,
)
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.rules import union
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.apps.recommender.serve import later_files
from torch_geometric_cagcn.apps.recommender.serve.id_lists import KnownIds
from torch_geometric_cagcn.apps.recommender.state import State
from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.feedback import Feedback
from torch_geometric_cagcn.data.ids import extend_ids
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.ops.csr import Csr

_NEW_USER = "new"
_PLACES = {"history": "history", "recent": "list of recent items"}


class Request(NamedTuple):
    """The users to make lists for, and further items that count as seen by them."""

    names: Any
    users: Users
    left_out: Csr | None = None


@dataclass(frozen=True)
class NamedRows:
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


def request_for(
    state: State, ids: Any, recent: Any, history: Any, fall_back: bool
) -> Request:
    """With ``fall_back``, an unknown user gets an empty history, and not an error."""
    if history is None:
        return _stored_users(state, ids, recent, fall_back)
    if ids is not None or recent is not None:
        raise InputError(
            f"Pass either {argument('users')} or {argument('history')}; a known "
            f"user's latest items go in {argument('recent')}"
        )
    return _new_users(state, history, fall_back)


def request_for_items(state: State, ids: Any) -> Request:
    """A new user for each item, who has that item alone."""
    model, catalogue = state.model, state.catalogue
    if ids is None:  # Nothing is known of a cold item without content.
        items = (~model.is_cold | (model.content is not None)).nonzero()[:, 0].numpy()
    else:
        items = catalogue.require("item", as_ids("item", ids)).numpy()
    log = Log.of(np.arange(len(items)), items, (len(items), model.log.size[1]))
    return Request(catalogue.item_ids[items], model.new_users(log))


def _stored_users(state: State, ids: Any, recent: Any, fall_back: bool) -> Request:
    model, given = state.model, None
    if recent is not None:
        if not _is_by_name(recent):
            raise InputError(
                f"{argument('recent')} must map users to their items, or be a "
                "frame of pairs"
            )
        given = _read(state, "recent", recent)
    names, found = _find_users(state, ids, given, fall_back)
    left_out = state.left_out.of_users(names, found) if state.left_out else None
    if given is not None:
        merged, rows, strays = align_names(state.catalogue, given, list(names), "user")
        KnownIds(state, "user").check("recent", given.names, strays, strict=False)
        users = _with_recent(model, found, merged.as_log(model).select(rows))
        if merged.left_out is not None:
            left_out = union(left_out, merged.left_out.select(rows)[0])
    elif (found >= 0).all():
        users = model.users(torch.from_numpy(found))
    else:
        users = _with_recent(model, found, None)
    if not fall_back and (name := _first_without_items(names, users)) is not None:
        raise InputError(
            f"The user {name!r} has no interactions. {_unknown_user_advice()}"
        )
    return Request(names, users, left_out)


def _find_users(
    state: State, ids: Any, recent: NamedRows | None, fall_back: bool
) -> tuple[Any, np.ndarray]:
    """The names for the lists, and their positions; -1 for unknown users."""
    catalogue = state.catalogue
    if ids is None:
        found = np.flatnonzero(state.has_history | fall_back)
        if recent is None:
            return catalogue.user_ids.array.take(found), found
        is_listed = np.isin(catalogue.find("user", recent.names), found)
        ids = [*catalogue.user_ids[found].tolist(), *compress(recent.names, ~is_listed)]
    ids = as_ids("users", ids)
    if fall_back:
        found = catalogue.find("user", ids)
    else:
        found = catalogue.require("user", ids, _unknown_user_advice()).numpy()
    names = catalogue.user_ids.array.take(found)
    if (found < 0).any():
        each = zip(names, found, ids, strict=True)
        mixed = [name if at >= 0 else asked for name, at, asked in each]
        names = pd.Index(mixed).array
    return names, found


def _with_recent(model: Model, rows: np.ndarray, recent: Log | None) -> Users:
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


def _new_users(state: State, history: Any, fall_back: bool) -> Request:
    model, catalogue = state.model, state.catalogue
    if _is_by_name(history):
        given = _read(state, "history", history)
        if clashes := [
            *compress(given.names, catalogue.find("user", given.names) >= 0)
        ]:
            warn(
                f"{len(clashes):,} of the sessions' names, such as "
                f"{clashes[0]!r}, are also the ids of users. A session is served "
                "from its own items alone; to add items to a user's history, pass "
                f"{argument('recent')}"
            )
    else:
        given = _read(state, "history", {_NEW_USER: as_ids("history", history)})
    names = pd.Index(given.names, tupleize_cols=False).array
    users = model.new_users(given.as_log(model))
    if not fall_back and (name := _first_without_items(names, users)) is not None:
        raise InputError(
            f"The history of {name!r} holds no item that the model knows, or none "
            "that passes its filters; its items look like "
            f"{catalogue.item_ids[:3].tolist()}. Pass such items, or "
            + _popular_advice()
        )
    seen = given.left_out
    if model.log.meaning.targets:  # A session has seen what it only viewed.
        seen = union(seen, users.whole.pairs)
    return Request(names, users, seen)


def _is_by_name(value: Any) -> bool:
    is_read = hasattr(value, "edge_index")
    return isinstance(value, Mapping | os.PathLike) or is_frame(value) or is_read


def _read(state: State, name: str, value: Any) -> NamedRows:
    """From the argument ``name``: a mapping of lists, or a frame or a file of pairs."""
    if is_frame(value) and not len(value):
        value = {}
    if not isinstance(value, Mapping):
        pairs = later_files.read_histories(value, state.provenance.reading)
        return _from_pairs(state, name, pairs)
    owner, ids = flatten_lists(name, value)
    item = state.catalogue.find_items(ids, _PLACES[name])
    return NamedRows(list(value), owner[item >= 0], item[item >= 0])


def _from_pairs(state: State, name: str, pairs: Interactions) -> NamedRows:
    catalogue, names, left_out = state.catalogue, pairs.user_ids, None
    if (low := pairs.left_out) is not None:
        names, owner = extend_ids(names if len(names) else low.user_ids, low.user_ids)
        owner = owner[low.edge_index[0]]
        item = catalogue.find("item", low.item_ids.tolist())[low.edge_index[1]]
        size = len(names), len(catalogue.item_ids)
        left_out = Log.of(owner[item >= 0], item[item >= 0], size).pairs
    item = catalogue.find_items(pairs.item_ids.tolist(), _PLACES[name])[pairs.item]
    known = pairs.take(item >= 0)
    time = None if known.is_row_order else known.row_time
    if time is not None and state.time_span is not None:
        time = state.time_span.without_other_units(time, name)
    feedback = Feedback.of(known, state.model.log.meaning)
    return NamedRows(
        names.tolist(), known.user, item[item >= 0], time, left_out, feedback
    )


def flatten_lists(name: str, lists: Mapping[Any, Any]) -> tuple[np.ndarray, list[Any]]:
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


def align_names(
    catalogue: Catalogue, given: NamedRows, names: list[Any], role: str
) -> tuple[NamedRows, torch.Tensor, list[Any]]:
    """``given`` with each user once, the row there of each of ``names``, and the names
    in ``given`` that neither the model nor ``names`` has.

    It gets a last row without items, for all whom it does not name.
    """

    def identities(ids: list[Any]) -> list[str]:
        found = catalogue.find(role, ids, quiet=True)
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


def _first_without_items(names: Any, users: Users) -> Any:
    empty = np.flatnonzero(users.whole.pairs.degree.numpy() == 0)
    return names[empty[:1]].tolist()[0] if len(empty) else None


def _popular_advice() -> str:
    return f"ask for what is popular with {argument_with('unknown', 'popular')}"


def _unknown_user_advice() -> str:
    return f"For a new user, pass {argument('history')}, or {_popular_advice()}"
