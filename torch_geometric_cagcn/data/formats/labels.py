"""Headers that only number the columns, as programs write for a nameless table."""

import re

from torch_geometric_cagcn.data.formats.cells import Kind, kind_of

NUMBERED = re.compile(r"(\D*)\d+")


def is_numbering(row: list[str]) -> bool:
    """``0,1,2``, ``V1,V2`` or ``_c0,_c1``, perhaps after the empty name of an index."""
    labels = row[1:] if row[:1] == [""] else row
    found = NUMBERED.fullmatch(labels[0]) if len(labels) > 1 else None
    if not found:
        return False
    stem = found[1]
    return any(
        labels == [f"{stem}{start + n}" for n in range(len(labels))]
        for start in ((0, 1) if stem else (0,))
    )


def find_proof(labels: list[str], rows: list[list[str]]) -> int | None:
    """A column whose label cannot be one of its values, if there is any."""
    if not labels[0]:
        return 0
    stem = labels[0].rstrip("0123456789")
    alike = re.compile(rf"{re.escape(stem)}[-+]?\d[\d.,]*")
    for position in range(min(len(labels), 20)):
        cells = [row[position] for row in rows if any(row[position : position + 1])]
        if not cells:
            continue
        # Ids can be as large as times, so only later columns are judged by size.
        is_time = position > 1 and kind_of(cells) in (Kind.EPOCH, Kind.DATE)
        if is_time or not any(map(alike.fullmatch, cells)):
            return position
    return None
