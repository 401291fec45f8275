"""Reading the files that follow a fit, by the model's profile. They may be empty."""

from dataclasses import replace
from typing import Any

import pandas as pd

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.guess.names import mentions
from torch_geometric_cagcn.data.interactions import Interactions, no_rows
from torch_geometric_cagcn.data.profile import (
    MEANING_FIELDS,
    NEGATIVE_FIELDS,
    ROLES,
    ReadingProfile,
    stated_profile,
)
from torch_geometric_cagcn.data.read.id_lists import IdKind, read_id_table
from torch_geometric_cagcn.errors import InputError, warn


def read_update(source: Any, like: ReadingProfile, **reading: Any) -> Interactions:
    rows = _read(source, like, (), reading)
    if source is not None and not (rows.num_rows or rows.guests):
        warn("No usable rows. Nothing is added")
    return rows


def read_test(source: Any, like: ReadingProfile, **reading: Any) -> Interactions:
    return _read(source, like, ("filters", *ROLES[2:]), reading)


def read_histories(source: Any, like: ReadingProfile, **reading: Any) -> Interactions:
    """Clicks seldom have ratings, so only a stated filter needs its column."""
    is_filtered = reading.keys() & {"min_rating", "events"}
    return _read(source, like, () if is_filtered else ("filters",), reading)


def read_pairs(
    rule: str, source: Any, like: ReadingProfile, encoding: str | None = None
) -> Interactions:
    """The pairs of ``allow`` or ``block``, whatever their ratings and events are."""
    like = replace(like, min_rating=None, events=None, time_kind=None)
    rows = read_histories(source, like, encoding=encoding)
    unused = [name for each in rows.summary.sources for name in each.unused]
    if rule != "allow" or not any(mentions("available", name) for name in unused):
        return rows
    kinds = [IdKind(role, column=like.column(role)) for role in ("item", "user")]
    table = read_id_table(source, kinds).available()
    frame = pd.DataFrame(dict(zip(table.header, table.columns, strict=True)), dtype=str)
    # A user whose items are all unavailable keeps their id, and so gets an empty list.
    return read_histories(frame, like).in_ids(rows.user_ids, rows.item_ids)


def _read(
    source: Any,
    like: ReadingProfile,
    optional: tuple[str, ...],
    reading: dict[str, Any],
) -> Interactions:
    from torch_geometric_cagcn.data.read.interactions import read

    given = stated_profile(reading)
    for name in MEANING_FIELDS:
        new, old = getattr(given, name), getattr(like, name)
        is_part = name in NEGATIVE_FIELDS and {*(new or ())} <= {*(old or ())}
        if new not in (None, "auto", old) and not is_part:
            raise InputError(
                f"The model was trained with {argument(name)} at {old!r}; to change "
                "what its rows mean, train again"
            )
    if reading.pop("k_core", None) is not None:
        warn(
            f"All rows are read, since {argument('k_core')} is for a whole log: a core "
            "of these rows alone would lose the users and items that the model knows"
        )
    if source is None:
        return no_rows()
    reading.setdefault("like", like)
    return read(source, ("rows", *optional), **reading)
