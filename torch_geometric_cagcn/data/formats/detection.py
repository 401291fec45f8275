"""Telling the rows of a table from lists of items, which can look much the same."""

from torch_geometric_cagcn.data.formats.cells import NUMBER, Kind, kind_of
from torch_geometric_cagcn.data.formats.layout import Layout, usual_width
from torch_geometric_cagcn.errors import InputError

MAX_NARROW = 5  # Tables without a header are narrow; a wider line is a list.


def find_format(layout: Layout, name: str) -> str:
    """Either ``"table"``, ``"lists"`` or ``"counted-lists"``."""
    rows = list(dict.fromkeys(map(tuple, layout.rows)))
    widths = {len(row) for row in rows}
    widest = max(widths, default=0)
    is_spaced = layout.separator in (" ", "\t")
    is_as_named = layout.header and (widest <= len(layout.header) or not is_spaced)
    if widest <= 2 or is_as_named:
        return "table"

    is_ragged, is_wide = len(widths) > 1, widest > MAX_NARROW
    if not is_wide and _has_measures(layout):
        return "table"
    is_one_per_user = len({row[0] for row in rows}) > 0.9 * len(rows)
    if sum(row[0] == str(len(row) - 1) for row in rows) > 0.9 * len(rows):
        if len({row[0] for row in rows}) == len(layout.rows):
            raise _ambiguous(name, layout, "lists", "counted-lists")
        if is_ragged or is_wide:
            return "counted-lists"
        raise _ambiguous(name, layout, "table", "counted-lists")
    if not is_one_per_user:
        if usual_width(layout.rows) == widest or not (is_spaced or is_wide):
            return "table"  # Some rows may lack their last cells.
    elif not is_ragged and not is_spaced:
        return "table"
    elif is_wide or (is_ragged and is_spaced):
        return "lists"
    raise _ambiguous(name, layout, "table", "lists")


def _has_measures(layout: Layout) -> bool:
    """Whether a column after the second holds ratings or times, rather than items."""
    _, items, *others = layout.columns
    item_kind = kind_of(items)
    for column in others:
        kind, cells = kind_of(column), [cell for cell in column if cell]
        if kind in (Kind.FRACTION, Kind.DATE, Kind.EPOCH) and kind != item_kind:
            return True
        if len(cells) >= 20 and len(set(cells)) <= 11 < len(set(items)):
            return True
        if kind == Kind.SMALL and not any(map(NUMBER.fullmatch, items)):
            return True
    return False


def _ambiguous(name: str, layout: Layout, *formats: str) -> InputError:
    meanings = {
        "table": "user item rating ...",
        "lists": "user item item ...",
        "counted-lists": "count item item ...",
    }
    example = " ".join(max(layout.rows[:5], key=len)[:6])
    return InputError(
        f"{name}: a line such as {example!r} can mean "
        f"{' or '.join(repr(meanings[format]) for format in formats)}; pass "
        f"{' or '.join(f'--format {format}' for format in formats)}"
    )
