"""Giving each distinct id a position, and noticing ids that look damaged."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.guess.cells import PLACEHOLDER
from torch_geometric_cagcn.data.ids import WITH_POINT
from torch_geometric_cagcn.data.read.table import is_empty, is_text, matches, try_cast
from torch_geometric_cagcn.errors import InputError

_TEXT = pa.large_string()
_ROUNDED = r"^(\d([.,]\d{1,17})?(E\+[1-9]\d|e\+[12]\d)|\d{17,}\.0)$"
_TOTAL = r"^(?i:(grand |sub)?totals?:?)$"
_LIST = r"^(\[.*\]|\d+([ ,;|]+\d+)+)$"


class IdColumn:
    """Collects a column of ids, batch by batch, and then numbers them."""

    def __init__(self, role: str) -> None:
        self.role = role
        self.is_text = False
        self.warnings: list[str] = []
        self.parts: list[pa.Array] = []

    def add(self, values: pa.Array, source: str) -> None:
        values = _as_ids(values, self.role, source)
        if is_text(values):
            self.is_text = True
            # Integers are far quicker to number, but 007 would come back as 7.
            integers = try_cast(values, pa.int64())
            if not is_text(integers) and integers.cast(values.type) == values:
                values = integers
        self.parts.append(values)

    def finish(self) -> tuple[pd.Index, np.ndarray]:
        """The ids in their natural order, and for each row the position of its id."""
        if not self.parts:
            return pd.Index([], dtype="str"), np.empty(0, np.int32)
        if all(part.type == pa.int64() for part in self.parts):
            values = np.concatenate(self.parts)
            self.parts.clear()
            codes, numbers = _factorize(values)
            ids = pa.array(numbers).cast(_TEXT if self.is_text else pa.int64())
            return pd.Index(ids.to_pandas()), codes
        # Offsets of 32 bits take less memory, and an integer at most 20 bytes as text.
        size = sum(part.nbytes + 20 * len(part) for part in self.parts)
        text = pa.string() if size < 2**31 else _TEXT
        column = pa.chunked_array(p.cast(text) for p in self.parts).dictionary_encode()
        self.parts.clear()
        ids = column.chunks[-1].dictionary.cast(_TEXT)
        self.warnings += _rounding_warnings(ids, self.role)
        ids, merged = _without_points(ids)
        self.warnings += _damage_warnings(ids, self.role)
        keys = {"text": ids}
        if pc.all(pc.ascii_is_decimal(ids)).as_py():  # Whole numbers go by value.
            keys = {"digits": pc.binary_length(ids), **keys}
        order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys])
        position = np.argsort(order.to_numpy()).astype(np.int32)[merged]
        codes = np.concatenate([position[part.indices] for part in column.chunks])
        return pd.Index(ids.take(order).to_pandas()), codes


def to_keys(values: pa.Array) -> np.ndarray:
    """An integer for each id, which is the same in any file; 0 for an empty cell."""
    with suppress(pa.ArrowException):
        return values.cast(pa.int64()).fill_null(0).to_numpy()
    coded = values.cast(pa.string()).fill_null("").dictionary_encode()
    texts = pc.replace_substring_regex(coded.dictionary, WITH_POINT, r"\1")
    is_whole = matches(texts, r"^-?\d{1,18}$")
    keys = pc.if_else(is_whole, texts, "0").cast(pa.int64()).to_numpy().copy()
    is_word = ~is_whole & ~is_empty(texts)
    words = texts.filter(pa.array(is_word)).to_numpy(zero_copy_only=False)
    keys[is_word] = pd.util.hash_array(words, categorize=False).view(np.int64)
    return keys[coded.indices.to_numpy()]


def _factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = int(values.min()), int(values.max())
    if high - low > 2 * len(values):
        codes, numbers = pd.factorize(values, sort=True)
        return codes.astype(np.int32), numbers
    values -= low  # Ids lie close together, so a look-up table replaces hashing.
    is_used = np.zeros(high - low + 1, dtype=bool)
    is_used[values] = True
    position = np.cumsum(is_used, dtype=np.int32) - 1
    return position[values], np.flatnonzero(is_used) + low


def _as_ids(values: pa.Array, role: str, source: str) -> pa.Array:
    """64-bit integers, or else text."""
    if pa.types.is_floating(values.type):  # As pandas stores integers with gaps.
        numbers = np.abs(values.to_numpy())
        is_exact = numbers < 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
        bad = numbers[~is_exact | (numbers != np.floor(numbers))]
        if len(bad):
            raise InputError(
                f"{source}: the {role} column holds floating-point numbers such as "
                f"{bad[0]}, which cannot be exact ids; store them as text, or pass "
                f"{argument(role + '_column')}"
            )
        return values.cast(pa.int64())
    if pa.types.is_decimal(values.type):  # Without the zeros after the point.
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.decimal128(38, 0))
    if isinstance(values.type, pa.UuidType):
        values = pa.array(map(str, values.to_pylist()), _TEXT)
    is_whole = pa.types.is_integer(values.type) or values.type == pa.decimal128(38, 0)
    for target in (pa.int64(), _TEXT) if is_whole else [_TEXT]:
        with suppress(pa.ArrowException):
            return values if is_text(values) else values.cast(target)
    raise InputError(
        f"{source}: the {role} column holds {values.type}; it needs one text or "
        "number a row"
    )


def _without_points(ids: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Writes ``1234.0`` as ``1234``. Returns the ids, and the new place of each."""
    if not pc.match_substring(ids, ".0").true_count:
        return ids, np.arange(len(ids))
    short = pc.replace_substring_regex(ids, WITH_POINT, r"\1")
    if matches(short, r"^-?\d+\.\d+$").any():  # Among 1.5 and 2.1, 2.0 is a name.
        short = pc.if_else(pc.is_in(short, ids), short, ids)
    merged = short.dictionary_encode()
    return merged.dictionary, merged.indices.to_numpy()


def _rounding_warnings(ids: pa.Array, role: str) -> Iterator[str]:
    if rounded := ids.filter(pc.match_substring_regex(ids, _ROUNDED)):
        yield (
            f"A spreadsheet seems to have rounded {role} ids such as '{rounded[0]}', "
            "which merges them; export them as text"
        )


def _damage_warnings(ids: pa.Array, role: str) -> Iterator[str]:
    """Warnings about ids that stay as written, but may not be what was meant."""
    words = ids.filter(pc.invert(pc.ascii_is_decimal(ids)))
    is_odd = matches(words, f"{PLACEHOLDER}|{_TOTAL}")
    if len(words) <= min(3, len(ids) / 4):  # A row of totals or units, perhaps.
        is_odd |= ~matches(words, r"\d")
    if odd := words.filter(pa.array(is_odd)):
        yield (
            f"Among the {role}s, {', '.join(map(repr, odd.to_pylist()))} counted as "
            "an id; if it is not one, remove its rows"
        )
    lists = words.filter(pc.match_substring_regex(words, _LIST))
    if len(lists) > len(ids) / 2:
        yield (
            f"A cell such as '{str(lists[0])[:40]}' counts as one {role}; if it is a "
            "list, write one interaction a row"
        )
    if similar := _near_duplicates(words):
        yield (
            f"The {role}s {similar[0]!r} and {similar[1]!r} count as two, since ids "
            "stay as written; if they are one, spell them the same way"
        )


def _near_duplicates(words: pa.Array) -> list[str]:
    """Some ids that differ only in case, Unicode form or what surrounds them."""
    is_ascii = pc.all(pc.string_is_ascii(words)).as_py()
    plain = words if is_ascii else pc.utf8_normalize(words, "NFKC")
    plain = pc.utf8_trim(pc.utf8_lower(plain), " \t.")
    if plain.equals(words):
        return []
    codes = plain.dictionary_encode().indices.to_numpy()
    similar = words.filter(pa.array(codes == np.bincount(codes).argmax()))
    return similar.to_pylist() if len(similar) > 1 else []
