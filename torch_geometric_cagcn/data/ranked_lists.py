"""Reading the top-K lists of any recommender."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from torch_geometric_cagcn.data.columns import Column
from torch_geometric_cagcn.data.scanning import Scan
from torch_geometric_cagcn.errors import InputError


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
    cells. In ``user item item ...`` lines, an item's place is its rank.

    Args:
        source: What :func:`read_interactions` takes, whose options apply here too.
        rank_column (str or int, optional): A name, or a position counted from 1.
        score_column (str or int, optional): The same, for scores.
    """
    asked = {
        "user": user_column,
        "item": item_column,
        "rank": rank_column,
        "score": score_column,
    }
    scan = Scan(
        asked, format=format, header=header, encoding=encoding, progress=progress
    )
    parts: dict[str, list[np.ndarray]] | None = None
    for rows in scan.rows(source):
        table, roles = rows.table, rows.roles[2:]
        if table.header is None and table.width > 2 and not roles:
            raise InputError(
                f"{table.name} has no header to tell a rank from a score; add one, "
                "such as 'user,item,rank,score'"
            )
        parts = {role: [] for role in roles} if parts is None else parts
        if roles != list(parts):
            raise InputError(
                f"{table.name} is ordered by {roles}, and the files before it by "
                f"{list(parts)}; give all the same columns"
            )
        for role in roles:
            parts[role].append(rows.numbers(role))

    columns: dict[str, Any] = {
        role: pd.Categorical.from_codes(codes, ids, validate=False)
        for role, (ids, codes) in zip(("user", "item"), scan.finish(), strict=True)
    }
    for role, numbers in (parts or {}).items():
        columns[role] = np.concatenate(numbers)
        numbers.clear()
    for message in scan.summary.warnings:
        warnings.warn(message, stacklevel=2)
    return pd.DataFrame(columns, copy=False)
