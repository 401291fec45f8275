"""When two ids are the same, and when one looks damaged."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.formats.cells import PLACEHOLDER
from torch_geometric_cagcn.data.formats.table import to_mask

WITH_POINT = r"^(-?\d+)\.0+$"  # How spreadsheets and data frames save whole numbers.
WHOLE = re.compile(r"0|-?[1-9][0-9]{0,19}")
ROUNDED = r"^\d([.,]\d{1,14})?E\+[1-9]\d$"
LIST = r"^(\[.*\]|\d+([ ,;|]+\d+)+)$"


def match_ids(known: pd.Index, asked: Iterable[Any]) -> np.ndarray:
    r"""Returns the position of each asked id among the known ones, or :obj:`-1`.

    :obj:`1234`, :obj:`"1234"` and :obj:`"1234.0"` match each other, and an exact
    match comes first. :obj:`"007"` and :obj:`"7"` are different.

    Args:
        known (pandas.Index): Distinct ids.
        asked (iterable): The ids to look up.
    """
    if isinstance(getattr(asked, "dtype", None), pd.CategoricalDtype):
        column = pd.Categorical(asked)
        return np.append(match_ids(known, column.categories), -1)[column.codes]
    is_numeric = known.dtype.kind in "iu"
    if is_numeric and getattr(getattr(asked, "dtype", None), "kind", "") == "i":
        return known.get_indexer(pd.Index(asked)).astype(np.int64)

    def find(value: Any) -> int:
        text = str(value)
        short = re.sub(WITH_POINT, r"\1", text) if "." in text else text
        spellings: list[Any] = [text, short, f"{short}.0"]
        if is_numeric:
            spellings = [int(short)] if WHOLE.fullmatch(short) else []
        elif not short.lstrip("-").isdecimal():
            spellings = [text]
        return next((known.get_loc(s) for s in spellings if s in known), -1)

    values = asked.tolist() if hasattr(asked, "tolist") else list(asked)
    return np.fromiter(map(find, values), dtype=np.int64, count=len(values))


def merge_spellings(ids: pa.Array, role: str) -> tuple[pa.Array, np.ndarray, list[str]]:
    """Where both ``1234.0`` and ``1234`` occur, they are one id.

    Returns the ids that remain, the new position of each old one, and any warning.
    """
    if to_mask(pc.ends_with(ids, ".0")).any():
        short = pc.replace_substring_regex(ids, WITH_POINT, r"\1")
        has_twin = pc.and_(pc.not_equal(short, ids), pc.is_in(short, ids))
        if twins := ids.filter(has_twin):
            merged = pc.if_else(has_twin, short, ids).dictionary_encode()
            doubt = (
                f"Some {role}s are written in two ways, as a spreadsheet does; "
                f"'{twins[0]}' and '{short.filter(has_twin)[0]}' count as the same"
            )
            return merged.dictionary, merged.indices.to_numpy(), [doubt]
    return ids, np.arange(len(ids)), []


def find_damage(ids: pa.Array, role: str) -> Iterator[str]:
    """Warnings about ids that stay as written, but may not be what was meant."""
    words = ids.filter(pc.invert(pc.ascii_is_decimal(ids)))
    odd = words.filter(pc.match_substring_regex(words, PLACEHOLDER))
    if len(words) <= min(3, len(ids) / 4):  # A row of totals or units, perhaps.
        odd = words.filter(pc.invert(pc.match_substring_regex(words, r"\d")))
    if odd:
        yield (
            f"Among the {role}s, {', '.join(map(repr, odd.to_pylist()))} counted as "
            "an id; if it is none, remove its rows"
        )
    if rounded := words.filter(pc.match_substring_regex(words, ROUNDED)):
        yield (
            f"A spreadsheet seems to have rounded {role} ids such as '{rounded[0]}', "
            "which merges them; export them as text"
        )
    lists = words.filter(pc.match_substring_regex(words, LIST))
    if len(lists) > len(ids) / 2:
        yield (
            f"A cell such as '{str(lists[0])[:40]}' counts as one {role}; if it is a "
            "list, write one interaction a row"
        )
    if alike := _lookalikes(words):
        yield (
            f"The {role}s {alike[0]!r} and {alike[1]!r} count as two, since ids stay "
            "as written; if they are one, write them alike"
        )


def _lookalikes(words: pa.Array) -> list[str]:
    """Some ids that differ only in case, Unicode form or what surrounds them."""
    is_ascii = pc.all(pc.string_is_ascii(words)).as_py()
    plain = words if is_ascii else pc.utf8_normalize(words, "NFKC")
    plain = pc.utf8_trim(pc.utf8_lower(plain), " \t.")
    if plain.equals(words):
        return []
    codes = plain.dictionary_encode().indices.to_numpy()
    alike = words.filter(pa.array(codes == np.bincount(codes).argmax()))
    return alike.to_pylist() if len(alike) > 1 else []
