"""Reading the table of items: a catalogue, titles or categories."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.arguments import Flag, argument, shown_as
from torch_geometric_cagcn.data.guess import items as guess
from torch_geometric_cagcn.data.guess.cells import guess_decimal
from torch_geometric_cagcn.data.guess.columns import count_names, locate, require_column
from torch_geometric_cagcn.data.guess.names import (
    is_usual,
    mentions,
    name_key,
    usual_columns,
)
from torch_geometric_cagcn.data.items import (
    BETWEEN_LABELS,
    CATEGORIES,
    TITLE,
    Items,
    as_text,
    is_number_column,
)
from torch_geometric_cagcn.data.profile import EMPTY_PROFILE, Column, ReadingProfile
from torch_geometric_cagcn.data.read.opening import open_tables
from torch_geometric_cagcn.data.read.scan import check_rows, scan_tables
from torch_geometric_cagcn.data.read.table import (
    Positions,
    Table,
    is_text,
    list_sizes,
    matches,
)
from torch_geometric_cagcn.data.read.values import to_numbers
from torch_geometric_cagcn.errors import InputError, warn

_COLUMN = "column:"  # Keeps a column's role apart from that of the ids.
_VECTOR = r"^\[(\s*[-+.\deE]+,?)*\s*[-+]?\d*\.[-+\deE]+\s*\]$"
_SHORTENED_VECTOR = r"^\[[-+.\deE,\s]+\.\.\.[-+.\deE,\s]+\]$"
_LABELS = {"titles": ("title", TITLE), "categories": ("category", CATEGORIES)}
# What the public readers call these fields of the profile.
_ARGUMENTS = {
    "title_id_column": Flag("'item_column'"),
    "category_column": Flag("'column'"),
}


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
    with shown_as(_ARGUMENTS):
        return _read_catalogue(source, given, EMPTY_PROFILE)[0]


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
    given = ReadingProfile(encoding=encoding).updated(columns)
    with shown_as(_ARGUMENTS):
        return _read_labels(source, "title", given).rename("title")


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
    given = ReadingProfile(encoding=encoding).updated(columns)
    with shown_as(_ARGUMENTS):
        return _read_labels(source, "category", given).rename(column)


def read_item_sources(
    sources: Mapping[str, Any],
    given: ReadingProfile,
    like: ReadingProfile = EMPTY_PROFILE,
    known_categories: Iterable[str] = (),
) -> dict[str, Items]:
    """Reads whichever of ``items``, ``titles`` and ``categories`` are in ``sources``.

    Titles and categories without a source are taken from one of the other tables, if
    a profile names their column or the catalogue has one with a usual name.
    """
    found = {name: each for name, each in sources.items() if each is not None}
    results: dict[str, Items] = {}

    def as_items(frame: pd.DataFrame, kinds: dict[str, str]) -> Items:
        if CATEGORIES in frame:
            frame[CATEGORIES] = _split_categories(frame[CATEGORIES], known_categories)
        return Items(frame.set_axis(frame.index.astype(str)), kinds)

    if "items" in found and not isinstance(found["items"], Items):
        frame, stated = _read_catalogue(found["items"], given, like)
        kinds = {n: stated[n] or kind for n, kind in guess.guess_kinds(frame).items()}
        for role, column in _LABELS.values():
            if named := usual_columns(role, list(kinds)):
                frame[column] = as_text(frame[list(kinds)[named[0]]])
        guessed = frozenset(name for name in kinds if not stated[name])
        results["items"] = replace(as_items(frame, kinds), guessed=guessed)
    table = next(filter(_is_table, map(found.get, ("titles", "items"))), None)
    for name, (role, column) in _LABELS.items():
        is_named = given.column(role) or like.column(role)
        source = found.get(name, table if is_named else None)
        if source is None or isinstance(source, Items):
            continue
        if _is_table(source):
            texts = _read_labels(source, role, given, like, name not in found)
        else:
            texts = _from_mapping(name, source)
        if len(texts) or name in found:
            results[name] = as_items(texts.to_frame(column), {})
    return found | results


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
        has_ids = bool(guess.id_columns([*map(str, source.columns)]))
        has_ids |= like.title_id_column in source.columns
        if not (has_ids or source.index.equals(pd.RangeIndex(len(source)))):
            source = source.rename_axis("item").reset_index(allow_duplicates=True)
    asked = {"key": None, "item": given.title_id_column or like.title_id_column}
    asked |= {r: given.column(r) or like.column(r) for r in ("title", "category")}
    tables = open_tables(
        source,
        partial(count_names, asked),
        ReadingProfile(format="table", encoding=given.encoding),
        ReadingProfile(encoding=like.encoding),
        preferred=r"movies\.(csv|dat)|u\.item",  # MovieLens's.
    )
    scan = scan_tables(tables, choose)
    check_rows(scan.summary)
    pieces: dict[str, list[pd.Series]] = defaultdict(list)
    for part in scan.parts:
        for role, batches in part.columns.items():
            start, label = part.start, role.removeprefix(_COLUMN)
            for cells in batches:
                places = pd.RangeIndex(start, start := start + len(cells))
                for name, values in _to_series(part.table, label, cells).items():
                    pieces[name].append(values.set_axis(places))
    for message in scan.summary.warnings:
        warn(message)
    ids, codes = scan.ids["item"]
    columns = {name: pd.concat(each) for name, each in pieces.items()}
    frame = pd.DataFrame(columns, pd.RangeIndex(scan.size))
    return frame.set_axis(ids[codes].rename("item"))


def _find_column(
    table: Table, field: str, given: ReadingProfile, like: ReadingProfile
) -> int | None:
    """The column that is stated, or that of earlier files if this one has it."""
    if (stated := getattr(given, field)) is not None:
        return require_column(table, stated, field)
    earlier = getattr(like, field)
    return None if earlier is None else locate(table, earlier)


def _id_column(
    table: Table, given: ReadingProfile, like: ReadingProfile, taken: int | None
) -> int:
    found = _find_column(table, "title_id_column", given, like)
    return guess.guess_id_column(table, taken) if found is None else found


def _read_labels(
    source: Any,
    role: str,
    given: ReadingProfile,
    like: ReadingProfile = EMPTY_PROFILE,
    is_optional: bool = False,
) -> pd.Series:
    """The title or the categories of each item that has any."""
    field = f"{role}_column"

    def choose(table: Table) -> Positions:
        position = _find_column(table, field, given, like)
        named = usual_columns(role, table.header or [])
        taken = named[0] if position is None and named else position
        chosen = {"item": _id_column(table, given, like, taken)}
        if position is None and is_optional:
            table.warnings.append(
                f"{table.name} has no column {like.column(role)!r}, so no {role} "
                f"changes; if it has them, pass {argument(field)}"
            )
            return chosen
        if position is None:
            position = guess.guess_label_column(table, role, chosen["item"])
        return chosen | {role: position}

    frame = _read_columns(source, given, like, choose)
    texts = as_text(frame[role]) if role in frame else pd.Series([], dtype="string")
    texts = texts[texts != ""]
    if role == "category":
        return _join_rows(texts)
    if not texts.index.is_unique:  # A log of orders may hold a few stray notes.
        count = texts.groupby([texts.index, texts], sort=False).transform("size")
        texts = texts[count == count.groupby(level=0).transform("max")]
    return texts[~texts.index.duplicated()]


def _read_catalogue(
    source: Any, given: ReadingProfile, like: ReadingProfile
) -> tuple[pd.DataFrame, dict[str, str | None]]:
    """A row for each item, and the kind of each column, if it is stated."""

    def choose(table: Table) -> Positions:
        ids = _id_column(table, given, like, None)
        # A column without a name is the index that a data frame was saved with.
        others = [p for p, name in enumerate(table.names) if p != ids and name]
        chosen = {_COLUMN + table.names[position]: position for position in others}
        if len(chosen) < len(others):
            raise InputError(f"{table.name} repeats a column's name; rename one")
        if not chosen:
            raise InputError(f"{table.name} has only ids; add further columns")
        return {"item": ids} | chosen

    if isinstance(source, Mapping | pd.Series):
        source = pd.Series(source).rename_axis("item").to_frame("title")
    frame = _read_columns(source, given, like, choose)
    stems = {name: name_key(name.rpartition("[")[0] or name) for name in frame}
    for name in given.item_columns or ():
        if name not in frame and name_key(name) not in stems.values():
            raise InputError(
                f"{argument('item_columns')} names {name!r}, which the catalogue "
                f"lacks; it has {list(frame)[:20]}"
            )
    by_name = {**(like.item_columns or {}), **(given.item_columns or {})}
    stated = {name_key(name): kind for name, kind in by_name.items()}
    kinds = {n: stated.get(name_key(n), stated.get(stems[n])) for n in frame}
    columns = {}
    for name, kind in kinds.items():
        column = _convert_numbers(name, frame[name], kind, given.decimal)
        columns[name] = _one_row_each(name, column, kind)
    return pd.DataFrame(columns), kinds


def _to_series(table: Table, name: str, cells: pa.Array) -> dict[str, pd.Series]:
    """One series of floats or text, or one for each dimension of vectors."""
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
                cells = _parse_vectors(cells)
        if hasattr(cells.type, "value_field"):
            if pa.types.is_floating(cells.type.value_type):
                return _vector_columns(table, name, cells)
            cells = pc.binary_join(cells.cast(pa.list_(pa.string())), BETWEEN_LABELS)
        return {name: cells.cast(pa.string()).to_pandas().astype("string")}
    except pa.ArrowException:
        raise InputError(
            f"{table.name}: the column {name!r} holds {cells.type}; give it text, "
            "numbers or lists of those, or leave it out"
        ) from None


def _parse_vectors(cells: pa.Array) -> pa.Array:
    inside = pc.utf8_trim(cells, "[] \n")
    inside = pc.if_else(pc.equal(inside, ""), None, inside)
    return pc.split_pattern_regex(inside, r"[,\s]+").cast(pa.list_(pa.float64()))


def _vector_columns(table: Table, name: str, cells: pa.Array) -> dict[str, pd.Series]:
    lengths = list_sizes(cells)
    if len(np.unique(lengths[lengths > 0])) > 1:
        raise InputError(
            f"{table.name}: the vectors in {name!r} differ in length; use one length"
        )
    numbers = np.full((len(cells), lengths.max(initial=0)), np.nan)
    given = to_numbers(pc.list_flatten(cells))[0]
    numbers[lengths > 0] = given.reshape(np.count_nonzero(lengths), numbers.shape[1])
    return {f"{name}[{n}]": pd.Series(each) for n, each in enumerate(numbers.T)}


def _convert_numbers(
    name: str, column: pd.Series, kind: str | None, decimal: str | None
) -> pd.Series:
    """Numbers if the ``kind`` says so or, without one, if nearly every cell is one."""
    if is_number_column(column):
        return column.where(np.isfinite(column))
    column = as_text(column)
    kind = kind or ("available" if mentions("available", name) else None)
    if kind in ("text", "label", "ignore") or (not kind and is_usual("title", name)):
        return column
    cells = pa.array(column.astype(object), pa.string())
    numbers, is_bad = to_numbers(cells, decimal or guess_decimal(cells) or ".")
    if not kind and is_bad.sum() > 0.05 * (column != "").sum():
        return column
    if is_bad.any():
        example = column[is_bad].iloc[0][:40]
        if kind == "available":
            raise InputError(
                f"The catalogue's {name!r} holds {example!r}; write yes or no, or a "
                "number that is 0 for what is not available; or state another kind in "
                f"{argument('item_columns')}"
            )
        warn(
            f"{is_bad.sum():,} cells of the catalogue's {name!r}, such as {example!r}, "
            "are not numbers, and count as empty"
        )
    return pd.Series(numbers, column.index).where(np.isfinite(numbers))


def _one_row_each(name: str, column: pd.Series, kind: str | None) -> pd.Series:
    """An item's texts or codes are joined. Of other numbers, the first counts."""
    if column.index.is_unique:
        return column
    if is_number_column(column):
        by_item = column.groupby(level=0, sort=False)
        if kind == "available" or (not kind and mentions("available", name)):
            return by_item.max()
        are_codes = kind == "label" or not (kind or (column % 1 > 0).any())
        if not (are_codes and by_item.nunique().max() > 1):
            return by_item.first()
    return _join_rows(as_text(column))


def _join_rows(texts: pd.Series) -> pd.Series:
    """Each item's distinct texts, in one cell."""
    if texts.index.is_unique:
        return texts
    rows = texts.groupby(level=0, sort=False)
    return rows.agg(lambda own: BETWEEN_LABELS.join(filter(None, dict.fromkeys(own))))


def _from_mapping(name: str, source: Any) -> pd.Series:
    def text(value: Any) -> Any:
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            return value
        if name == "titles":
            raise InputError(f"{argument(name)} needs one text an item, not a list")
        # The mark at the end keeps a comma in a lone entry from being split at.
        return "".join(f"{each}{BETWEEN_LABELS}" for each in value)

    given = pd.Series(source)
    return as_text(given.map(text) if given.dtype == object else given)


def _split_categories(texts: pd.Series, known: Iterable[str]) -> pd.Series:
    """Puts ``BETWEEN_LABELS`` between an item's categories. Commas separate them in
    "Action, Drama" if "Drama" occurs alone too, but not in "Home, Garden & Tools".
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
