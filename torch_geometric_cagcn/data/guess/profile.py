"""Completing a source's profile, once all its cells are available."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.guess.cells import guess_decimal
from torch_geometric_cagcn.data.guess.columns import (
    doubt_few_ids,
    locate,
    question_about,
)
from torch_geometric_cagcn.data.guess.form import UNPIVOT
from torch_geometric_cagcn.data.guess.meaning import (
    guess_events,
    guess_scale,
    looks_like_ratings,
)
from torch_geometric_cagcn.data.guess.names import says
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.profile import ROLES, ReadingProfile
from torch_geometric_cagcn.data.read.scan import Part, Scan
from torch_geometric_cagcn.data.read.table import ID_ROLES, matches
from torch_geometric_cagcn.data.summary import Summary, count_rows
from torch_geometric_cagcn.errors import InputError


def guess_decimal_of(scan: Scan, like: ReadingProfile | None) -> str | None:
    batches = [
        (part, cells.dictionary.cast(pa.string()))
        for role in ("rating", "quantity")
        for part in scan.having(role)
        for cells in part.columns[role]
        if pa.types.is_dictionary(cells.type)
    ]
    if not batches:
        return None
    texts = pa.concat_arrays([cells for _, cells in batches])
    if decimal := guess_decimal(texts) or (like.decimal if like else None):
        return decimal
    separator = batches[0][0].table.form.get("separator")
    # A file with decimal commas is not separated by commas, but often by semicolons.
    marks = {",": "", ";": ",."}.get(separator or "", ",")
    if marks and (is_marked := matches(texts, rf"\d[{marks}]\d")).any():
        raise InputError(
            f"{batches[0][0].table.name}: '{texts[int(is_marked.argmax())]}' can have "
            f"decimals or thousands; pass {argument('decimal')} with ',' or '.'"
        )
    return None


def with_measure_named(
    columns: dict[str, np.ndarray],
    summary: Summary,
    given: ReadingProfile,
    like: ReadingProfile | None,
) -> dict[str, np.ndarray]:
    """Numbers without a telling name come as ratings, and may be quantities."""
    names = [
        source.columns["rating"]
        for source in summary.sources
        if "rating" in source.columns
    ]
    if not names or "quantity" in columns:
        return columns
    has_scale = given.like_above is not None or given.rating_range is not None
    if (given.ratings or (like and like.ratings)) == "amounts":
        are_ratings = False
    elif given.rating_column or has_scale or says("rating", names[0]):
        are_ratings = True
    elif like and (like.rating_column or like.quantity_column):
        are_ratings = like.rating_column is not None
    else:
        are_ratings = "rating" in columns and looks_like_ratings(columns["rating"])
    if are_ratings:
        return columns
    for source in summary.sources:
        source.columns = _as_quantity(source.columns)
    return _as_quantity(columns)


def with_form_and_roles(
    given: ReadingProfile, scan: Scan, like: ReadingProfile | None
) -> ReadingProfile:
    """Each field comes from the first part that has it. Each unused column is noted."""
    found: dict[str, Any] = {f"{role}_column": None for role in ROLES}
    for part in reversed([part for part in scan.parts if part.chosen]):
        table = part.table
        found |= table.form | {"num_columns": table.width}
        for role, name in part.account.columns.items():
            is_implied = role in ID_ROLES and table.header and not table.has_names
            if role in ROLES and not is_implied:
                found[f"{role}_column"] = (
                    name if table.header else table.names.index(name) + 1
                )
        if table.has_names or table.header is None:
            ignored = _note_unused(part, scan.summary, given, like)
            flags = [
                n for n in part.account.unused if n not in ignored and table.header
            ]
            found |= {"ignore_columns": ignored, "unused_flags": tuple(flags) or None}
    for column in given.ignore_columns or ():
        if like is None and all(
            locate(part.table, column) is None for part in scan.parts
        ):
            scan.summary.warnings.append(f"There is no column {column!r} to ignore")
    return replace(given, **found)


def with_meaning(rows: Interactions, like: ReadingProfile | None) -> Interactions:
    """Fills the open fields on ratings and events. The scale of ``like`` stays."""
    profile, warnings = rows.profile, rows.summary.warnings
    for name in ("ratings", "rating_range", "like_above", "unrated") if like else ():
        if getattr(profile, name) is None:
            profile = replace(profile, **{name: getattr(like, name)})
    if kinds := rows.event_kinds:
        profile = guess_events(kinds, profile)
        if like is None and (absent := set(profile.negative_events or ()) - set(kinds)):
            warnings.append(
                f"No event is among {sorted(absent)}; there are {kinds[:10]}"
            )
    if (rating := rows.feedback.get("rating")) is not None:
        profile = guess_scale(rating, profile)
        if profile.rating_range is not None and profile.ratings != "ignore":
            low, top = np.array(profile.rating_range, np.float32)
            off = rating[(rating < low) | (rating > top)]
            if len(off := off[~np.isin(off, profile.unrated or ())]):
                warnings.append(
                    f"{count_rows(len(off))} with a rating off the scale of {low:g} to "
                    f"{top:g}, such as {off[0]:g}, count as not rated; for another "
                    f"scale, pass {argument('rating_range')}"
                )
    return rows.replace(profile=profile)


def check_id_columns(
    rows: Interactions, first: Part, given: ReadingProfile, like: ReadingProfile | None
) -> None:
    """Looks for signs that other columns were meant."""
    table, warned = first.table, rows.summary.warnings
    guessed = [role for role in ID_ROLES if like is None and not given.column(role)]
    for role, count in zip(ID_ROLES, rows.size, strict=True):
        if role in guessed and table.has_names:
            warned += filter(None, [doubt_few_ids(table, first.chosen, role, count)])
    if rows.num_items == rows.num_edges >= 20:
        warned.append(
            f"No two users share an item (such as '{rows.item_ids[0]}'); check "
            f"{argument('item_column')}, and that each row holds one item"
        )
    if rows.num_edges < 30 or not 2 <= rows.num_items <= 21:
        return
    is_picked = "item" in guessed and table.header is None and table.width > 2
    is_picked &= given.format is None
    values = pd.to_numeric(rows.item_ids.astype(str).str.replace(",", "."), "coerce")
    if np.isin(values, np.arange(0, 10.5 if is_picked else 5.5, 0.5)).all():
        problem = (
            f"The only items of {table.name} are {rows.item_ids.tolist()}, which look "
            f"like ratings. If the items are in another column, pass "
            f"{argument('item_column')}; if each has its own, {UNPIVOT}"
        )
        if is_picked:
            raise InputError(f"{problem}. If they are items, pass {argument('format')}")
        if rows.num_items > 2 and rows.num_users >= 30:
            warned.append(problem)


def _as_quantity(by_role: dict[str, Any]) -> dict[str, Any]:
    return {role.replace("rating", "quantity"): each for role, each in by_role.items()}


def _note_unused(
    part: Part, summary: Summary, given: ReadingProfile, like: ReadingProfile | None
) -> tuple[str | int, ...]:
    """Returns the columns that later files may have without a question."""
    table, account = part.table, part.account
    earlier = (like.ignore_columns if like else None) or ()
    ignored = {
        locate(table, column) for column in (*(given.ignore_columns or ()), *earlier)
    }
    used, harmless = set(account.columns.values()), []
    account.unused = []
    for position, name in enumerate(table.names):
        if not name or name in used:  # A column without a name is a data frame's index.
            continue
        account.unused.append(name)
        if position not in ignored:
            account.unknown.append(name)
            if question := question_about(table, part.chosen, position):
                summary.questions[name] = question
            if question or says("flag", name):  # A flag may be set in a later file.
                continue
        harmless.append(name if table.header else position + 1)
    return tuple(harmless)
