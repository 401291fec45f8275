"""Completing a profile once all rows are read: roles, rating scale and event kinds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.guess.cells import guess_decimal
from torch_geometric_cagcn.data.guess.columns import (
    feedback_question,
    few_ids_warning,
    locate,
)
from torch_geometric_cagcn.data.guess.layout import UNPIVOT
from torch_geometric_cagcn.data.guess.names import (
    guess_browse_events,
    is_negative_event,
    mentions,
)
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.profile import (
    ALL_EVENTS,
    ROLES,
    ReadingProfile,
    default_like_above,
)
from torch_geometric_cagcn.data.read.scan import Part, Scan
from torch_geometric_cagcn.data.read.table import ID_ROLES, matches
from torch_geometric_cagcn.data.summary import count_rows
from torch_geometric_cagcn.errors import InputError

_USUAL_TOPS = 5, 10, 100
_MAX_LEVELS = 21  # Half points from 0 to 10.
_ENOUGH_RATINGS = 30  # Fewer may lack a level by chance.


def guess_decimal_mark(scan: Scan, like: ReadingProfile | None) -> str | None:
    """That of ratings and quantities, if they are text and show one."""
    batches = [
        (part, cells.dictionary.cast(pa.string()))
        for role in ("rating", "quantity")
        for part in scan.parts_with(role)
        for cells in part.columns[role]
        if pa.types.is_dictionary(cells.type)
    ]
    if not batches:
        return None
    texts = pa.concat_arrays([cells for _, cells in batches])
    if decimal := guess_decimal(texts) or (like.decimal if like else None):
        return decimal
    separator = batches[0][0].table.layout.get("separator")
    # A file with decimal commas is not separated by commas, but often by semicolons.
    marks = {",": "", ";": ",."}.get(separator or "", ",")
    if marks and (is_marked := matches(texts, rf"\d[{marks}]\d")).any():
        raise InputError(
            f"{batches[0][0].table.name}: '{texts[int(is_marked.argmax())]}' can have "
            f"decimals or thousands; pass {argument('decimal')} with ',' or '.'"
        )
    return None


def are_ratings_quantities(
    columns: dict[str, np.ndarray],
    scan: Scan,
    given: ReadingProfile,
    like: ReadingProfile | None,
) -> bool:
    """Numbers under a name such as ``score`` are read as ratings, but may be counts."""
    sources = scan.summary.sources
    names = [each.columns["rating"] for each in sources if "rating" in each.columns]
    if not names or "quantity" in columns:
        return False
    if (given.ratings or (like and like.ratings)) == "amounts":
        return True
    has_scale = given.like_above is not None or given.rating_range is not None
    if given.rating_column or has_scale or mentions("rating", names[0]):
        return False
    if like and (like.rating_column or like.quantity_column):
        return like.rating_column is None
    return "rating" not in columns or not _are_stars_or_thumbs(columns["rating"])


def with_layout_and_roles(
    given: ReadingProfile, scan: Scan, like: ReadingProfile | None
) -> ReadingProfile:
    """Takes each field from the first part that has it, and notes unused columns."""
    found: dict[str, Any] = {f"{role}_column": None for role in ROLES}
    stated, earlier = given.ignore_columns or (), (like and like.ignore_columns) or ()
    for part in reversed([part for part in scan.parts if part.chosen]):
        table = part.table
        found |= table.layout | {"num_columns": table.width}
        is_implied = table.header is not None and not table.has_names  # As in lists.
        for role, name in part.summary.columns.items():
            if role in ROLES and not (is_implied and role in ID_ROLES):
                position = table.names.index(name) + 1
                found[f"{role}_column"] = name if table.header else position
        if not is_implied:
            ignored = _note_unused(part, scan.summary.questions, (*stated, *earlier))
            flags = tuple(n for n in part.summary.unused if n not in ignored)
            found["ignore_columns"] = ignored
            found["unused_flags"] = flags if flags and table.header else None
    for column in stated if like is None else ():
        if all(locate(part.table, column) is None for part in scan.parts):
            scan.summary.warnings.append(f"There is no column {column!r} to ignore")
    return replace(given, **found)


def with_meaning(rows: Interactions, like: ReadingProfile | None) -> Interactions:
    """Fills the unset fields on ratings and events. The scale of ``like`` is kept."""
    profile, warnings = rows.profile, rows.summary.warnings
    for name in ("ratings", "rating_range", "like_above", "unrated") if like else ():
        if getattr(profile, name) is None:
            profile = replace(profile, **{name: getattr(like, name)})
    if kinds := rows.event_kinds:
        profile = _guess_events(kinds, profile)
        if like is None and (absent := set(profile.negative_events or ()) - set(kinds)):
            shown = kinds[:10]
            warnings.append(f"No event is among {sorted(absent)}; there are {shown}")
    if (rating := rows.feedback.get("rating")) is not None:
        profile = _guess_scale(rating, profile)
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
    rows: Interactions, scan: Scan, given: ReadingProfile, like: ReadingProfile | None
) -> None:
    """Warns or raises if other columns seem to hold the users or the items."""
    first = next(part for part in scan.parts if part.size)
    table, warnings = first.table, rows.summary.warnings
    guessed = [role for role in ID_ROLES if like is None and not given.column(role)]
    for role, count in zip(ID_ROLES, rows.size, strict=True):
        if role in guessed and table.has_names:
            warning = few_ids_warning(table, first.chosen, role, count)
            warnings += [warning] if warning else []
    if rows.num_items == rows.num_edges >= 20:
        warnings.append(
            f"No two users share an item (such as '{rows.item_ids[0]}'); check "
            f"{argument('item_column')}, and that each row holds one item"
        )
    if rows.num_edges < 30 or not 2 <= rows.num_items <= 21:
        return
    is_by_position = "item" in guessed and table.header is None and table.width > 2
    is_by_position &= given.format is None
    values = pd.to_numeric(rows.item_ids.astype(str).str.replace(",", "."), "coerce")
    if np.isin(values, np.arange(0, 10.5 if is_by_position else 5.5, 0.5)).all():
        problem = (
            f"The only items of {table.name} are {rows.item_ids.tolist()}, which look "
            f"like ratings. If the items are in another column, pass "
            f"{argument('item_column')}; if each has its own, {UNPIVOT}"
        )
        if is_by_position:
            raise InputError(f"{problem}. If they are items, pass {argument('format')}")
        if rows.num_items > 2 and rows.num_users >= 30:
            warnings.append(problem)


def _note_unused(
    part: Part, questions: dict[str, str], ignored: tuple[str | int, ...]
) -> tuple[str | int, ...]:
    """Adds the unused columns to the summary, with any ``questions`` about them.

    Returns those that later files may have without a question.
    """
    table, source = part.table, part.summary
    ignored_positions = {locate(table, column) for column in ignored}
    source.unused, harmless = [], []
    for position, name in enumerate(table.names):
        if not name or name in source.columns.values():  # An index has no name.
            continue
        source.unused.append(name)
        if position not in ignored_positions:
            source.unknown.append(name)
            if question := feedback_question(table, part.chosen, position):
                questions[name] = question
            if question or mentions("flag", name):  # A flag may be set in a later file.
                continue
        harmless.append(name if table.header else position + 1)
    return tuple(harmless)


def _are_stars_or_thumbs(values: np.ndarray) -> bool:
    """Counts and weights differ: they are mostly small, or have few or many levels."""
    levels, counts = _levels(values)
    if _are_thumbs(levels):
        return True
    is_on_scale = _on_scale(levels, counts) & (levels > 0)
    levels, counts = levels[is_on_scale], counts[is_on_scale]
    if not 3 < len(levels) <= _MAX_LEVELS or (levels % 0.5).any():
        return False
    is_mostly_high = 2 * counts[levels <= levels[-1] / 2].sum() <= counts.sum()
    return bool(4 <= levels[-1] <= 10 and is_mostly_high)


def _guess_scale(ratings: np.ndarray, given: ReadingProfile) -> ReadingProfile:
    """Leaves ``like_above`` unset if the values may as well be weights or counts."""
    levels, counts = _levels(ratings)
    unrated = given.unrated
    if unrated is None:  # A 0 is the lowest rating, unless it is the commonest value.
        is_usual = counts[levels == 0].sum() > counts[levels != 0].max(initial=0)
        is_signed = (levels[_on_scale(levels, counts)] < 0).any()
        unrated = (0,) if is_usual and not (is_signed or _are_thumbs(levels)) else ()
    is_rated = ~np.isin(levels, unrated)
    levels, counts = levels[is_rated], counts[is_rated]
    if not len(levels):
        return replace(given, unrated=unrated, like_above=given.like_above or 0)
    is_on_scale = _on_scale(levels, counts)
    levels, counts = levels[is_on_scale], counts[is_on_scale]
    lowest, highest = (float(str(each)) for each in levels[[0, -1]])  # 3.1, not 3.0999.
    low, top = given.rating_range or (min(lowest, 0), highest)
    like_above = given.like_above
    if like_above is None:
        like_above = default_like_above(low, top)
        is_unclear = top > _USUAL_TOPS[-1] or _may_be_weights(levels, counts)
        if not mentions("rating", name := str(given.rating_column)):
            is_unclear |= mentions("quantity", name) or mentions("amount", name)
        if given.min_rating is not None:  # All that passes a filter is a like.
            least = given.min_rating
            like_above = min(like_above, least - 1e-5 * max(abs(least), 1))
        elif is_unclear and given.rating_range is None:
            return replace(given, unrated=given.unrated)
    return replace(
        given, rating_range=(low, top), like_above=like_above, unrated=unrated
    )


def _guess_events(kinds: tuple[str, ...], given: ReadingProfile) -> ReadingProfile:
    """Purchases are the target, if there are any beside other kinds."""
    targets, negative = given.target_events, given.negative_events
    refunds = given.refund_events
    if negative is None:
        found = [k for k in kinds if is_negative_event(k)]
        negative = tuple(k for k in found if k not in (targets or ()))
        negative = tuple(dict.fromkeys(negative + (refunds or ())))
    if refunds is None:
        refunds = tuple(kind for kind in negative if mentions("refund", kind))
    if not targets:
        others = [kind for kind in kinds if kind not in negative]
        targets = tuple(kind for kind in others if mentions("purchase", kind))
        if targets:  # What was paid stays a purchase once it has been shipped.
            targets += tuple(kind for kind in others if mentions("order state", kind))
        if len(targets) in (0, len(others)) or given.ratings == "ignore":
            targets = (ALL_EVENTS,)
    browsing, scope = given.browse_events, given.refund_scope
    if browsing is None:
        browsing = guess_browse_events(kinds, negative)
    if scope is None:
        is_status = mentions("status", str(given.event_column))
        scope = "order" if is_status and given.order_column else "item"
    return replace(
        given,
        target_events=targets,
        negative_events=negative,
        refund_events=refunds,
        browse_events=browsing,
        refund_scope=scope,
    )


def _may_be_weights(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Three levels or two, as for a view, a cart and a purchase. They are stars if they
    end in 4 and 5, and the lowest is not the commonest.
    """
    if len(levels) > 3 or counts.sum() < _ENOUGH_RATINGS or _are_thumbs(levels):
        return False
    are_stars = levels[-2:].tolist() == [4, 5] and counts.argmax() > 0
    return bool(0 <= levels[0] <= levels[-1] / 2 and len(levels) > 1 and not are_stars)


def _levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(values[~np.isnan(values)], return_counts=True)


def _are_thumbs(levels: np.ndarray) -> bool:
    return len(levels) > 1 and bool(np.isin(levels, (-1, 0, 1)).all())


def _on_scale(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Marks all levels except codes such as -99, and rare typos above the top."""
    is_kept = np.ones(len(levels), bool)
    positive = levels[levels >= 0]
    if not len(positive):
        return is_kept
    # A code lies as far above the scale as that is wide.
    is_jump = np.diff(positive)[1:] >= positive[1:-1] - positive[0]
    is_jump &= (positive[2:] > _USUAL_TOPS[0]) & ~np.isin(positive[2:], _USUAL_TOPS)
    is_jump &= np.arange(len(positive) - 2, 0, -1) <= 2  # There are two at most.
    if is_jump.any():
        is_kept &= levels < positive[2 + is_jump.argmax()]
    high = levels[counts.cumsum().searchsorted(0.99 * counts[is_kept].sum())]
    is_kept &= levels <= next((top for top in _USUAL_TOPS if top >= high), np.inf)
    # A scale that has negative ratings reaches about as far down as up.
    top = max(levels[is_kept][-1], 1)
    is_kept &= levels >= -1.5 * top
    return is_kept & ((levels >= 0) | (levels[is_kept][0] <= -top / 2))
