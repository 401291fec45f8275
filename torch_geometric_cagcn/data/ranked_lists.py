"""Reading the top-K lists of any recommender."""

import warnings
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.readers.columns import Column, choose_columns
from torch_geometric_cagcn.data.readers.frames import decoded
from torch_geometric_cagcn.data.readers.lists import NO_ITEMS
from torch_geometric_cagcn.data.readers.names import usual_columns
from torch_geometric_cagcn.data.readers.scanning import Scan
from torch_geometric_cagcn.data.readers.table import (
    Rows,
    Table,
    is_text,
    list_sizes,
    matches,
)
from torch_geometric_cagcn.data.readers.values import read_numbers, to_numbers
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
    scan = Scan(asked, lambda table: choose_columns(table, asked), **options)
    parts: dict[str, list[np.ndarray]] | None = None
    for table, rows in scan.rows(source, _Unpacker()):
        roles = [role for role in ROLES[2:] if role in rows.columns]
        if table.width > 2 and not roles:
            advice = "pass 'rank_column' or 'score_column'"
            if table.header is None:
                raise InputError(
                    f"{table.name} has no header to tell a rank from a score; add one, "
                    f"such as 'user,item,rank,score', or {advice}"
                )
            table.warnings["order"] = (
                f"{table.name} has no usual name for a rank or a score among "
                f"{table.header[:10]}, so the order of its rows is used; {advice}"
            )
        parts = {role: [] for role in roles} if parts is None else parts
        if roles != list(parts):
            raise InputError(
                f"{table.name} is ordered by {roles}, and the files before it by "
                f"{list(parts)}; give all the same columns"
            )
        for role in roles:
            parts[role].append(read_numbers(table, rows, role))

    columns: dict[str, Any] = {
        role: pd.Categorical.from_codes(codes, ids, validate=False)
        for role, (ids, codes) in zip(ROLES, scan.finish(), strict=False)
    }
    for role, numbers in (parts or {}).items():
        columns[role] = np.concatenate(numbers)
        numbers.clear()
    if {"rank", "score"} <= columns.keys():
        has_lists = len(columns["user"]) > len(columns["user"].categories)
        is_idle = has_lists and (columns["rank"] == columns["rank"][0]).all()
        if asked["rank"] is None and is_idle:
            del columns["rank"]
            for account in scan.summary.sources:
                account.columns.pop("rank", None)
    for message in scan.summary.warnings:
        warnings.warn(message, stacklevel=3)
    lists = RankedLists(columns, copy=False)
    lists.summary = scan.summary
    return lists


class _Unpacker:
    """Gives each item a row, where a cell holds a user's whole list."""

    def __init__(self) -> None:
        self._is_packed: dict[str, bool] = {}  # By table, from its first rows.

    def __call__(self, table: Table, rows: Rows) -> Rows:
        if len(rows.lines) and table.name not in self._is_packed:
            self._is_packed[table.name] = _holds_lists(table, rows)
        if not self._is_packed.get(table.name):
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
