"""Telling titles and headers from the rows of a table."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import zip_longest

from torch_geometric_cagcn.data.readers.cells import NUMBER, PLACEHOLDER, Kind, kind_of

TOP_LINES = 50  # How far down a header may be.

Row = list[str]
NameCounter = Callable[[Row], int]  # How many wanted columns a row names.


def has_shape(row: Row, rows: list[Row]) -> bool:
    """Whether some row of the table is as wide, and has digits in the same cells."""
    digits = list(map(_has_digit, row))
    return len(row) > 1 and any(list(map(_has_digit, r)) == digits for r in rows[:200])


def is_among(row: Row, rows: list[Row]) -> bool:
    """Whether a line is written as some row is, and has an id or that row's values."""
    shape = list(map(_shape, row))
    for other in rows:
        if other is not row and list(map(_shape, other)) == shape:
            pairs = zip(row, other, strict=True)
            if _has_digit(row[0]) or any(
                mine == theirs != "" for mine, theirs in pairs
            ):
                return True
    return False


def count_labels(rows: list[Row], count_names: NameCounter) -> int:
    """How many rows at the top are titles or unknown names, unlike the rows below."""
    counts = Counter(cell for row in rows for cell in row[:2])
    below = rows[min(len(rows) // 2, TOP_LINES) :][:200]
    columns = [list(filter(None, c)) for c in zip_longest(*(r[:20] for r in below))]
    is_numeric = [bool(c) and all(map(NUMBER.fullmatch, c)) for c in columns]
    has_digits = any(len(c) > 2 and all(map(_has_digit, c)) for c in columns)
    num_known = sum(any(counts[cell] > 1 for cell in row[:2]) for row in rows[1:])
    do_ids_recur = len(rows) > 20 and num_known >= 0.98 * (len(rows) - 1)
    shapes = [set(map(_shape, column)) for column in columns]

    def is_label(row: Row) -> bool:
        ids = [cell for cell in row[:2] if cell]
        if any(counts[cell] > 1 or re.match(PLACEHOLDER, cell) for cell in ids):
            return False
        if len(row) > 1 and any(map(NUMBER.fullmatch, ids)):
            return False
        if any(map(_has_digit, row)):
            cells = zip(row, shapes, strict=False)
            if len(row) > 1 and any(_has_digit(c) and _shape(c) in s for c, s in cells):
                return False
            return any(is_numeric[:2]) and len(below) > 1 and not row[0].isdecimal()
        if row is rows[0] and do_ids_recur:
            return True
        is_technical = re.search(r"(?i)user|item|id\b", " ".join(row))
        return any(is_numeric) or has_digits or bool(is_technical and count_names(row))

    return next((n for n, row in enumerate(rows[:TOP_LINES]) if not is_label(row)), 0)


def is_numbering(row: Row) -> bool:
    """``0,1,2``, ``V1,V2`` or ``_c0,_c1``, perhaps after the empty name of an index."""
    labels = row[1:] if row[:1] == [""] else row
    found = re.fullmatch(r"([^\W\d]\D*|)\d+", labels[0]) if len(labels) > 1 else None
    return found is not None and any(
        labels == [f"{found[1]}{start + n}" for n in range(len(labels))]
        for start in ((0, 1) if found[1] else (0,))
    )


def find_proof(labels: Row, rows: list[Row]) -> dict[int, str]:
    """A label that cannot be one of its column's values, if there is any."""
    if not labels[0]:
        return {0: ""}
    alike = re.compile(rf"{re.escape(labels[0].rstrip('0123456789'))}[-+]?\d[\d.,]*")
    for position, label in enumerate(labels[:20]):
        cells = [row[position] for row in rows if any(row[position : position + 1])]
        # Ids can be as large as times, so only later columns are judged by size.
        is_time = position > 1 and kind_of(cells) in (Kind.EPOCH, Kind.DATE)
        if cells and (is_time or not any(map(alike.fullmatch, cells))):
            return {position: label}
    return {}


def _shape(cell: str) -> str:
    """What ids of one kind share: ``A77`` and ``B100`` both give ``a9``."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", cell))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
