"""Reading a catalogue: an id for each item, and any columns of text or numbers."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.catalogues import MOVIELENS_ITEMS
from torch_geometric_cagcn.data.item_columns import as_text, is_number_column
from torch_geometric_cagcn.data.readers.columns import Column, locate_asked, unclear
from torch_geometric_cagcn.data.readers.names import is_usual, plain, usual_columns
from torch_geometric_cagcn.data.readers.scanning import Scan
from torch_geometric_cagcn.data.readers.table import (
    Positions,
    Table,
    is_text,
    join_lists,
    list_sizes,
    matches,
)
from torch_geometric_cagcn.data.readers.values import to_numbers
from torch_geometric_cagcn.errors import InputError

_COLUMN = "column:"  # Keeps a column's role apart from that of the ids.
_GOODS = "product|movie|film|book|song|track|article|video|game|app|course|recipe|stock"
_SURE_IDS = (
    r"item(id|no|number|code|key)?",
    rf"id|({_GOODS})(id|no|number|code|key)",
    r"sku|asin|isbn",
)
_VECTOR = r"^\[(\s*[-+.\deE]+,?)*\s*[-+]?\d*\.[-+\deE]+\s*\]$"
_SHORTENED_VECTOR = r"^\[[-+.\deE,\s]+\.\.\.[-+.\deE,\s]+\]$"
_PRICE = r"^-?(\p{Sc}\pZ?\d[\d.,]*|\d[\d.,\pZ]*\p{Sc})$"


def read_items(
    source: Any, *, item_column: Column = None, encoding: str | None = None
) -> pd.DataFrame:
    r"""Returns a catalogue, indexed by id, whose columns hold text or numbers.

    A list of texts, or an id's several rows, are joined by ``|``. A list of fractions
    becomes a column for each place.

    Args:
        source: A table with a column of ids, or a frame that has them as its index.
        item_column (str or int, optional): A name, or a position counted from 1.
        encoding (str, optional): The encoding of text. (default: :obj:`None`)
    """
    if isinstance(source, Mapping | pd.Series):
        source = pd.Series(source).rename_axis("item").to_frame("title")
    if isinstance(source, pd.DataFrame) and item_column is None:
        has_ids = _sure_ids([*map(str, source.columns)])
        if not (has_ids or source.index.equals(pd.RangeIndex(len(source)))):
            source, item_column = source.reset_index(allow_duplicates=True), 1
    scan = Scan(
        {"key": None, "title": None, "category": None, "item": item_column},
        lambda table: _choose(table, item_column),
        format="table",
        encoding=encoding,
        preferred=MOVIELENS_ITEMS,
    )
    parts: dict[str, list[pd.Series]] = defaultdict(list)
    count = 0
    for table, rows in scan.rows(source):
        places = pd.RangeIndex(count, count + len(rows.lines))
        count += len(rows.lines)
        for role, cells in rows.columns.items():
            if role != "item":
                own = _columns(table, role.removeprefix(_COLUMN), cells)
                for name, values in own.items():
                    parts[name].append(values.set_axis(places))
    ((ids, codes),) = scan.finish()
    for message in scan.summary.warnings:
        warnings.warn(message, stacklevel=2)
    columns = {name: _typed(name, pd.concat(each)) for name, each in parts.items()}
    frame = pd.DataFrame(columns, pd.RangeIndex(count))
    return _one_row_each(frame.set_axis(ids[codes].rename("item")))


def _choose(table: Table, item_column: Column) -> Positions:
    found = [*locate_asked(table, {"item": item_column}).values()]
    found = found or _find_ids(table)
    names = table.header or [f"column {place + 1}" for place in range(table.width)]
    # A column without a name is the index that a data frame was saved with.
    others = [p for p, name in enumerate(names) if p != found[0] and name]
    chosen = {_COLUMN + names[place]: place for place in others}
    if len(chosen) < len(others):
        raise InputError(f"{table.name} has several columns of one name; rename them")
    if not chosen:
        raise InputError(f"{table.name} has only ids; add columns that describe them")
    return {"item": found[0]} | chosen


def _sure_ids(header: list[str]) -> list[int]:
    """The columns whose names can only be those of items' ids, the surest kind."""
    for pattern in _SURE_IDS:
        if found := [
            p for p, name in enumerate(header) if re.fullmatch(pattern, plain(name))
        ]:
            return found
    return []


def _find_ids(table: Table) -> list[int]:
    header = table.header or []
    found = _sure_ids(header)
    if not found and (not header or not header[0]):
        return [0]
    found = found or usual_columns("item", header)
    if len(found) > 1:
        rivals = " or ".join(repr(header[place]) for place in found)
        raise unclear(table, f"the items' ids can be {rivals}", "item")
    if not found:
        raise unclear(table, "no column has a usual name for the items' ids", "item")
    return found


def _columns(table: Table, name: str, cells: pa.Array) -> dict[str, pd.Series]:
    if pa.types.is_floating(cells.type):
        return {name: pd.Series(to_numbers(cells)[0], dtype=np.float64)}
    if is_text(cells) and matches(cells[:100], _SHORTENED_VECTOR).any():
        raise InputError(
            f"{table.name}: the vectors in {name!r} were cut short with '...' when "
            "they were saved as text; save them as Parquet"
        )
    try:
        if is_text(cells) and matches(cells[:100], _VECTOR).any():
            with suppress(pa.ArrowInvalid):
                cells = _parsed_vectors(cells)
        if hasattr(cells.type, "value_field"):
            if pa.types.is_floating(cells.type.value_type):
                return _places_of_vectors(table, name, cells)
            cells = join_lists(cells)
        return {name: cells.cast(pa.string()).to_pandas().astype("string")}
    except pa.ArrowException:
        raise InputError(
            f"{table.name}: the column {name!r} holds {cells.type}; give it text, "
            "numbers or lists of those, or leave it out"
        ) from None


def _parsed_vectors(cells: pa.Array) -> pa.Array:
    inside = pc.utf8_trim(cells, "[] \n")
    inside = pc.if_else(pc.equal(inside, ""), None, inside)
    return pc.split_pattern_regex(inside, r"[,\s]+").cast(pa.list_(pa.float64()))


def _places_of_vectors(
    table: Table, name: str, cells: pa.Array
) -> dict[str, pd.Series]:
    lengths = list_sizes(cells)
    if len(np.unique(lengths[lengths > 0])) > 1:
        raise InputError(
            f"{table.name}: the vectors in {name!r} differ in length; make them alike"
        )
    numbers = np.full((len(cells), lengths.max(initial=0)), np.nan)
    given = to_numbers(pc.list_flatten(cells))[0]
    numbers[lengths > 0] = given.reshape(np.count_nonzero(lengths), numbers.shape[1])
    return {f"{name}[{n}]": pd.Series(each) for n, each in enumerate(numbers.T)}


def _typed(name: str, column: pd.Series) -> pd.Series:
    """Numbers if nearly every filled cell holds one."""
    if not is_number_column(column):
        column = as_text(column)
        cells = pa.array(column.astype(object), pa.string())
        numbers, is_bad = to_numbers(_without_currency(cells))
        if is_bad.sum() > 0.05 * (column != "").sum() or is_usual("title", name):
            return column
        if is_bad.any():
            warnings.warn(
                f"{is_bad.sum():,} cells of the catalogue's {name!r}, such as "
                f"{column[is_bad].iloc[0][:40]!r}, are no numbers, and count as empty",
                stacklevel=3,
            )
        column = pd.Series(numbers, column.index)
    return column.where(np.isfinite(column))


def _without_currency(cells: pa.Array) -> pa.Array:
    """In a price, a comma or a point before three digits marks thousands."""
    is_price = matches(cells, _PRICE)
    if not is_price.any():
        return cells
    bare = pc.replace_substring_regex(cells, r"[\p{Sc}\pZ]", "")
    bare = pc.replace_substring_regex(bare, r"[,.](\d{3})\b", r"\1")
    return pc.if_else(is_price, bare, cells)


def _one_row_each(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.index.is_unique:
        return frame

    def joined(texts: pd.Series) -> str:
        return "|".join(filter(None, dict.fromkeys(texts.fillna(""))))

    how = {n: "first" if is_number_column(frame[n]) else joined for n in frame.columns}
    return frame.groupby(level=0, sort=False).agg(how)
