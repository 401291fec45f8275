"""Giving each distinct id a position."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.formats.table import is_text
from torch_geometric_cagcn.data.ids import find_damage, merge_spellings
from torch_geometric_cagcn.errors import InputError

TEXT = pa.large_string()


class IdColumn:
    """Collects a column of ids, batch by batch, without holding on to its text."""

    def __init__(self, role: str) -> None:
        self.role = role
        self.doubts: list[str] = []
        self._parts: list[pa.Array] = []  # Integers, or dictionaries of text.
        self._is_text = False

    def add(self, values: pa.Array, source: str) -> None:
        if len(values):
            values = self._as_ids(values, source)
            self._is_text |= is_text(values)
            self._parts.append(_compact(values) if is_text(values) else values)

    def finish(self) -> tuple[pd.Index, np.ndarray]:
        """The ids in their natural order, and for each row the position of its id."""
        if all(part.type == pa.int64() for part in self._parts):
            ids, codes = self._number_integers()
        else:
            ids, codes = self._number_texts()
        return pd.Index((ids.cast(TEXT) if self._is_text else ids).to_pandas()), codes

    def _number_integers(self) -> tuple[pa.Array, np.ndarray]:
        values = np.concatenate([part.to_numpy() for part in self._parts])
        self._parts.clear()
        low, high = int(values.min()), int(values.max())
        if high - low > 2 * len(values):
            codes, ids = pd.factorize(values, sort=True)
            return pa.array(ids), codes.astype(np.int32)
        values -= low  # Ids lie close together, so a table can stand in for hashing.
        is_used = np.zeros(high - low + 1, dtype=bool)
        is_used[values] = True
        position = np.cumsum(is_used, dtype=np.int32) - 1
        return pa.array(np.flatnonzero(is_used) + low), position[values]

    def _number_texts(self) -> tuple[pa.Array, np.ndarray]:
        parts = [
            part.cast(TEXT).dictionary_encode() if part.type == pa.int64() else part
            for part in self._parts
        ]
        self._parts.clear()
        merged = pa.chunked_array([p.dictionary for p in parts]).dictionary_encode()
        codes = np.concatenate(
            [
                chunk.indices.to_numpy()[part.indices.to_numpy()]
                for chunk, part in zip(merged.chunks, parts, strict=True)
            ]
        )
        ids = merged.chunks[-1].dictionary
        del parts, merged

        ids, renumbered, doubts = merge_spellings(ids, self.role)
        self.doubts += [*doubts, *find_damage(ids, self.role)]
        order = _natural_order(ids)
        position = np.empty(len(ids), dtype=np.int32)
        position[order] = np.arange(len(ids))
        return ids.take(order), position[renumbered][codes]

    def _as_ids(self, values: pa.Array, source: str) -> pa.Array:
        """64-bit integers, or else text."""
        if pa.types.is_floating(values.type):  # What a gap turns integers into.
            numbers = np.abs(values.to_numpy())
            is_exact = numbers < 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
            for bad in numbers[~is_exact | (numbers != np.floor(numbers))][:1]:
                raise InputError(
                    f"{source}: the {self.role} column holds floating-point numbers "
                    f"such as {bad}, which cannot be exact ids; store them as text, or "
                    f"pass --{self.role}-column"
                )
            return values.cast(pa.int64())
        if isinstance(values.type, pa.UuidType):
            values = pa.array(map(str, values.to_pylist()), TEXT)
        for target in (
            (pa.int64(), TEXT) if pa.types.is_integer(values.type) else [TEXT]
        ):
            with suppress(pa.ArrowException):
                return values.cast(target)
        raise InputError(
            f"{source}: the {self.role} column holds {values.type}; it needs one text "
            "or integer a row"
        )


def _compact(texts: pa.Array) -> pa.Array:
    """Integers, if they would be written back the same: unlike 7, 007 would not."""
    with suppress(pa.ArrowInvalid):
        texts[:100].cast(pa.int64())  # Failing costs time per row.
        integers = texts.cast(pa.int64())
        if integers.cast(TEXT).equals(texts):
            return integers
    return texts.dictionary_encode()


def _natural_order(ids: pa.Array) -> np.ndarray:
    """Whole numbers by value, and anything else by text."""
    keys = {"text": ids}
    if pc.all(pc.match_substring_regex(ids, r"^\d+(\.0)?$")).as_py():
        keys = {"length": pc.binary_length(pc.replace_substring(ids, ".0", "")), **keys}
    order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys])
    return order.to_numpy()
