"""The items' titles and categories."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn import data
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr

BETWEEN_CATEGORIES = "|"


@dataclass(frozen=True, eq=False)
class Labels:
    """``texts`` has one for each of the model's items, which is empty if it has none.

    ``spare`` holds, by id, those of items that nobody has had yet.
    """

    texts: pd.Index
    spare: dict[str, str] = field(default_factory=dict)

    @cached_property
    def spare_ids(self) -> pd.Index:
        return pd.Index(list(self.spare), dtype="str")

    def widened(self, item_ids: pd.Index) -> "Labels":
        """For the same items followed by new ones, who take their spare texts."""
        new_ids = item_ids[len(self.texts) :]
        if not len(new_ids):
            return self
        spare, spare_ids = dict(self.spare), self.spare_ids
        places = data.match_ids(spare_ids, new_ids)
        new = [spare.pop(spare_ids[at], "") if at >= 0 else "" for at in places]
        return Labels(self.texts.append(pd.Index(new, dtype="str")), spare)

    def only(self, is_kept: np.ndarray) -> "Labels":
        return Labels(self.texts[is_kept], self.spare)

    def updated(self, given: pd.Series, position: np.ndarray) -> "Labels":
        """``position`` has each given id's place among the items, or -1."""
        is_known = position >= 0
        texts = np.array(self.texts, dtype=object)
        texts[position[is_known]] = given[is_known]
        others = given[~is_known]
        spare = dict(zip(map(str, others.index), others.tolist(), strict=True))
        return Labels(pd.Index(texts, dtype="str"), self.spare | spare)

    def without_spare(self, find: Callable[[list[str]], np.ndarray]) -> "Labels":
        is_out = find(list(self.spare))
        return Labels(self.texts, dict(compress(self.spare.items(), ~is_out)))

    def as_categories(self) -> Csr:
        """The matrix of items by categories."""
        names = pd.Series(self.texts).str.split(BETWEEN_CATEGORIES, regex=False)
        names = names.explode().str.strip()
        names = names[names != ""]
        codes, distinct = pd.factorize(names)
        pairs = torch.tensor(np.stack([names.index.to_numpy(), codes]))
        return Csr.from_edges(pairs.long(), (len(self.texts), len(distinct)))[0]


def read_titles(source: Any, encoding: str | None) -> pd.Series:
    """From a file, a frame or a mapping."""
    if _is_table(source):
        return data.read_titles(source, encoding=encoding)
    given = pd.Series(source)
    if given.dtype == object and any(map(_is_collection, given)):
        raise InputError(
            f"{argument('titles')} needs one text for each item, not a list"
        )
    return given.astype("string").fillna("")


def read_categories(source: Any, encoding: str | None, known: Labels) -> pd.Series:
    """From the same, with ``BETWEEN_CATEGORIES`` between those of one item."""
    if _is_table(source):
        source = data.read_item_column(source, encoding=encoding)
    given = pd.Series(source)
    if given.dtype == object and any(map(_is_collection, given)):
        return given.map(_joined).astype("string").fillna("")
    texts = given.astype("string").fillna("")
    is_list = texts.str.fullmatch(r"\[.*\]")  # As JSON and Python write one.
    listed = texts.str.replace(r"""^\[['"]?|['"]?\]$""", "", regex=True)
    listed = listed.str.replace(r"""['"],? ?['"]|(?<=\d), ?(?=\d)""", "|", regex=True)
    texts = texts.mask(is_list, listed).str.replace(";", BETWEEN_CATEGORIES)
    if _commas_separate(texts, known):
        texts = texts.str.replace(",", BETWEEN_CATEGORIES)
    return texts


def _commas_separate(texts: pd.Series, known: Labels) -> bool:
    """They do in "Action, Drama" if "Drama" stands alone too, and are otherwise part
    of a name, as in "Home, Garden & Tools".
    """
    if texts.str.contains(BETWEEN_CATEGORIES, regex=False).any():
        return False
    cells = set(texts)
    parts = {part.strip() for cell in cells if "," in cell for part in cell.split(",")}
    parts.discard("")
    return not parts.isdisjoint(cells | set(known.texts))


def _joined(value: Any) -> Any:
    return BETWEEN_CATEGORIES.join(map(str, value)) if _is_collection(value) else value


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _is_table(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or hasattr(source, "columns")
