"""Finding, from its first lines, the separator and the header of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from torch_geometric_cagcn.data.formats.cells import NUMBER, PLACEHOLDER
from torch_geometric_cagcn.data.formats.labels import find_proof, is_numbering

SEPARATORS = {
    "\t": "tabs",
    "::": "'::'",
    ";": "semicolons",
    ",": "commas",
    "|": "'|'",
    " ": "spaces",
}
SAMPLE_LINES = 10_000
TOP_LINES = 50  # How far down a header may be.
REMARK = re.compile(r"(#+|%+|//)(\s|$)|```|sep=.$")
QUOTED = re.compile(r'(?<![^,;|\s])"(?:[^"]++|"")*+"(?=[,;|\s])')

Row = list[str]
NameCounter = Callable[[Row], int]  # How many wanted columns a row names.


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Row | None
    start: int  # The number of lines above the data.
    rows: list[Row]  # The first rows of data.
    # Cells, by position, that give away a header which only numbers the columns.
    proof: dict[int, str] = field(default_factory=dict)
    may_hold_header: bool = False  # The first row can be such a header, or data.

    @property
    def columns(self) -> list[Row]:
        return [list(column) for column in zip_longest(*self.rows, fillvalue="")]


def find_layout(text: str, count_names: NameCounter, has_header: bool | None) -> Layout:
    lines = _first_lines(text)
    filled = [n for n, line in enumerate(lines) if line.strip('\t,;|" ')]
    data = [n for n in filled if not REMARK.match(lines[n])]
    last_lines = [lines[n] for n in data[-200:]]  # Far from any title.
    separator = _find_separator(last_lines)
    width = usual_width([split(line, separator) for line in last_lines])

    def layout(separator: str, header: Row | None, start: int) -> Layout:
        start = next((n for n in range(start, len(lines)) if lines[n]), len(lines))
        rows = [split(lines[n], separator) for n in data if n >= start]
        return Layout(separator, header, start, [row for row in rows if row])

    # A line with known names is the header, whatever is above it. One that has the
    # shape of the data wins over one that does not, such as a title.
    misfit = None
    for n in filled[:TOP_LINES] if has_header is not False else ():
        for candidate in (s for s in SEPARATORS if s in lines[n] or s == separator):
            row = split(lines[n].lstrip("#% "), candidate)
            if count_names(row) >= 2:
                if candidate == separator and len(row) == width:
                    return layout(separator, row, n + 1)
                if candidate != " " and n in data:
                    misfit = misfit or (candidate, row, n + 1)
    if misfit:
        return layout(*misfit)

    if data and lines[data[0]][0] in "#%" and separator not in lines[data[0]]:
        del data[0]
    rows = [split(lines[n], separator) for n in data]
    above = 0 if has_header is False else _count_labels(rows, count_names)
    if has_header and rows:
        above = max(above, 1)
    last = rows[above - 1] if above else []
    is_named = len(last) > 1 and (separator != " " or len(last) == width)
    start = data[above - 1] + 1 if above else data[0] if data else len(lines)
    found = layout(separator, last if is_named else None, start)

    top = above - is_named  # The header, or else the first row.
    labels = rows[top] if has_header is not False and top < len(rows) else []
    if len(labels) < width or not is_numbering(labels) or count_names(labels):
        return found
    others = [row for row in rows[top:] if row != labels]  # Appending repeats them.
    position = find_proof(labels, others)
    if position is None and not (is_named or has_header):
        return replace(found, may_hold_header=True)
    below = layout(separator, None, data[top] + 1)
    if position is None:
        return below
    return replace(below, rows=others, proof={position: labels[position]})


def split(line: str, separator: str) -> Row:
    """The cells of a line, trimmed, and without empty ones at the end."""
    if separator == " " and '"' not in line:
        return line.split()
    cells = line.split(separator)
    is_open = separator == "\t" and line.count('"') % 2  # Then it quotes nothing.
    if '"' in line and len(separator) == 1 and not is_open:
        line = line[: csv.field_size_limit()]
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def usual_width(rows: list[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _first_lines(text: str) -> list[str]:
    """A row whose cells hold line breaks is joined, and blank lines fill its place."""
    sample = "\n".join([*text.split("\n", SAMPLE_LINES)[:-1], ""])
    if '"' in sample:
        sample = QUOTED.sub(lambda cell: cell[0].replace("\n", "\r"), sample)
    return [
        line
        for row in sample.split("\n")[:-1]
        for line in [row.replace("\r", " ").strip(" "), *[""] * row.count("\r")]
    ]


def _find_separator(lines: list[str]) -> str:
    """The one that splits most lines, and then gives the steadiest and widest rows."""
    # Neither a decimal comma nor the tab before a list of items separates columns.
    lines = [re.sub(r"^([^\s,]+ +[^\s,]+ +\d+),(\d)", r"\1.\2", x) for x in lines]
    lines = [re.sub(r"^(\d+)\t(\d+ [\d ]+)$", r"\1 \2", x) for x in lines]

    def merit(separator: str) -> tuple[float, bool, float, int]:
        rows = [row for line in lines if len(row := split(line, separator)) > 1]
        width = usual_width(rows)
        steady = sum(len(row) == width for row in rows) / len(lines)
        is_rare_in_text = separator in ("\t", "::")
        return (
            round(len(rows) / len(lines), 1),
            is_rare_in_text,
            round(steady, 1),
            width,
        )

    used = [s for s in SEPARATORS if 2 * sum(s in x for x in lines) > len(lines)]
    return max((s for s in used if s != " "), key=merit, default=" ")


def _count_labels(rows: list[Row], count_names: NameCounter) -> int:
    """How many rows at the top are titles or unknown names, unlike the rows below."""
    counts = Counter(cell for row in rows for cell in row[:2])
    below = rows[min(len(rows) // 2, TOP_LINES) :][:200]
    columns = [list(filter(None, c)) for c in zip_longest(*(r[:20] for r in below))]
    is_numeric = [bool(c) and all(map(NUMBER.fullmatch, c)) for c in columns]
    has_digits = any(len(c) > 2 and all(map(_has_digit, c)) for c in columns)
    num_known = sum(any(counts[cell] > 1 for cell in row[:2]) for row in rows[1:])
    do_ids_recur = len(rows) > 20 and num_known >= 0.98 * (len(rows) - 1)

    def is_label(row: Row) -> bool:
        ids = [cell for cell in row[:2] if cell]
        if any(counts[cell] > 1 or re.match(PLACEHOLDER, cell) for cell in ids):
            return False
        if len(row) > 1 and any(map(NUMBER.fullmatch, ids)):
            return False
        if any(map(_has_digit, row)):
            return any(is_numeric[:2]) and len(below) > 1 and not row[0].isdecimal()
        if row is rows[0] and do_ids_recur:
            return True
        is_technical = re.search(r"(?i)user|item|id\b", " ".join(row))
        return any(is_numeric) or has_digits or bool(is_technical and count_names(row))

    return next((n for n, row in enumerate(rows[:TOP_LINES]) if not is_label(row)), 0)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
