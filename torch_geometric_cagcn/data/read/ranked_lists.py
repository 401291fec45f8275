"""Reading the top-K lists of any recommender."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.guess.cells import guess_decimal
from torch_geometric_cagcn.data.guess.columns import count_names, guess_columns
from torch_geometric_cagcn.data.guess.names import usual_columns
from torch_geometric_cagcn.data.profile import Column, ReadingProfile
from torch_geometric_cagcn.data.read.frames import decoded
from torch_geometric_cagcn.data.read.numbers import to_numbers
from torch_geometric_cagcn.data.read.opening import Opener
from torch_geometric_cagcn.data.read.scan import Part, check_rows, scan
from torch_geometric_cagcn.data.read.table import (
    NO_ITEMS,
    Rows,
    Table,
    is_text,
    list_sizes,
    matches,
)
from torch_geometric_cagcn.data.summary import Summary
from torch_geometric_cagcn.errors import InputError

ROLES = "user", "item", "rank", "score"
BRACKETED = r"(?s)^\[.*\]$"
SEVERAL = r"^[^\s,;|]+([\s,;|]+[^\s,;|]+)+$"
SEVERAL_CODES = SEVERAL.replace(r"[^\s,;|]+", r"[^\s,;|]*\d[^\s,;|]*")


def read_ranked_lists(
    source: Any,
    *,
    user_column: Column = None,
    item_column: Column = None,
    rank_column: Column = None,
    score_column: Column = None,
    format: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    r"""Reads recommendations, and keeps their rows in order, repeats included.

    The result has the categorical columns :obj:`user` and :obj:`item`, and those of
    :obj:`rank` and :obj:`score` that the source has, as floats with NaN for empty
    cells. Where a line or a cell holds a user's whole list, an item's place is its
    rank. A rank that is the same in every row gives way to the score.

    Args:
        source: What :func:`read_interactions` takes, whose options apply here too.
        rank_column (str or int, optional): A name, or a position counted from 1.
        score_column (str or int, optional): The same, for scores.
    """
    return pd.DataFrame(scan_ranked_lists(**locals()), copy=False)


class RankedLists(pd.DataFrame):
    """Lists that have been read already, with the summary of that reading."""

    _metadata: ClassVar = ["summary"]
    summary: Summary


def scan_ranked_lists(source: Any, **options: Any) -> RankedLists:
    if isinstance(source, RankedLists):
        return source
    asked = {role: options.pop(f"{role}_column", None) for role in ROLES}
    progress, form = options.pop("progress", False), ReadingProfile().updated(options)
    opener = Opener(
        partial(count_names, asked, ReadingProfile()), form, progress=progress
    )
    found = scan(source, opener, partial(guess_columns, asked=asked), _Unpacker())
    check_rows(found.summary)
    parts = [part for part in found.parts if part.size]
    for part in parts:
        _check_order(part, parts[0], found.summary)
    columns: dict[str, Any] = {
        role: pd.Categorical.from_codes(codes, ids, validate=False)
        for role, (ids, codes) in found.ids.items()
    }
    for role in list(parts[0].columns):
        columns[role] = np.concatenate(
            [n for part in parts for n in _numbers(part, role)]
        )
    if {"rank", "score"} <= columns.keys():
        has_lists = len(columns["user"]) > len(columns["user"].categories)
        is_idle = has_lists and (columns["rank"] == columns["rank"][0]).all()
        if asked["rank"] is None and is_idle:
            del columns["rank"]
            for account in found.summary.sources:
                account.columns.pop("rank", None)
    for message in found.summary.warnings:
        warnings.warn(message, stacklevel=3)
    lists = RankedLists(columns, copy=False)
    lists.summary = found.summary
    return lists


def _check_order(part: Part, first: Part, summary: Summary) -> None:
    table, roles = part.table, list(part.columns)
    if table.width > 2 and not roles:
        advice = "pass 'rank_column' or 'score_column'"
        if table.header is None:
            raise InputError(
                f"{table.name} has no header to tell a rank from a score; add one, "
                f"such as 'user,item,rank,score', or {advice}"
            )
        summary.warnings.append(
            f"{table.name} has no usual name for a rank or a score among "
            f"{table.header[:10]}, so the order of its rows is used; {advice}"
        )
    if roles != list(first.columns):
        raise InputError(
            f"{table.name} is ordered by {roles}, and the files before it by "
            f"{list(first.columns)}; give all the same columns"
        )


def _numbers(part: Part, role: str) -> Iterator[np.ndarray]:
    start = 0
    for cells in part.columns[role]:
        decimal = guess_decimal(cells) if is_text(cells) else None
        numbers, is_bad = to_numbers(cells, decimal or ".")
        if is_bad.any():
            row = start + int(is_bad.argmax())
            raise InputError(f"{part.blame(role, row)} is not a number")
        start += len(cells)
        yield numbers


class _Unpacker:
    """Gives each item a row, where a cell holds a user's whole list."""

    def __init__(self) -> None:
        self._is_packed: dict[str, bool] = {}  # By table, from its first rows.

    def __call__(self, table: Table, rows: Rows) -> Rows:
        if len(rows.lines) and table.name not in self._is_packed:
            self._is_packed[table.name] = _holds_lists(table, rows)
        if not self._is_packed.get(table.name):
            for role in rows.columns.keys() & ROLES[2:]:  # Floats take less memory.
                with suppress(pa.ArrowException):
                    rows.columns[role][:100].cast(pa.float64())  # Fails fast.
                    rows.columns[role] = rows.columns[role].cast(pa.float64())
            return rows
        rows.skip(list_sizes(_as_lists(rows.columns["item"])) == 0, NO_ITEMS)
        lists = _as_lists(rows.columns["item"])
        sizes = list_sizes(lists)
        owner = pc.list_parent_indices(lists).to_numpy()
        places = np.arange(1, len(owner) + 1) - (sizes.cumsum() - sizes)[owner]
        items = decoded(lists.flatten())
        columns = {"user": rows.columns["user"].take(owner), "item": items}
        if pa.types.is_struct(items.type):  # As Spark's [{item, rating}, ...].
            names = [field.name for field in items.type]
            found = usual_columns("item", names) or usual_columns("key", names)
            columns["item"] = decoded(items.flatten()[found[0]]) if found else items
        columns["rank"] = pa.array(places)
        for role in ROLES[2:]:
            values = rows.columns.get(role, pa.array([]))
            if len(values) and (is_text(values) or _is_list(values)):
                values = _as_lists(values)
                if np.array_equal(list_sizes(values), sizes):
                    columns[role] = values.flatten()
        return Rows(columns, rows.lines[owner], rows.skipped)


def _holds_lists(table: Table, rows: Rows) -> bool:
    items, users = rows.columns["item"][:1_000], rows.columns["user"][:1_000]
    if not is_text(items) or pa.types.is_nested(users.type):
        return _is_list(items)
    ranks = rows.columns.get("rank", pa.array([]))[:1_000]
    has_one_rank = len(ranks) and not to_numbers(ranks)[1].any()
    if has_one_rank or len(users.unique()) < 0.9 * len(users):
        return False
    # Under a name such as `item`, several words are more likely one title.
    is_named = usual_columns("item", [n for n in table.header or [] if n[-1:] != "s"])
    several = SEVERAL_CODES if is_named or table.header is None else SEVERAL
    return bool(matches(items, f"{BRACKETED}|{several}").mean() > 0.5)


def _is_list(values: pa.Array) -> bool:
    return hasattr(values.type, "value_type")


def _as_lists(values: pa.Array) -> pa.Array:
    if not is_text(values):
        return (
            values if _is_list(values) else pa.nulls(len(values), pa.list_(pa.null()))
        )
    texts = pc.utf8_trim(values, "[]'\" \n")
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    # Between quotes, an id may hold spaces and commas.
    is_quoted = matches(values, r"""^\[\s*['"]""").any()
    pattern = r"""['"][\s,]+['"]""" if is_quoted else r"[\s,;|]+"
    return pc.split_pattern_regex(texts, pattern)
