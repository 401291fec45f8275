"""One user a line: reading such lists, and telling them from the rows of a table."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.readers.cells import NUMBER, Kind, kind_of
from torch_geometric_cagcn.data.readers.headers import Row
from torch_geometric_cagcn.data.readers.layout import Layout, usual_width
from torch_geometric_cagcn.data.readers.table import (
    Positions,
    Rows,
    Table,
    is_empty,
    to_mask,
)
from torch_geometric_cagcn.data.readers.text import numbered_lines
from torch_geometric_cagcn.data.reading_profile import ReadingProfile
from torch_geometric_cagcn.errors import InputError

FORMATS = {
    "table": "user item rating ...",
    "lists": "user item item ...",
    "counted-lists": "count item item ...",
}
NO_ITEMS = "a user with no items"
MAX_NARROW = 5  # Tables without a header are narrow; a wider line is a list.
UNPIVOT = "write one row for each user and item, as 'pandas.melt' does"


def list_table(name: str, blocks: Iterable[str], layout: Layout, format: str) -> Table:
    """A row for each item. Counted lists number their users from 0."""

    def batches(wanted: Positions) -> Iterator[Rows]:
        num_users = 0
        for texts, lines in numbered_lines(blocks, layout.start + 1):
            if layout.separator == " ":
                lists = pc.ascii_split_whitespace(texts)
            else:
                lists = pc.split_pattern(texts, layout.separator)
            cells = pc.utf8_trim(lists.flatten(), ' \t"\n')
            is_filled = ~is_empty(cells)
            cells = cells.filter(pa.array(is_filled))
            lines = lines[pc.list_parent_indices(lists).to_numpy()[is_filled]]
            is_first = np.diff(lines, prepend=-1) > 0
            starts = np.flatnonzero(is_first)
            sizes = np.diff(starts, append=len(cells)) - 1
            users, lines = cells.take(starts), lines[starts]
            if format == "counted-lists":
                is_wrong = to_mask(pc.not_equal(users, pc.cast(sizes, pa.string())))
                if is_wrong.any():
                    row = int(is_wrong.argmax())
                    raise InputError(
                        f"{name}, line {lines[row]}: starts with '{users[row]}' but "
                        f"holds {sizes[row]} items; mend it or, if that is a user, "
                        f"pass {argument_with('format', 'lists')}"
                    )
                users = pc.cast(num_users + np.arange(len(starts)), pa.string())
                num_users += len(starts)

            owner = np.repeat(np.arange(len(starts)), sizes)
            ranks = pa.array(np.flatnonzero(~is_first) - starts[owner])
            columns = users.take(owner), cells.filter(pa.array(~is_first)), ranks
            by_role = {role: columns[position] for role, position in wanted.items()}
            yield Rows(by_role, lines[owner], {NO_ITEMS: lines[sizes == 0]})

    description = f"lists of '{FORMATS[format]}'"
    return Table(name, description, ["user", "item", "rank"], batches)


def find_format(layout: Layout, name: str, like: ReadingProfile) -> str:
    """One of ``FORMATS``. Other shapes, and lines that can be read two ways, stop."""
    rows = list(dict.fromkeys(map(tuple, layout.rows)))
    widths = {len(row) for row in rows}
    widest = max(widths, default=0)
    marked = {len(row) for row in rows if re.fullmatch(r"\w*\d:", row[0])}
    if not layout.header and widest > 1 and marked == {1}:
        raise InputError(
            f"{name} is in blocks, each under a line such as '1:', as the Netflix "
            "Prize's files are; write that id on every row of its block"
        )
    is_spaced = layout.separator in (" ", "\t")
    num_names = len(layout.header or [])
    is_as_named = widest <= num_names or 2 < num_names == usual_width(layout.rows)
    if not layout.header and _is_like(layout, like):
        return like.format or "table"
    if widest <= 2 or is_as_named or (num_names and not is_spaced):
        return "table"

    def ambiguous(*formats: str) -> InputError:
        example = " ".join(max(layout.rows[:5], key=len)[:6])
        return InputError(
            f"{name}: a line such as {example!r} can mean "
            f"{' or '.join(repr(FORMATS[format]) for format in formats)}; pass "
            f"{' or '.join(argument_with('format', format) for format in formats)}"
        )

    is_ragged, is_wide = len(widths) > 1, widest > MAX_NARROW
    is_one_per_user = len({row[0] for row in rows}) > 0.9 * len(rows)
    if widest > 3 and _is_matrix(layout.rows, is_one_per_user, is_wide):
        raise InputError(
            f"{name} looks like a pivot table, with a column for each item; "
            f"{UNPIVOT}. If it is none, pass {argument('format')}"
        )
    if not is_wide and _has_measures(layout):
        return "table"
    if sum(row[0] == str(len(row) - 1) for row in rows) > 0.9 * len(rows):
        if len({row[0] for row in rows}) == len(layout.rows):
            raise ambiguous("lists", "counted-lists")
        if is_ragged or is_wide:
            return "counted-lists"
        raise ambiguous("table", "counted-lists")
    if not is_one_per_user:
        if usual_width(layout.rows) == widest or not (is_spaced or is_wide):
            return "table"  # Some rows may lack their last cells.
    elif not is_ragged and not is_spaced:
        return "table"
    elif is_wide or (is_ragged and is_spaced):
        return "lists"
    raise ambiguous("table", "lists")


def _is_like(layout: Layout, like: ReadingProfile) -> bool:
    """Whether lines without a header can be laid out as an earlier file's were."""
    widest = max(map(len, layout.rows), default=0)
    if like.format == "table":
        return widest == like.num_columns
    if like.format == "counted-lists":
        return widest > 1 and all(row[0] == str(len(row) - 1) for row in layout.rows)
    if like.format != "lists" or layout.separator != like.separator or widest < 2:
        return False
    return widest > MAX_NARROW or not _has_measures(layout)


def _is_matrix(rows: list[Row], is_one_per_user: bool, is_wide: bool) -> bool:
    """Whether the cells are numbers that, unlike a list's, leave gaps or repeat."""
    bodies = [row[1:] for row in rows[1:200]]
    values = {cell for body in bodies for cell in body} - {"", "NA", "NaN", "nan"}
    if not bodies or not all(map(NUMBER.fullmatch, values)):
        return False
    has_gaps = 2 * sum("" in body for body in bodies) > len(bodies)
    has_repeats = 2 * sum(len(set(b)) < len(b) for b in bodies) > len(bodies)
    is_grid = is_wide and len(set(map(len, bodies))) == 1
    is_headed = len(rows[0]) >= max(map(len, rows)) and all(rows[0][1:])
    return (has_gaps and is_one_per_user and (is_wide or is_headed)) or (
        has_repeats and is_grid and len(values) <= 21
    )


def _has_measures(layout: Layout) -> bool:
    """Whether a column after the second holds ratings or times, rather than items."""
    _, items, *others = layout.columns
    item_kind = kind_of(items)
    for column in others:
        kind, cells = kind_of(column), [cell for cell in column if cell]
        if (
            (kind in (Kind.FRACTION, Kind.DATE, Kind.EPOCH) and kind != item_kind)
            or (len(cells) >= 20 and len(set(cells)) <= 11 < len(set(items)))
            or (kind == Kind.SMALL and not any(map(NUMBER.fullmatch, items)))
        ):
            return True
    return False
