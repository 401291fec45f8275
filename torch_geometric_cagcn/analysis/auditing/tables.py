"""From a table of lists, in a system's own ids, to entries by position."""

import numpy as np
import pandas as pd

from torch_geometric_cagcn.analysis.auditing.lists import UNKNOWN, Entries
from torch_geometric_cagcn.data import match_ids
from torch_geometric_cagcn.errors import InputError


def entries_of_table(
    table: pd.DataFrame, user_ids: pd.Index, item_ids: pd.Index
) -> Entries:
    """From what :func:`read_ranked_lists` gives."""
    user, unknown_users = _positions(table["user"], user_ids)
    item, _ = _positions(table["item"], item_ids)
    if "rank" in table and not table["rank"].isna().all():
        rank = table["rank"].to_numpy()
    elif "score" in table:
        rank = -table["score"].to_numpy()
    else:
        rank = np.full(len(table), np.nan)
    order = _order(user, rank)[np.count_nonzero(user == UNKNOWN) :]
    return Entries(user[order], item[order], unknown_users, int(np.isnan(rank).sum()))


def _order(user: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """By user and then by rank, with NaN last and ties in the order of the rows."""
    order = np.argsort(user, kind="stable")
    grouped, ranked = user[order], rank[order]
    is_sorted = (ranked[1:] >= ranked[:-1]) | (grouped[1:] != grouped[:-1])
    # Most files list each user's items in order, so the slower two-key sort is rare.
    return (
        order if is_sorted[grouped[1:] != UNKNOWN].all() else np.lexsort((rank, user))
    )


def _positions(column: pd.Series, known: pd.Index) -> tuple[np.ndarray, int]:
    """The position of each entry's id, and the number of ids that have none."""
    positions = positions_of(str(column.name), column.cat.categories, known)
    return positions[column.cat.codes.to_numpy()], int((positions == UNKNOWN).sum())


def positions_of(role: str, listed: pd.Index, known: pd.Index) -> np.ndarray:
    positions = match_ids(known, listed).astype(np.int32)
    if (positions == UNKNOWN).all():
        raise InputError(
            f"no {role} id matches. The lists have {_some(listed)}; the "
            f"training and test data have {_some(known)}. Write the lists with the "
            "data's own ids, and check which column is which"
        )
    return positions


def _some(ids: pd.Index) -> str:
    return ", ".join(repr(str(name)) for name in ids[:4]) or "none"
