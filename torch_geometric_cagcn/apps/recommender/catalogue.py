"""Between the user's own ids and the positions that a model works with."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.ids import extend_ids, find_ids, match_ids
from torch_geometric_cagcn.data.items import (
    BETWEEN_LABELS,
    CATEGORIES,
    CONTENT_KINDS,
    TITLE,
    Items,
)
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.ops.csr import Csr

_FEW_IDS, _MANY_IDS = 32, 100_000  # A few ids do not pay for a table of many.
_LONG_LIST = 1000


@dataclass(frozen=True, eq=False)
class Catalogue:
    user_ids: pd.Index
    item_ids: pd.Index
    items: Items = field(default_factory=Items)

    def ids(self, role: str) -> pd.Index:
        return self.user_ids if role == "user" else self.item_ids

    def find(self, role: str, ids: list[Any], quiet: bool = False) -> np.ndarray:
        """The positions of ids; -1 for those that are unknown."""
        known, match = self.ids(role), find_ids if quiet else match_ids
        if len(ids) <= _FEW_IDS and len(known) > _MANY_IDS:
            return match(known, ids)
        found = (self._user_positions if role == "user" else self._item_positions).find(
            ids
        )
        others = np.flatnonzero(found < 0)  # Perhaps spelled in another way.
        if len(others):
            found[others] = match(known, [ids[place] for place in others])
        return found

    def require(self, role: str, ids: list[Any], cure: str = "") -> Tensor:
        found = self.find(role, ids)
        if (found < 0).any():
            first = ids[int(np.argmax(found < 0))]
            problem = (
                f"The model does not know the {role} {first!r}; its {role}s look like "
                f"{self.ids(role)[:3].tolist()}"
            )
            raise InputError(f"{problem}. {cure}" if cure else problem)
        return torch.from_numpy(found)

    def find_items(self, ids: list[Any], where: str) -> np.ndarray:
        """As :meth:`find`, with a warning about the unknown ones."""
        found = self.find("item", ids)
        if len(missing := np.flatnonzero(found < 0)):
            warn(
                f"The model does not know {len(missing):,} of the {len(found):,} items "
                f"in the {where}, such as {ids[missing[0]]!r}; they are left out"
            )
        return found

    def with_items(self, name: str, new: Items) -> "Catalogue":
        """With the table of the argument ``name``. Only content makes an item known."""
        if not len(new.frame):
            return self
        items, item_ids = self.items.merged(new), self.item_ids
        is_named = find_ids(new.frame.index, item_ids) >= 0
        examples = f"they have ids such as {new.frame.index[:3].tolist()}, and lack "
        examples += str(item_ids[~is_named][:3].tolist())
        is_first = self.items.frame.columns.intersection(new.frame.columns).empty
        if not is_named.any() and (is_first or not new.kinds):
            problem = f"The {argument(name)} name none of the log's items: {examples}"
            if is_first:
                raise InputError(problem)
            warn(f"{problem}. They are kept for new items")
        elif new.has_content and is_first and is_named.mean() < 0.5:
            warn(
                f"The {argument(name)} name only {is_named.sum():,} of the log's "
                f"{len(item_ids):,} items: {examples}. Check that both write ids the "
                "same way"
            )
        if new.has_content:
            item_ids = extend_ids(item_ids, new.frame.index)[0]
        return Catalogue(self.user_ids, item_ids, items)

    @property
    def content(self) -> pd.DataFrame | None:
        """The columns that describe the items, by position."""
        columns = self.items.named(*CONTENT_KINDS)
        return self.items.rows_for(self.item_ids, columns) if columns else None

    @cached_property
    def titles(self) -> pd.Index | None:
        return self.items.texts_for(self.item_ids, TITLE)

    @cached_property
    def is_available(self) -> np.ndarray | None:
        """``None`` if all are. So is an item of which the catalogue does not say."""
        if not (columns := self.items.named("available")):
            return None
        is_out = (self.items.rows_for(self.item_ids, columns) <= 0).any(axis=1)
        return ~is_out.to_numpy() if is_out.any() else None

    @cached_property
    def item_categories(self) -> Csr:
        """The matrix of items by categories."""
        texts = self.items.texts_for(self.item_ids, CATEGORIES)
        if texts is None:
            raise InputError(
                f"{argument('max_per_category')} needs each item's category; pass "
                f"{argument('categories')}"
            )
        names = (
            pd.Series(texts)
            .str.split(BETWEEN_LABELS, regex=False)
            .explode()
            .str.strip()
        )
        names = names[names != ""]
        codes, distinct = pd.factorize(names)
        pairs = torch.tensor(np.stack([names.index.to_numpy(), codes]))
        return Csr.from_edges(pairs.long(), (len(texts), len(distinct)))[0]

    def table(self, items: Tensor, scores: Tensor, **owners: Any) -> pd.DataFrame:
        """Padded lists as one row an entry. ``owners`` hold one value a list; the first
        of them becomes the first column.
        """
        padded = items.cpu().numpy()
        at = np.nonzero(padded >= 0)
        row, place = at
        owned = [(name, values.take(row)) for name, values in owners.items()]
        columns = dict(owned[:1], item=self.item_ids.array.take(padded[at]))
        columns |= {"rank": place + 1, "score": scores.cpu().numpy()[at]}
        if self.titles is not None:
            columns["title"] = self.titles.array.take(padded[at])
        columns |= owned[1:]
        # Building the index of column names is the slowest step, so it is cached.
        table = pd.DataFrame(dict(enumerate(columns.values())), copy=False)
        table.columns = _column_index(*columns).view()
        return table

    @cached_property
    def _user_positions(self) -> "_Positions":
        return _Positions(self.user_ids)

    @cached_property
    def _item_positions(self) -> "_Positions":
        return _Positions(self.item_ids)


class _Positions:
    """A table of ids; pandas would hash them all again for every request."""

    def __init__(self, ids: pd.Index) -> None:
        self._positions = dict(zip(ids.tolist(), range(len(ids)), strict=True))
        # A long list, such as what is in stock, tends to come with each request.
        self._last: tuple[list[Any], np.ndarray] = [], np.empty(0, np.int64)

    def find(self, ids: list[Any]) -> np.ndarray:
        earlier, found = self._last
        if len(ids) != len(earlier) or not all(map(is_, ids, earlier)):
            places = map(self._positions.get, ids, repeat(-1))
            found = np.fromiter(places, np.int64, len(ids))
            if len(ids) > _LONG_LIST:
                self._last = list(ids), found
        return found.copy()


@cache
def _column_index(*names: str) -> pd.Index:
    return pd.Index(names)


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns")


def is_one_id(value: Any) -> bool:
    is_scalar = getattr(value, "ndim", None) == 0
    return (
        is_scalar or isinstance(value, str | bytes) or not isinstance(value, Iterable)
    )


def as_ids(name: str, value: Any) -> list[Any]:
    """One id or a flat collection of ids, as a list. Any other shape is an error."""
    if not (isinstance(value, Mapping | os.PathLike) or is_frame(value)):
        plain = value.tolist() if hasattr(value, "tolist") else value
        ids = [plain] if is_one_id(plain) else list(plain)
        kinds = set(map(type, ids))
        if kinds <= {int, str}:
            return ids
        if all(map(is_one_id, ids)) and bool not in kinds:
            return [each.item() if isinstance(each, Tensor) else each for each in ids]
    raise InputError(
        f"{argument(name)} must be one id or a flat list of ids (got a "
        f"{type(value).__name__} that holds something else)"
    )
