"""From cells to numbers, and from dates of a known format to seconds since 1970."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.guess.cells import MISSING
from torch_geometric_cagcn.data.read.table import is_empty, is_text, matches, try_cast

ISO = "ISO8601"
ISO_DATE = r"^\d{4}-\d\d?-\d\d?([ T]|$)"
_EARLIEST = -3e10  # About the year 1000.
_NUMBER = r"^([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|-?inf)$"
_WORDS = {
    "1": "t(rue)?|y(es)?|ja|oui|in[ _]?stock|available|active|(pre|back)[ _-]?order",
    "0": "f(alse)?|no?|nein|non|out[ _]?of[ _]?stock|sold[ _]?out|unavailable|inactive",
}
_NEGATIVE = r"^(?:\((\d.*)\)|(\d.*)-|[\x{2212}\x{2013}](.*))$"  # As ledgers write it.
_UNITS = r"\p{Sc}|(\s*(/|out of)\s*\d+)?(\s*stars?)?$"  # As in $3, 4/5 and 4 stars.


def to_numbers(values: pa.Array, decimal: str = ".") -> tuple[np.ndarray, np.ndarray]:
    """Floats, with NaN for empty cells, and a mask of cells that are not numbers."""
    if pa.types.is_dictionary(values.type):
        numbers, is_bad = to_numbers(values.dictionary, decimal)
        codes = values.indices.fill_null(-1).to_numpy()
        return np.append(numbers, np.nan)[codes], np.append(is_bad, False)[codes]
    if decimal == "." or not is_text(values):
        with suppress(pa.ArrowException):
            _floats(values[:100])  # Fails fast; Arrow is slow on many bad cells.
            return _floats(values), np.zeros(len(values), bool)
    if not is_text(values):
        return np.full(len(values), np.nan), ~is_empty(values)
    values = without_placeholders(values)
    texts = pc.utf8_lower(pc.utf8_normalize(values, "NFKD"))
    texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, _UNITS, ""))
    texts = pc.replace_substring_regex(texts, _NEGATIVE, r"-\1\2\3")
    for digit, pattern in _WORDS.items():
        texts = pc.replace_substring_regex(texts, f"^({pattern})$", digit)
    mark = r"[,'\pZ]" if decimal == "." else r"[.'\pZ]"  # Between thousands.
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}(\D|$)"
    bare = pc.replace_substring_regex(texts, mark, "")
    texts = pc.if_else(matches(texts, grouped), bare, texts)
    texts = pc.replace_substring(texts, decimal, ".")
    is_number = matches(texts, _NUMBER)
    return _floats(pc.if_else(is_number, texts, None)), ~is_number & ~is_empty(values)


def without_placeholders(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(values, pa.array(MISSING, values.type)), None, values)


def _floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def to_seconds(cells: pa.Array, format: str) -> np.ndarray:
    """NaN where a cell is not a date of this format."""
    if format == ISO:
        return _from_iso(cells)
    # Arrow is 30 times as fast, but lacks these; on Windows, it lacks `%z` too.
    if re.search("%[fzZ]", format):
        return _with_pandas(cells, format)
    seconds = timestamps_to_seconds(pc.strptime(cells, format, "s", error_is_null=True))
    # Arrow takes the 24 of 1/2/24 for a whole year, and reads 31 April as 1 May.
    seconds[seconds < _EARLIEST] = np.nan
    if "%d" in format:
        days = seconds.astype("datetime64[s]").astype("datetime64[D]")
        day_of_month = days - days.astype("datetime64[M]")
        rows = np.flatnonzero(day_of_month < np.timedelta64(3, "D"))
        rows = rows[matches(cells.take(rows), r"^[^:]*(29|30|31)([^:]|$)")]
        if len(rows):
            seconds[rows] = _with_pandas(cells.take(rows), format)
    return seconds


def timestamps_to_seconds(dates: pa.Array) -> np.ndarray:
    micros = dates.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return micros.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 1e6


def _from_iso(cells: pa.Array) -> np.ndarray:
    if matches(cells[:1], " UTC$").any():
        cells = pc.replace_substring(cells, " UTC", "Z")
    cells = try_cast(cells, pa.timestamp("ns"), pa.timestamp("ns", "UTC"))
    if pa.types.is_timestamp(cells.type):
        return timestamps_to_seconds(cells)
    # Arrow takes all or nothing, and no mix of cells with and without a zone.
    cells = pc.if_else(matches(cells, ISO_DATE), cells, None)
    return _with_pandas(pc.replace_substring(cells, " UTC", "Z"), ISO)


def _with_pandas(cells: pa.Array, format: str) -> np.ndarray:
    with suppress(ValueError, re.error):  # A faulty format matches nothing.
        dates = pd.to_datetime(cells.to_pandas(), "coerce", utc=True, format=format)
        return timestamps_to_seconds(pa.array(dates))
    return np.full(len(cells), np.nan)
