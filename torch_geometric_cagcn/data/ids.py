"""Numbering the ids of users and items, and finding them again."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.formats.table import is_text, to_mask
from torch_geometric_cagcn.errors import InputError

WITH_POINT = r"^(-?\d+)\.0+$"  # How spreadsheets and data frames save whole numbers.
WHOLE = re.compile(r"0|-?[1-9][0-9]{0,19}")
PLACEHOLDER = r"^(NULL|null|None|NaN|nan|NA|#?N/A|n/a|\\N|undefined|#[A-Z/0]+[!?])$"
ROUNDED = r"^\d(\.\d+)?[eE]\+\d\d$"


class IdColumn:
    """Collects a column of ids, batch by batch, as small codes."""

    def __init__(self, role: str) -> None:
        self.role = role
        self.doubts: list[str] = []
        self._parts: list[pa.DictionaryArray] = []

    def add(self, values: pa.Array, source: str) -> None:
        if len(values):
            self._parts.append(self._as_ids(values, source).dictionary_encode())

    def finish(self) -> tuple[pd.Index, np.ndarray]:
        """The ids in order, and for each row the position of its id."""
        parts, self._parts = self._parts, []
        names = [part.dictionary for part in parts]
        if len({name.type for name in names}) > 1:
            names = [name.cast(pa.large_string()) for name in names]
        merged = pa.concat_arrays(names).dictionary_encode()
        ids, position = merged.dictionary, merged.indices.to_numpy()
        if is_text(ids):
            ids, position = self._merge_spellings(ids, position)
            self._look_for_damage(ids)

        order = _natural_order(ids)
        position = np.argsort(order).astype(np.int32)[position]
        starts = np.cumsum([0, *map(len, names)])
        codes = [
            position[start:][part.indices.to_numpy()]
            for start, part in zip(starts, parts, strict=False)
        ]
        return pd.Index(ids.take(order).to_pandas()), np.concatenate(codes)

    def _as_ids(self, values: pa.Array, source: str) -> pa.Array:
        """64-bit integers, or else text."""
        if pa.types.is_floating(values.type):  # What a gap turns integers into.
            numbers = np.abs(values.to_numpy())
            is_exact = numbers <= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
            for bad in numbers[~is_exact | (numbers != np.floor(numbers))][:1]:
                raise InputError(
                    f"{source}: the {self.role} column holds floating-point numbers "
                    f"such as {bad}, which cannot be exact ids; store them as text, or "
                    f"pass --{self.role}-column"
                )
            return values.cast(pa.int64())
        if isinstance(values.type, pa.UuidType):
            values = pa.array(map(str, values.to_pylist()), pa.string())
        is_integer = pa.types.is_integer(values.type)
        for target in [pa.int64()] * is_integer + [pa.large_string()]:
            try:
                return values.cast(target)
            except pa.ArrowException:
                continue
        raise InputError(
            f"{source}: the {self.role} column holds {values.type}; it needs one text "
            "or integer a row"
        )

    def _merge_spellings(
        self, ids: pa.Array, position: np.ndarray
    ) -> tuple[pa.Array, np.ndarray]:
        """Where both ``1234.0`` and ``1234`` occur, they are one id."""
        if not to_mask(pc.ends_with(ids, ".0")).any():
            return ids, position
        short = pc.replace_substring_regex(ids, WITH_POINT, r"\1")
        has_twin = pc.and_(pc.not_equal(short, ids), pc.is_in(short, ids))
        if twins := ids.filter(has_twin):
            self.doubts.append(
                f"Some {self.role}s are written in two ways, as a spreadsheet does; "
                f"{twins[0].as_py()!r} and {short.filter(has_twin)[0].as_py()!r} were "
                "taken for the same"
            )
        merged = pc.if_else(has_twin, short, ids).dictionary_encode()
        return merged.dictionary, merged.indices.to_numpy()[position]

    def _look_for_damage(self, ids: pa.Array) -> None:
        words = ids.filter(pc.invert(pc.ascii_is_decimal(ids)))
        odd = words.filter(pc.match_substring_regex(words, PLACEHOLDER))
        if len(words) <= min(3, len(ids) / 4):  # A row of totals or units, perhaps.
            odd = words.filter(pc.invert(pc.match_substring_regex(words, r"\d")))
        if odd:
            self.doubts.append(
                f"Among the {self.role}s, {', '.join(map(repr, odd.to_pylist()))} "
                "counted as an id; if it is none, remove its rows"
            )
        if rounded := words.filter(pc.match_substring_regex(words, ROUNDED)):
            self.doubts.append(
                f"A spreadsheet seems to have rounded {self.role} ids such as "
                f"{rounded[0].as_py()!r}, which merges them; export them as text"
            )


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


def _natural_order(ids: pa.Array) -> np.ndarray:
    """Numbers by value and anything else by text, whether stored as text or not."""
    text = ids.cast(pa.large_string())
    keys = {"text": text}
    if pc.all(pc.match_substring_regex(text, r"^\d+(\.0)?$")).as_py():
        digits = pc.replace_substring(text, ".0", "")
        keys = {"length": pc.binary_length(digits), **keys}
    order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys])
    return order.to_numpy()
