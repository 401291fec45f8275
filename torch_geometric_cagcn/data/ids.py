"""When two ids are the same."""

import re
import warnings
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

WITH_POINT = r"^(-?\d+)\.0+$"  # How spreadsheets and data frames save whole numbers.
WHOLE = re.compile(r"0|-?[1-9][0-9]{0,19}")
DIGITS = re.compile(r"[0-9]{1,20}")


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
    position = np.fromiter(map(find, values), dtype=np.int64, count=len(values))
    _warn_of_lost_zeros(known, (str(values[n]) for n in np.flatnonzero(position < 0)))
    return position


def _warn_of_lost_zeros(known: pd.Index, unknown: Iterable[str]) -> None:
    """A spreadsheet or a data frame turns ``0001`` into ``1``."""
    for text in islice(filter(DIGITS.fullmatch, unknown), 1_000):
        spellings: list[Any] = [int(text)]
        if known.dtype.kind not in "iu":
            spellings = [str(int(text)).zfill(width) for width in range(1, 21)]
        for twin in (spelling for spelling in spellings if spelling in known):
            warnings.warn(
                f"The id '{text}' looks like '{twin}' but counts as another, since ids "
                "stay as written; if they are one, keep the leading zeros everywhere",
                stacklevel=3,
            )
            return
