"""From the histories and the rules of a request, in ids, to positions."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn import data
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.recommender.catalogue import (
    Catalogue,
    as_ids,
    is_frame,
    is_one_id,
)
from torch_geometric_cagcn.recommender.log import Log
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.rules import Rules
from torch_geometric_cagcn.recommender.users import Users


class ItemsByName(NamedTuple):
    """Rows that each give one of ``names`` a known item. They are in order, unless they
    have a ``time``.
    """

    names: list[Any]
    owner: np.ndarray
    item: np.ndarray
    time: np.ndarray | None = None


def is_by_name(value: Any) -> bool:
    is_read = hasattr(value, "edge_index")
    return isinstance(value, Mapping | os.PathLike) or is_frame(value) or is_read


def items_by_name(catalogue: Catalogue, name: str, value: Any) -> ItemsByName:
    """From a mapping of lists, or from a frame or a file of pairs."""
    where, time = name if name == "history" else f"{name} list", None
    if isinstance(value, Mapping) or (is_frame(value) and not len(value)):
        lists = dict(value) if isinstance(value, Mapping) else {}
        for key, items in lists.items():
            if is_one_id(items):
                raise InputError(
                    f"A mapping as '{name}' needs a list of items for each user (got "
                    f"{key!r}: {items!r}); if its keys are items, pass a list of them"
                )
        ids = [as_ids(f"{name}[{key!r}]", items) for key, items in lists.items()]
        names, owner = list(lists), np.arange(len(ids)).repeat([*map(len, ids)])
        item = catalogue.find_items([each for own in ids for each in own], where)
    else:
        pairs = read_pairs(value)
        names, (owner, item), time = pairs.user_ids.tolist(), *rows_in_order(pairs)
        item = catalogue.find_items(pairs.item_ids.tolist(), where)[item]
    is_known = item >= 0
    time = None if time is None else time[is_known]
    return ItemsByName(names, owner[is_known], item[is_known], time)


def read_pairs(source: Any, encoding: str | None = None) -> "data.Interactions":
    """There may be none. A request has no arguments that name columns."""
    from torch_geometric_cagcn.data.readers.columns import UnclearColumnsError
    from torch_geometric_cagcn.data.readers.scanning import NoRowsError

    try:
        return data.read_interactions(source, encoding=encoding)
    except NoRowsError:
        return data.Interactions(pd.Index([]), pd.Index([]), np.empty((2, 0), np.int64))
    except UnclearColumnsError as error:
        cure = "Give it just the columns 'user', 'item' and perhaps 'time'"
        raise error.advising(cure) from None


def rows_in_order(pairs: "data.Interactions") -> tuple[np.ndarray, np.ndarray | None]:
    """The user and the item of each row, and the rows' times if there are any."""
    if pairs.row_edge is not None:
        ends, time = pairs.edge_index[:, pairs.row_edge], pairs.row_time
    else:
        order = slice(None) if pairs.first_row is None else pairs.first_row.argsort()
        ends = pairs.edge_index[:, order]
        time = None if pairs.time is None else pairs.time[order]
    return ends, None if pairs.is_row_order else time


def with_histories(model: Model, catalogue: Catalogue, given: ItemsByName) -> Users:
    """A name that the model knows keeps its stored items too."""
    size = len(given.names), model.log.size[1]
    time = model.log.times_for_new_rows(len(given.item), given.time)
    log = Log.of(given.owner, given.item, size, time)
    rows = torch.from_numpy(catalogue.find("user", given.names))
    if not (is_known := rows >= 0).any():
        return model.strangers(log)
    stored = model.log.select(rows.clamp(min=0))
    stored = stored.where(stored.per_row(is_known[stored.pairs.row]))
    log = Log.joined(stored, log)
    is_stored = is_known & (log.pairs.degree == stored.pairs.degree)
    return Users(log, rows.to(model.device), is_stored.to(model.device))


def rules_for(
    model: Model, catalogue: Catalogue, names: Any, role: str, **lists: Any
) -> Rules:
    """From the ``allow`` and ``block`` of those with the given ``names``."""
    rules, device, num_items = Rules(), model.device, model.log.size[1]
    is_open = None
    for name, value in lists.items():
        own = None
        if isinstance(value, Mapping) and None in value:
            own, value = {k: v for k, v in value.items() if k is not None}, value[None]
        elif is_by_name(value):
            own, value = value, None
        if value is not None:
            found = catalogue.find_items(as_ids(name, value), f"{name} list")
            is_listed = np.zeros(num_items, bool)
            is_listed[found[found >= 0]] = True
            is_fit = is_listed if name == "allow" else ~is_listed
            is_open = is_fit if is_open is None else is_open & is_fit
        if own is not None:
            given = items_by_name(catalogue, name, own)
            matrix, is_named = _by_row(catalogue, given, list(names), name, role)
            if name == "allow":
                rules = replace(rules, is_limited=is_named.to(device))
            rules = replace(rules, **{f"{name}ed": matrix.to(device)})  # type: ignore[arg-type]
    if is_open is None:
        return rules
    return replace(rules, items=torch.from_numpy(np.flatnonzero(is_open)).to(device))


def _by_row(
    catalogue: Catalogue, given: ItemsByName, names: list[Any], rule: str, role: str
) -> tuple[Csr, torch.Tensor]:
    """The items of each of ``names``, and which of them the rule speaks of."""

    def identities(ids: list[Any]) -> list[str]:
        found = catalogue.find(role, ids)
        return [
            f"#{at}" if at >= 0 else f"?{i}" for i, at in zip(ids, found, strict=True)
        ]

    asked, keys = identities(names), identities(given.names)
    strays = {key for key in keys if key[0] == "?"}.difference(asked)
    if strays:
        warnings.warn(
            f"The {rule} list names {len(strays):,} {role}s that neither the model nor "
            f"this request has, such as {min(strays)[1:]!r}",
            stacklevel=5,
        )
    codes, distinct = pd.factorize(np.array(keys + asked, dtype=object))
    owner, rows = codes[: len(keys)], codes[len(keys) :]
    size = len(distinct), len(catalogue.item_ids)
    pairs = Log.of(owner[given.owner], given.item, size).pairs
    return pairs.select(torch.tensor(rows))[0], torch.tensor(np.isin(rows, owner))
