"""Reading numbers, as they are stored or written."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.guess.cells import MISSING
from torch_geometric_cagcn.data.read.table import is_empty, is_text, matches

_NUMBER = r"^([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|-?inf)$"
_WORDS = {
    "1": "t(rue)?|y(es)?|ja|oui|in[ _]?stock|available|active|(pre|back)[ _-]?order",
    "0": "f(alse)?|no?|nein|non|out[ _]?of[ _]?stock|sold[ _]?out|unavailable|inactive",
}
_NEGATIVE = r"^(?:\((\d.*)\)|(\d.*)-|[\x{2212}\x{2013}](.*))$"  # As ledgers write it.
_UNITS = r"\p{Sc}|(\s*(/|out of)\s*\d+)?(\s*stars?)?$"  # As in $3, 4/5 and 4 stars.


def to_numbers(values: pa.Array, decimal: str = ".") -> tuple[np.ndarray, np.ndarray]:
    """Floats, with NaN for empty cells, and which cells are no numbers."""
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
    texts = pc.utf8_trim_whitespace(_replaced(texts, _UNITS, ""))
    texts = _replaced(texts, _NEGATIVE, r"-\1\2\3")
    for digit, pattern in _WORDS.items():
        texts = _replaced(texts, f"^({pattern})$", digit)
    mark = r"[,'\pZ]" if decimal == "." else r"[.'\pZ]"  # Between thousands.
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}(\D|$)"
    bare = _replaced(texts, mark, "")
    texts = pc.if_else(matches(texts, grouped), bare, texts)
    texts = pc.replace_substring(texts, decimal, ".")
    is_number = matches(texts, _NUMBER)
    return _floats(pc.if_else(is_number, texts, None)), ~is_number & ~is_empty(values)


def without_placeholders(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(values, pa.array(MISSING, values.type)), None, values)


def _replaced(texts: pa.Array, pattern: str, replacement: str) -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, replacement)


def _floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
