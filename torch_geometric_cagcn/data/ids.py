"""Matching ids across their spellings."""

import re
import unicodedata
import weakref
from collections.abc import Iterable, Iterator
from itertools import compress, islice
from typing import Any

import numpy as np
import pandas as pd

from torch_geometric_cagcn.errors import warn

WITH_POINT = r"^(-?\d+)\.0+$"  # How spreadsheets and data frames save whole numbers.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")
# A whole number, with what spreadsheets add: zeros, a sign, marks between thousands.
_FORMATTED_NUMBER = re.compile(r"\+?(\d{1,3}(?:[,. ']\d{3})+|\d+)(?:[.,]0+)?")

# By the `id` of an index: the sorted hashes of its normalised ids, and their order.
_HASHES: dict[int, tuple[np.ndarray, np.ndarray]] = {}


def match_ids(known: pd.Index, asked: Iterable[Any]) -> np.ndarray:
    r"""Returns the position of each asked id among the known ones, or :obj:`-1`.

    :obj:`1234`, :obj:`"1234"` and :obj:`"1234.0"` match each other, and an exact
    match comes first. :obj:`"007"` and :obj:`"7"` are different, but an unknown id
    that looks like a damaged form of a known one gives a warning.

    Args:
        known (pandas.Index): Distinct ids.
        asked (iterable): The ids to look up.
    """
    if isinstance(getattr(asked, "dtype", None), pd.CategoricalDtype):
        column = pd.Categorical(asked)
        return np.append(match_ids(known, column.categories), -1)[column.codes]
    asked = asked if hasattr(asked, "dtype") else list(asked)
    position = find_ids(known, asked)
    if (position < 0).any():
        values = asked.tolist() if hasattr(asked, "tolist") else asked
        if found := next(similar_ids(known, compress(values, position < 0)), None):
            warn(
                "The id '{}' looks like '{}' but counts as another, since ids stay as "
                "written; if they are one, write them with the same leading zeros, "
                "letter case and spaces".format(*found)
            )
    return position


def find_ids(known: pd.Index, asked: Any) -> np.ndarray:
    """As :func:`match_ids`, without its warning."""
    is_numeric = known.dtype.kind in "iu"
    if is_numeric and getattr(getattr(asked, "dtype", None), "kind", "") == "i":
        return known.get_indexer(pd.Index(asked)).astype(np.int64)

    def find(value: Any) -> int:
        text = str(value)
        short = re.sub(WITH_POINT, r"\1", text) if "." in text else text
        spellings: list[Any] = [text, short, f"{short}.0"]
        if is_numeric:
            spellings = [int(short)] if _INTEGER.fullmatch(short) else []
        elif not short.lstrip("-").isdecimal():
            spellings = [text]
        return next((known.get_loc(s) for s in spellings if s in known), -1)

    values = asked.tolist() if hasattr(asked, "tolist") else list(asked)
    if is_numeric or len(values) < max(1000, len(known) // 100):
        return np.fromiter(map(find, values), dtype=np.int64, count=len(values))
    position = known.get_indexer(pd.Index([*map(str, values)])).astype(np.int64)
    others = np.flatnonzero(position < 0)  # Perhaps spelled in another way.
    position[others] = [find(values[place]) for place in others]
    return position


def extend_ids(known: pd.Index, other: pd.Index) -> tuple[pd.Index, np.ndarray]:
    """``known`` followed by the new ids, and the position of each of ``other``."""
    position = match_ids(known, other)
    is_new = position < 0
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


def similar_ids(known: pd.Index, unknown: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each unknown id that looks like a damaged form of a known one, with that one."""
    for each in islice(unknown, 100_000):
        if (match := _find_normalized(known, _normalize(str(each)))) is not None:
            yield each, match


def _find_normalized(known: pd.Index, normal: str) -> Any:
    if known.dtype.kind in "iu":
        is_known = _INTEGER.fullmatch(normal) and int(normal) in known
        return int(normal) if is_known else None
    if id(known) not in _HASHES:  # Made once, so that a request is one look-up.
        forms = map(_normalize, map(str, known.tolist()))
        hashes = np.fromiter(map(hash, forms), np.int64, len(known))
        order = np.argsort(hashes)
        _HASHES[id(known)] = hashes[order], order
        weakref.finalize(known, _HASHES.pop, id(known), None)
    hashes, order = _HASHES[id(known)]
    place = hashes.searchsorted(hash(normal))
    if place < len(hashes) and hashes[place] == hash(normal):
        return known[order[place]]
    return None


def _normalize(text: str) -> str:
    """An id without the case, zeros and marks that spreadsheets and typing change."""
    if not text.isalnum() or not text.isascii():
        text = unicodedata.normalize("NFKC", text).strip(" \t\r\n'\"=\u200b\ufeff")
        if number := _FORMATTED_NUMBER.fullmatch(text):
            text = re.sub(r"\D", "", number[1])
    if text.isdecimal():
        return text.lstrip("0") or "0"
    return text.casefold()
