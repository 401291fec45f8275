"""Reading what is known of items: titles, other columns, and plain lists of ids."""

import warnings
from typing import Any

import pandas as pd
import pyarrow as pa

from torch_geometric_cagcn.data.readers.cells import DATE, NUMBER
from torch_geometric_cagcn.data.readers.columns import Column, locate_asked, unclear
from torch_geometric_cagcn.data.readers.names import plain, usual_columns
from torch_geometric_cagcn.data.readers.scanning import Scan
from torch_geometric_cagcn.data.readers.table import (
    Positions,
    Table,
    is_empty,
    join_lists,
)
from torch_geometric_cagcn.errors import InputError

MOVIELENS_ITEMS = r"movies\.(csv|dat)|u\.item"


def read_titles(
    source: Any,
    *,
    encoding: str | None = None,
    item_column: Column = None,
    title_column: Column = None,
) -> pd.Series:
    r"""Returns item titles, indexed by id. Of an id's titles, the commonest counts,
    and among those the first.

    Args:
        source: A table with a column of ids and one with a name such as ``title``.
            Without a header, they are the first column and the next one with text.
        encoding (str, optional): The encoding of text. (default: :obj:`None`)
        item_column (str or int, optional): A name, or a position counted from 1.
        title_column (str or int, optional): The same, for titles.
    """
    titles = _read(source, item_column, "title", title_column, encoding)
    if not titles.index.is_unique:  # A log of orders may hold a few stray notes.
        rows = titles.groupby([titles.index, titles], sort=False).transform("size")
        titles = titles[rows == rows.groupby(level=0).transform("max")]
    return titles[~titles.index.duplicated()].rename("title")


def read_item_column(
    source: Any,
    column: Column = None,
    *,
    encoding: str | None = None,
    item_column: Column = None,
) -> pd.Series:
    r"""Returns one column of a file of items as text, indexed by id. Items whose cell
    is empty are left out, and several values, in a list or in rows of their own,
    are joined by ``|``.

    Args:
        source: What :func:`read_titles` takes, whose options apply here too.
        column (str or int, optional): A name, or a position counted from 1. By
            default, the column with a name such as ``category`` or ``genre``.
    """
    values = _read(source, item_column, "category", column, encoding)
    if not values.index.is_unique:
        by_item = values.groupby(level=0, sort=False)
        values = by_item.agg(lambda own: "|".join(dict.fromkeys(own)))
    return values.rename(column)


def _read(
    source: Any, item_column: Column, role: str, column: Column, encoding: str | None
) -> pd.Series:
    asked = {"item": item_column, role: column}
    scan = Scan(
        {"key": None, "title": None} | asked,
        lambda table: _choose(table, asked, role),
        format="table",
        encoding=encoding,
        preferred=MOVIELENS_ITEMS,
    )
    texts: list[str] = []
    for table, rows in scan.rows(source):
        rows.skip(is_empty(rows.columns[role]), f"an empty {role}")
        try:
            values = rows.columns[role]
            if role == "category" and hasattr(values.type, "value_field"):  # Lists.
                values = join_lists(values)
            texts += values.cast(pa.large_string()).to_pylist()
        except pa.ArrowException:
            raise InputError(
                f"{table.name}: the {role} column holds {rows.columns[role].type}; it "
                "needs one text a row"
            ) from None
    ((ids, codes),) = scan.finish()
    for table, _ in scan.tables:
        if "encoding" in table.warnings:
            warnings.warn(table.warnings["encoding"], stacklevel=3)
    return pd.Series(texts, index=ids[codes])


def _choose(table: Table, asked: dict[str, Column], role: str) -> Positions:
    found = {name: [p] for name, p in locate_asked(table, asked).items()}
    header = table.header or []
    values = found.get(role) or usual_columns(role, header)
    others = ["" if p in values else name for p, name in enumerate(header)]
    items = usual_columns("item", others)
    # Beside `id`, a column such as `artist_id` is the less likely key.
    is_generic = len(items) == 1 and plain(header[items[0]]).startswith("item")
    keys = [] if is_generic else usual_columns("key", others)
    ids = found.get("item") or keys or items
    if table.width == 2 or (table.header is None and not table.has_index):
        free = [p for p in range(table.width) if p not in values[:1] + ids[:1]]
        ids = ids or [free.pop(0)]
        if not values and (role == "title" or len(free) == 1):
            values = sorted(free, key=lambda p: not _holds_words(table, p))
    if not ids or not values or ids[0] == values[0]:
        missing = [] if ids else ["item"]
        if ids or not values:
            missing.append(role)
        raise unclear(
            table, f"it needs a column 'item' and a column {role!r}", *missing
        )
    return {"item": ids[0], role: values[0]}


def _holds_words(table: Table, position: int) -> bool:
    cells = [c for column in table.sample[position : position + 1] for c in column if c]
    words = [c for c in cells if not (NUMBER.fullmatch(c) or DATE.fullmatch(c))]
    return 2 * len(words) > len(cells)
