"""One user a line: ``user item item ...`` or ``count item item ...``."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.formats.layout import Layout
from torch_geometric_cagcn.data.formats.table import (
    Batch,
    Table,
    is_empty,
    split_lines,
    to_mask,
)
from torch_geometric_cagcn.data.formats.text import TextFile
from torch_geometric_cagcn.errors import InputError

NO_ITEMS = "a user with no items"


def list_table(text: TextFile, layout: Layout, is_counted: bool) -> Table:
    """A row for each item. Counted lists number their users from 0."""

    def batches(positions: list[int]) -> Iterator[Batch]:
        text.skip_lines(layout.start)
        num_users = 0
        for block, lines in text.blocks():
            cells, line_index = _split_cells(block, layout.separator)
            is_first = np.diff(line_index, prepend=-1) > 0
            starts = np.flatnonzero(is_first)
            sizes = np.diff(starts, append=len(cells)) - 1
            users, lines = cells.take(starts), lines[line_index[starts]]
            if is_counted:
                _check_counts(text.name, users, sizes, lines)
                users = _as_text(num_users + np.arange(len(starts)))
                num_users += len(starts)

            owner = np.repeat(np.arange(len(starts)), sizes)
            columns = [users.take(owner), cells.filter(pa.array(~is_first))]
            if 2 in positions:
                columns.append(pa.array(np.flatnonzero(~is_first) - starts[owner]))
            skipped = {NO_ITEMS: lines[sizes == 0]}
            yield Batch([columns[p] for p in positions], lines[owner], skipped)

    description = f"lists of '{'count' if is_counted else 'user'} item item ...'"
    return Table(text.name, description, ["user", "item", "rank"], batches)


def _split_cells(block: str, separator: str) -> tuple[pa.Array, np.ndarray]:
    """The cells that are not empty, and the index of the line that each is on."""
    if separator == " ":
        rows = pc.ascii_split_whitespace(split_lines(block))
    else:
        rows = pc.split_pattern(split_lines(block), separator)
    cells = pc.utf8_trim(rows.flatten(), ' \t"')
    is_filled = ~is_empty(cells)
    line_index = pc.list_parent_indices(rows).to_numpy()
    return cells.filter(pa.array(is_filled)), line_index[is_filled]


def _check_counts(
    name: str, counts: pa.Array, sizes: np.ndarray, lines: np.ndarray
) -> None:
    for row in np.flatnonzero(to_mask(pc.not_equal(counts, _as_text(sizes))))[:1]:
        raise InputError(
            f"{name}, line {lines[row]}: starts with {counts[row].as_py()!r} but holds "
            f"{sizes[row]} items; mend it or, if that is a user, pass --format lists"
        )


def _as_text(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers).cast(pa.string())
