"""Between the user's own ids and the positions that a model works with."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.ids import find_ids, match_ids
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.recommender.serve.labels import (
    Labels,
    read_categories,
    read_titles,
)

_FEW_IDS, _MANY_IDS = 32, 100_000  # A few ids do not pay for a table of many.
_LONG_LIST = 1000


@dataclass(frozen=True, eq=False)
class Catalogue:
    """``content`` has a row for each item, by position, if a catalogue was given."""

    user_ids: pd.Index
    item_ids: pd.Index
    titles: Labels | None = None
    categories: Labels | None = None
    content: pd.DataFrame | None = None

    def find(self, role: str, ids: list[Any], warn: bool = True) -> np.ndarray:
        """The positions of ids; -1 for those that are unknown."""
        known, match = self._ids(role), match_ids if warn else find_ids
        if len(ids) <= _FEW_IDS and len(known) > _MANY_IDS:
            return match(known, ids)
        found = (self._user_places if role == "user" else self._item_places).find(ids)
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
                f"{self._ids(role)[:3].tolist()}"
            )
            raise InputError(f"{problem}. {cure}" if cure else problem)
        return torch.from_numpy(found)

    def find_items(self, ids: list[Any], where: str) -> np.ndarray:
        """As :meth:`find`, with a warning about the unknown ones."""
        found = self.find("item", ids)
        if len(missing := np.flatnonzero(found < 0)):
            warnings.warn(
                f"The model does not know {len(missing):,} of the {len(found):,} items "
                f"in the {where}, such as {ids[missing[0]]!r}; they are left out",
                stacklevel=5,
            )
        return found

    def widened(self, user_ids: pd.Index, item_ids: pd.Index) -> "Catalogue":
        """With further users and items, after the old ones."""
        titles = self.titles and self.titles.widened(item_ids)
        categories = self.categories and self.categories.widened(item_ids)
        content = self.content
        if content is not None:
            content = content.reindex(range(len(item_ids)))
        return Catalogue(user_ids, item_ids, titles, categories, content)

    def only(self, users: np.ndarray, items: np.ndarray) -> "Catalogue":
        """The users and items that the two masks select."""
        user_ids, item_ids = self.user_ids[users], self.item_ids[items]
        titles = self.titles and self.titles.only(items)
        categories = self.categories and self.categories.only(items)
        content = self.content
        if content is not None:
            content = content[items].reset_index(drop=True)
        return Catalogue(user_ids, item_ids, titles, categories, content)

    def without_spare(self, find: Callable[[list[str]], np.ndarray]) -> "Catalogue":
        """Without the texts of those future items that ``find`` marks."""
        return replace(
            self,
            titles=self.titles and self.titles.without_spare(find),
            categories=self.categories and self.categories.without_spare(find),
        )

    def labelled(
        self, titles: Any = None, categories: Any = None, encoding: str | None = None
    ) -> "Catalogue":
        """With further texts, each from a file, a frame or a mapping."""
        blank = Labels(pd.Index([""] * len(self.item_ids), dtype="str"))
        result = self
        if titles is not None:
            given = read_titles(titles, encoding)
            position = self._find_labelled("titles", given, self.titles is not None)
            labels = (self.titles or blank).updated(given, position)
            result = replace(result, titles=labels)
        if categories is not None:
            labels, has_some = self.categories or blank, self.categories is not None
            given = read_categories(categories, encoding, labels)
            position = self._find_labelled("categories", given, has_some)
            result = replace(result, categories=labels.updated(given, position))
        return result

    def _find_labelled(self, name: str, given: pd.Series, has_some: bool) -> np.ndarray:
        """The positions of the ``given`` ids. That all are unknown is an error, unless
        the catalogue ``has_some`` such texts already.
        """
        position = self.find("item", given.index.tolist())
        if (position < 0).all():
            problem = (
                f"The {name} name none of the items: they have ids such as "
                f"{given.index[:3].tolist()}, and the items "
                f"{self.item_ids[:3].tolist()}"
            )
            if not has_some:
                raise InputError(problem)
            warnings.warn(f"{problem}. They are kept for new items", stacklevel=4)
        return position

    @cached_property
    def item_categories(self) -> Csr:
        if self.categories is None:
            raise InputError(
                f"{argument('max_per_category')} needs each item's category; pass "
                f"{argument('categories')}"
            )
        return self.categories.as_categories()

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
            columns["title"] = self.titles.texts.array.take(padded[at])
        columns |= owned[1:]
        # Building the index of column names is the slowest step, so it is cached.
        table = pd.DataFrame(dict(enumerate(columns.values())), copy=False)
        table.columns = _column_index(*columns).view()
        return table

    @cached_property
    def _user_places(self) -> "_Places":
        return _Places(self.user_ids)

    @cached_property
    def _item_places(self) -> "_Places":
        return _Places(self.item_ids)

    def _ids(self, role: str) -> pd.Index:
        return self.user_ids if role == "user" else self.item_ids


class _Places:
    """A table of ids; pandas would hash them all again for every request."""

    def __init__(self, ids: pd.Index) -> None:
        self._places = dict(zip(ids.tolist(), range(len(ids)), strict=True))
        # A long list, such as what is in stock, tends to come with each request.
        self._last: tuple[list[Any], np.ndarray] = [], np.empty(0, np.int64)

    def find(self, ids: list[Any]) -> np.ndarray:
        earlier, found = self._last
        if len(ids) != len(earlier) or not all(map(is_, ids, earlier)):
            places = map(self._places.get, ids, repeat(-1))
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
