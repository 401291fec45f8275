"""Reading the titles to show beside item ids."""

import warnings
from contextlib import closing
from typing import Any

import pandas as pd
import pyarrow as pa

from torch_geometric_cagcn.data.columns import Column, choose_columns
from torch_geometric_cagcn.data.formats.opening import Opener
from torch_geometric_cagcn.data.formats.table import Table, is_empty
from torch_geometric_cagcn.data.names import plain, usual_columns
from torch_geometric_cagcn.data.numbering import IdColumn
from torch_geometric_cagcn.errors import InputError

MOVIELENS_TITLES = r"movies\.(csv|dat)|u\.item"


def read_titles(
    source: Any,
    *,
    encoding: str | None = None,
    item_column: Column = None,
    title_column: Column = None,
) -> pd.Series:
    r"""Returns item titles, indexed by id. Of an id's titles, the first counts.

    Args:
        source: A table with a column of ids and one called ``title`` or ``name``.
            Without such names, they are the first and the second column.
        encoding (str, optional): The encoding of text. (default: :obj:`None`)
        item_column (str or int, optional): A name, or a position counted from 1.
        title_column (str or int, optional): The same, for titles.
    """
    opener = Opener(
        lambda row: sum(bool(found) for found in _find_columns(row)),
        format="table",
        encoding=encoding,
        favourite=MOVIELENS_TITLES,
    )
    ids = IdColumn("item")
    titles: list[str] = []
    opened = []
    with closing(opener.tables(source)) as tables:
        for table in tables:
            opened.append(table)
            asked = {"item": item_column, "title": title_column}
            is_named = item_column is not None or title_column is not None
            chosen = (
                choose_columns(table, asked).values() if is_named else _choose(table)
            )
            for batch in table.batches(list(chosen)):
                batch.skip(
                    is_empty(batch.columns[0]) | is_empty(batch.columns[1]), None
                )
                ids.add(batch.columns[0], table.name)
                titles += _as_text(batch.columns[1], table.name)
    if not titles:
        raise InputError(f"There are no titles in '{source}'")
    for table in opened:
        if "encoding" in table.doubts:
            warnings.warn(
                f"{table.name} is not UTF-8, and was read as Latin-1 (Windows-1252); "
                "if the titles look wrong, save it as UTF-8",
                stacklevel=2,
            )
    distinct_ids, codes = ids.finish()
    series = pd.Series(titles, index=distinct_ids[codes], name="title")
    return series[~series.index.duplicated()]


def _as_text(values: pa.Array, source: str) -> list[str]:
    try:
        return values.cast(pa.large_string()).to_pylist()
    except pa.ArrowException:
        raise InputError(
            f"{source}: the title column holds {values.type}; it needs one text a row"
        ) from None


def _find_columns(header: list[str]) -> tuple[list[int], list[int]]:
    titles = usual_columns("title", header)
    others = ["" if p in titles else name for p, name in enumerate(header)]
    bare_ids = [p for p, name in enumerate(others) if plain(name) == "id"]
    items = usual_columns("item", others)
    # Beside `id`, a column such as `artist_id` is the less likely key.
    is_generic = len(items) == 1 and plain(header[items[0]]).startswith("item")
    return items if is_generic else bare_ids or items, titles


def _choose(table: Table) -> list[int]:
    ids, titles = _find_columns(table.header or [])
    if ids and titles:
        return [ids[0], titles[0]]
    if table.width == 2:
        return [1, 0] if ids == [1] or titles == [0] else [0, 1]
    if table.width > 2 and table.header is None and not table.has_index:
        return [0, 1]
    raise InputError(
        f"{table.name} needs a column 'item' and a column 'title' "
        f"(it has {table.header or table.width})"
    )
