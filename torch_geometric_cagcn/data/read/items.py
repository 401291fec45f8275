"""Reading the table of items: a catalogue, titles or categories."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.arguments import Flag, argument, shown_as
from torch_geometric_cagcn.data.guess import items as guess
from torch_geometric_cagcn.data.guess.cells import guess_decimal
from torch_geometric_cagcn.data.guess.columns import count_names, locate, unclear
from torch_geometric_cagcn.data.guess.names import is_usual, plain, says, usual_columns
from torch_geometric_cagcn.data.items import (
    BETWEEN_LABELS,
    CATEGORIES,
    TITLE,
    Items,
    as_text,
    is_number_column,
)
from torch_geometric_cagcn.data.profile import Column, ReadingProfile
from torch_geometric_cagcn.data.read.numbers import to_numbers
from torch_geometric_cagcn.data.read.opening import Opener
from torch_geometric_cagcn.data.read.scan import check_rows, scan
from torch_geometric_cagcn.data.read.table import (
    Positions,
    Table,
    is_text,
    list_sizes,
    matches,
)
from torch_geometric_cagcn.errors import InputError

_MOVIELENS_ITEMS = r"movies\.(csv|dat)|u\.item"
_COLUMN = "column:"  # Keeps a column's role apart from that of the ids.
_VECTOR = r"^\[(\s*[-+.\deE]+,?)*\s*[-+]?\d*\.[-+\deE]+\s*\]$"
_SHORTENED_VECTOR = r"^\[[-+.\deE,\s]+\.\.\.[-+.\deE,\s]+\]$"
_NO_PROFILE = ReadingProfile()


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
    given = ReadingProfile(encoding=encoding).updated({"title_id_column": item_column})
    with _called(title_id_column="item_column"):
        return _read_catalogue(source, given, _NO_PROFILE)[0]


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
    columns = {"title_id_column": item_column, "title_column": title_column}
    with _called(title_id_column="item_column"):
        titles = _read_labels(
            source, "title", ReadingProfile(encoding=encoding).updated(columns)
        )
    return _commonest(titles).rename("title")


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
    columns = {"title_id_column": item_column, "category_column": column}
    with _called(title_id_column="item_column", category_column="column"):
        values = _read_labels(
            source, "category", ReadingProfile(encoding=encoding).updated(columns)
        )
    return _joined(values).rename(column)


def read_item_sources(
    sources: Mapping[str, Any],
    given: ReadingProfile,
    like: ReadingProfile = _NO_PROFILE,
    known_categories: Iterable[str] = (),
) -> dict[str, Items]:
    """Those of ``items``, ``titles`` and ``categories`` that are there. The columns
    that the profiles name for titles and categories are also looked for in the first
    two.
    """
    found = {name: each for name, each in sources.items() if each is not None}
    table = next(
        (found[n] for n in ("titles", "items") if _is_table(found.get(n))), None
    )
    results: dict[str, Items] = {}
    if "items" in found and not isinstance(found["items"], Items):
        frame, kinds = _read_catalogue(found["items"], given, like)
        for role, column in ("title", TITLE), ("category", CATEGORIES):
            if named := usual_columns(role, list(kinds)):
                texts = as_text(frame[list(kinds)[named[0]]])
                is_title = role == "title"
                frame[column] = (
                    texts if is_title else _split_categories(texts, known_categories)
                )
        results["items"] = Items(frame.set_axis(frame.index.astype(str)), kinds)
    for name, role in ("titles", "title"), ("categories", "category"):
        source = found.get(
            name, table if given.column(role) or like.column(role) else None
        )
        if source is None or isinstance(source, Items):
            continue
        if not _is_table(source):
            texts = _from_mapping(name, source)
        else:
            texts = _read_labels(source, role, given, like, name not in found)
            texts = _commonest(texts) if role == "title" else _joined(texts)
        if role == "category":
            texts = _split_categories(texts, known_categories)
        if len(texts) or name in found:
            frame = texts.to_frame(TITLE if role == "title" else CATEGORIES)
            results[name] = Items(frame.set_axis(frame.index.astype(str)))
    return found | results


def _called(**names: str) -> Any:
    """Within the block, messages call these fields as the reader's arguments are."""
    return shown_as({field: Flag(f"'{name}'") for field, name in names.items()})


def _is_table(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or hasattr(source, "columns")


def _read_columns(
    source: Any,
    given: ReadingProfile,
    like: ReadingProfile,
    choose: Callable[[Table], Positions],
) -> pd.DataFrame:
    """The chosen columns of each row, as text or floats, under the row's id."""
    if hasattr(source, "tocoo"):
        raise InputError(
            "A sparse matrix does not say which item each row is; pass "
            "'pandas.DataFrame(matrix.toarray(), index=item_ids).add_prefix(\"f\")'"
        )
    if isinstance(source, pd.DataFrame) and given.title_id_column is None:
        has_ids = bool(guess.sure_ids([*map(str, source.columns)]))
        has_ids |= like.title_id_column in source.columns
        if not (has_ids or source.index.equals(pd.RangeIndex(len(source)))):
            source = source.rename_axis("item").reset_index(allow_duplicates=True)
    asked = {"key": None, "item": given.title_id_column or like.title_id_column}
    asked |= {
        role: given.column(role) or like.column(role) for role in ("title", "category")
    }
    form = ReadingProfile(format="table", encoding=given.encoding)
    names = partial(count_names, asked, _NO_PROFILE)
    opener = Opener(
        names, form, ReadingProfile(encoding=like.encoding), preferred=_MOVIELENS_ITEMS
    )
    found = scan(source, opener, choose)
    check_rows(found.summary)
    parts: dict[str, list[pd.Series]] = defaultdict(list)
    for part in found.parts:
        for role, batches in part.columns.items():
            start = part.start
            for cells in batches:
                places = pd.RangeIndex(start, start := start + len(cells))
                for name, values in _columns(
                    part.table, role.removeprefix(_COLUMN), cells
                ).items():
                    parts[name].append(values.set_axis(places))
    for message in found.summary.warnings:
        warnings.warn(message, stacklevel=4)
    ids, codes = found.ids["item"]
    columns = {name: pd.concat(each) for name, each in parts.items()}
    return pd.DataFrame(columns, pd.RangeIndex(found.size)).set_axis(
        ids[codes].rename("item")
    )


def _find_column(
    table: Table, field: str, given: ReadingProfile, like: ReadingProfile
) -> int | None:
    """The column that is stated, or that of earlier files if this one has it."""
    if (column := getattr(given, field)) is None:
        return (
            None
            if getattr(like, field) is None
            else locate(table, getattr(like, field))
        )
    if (position := locate(table, column)) is None:
        raise unclear(table, f"there is no single column {column!r}", field)
    return position


def _id_column(
    table: Table, given: ReadingProfile, like: ReadingProfile, taken: int | None
) -> int:
    found = _find_column(table, "title_id_column", given, like)
    return (
        guess.guess_id_column(table, "title_id_column", taken)
        if found is None
        else found
    )


def _read_labels(
    source: Any,
    role: str,
    given: ReadingProfile,
    like: ReadingProfile = _NO_PROFILE,
    is_optional: bool = False,
) -> pd.Series:
    """Each row's title or category, if it has one."""
    field = f"{role}_column"

    def choose(table: Table) -> Positions:
        position = _find_column(table, field, given, like)
        named = usual_columns(role, table.header or [])
        taken = named[0] if position is None and named else position
        chosen = {"item": _id_column(table, given, like, taken)}
        if position is None and is_optional:
            table.warnings[role] = (
                f"{table.name} has no column {like.column(role)!r}, so no {role} "
                f"changes; if it has them, pass {argument(field)}"
            )
            return chosen
        if position is None:
            position = guess.guess_label_column(table, role, chosen["item"], field)
        return chosen | {role: position}

    frame = _read_columns(source, given, like, choose)
    texts = as_text(frame[role]) if role in frame else pd.Series([], dtype="string")
    return texts[texts != ""]


def _read_catalogue(
    source: Any, given: ReadingProfile, like: ReadingProfile
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A row for each item, and the kind of each column."""

    def choose(table: Table) -> Positions:
        ids = _id_column(table, given, like, None)
        # A column without a name is the index that a data frame was saved with.
        others = [p for p, name in enumerate(table.names) if p != ids and name]
        chosen = {_COLUMN + table.names[position]: position for position in others}
        if len(chosen) < len(others):
            raise InputError(
                f"{table.name} has several columns of one name; rename them"
            )
        if not chosen:
            raise InputError(
                f"{table.name} has only ids; add columns that describe them"
            )
        return {"item": ids} | chosen

    if isinstance(source, Mapping | pd.Series):
        source = pd.Series(source).rename_axis("item").to_frame("title")
    frame = _read_columns(source, given, like, choose)
    stems = {name: plain(name.rpartition("[")[0] or name) for name in frame}
    for name in given.item_columns or ():
        if name not in frame and plain(name) not in stems.values():
            raise InputError(
                f"{argument('item_columns')} names {name!r}, which the catalogue "
                f"lacks; it has {list(frame)[:20]}"
            )
    stated = {
        plain(n): k for p in (like, given) for n, k in (p.item_columns or {}).items()
    }
    kinds = {name: stated.get(plain(name), stated.get(stems[name])) for name in frame}
    columns = {
        name: _typed(name, frame[name], kinds[name], given.decimal) for name in frame
    }
    frame = pd.DataFrame(
        {name: _one_row_each(name, each, kinds[name]) for name, each in columns.items()}
    )
    return frame, {
        name: kinds[name] or kind for name, kind in guess.guess_kinds(frame).items()
    }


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
            cells = pc.binary_join(cells.cast(pa.list_(pa.string())), BETWEEN_LABELS)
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


def _typed(
    name: str, column: pd.Series, kind: str | None, decimal: str | None
) -> pd.Series:
    """Numbers if the ``kind`` says so or, without one, if nearly every cell is one."""
    if not is_number_column(column):
        column = as_text(column)
        kind = kind or ("available" if says("available", name) else None)
        if kind in ("text", "label", "ignore") or (
            not kind and is_usual("title", name)
        ):
            return column
        cells = pa.array(column.astype(object), pa.string())
        numbers, is_bad = to_numbers(cells, decimal or guess_decimal(cells) or ".")
        if not kind and is_bad.sum() > 0.05 * (column != "").sum():
            return column
        if is_bad.any() and kind == "available":
            raise InputError(
                f"The catalogue's {name!r} holds {column[is_bad].iloc[0][:40]!r}; "
                "write yes or no, or a number that is 0 for what is not available; or "
                f"state another kind in {argument('item_columns')}"
            )
        if is_bad.any():
            warnings.warn(
                f"{is_bad.sum():,} cells of the catalogue's {name!r}, such as "
                f"{column[is_bad].iloc[0][:40]!r}, are no numbers, and count as empty",
                stacklevel=5,
            )
        column = pd.Series(numbers, column.index)
    return column.where(np.isfinite(column))


def _one_row_each(name: str, column: pd.Series, kind: str | None) -> pd.Series:
    """An item's texts or codes are joined. Of other numbers, the first counts."""
    if column.index.is_unique:
        return column
    by_item = column.groupby(level=0, sort=False)
    if kind == "available" or (
        not kind and is_number_column(column) and says("available", name)
    ):
        return by_item.max()
    are_codes = not kind and is_number_column(column) and not (column % 1 > 0).any()
    if is_number_column(column) and not (
        (are_codes or kind == "label") and by_item.nunique().max() > 1
    ):
        return by_item.first()
    return _joined(as_text(column))


def _joined(texts: pd.Series) -> pd.Series:
    if texts.index.is_unique:
        return texts
    by_item = texts.groupby(level=0, sort=False)
    return by_item.agg(
        lambda own: BETWEEN_LABELS.join(filter(None, dict.fromkeys(own)))
    )


def _commonest(titles: pd.Series) -> pd.Series:
    if not titles.index.is_unique:  # A log of orders may hold a few stray notes.
        rows = titles.groupby([titles.index, titles], sort=False).transform("size")
        titles = titles[rows == rows.groupby(level=0).transform("max")]
    return titles[~titles.index.duplicated()]


def _from_mapping(name: str, source: Any) -> pd.Series:
    def text(value: Any) -> Any:
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            return value
        if name == "titles":
            raise InputError(
                f"{argument(name)} needs one text for each item, not a list"
            )
        # The mark at the end keeps a comma in a lone entry from being split at.
        return "".join(f"{each}{BETWEEN_LABELS}" for each in value)

    given = pd.Series(source)
    return as_text(given.map(text) if given.dtype == object else given)


def _split_categories(texts: pd.Series, known: Iterable[str]) -> pd.Series:
    """With ``BETWEEN_LABELS`` between those of one item. Commas separate them in
    "Action, Drama" if "Drama" stands alone too, but not in "Home, Garden & Tools".
    """
    listed = texts.str.replace(r"""^\[['"]?|['"]?\]$""", "", regex=True)
    listed = listed.str.replace(r"""['"],? ?['"]|(?<=\d), ?(?=\d)""", "|", regex=True)
    is_list = texts.str.fullmatch(r"\[.*\]")  # As JSON and Python write one.
    texts = texts.mask(is_list, listed).str.replace(";", BETWEEN_LABELS)
    if texts.str.contains(BETWEEN_LABELS, regex=False).any():
        return texts
    cells = set(texts)
    parts = {part.strip() for cell in cells if "," in cell for part in cell.split(",")}
    are_lists = not (parts - {""}).isdisjoint(cells.union(known))
    return texts.str.replace(",", BETWEEN_LABELS) if are_lists else texts
