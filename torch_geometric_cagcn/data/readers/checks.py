"""Signs, in the result, that a source was misread."""

import re

import numpy as np
import pandas as pd

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.readers.cells import Kind, kind_of
from torch_geometric_cagcn.data.readers.columns import unclear
from torch_geometric_cagcn.data.readers.contents import item_lists, other_columns
from torch_geometric_cagcn.data.readers.lists import UNPIVOT
from torch_geometric_cagcn.data.readers.names import VAGUE, is_usual, plain
from torch_geometric_cagcn.data.readers.table import Positions, Table
from torch_geometric_cagcn.errors import InputError

MIN_PAIRS = 30  # Fewer can look like anything.
HANDFUL = 20
BEYOND_DOUBT = r"(user|item|customer)(id)?|[ui]id"


def check_other_columns(
    data: Interactions, table: Table, chosen: Positions, guessed: list[str]
) -> None:
    """Looks for columns that may have been meant, or meant as well. The ``guessed``
    roles were found by their names."""
    for name in item_lists(table, chosen):
        data.summary.warnings.append(
            f"The column {name!r} of {table.name} seems to hold lists of items, which "
            "were not read; to use them, write a row for each user and item"
        )
    counts = {"user": data.num_users, "item": data.num_items}
    for role in guessed:
        name = (table.header or [])[chosen[role]]
        if counts[role] > HANDFUL or re.fullmatch(BEYOND_DOUBT, plain(name)):
            continue
        if rivals := _richer_columns(table, chosen, role, max(3 * counts[role], 10)):
            problem = (
                f"the {role} can be {name!r}, which has only {counts[role]} values, or "
                f"{rivals[0]!r}, which has many"
            )
            if is_usual(role, rivals[0]) or re.match(VAGUE, plain(name)):
                raise unclear(table, problem, role)
            data.summary.warnings.append(
                f"{table.name}: {problem}. The first was used; pass "
                f"{argument(role + '_column')}"
            )


def _richer_columns(table: Table, chosen: Positions, role: str, many: int) -> list[str]:
    """The names of unused columns with many ids, the usual ones first."""
    usual, others = [], []
    for position, name in other_columns(table, chosen).items():
        cells = table.cells(position)
        if len(set(cells)) <= many or "session" in plain(name):
            continue
        if is_usual(role, name):
            usual.append(name)
        # Prices are no ids, and nor is what no two rows share.
        elif kind_of(cells) == Kind.ID and len(set(cells)) < len(cells):
            others.append(name)
    return usual + others


def check_items(data: Interactions, is_guessed: bool) -> None:
    """Looks for the signs of a misreading, whatever the format was."""
    if data.num_items == data.num_edges >= 20:
        data.summary.warnings.append(
            f"No two users share an item (such as '{data.item_ids[0]}'); check "
            f"{argument('item_column')}, and that each row holds one item"
        )
    if data.num_edges < MIN_PAIRS or not 2 <= data.num_items <= 21:
        return
    values = pd.to_numeric(data.item_ids.astype(str).str.replace(",", "."), "coerce")
    stars = np.arange(0, 10.5 if is_guessed else 5.5, 0.5)
    if np.isin(values, stars).all():
        problem = (
            f"The only items of '{data.summary.sources[0].name}' are "
            f"{data.item_ids.tolist()}, which look like ratings. If the items are in "
            f"another column, pass {argument('item_column')}; if each has its own, "
            f"{UNPIVOT}"
        )
        if is_guessed:
            raise InputError(f"{problem}. If they are items, pass {argument('format')}")
        if data.num_items > 2 and data.num_users >= MIN_PAIRS:
            data.summary.warnings.append(problem)
