"""Reading the top-K lists of any recommender."""

from collections.abc import Iterator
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
from torch_geometric_cagcn.data.read.frames import as_array
from torch_geometric_cagcn.data.read.opening import open_tables
from torch_geometric_cagcn.data.read.scan import Part, check_rows, scan_tables
from torch_geometric_cagcn.data.read.table import (
    NO_ITEMS,
    Batch,
    Table,
    is_text,
    list_sizes,
    matches,
    try_cast,
)
from torch_geometric_cagcn.data.read.values import to_numbers
from torch_geometric_cagcn.data.summary import Summary
from torch_geometric_cagcn.errors import InputError, warn

_ROLES = "user", "item", "rank", "score"
_BRACKETED = r"(?s)^\[.*\]$"
_SEVERAL_WORDS = r"^[^\s,;|]+([\s,;|]+[^\s,;|]+)+$"
_SEVERAL_CODES = _SEVERAL_WORDS.replace(r"[^\s,;|]+", r"[^\s,;|]*\d[^\s,;|]*")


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
    rank. A rank that is the same in every row is dropped in favour of the score.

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
    """As :func:`read_ranked_lists`, but the result has a ``summary``."""
    if isinstance(source, RankedLists):
        return source
    asked = {role: options.pop(f"{role}_column", None) for role in _ROLES}
    progress, given = options.pop("progress", False), ReadingProfile().updated(options)
    holds_lists: dict[str, bool] = {}  # By table, from its first rows.

    def prepare(table: Table, batch: Batch) -> Batch:
        if len(batch.lines) and table.name not in holds_lists:
            holds_lists[table.name] = _holds_lists(table, batch)
        if holds_lists.get(table.name):
            return _explode(batch)
        for role in batch.columns.keys() & _ROLES[2:]:  # Floats take less memory.
            batch.columns[role] = try_cast(batch.columns[role], pa.float64())
        return batch

    tables = open_tables(source, partial(count_names, asked), given, progress=progress)
    scan = scan_tables(tables, partial(guess_columns, asked=asked), prepare)
    check_rows(scan.summary)
    parts = [part for part in scan.parts if part.size]
    for part in parts:
        _check_order(part, parts[0], scan.summary)
    columns: dict[str, Any] = {
        role: pd.Categorical.from_codes(codes, ids, validate=False)
        for role, (ids, codes) in scan.ids.items()
    }
    for role in list(parts[0].columns):
        columns[role] = np.concatenate([n for p in parts for n in _numbers(p, role)])
    if {"rank", "score"} <= columns.keys():
        has_lists = len(columns["user"]) > len(columns["user"].categories)
        is_constant = has_lists and (columns["rank"] == columns["rank"][0]).all()
        if asked["rank"] is None and is_constant:
            del columns["rank"]
            for each in scan.summary.sources:
                each.columns.pop("rank", None)
    for message in scan.summary.warnings:
        warn(message)
    lists = RankedLists(columns, copy=False)
    lists.summary = scan.summary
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
            raise InputError(f"{part.describe_cell(role, row)} is not a number")
        start += len(cells)
        yield numbers


def _explode(batch: Batch) -> Batch:
    """Gives each item a row, where a cell holds a user's whole list."""
    batch.skip(list_sizes(_as_lists(batch.columns["item"])) == 0, NO_ITEMS)
    lists = _as_lists(batch.columns["item"])
    sizes = list_sizes(lists)
    owner = pc.list_parent_indices(lists).to_numpy()
    places = np.arange(1, len(owner) + 1) - (sizes.cumsum() - sizes)[owner]
    items = as_array(lists.flatten())
    columns = {"user": batch.columns["user"].take(owner), "item": items}
    if pa.types.is_struct(items.type):  # As Spark's [{item, rating}, ...].
        names = [field.name for field in items.type]
        found = usual_columns("item", names) or usual_columns("key", names)
        columns["item"] = as_array(items.flatten()[found[0]]) if found else items
    columns["rank"] = pa.array(places)
    for role in _ROLES[2:]:
        values = batch.columns.get(role, pa.array([]))
        if len(values) and (is_text(values) or _is_list(values)):
            values = _as_lists(values)
            if np.array_equal(list_sizes(values), sizes):
                columns[role] = values.flatten()
    return Batch(columns, batch.lines[owner], batch.skipped)


def _holds_lists(table: Table, batch: Batch) -> bool:
    items, users = batch.columns["item"][:1_000], batch.columns["user"][:1_000]
    if not is_text(items) or pa.types.is_nested(users.type):
        return _is_list(items)
    ranks = batch.columns.get("rank", pa.array([]))[:1_000]
    has_one_rank = len(ranks) and not to_numbers(ranks)[1].any()
    if has_one_rank or len(users.unique()) < 0.9 * len(users):
        return False
    # Under a name such as `item`, several words are more likely one title.
    is_named = usual_columns("item", [n for n in table.header or [] if n[-1:] != "s"])
    several = _SEVERAL_CODES if is_named or table.header is None else _SEVERAL_WORDS
    return bool(matches(items, f"{_BRACKETED}|{several}").mean() > 0.5)


def _is_list(values: pa.Array) -> bool:
    return hasattr(values.type, "value_type")


def _as_lists(values: pa.Array) -> pa.Array:
    if _is_list(values):
        return values
    if not is_text(values):
        return pa.nulls(len(values), pa.list_(pa.null()))
    texts = pc.utf8_trim(values, "[]'\" \n")
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    # Between quotes, an id may hold spaces and commas.
    is_quoted = matches(values, r"""^\[\s*['"]""").any()
    pattern = r"""['"][\s,]+['"]""" if is_quoted else r"[\s,;|]+"
    return pc.split_pattern_regex(texts, pattern)
