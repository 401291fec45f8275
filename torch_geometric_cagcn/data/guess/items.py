"""Which column of a table of items holds the ids, and what kind each other one is."""

import re
from itertools import compress

import pandas as pd

from torch_geometric_cagcn.data.guess.cells import DATE, NUMBER
from torch_geometric_cagcn.data.guess.columns import column_error
from torch_geometric_cagcn.data.guess.names import (
    is_usual,
    mentions,
    name_key,
    usual_columns,
)
from torch_geometric_cagcn.data.items import as_text, is_number_column, labels_in
from torch_geometric_cagcn.data.read.table import Table

_GOODS = "product|movie|film|book|song|track|article|video|game|app|course|recipe|stock"
_ID_NAMES = (
    r"item(id|no|number|code|key)?",
    rf"id|({_GOODS})(id|no|number|code|key)",
    r"sku|asin|isbn",
)
_MIN_VECTOR_WIDTH = 4  # Fewer columns of fractions are such things as price and weight.
_MAX_CODES, _MAX_LABEL_WORDS = 32, 4


def id_columns(header: list[str]) -> list[int]:
    """The columns whose names can only mean items' ids, by the first pattern."""
    names = list(map(name_key, header))
    for pattern in _ID_NAMES:
        if found := [p for p, n in enumerate(names) if re.fullmatch(pattern, n)]:
            return found
    return []


def guess_id_column(table: Table, taken: int | None) -> int:
    """The column of the items' ids, which is not the one at ``taken``."""
    header = ["" if p == taken else name for p, name in enumerate(table.header or [])]
    found = id_columns(header)
    is_first_unnamed = not (table.header or [""])[0]  # As a data frame's index is.
    if not found and is_first_unnamed and not table.has_index:
        return int(taken == 0)
    if not found and table.width == 2 and not table.has_index:
        return int(taken == 0 or is_usual("title", header[0]))
    found = found or usual_columns("item", header)
    if len(found) > 1:  # Of `article_id` and `product_code`, the first is the key.
        found = [p for p in found if name_key(header[p]).endswith("id")] or found
    if len(found) == 1:
        return found[0]
    names = " or ".join(repr(header[position]) for position in found)
    problem = f"the items' ids can be {names}" if found else "it needs a column 'item'"
    raise column_error(table, problem, "title_id_column")


def guess_label_column(table: Table, role: str, ids: int) -> int:
    """The titles or categories: by name, as the only column, or as the first text."""
    found = [p for p in usual_columns(role, table.header or []) if p != ids]
    free = [position for position in range(table.width) if position != ids]
    if not found and (len(free) == 1 or (role == "title" and table.header is None)):
        found = sorted(free, key=lambda p: not _holds_words(table.cells(p)))
    if not found:
        raise column_error(table, f"it needs a column {role!r}", f"{role}_column")
    return found[0]


def guess_kinds(frame: pd.DataFrame) -> dict[str, str]:
    """The kind of each column, for a frame of text and floats with a row an item."""
    numbers = [name for name in frame if is_number_column(frame[name])]
    vectors = [name for name in numbers if (frame[name] % 1 > 0).any()]
    stems = pd.Index(vectors, dtype="str").str.replace(r"\d+", "", regex=True)
    is_numbered = stems.map(stems.value_counts()).to_numpy() >= _MIN_VECTOR_WIDTH
    if is_numbered.any():  # As `e0`, `e1` and so on are, but not a price beside them.
        vectors = list(compress(vectors, is_numbered))

    def kind(name: str, column: pd.Series) -> str:
        if name in vectors and len(vectors) >= _MIN_VECTOR_WIDTH:
            return "vector"
        if name not in numbers:
            is_text = is_usual("title", name) or not _holds_labels(column)
            return "text" if is_text and not mentions("code", name) else "label"
        if mentions("available", name):
            return "available"
        is_code = column.nunique() <= _MAX_CODES or mentions("code", name)
        return "label" if is_code else "number"

    return {str(name): kind(str(name), column) for name, column in frame.items()}


def _holds_labels(column: pd.Series) -> bool:
    """Whether the values are short and repeat. Lists with commas count as text."""
    filled = column[as_text(column) != ""]
    parts = filled[:: len(filled) // 5000 + 1].map(labels_in).explode().astype("string")
    if not len(parts) or filled.str.contains(",", regex=False).mean() > 0.5:
        return False
    is_short = parts.str.count(" ").mean() < _MAX_LABEL_WORDS
    return bool(is_short and parts.nunique() <= len(parts) / 2)


def _holds_words(cells: list[str]) -> bool:
    cells = list(filter(None, cells))
    words = [c for c in cells if not (NUMBER.fullmatch(c) or DATE.fullmatch(c))]
    return 2 * len(words) > len(cells)
