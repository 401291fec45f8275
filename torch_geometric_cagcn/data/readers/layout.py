"""Finding, from its first lines, the separator and the header of a text file.

``csv.Sniffer`` fails on titles, remarks and aligned columns, and DuckDB's sniffer on
spaces, ``::`` and files without a header.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest

from torch_geometric_cagcn.data.readers.cells import NUMBER, PLACEHOLDER, Kind, kind_of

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
QUOTED = r'"[^"]*(?:""[^"]*)*"'
TREC_RUN = ["user", "Q0", "item", "rank", "score", "run"]

Row = list[str]
NameCounter = Callable[[Row], int]  # How many wanted columns a row names.


@dataclass
class Layout:
    separator: str
    header: Row | None
    start: int  # The number of lines above the data.
    rows: list[Row]  # The first rows of data.
    titles: list[int] = field(default_factory=list)  # Lines that may have been rows.
    doubtful_titles: list[int] = field(default_factory=list)  # Shaped as rows are.
    # Of a header that only numbers the columns: a label that cannot be a value.
    proof: dict[int, str] = field(default_factory=dict)
    may_hold_header: bool = False  # The first row can be such a header, or data.
    has_labels: bool = False  # A header, be it only one that numbers the columns.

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
        rows = [row for row in rows if row]
        return Layout(separator, header, start, rows, has_labels=header is not None)

    named = None
    if has_header is not False:
        named = _find_names(lines, filled[:TOP_LINES], separator, width, count_names)
    if named:
        found = layout(*named)
        top_rows = {n + 1: split(lines[n], separator) for n in data if n < named[2] - 1}
        alike = {n: row for n, row in top_rows.items() if _has_shape(row, found.rows)}
        table = [*alike.values(), *found.rows]
        if not any(_is_among(row, table) for row in alike.values()):
            found.doubtful_titles = list(alike)
            return found

    if data and lines[data[0]][0] in "#%" and separator not in lines[data[0]]:
        del data[0]
    rows = [split(lines[n], separator) for n in data]
    if not rows:
        return layout(separator, None, len(lines))
    if all(len(row) == len(TREC_RUN) and row[1] == "Q0" for row in rows):
        return layout(separator, TREC_RUN, data[0])
    above = 0 if has_header is False else _count_labels(rows, count_names)
    above = max(above, bool(has_header))
    last = rows[above - 1] if above else []
    is_named = len(last) > 1 and (separator != " " or len(last) == width)
    start = data[above - 1] + 1 if above else data[0]
    found = layout(separator, last if is_named else None, start)

    top = above - is_named  # The header, or else the first row.
    labels = rows[top] if has_header is not False and top < len(rows) else []
    if len(labels) >= width and _is_numbering(labels) and not count_names(labels):
        others = [row for row in rows[top:] if row != labels]  # Appending repeats it.
        proof = _find_proof(labels, others)
        if proof or is_named or has_header:
            found = layout(separator, None, data[top] + 1)
            found.rows, found.proof = others if proof else found.rows, proof
            found.has_labels = True
        else:
            found.may_hold_header = True
    found.titles = [n + 1 for n in data[:top]]
    return found


def _find_names(
    lines: list[str], top: list[int], separator: str, width: int, count: NameCounter
) -> tuple[str, Row, int] | None:
    """The separator, the cells and the number of a line with known names. One that is
    as wide as the data wins over one that is not, such as a title."""
    misfit = None
    for n in top:
        for candidate in (s for s in SEPARATORS if s in lines[n] or s == separator):
            row = split(lines[n].lstrip("#% "), candidate)
            if count(row) >= 2:
                if candidate == separator and len(row) == width:
                    return separator, row, n + 1
                if candidate != " " and not REMARK.match(lines[n]):
                    misfit = misfit or (candidate, row, n + 1)
    return misfit


def _has_shape(row: Row, rows: list[Row]) -> bool:
    """Whether some row of the table is as wide, and has digits in the same cells."""
    digits = list(map(_has_digit, row))
    return len(row) > 1 and any(list(map(_has_digit, r)) == digits for r in rows[:200])


def _is_among(row: Row, rows: list[Row]) -> bool:
    """Whether a line holds what the rows hold: one of their values, or their ids."""
    return any(
        any(mine == theirs != "" for mine, theirs in zip(row, other, strict=False))
        or (_has_digit(row[0]) and list(map(_shape, row)) == list(map(_shape, other)))
        for other in rows
        if other is not row
    )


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


def standard_quotes(text: str, separator: str) -> str:
    """With ``""`` for Spark's ``\\"``, and without spaces before a quoted cell."""
    ends = f"{separator}\n"
    if '\\"' in text and re.search(rf'(?<![^{ends}])"[^"]*\\"[^"{ends}]', text):
        text = re.sub(r'\\\\|\\"', lambda found: found[0][1:].replace('"', '""'), text)
    if ' "' in text and separator != " ":
        text = re.sub(rf'([{separator}]) +(?="[^"{ends}]|""[{ends}])', r"\1", text)
    return text


def usual_width(rows: list[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _first_lines(text: str) -> list[str]:
    """A row whose cells hold line breaks is joined, and blank lines fill its place."""
    sample = "\n".join([*text.split("\n", SAMPLE_LINES)[:-1], ""])
    if '"' in sample:
        sample = standard_quotes(sample, ",;|\t")
        cell = rf"(?<![^,;|\s]){QUOTED}(?=[,;|\s])"
        sample = re.sub(cell, lambda found: found[0].replace("\n", "\r"), sample)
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
        width, is_rare_in_text = usual_width(rows), separator in ("\t", "::")
        steady = round(sum(len(row) == width for row in rows) / len(lines), 1)
        return round(len(rows) / len(lines), 1), is_rare_in_text, steady, width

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


def _is_numbering(row: Row) -> bool:
    """``0,1,2``, ``V1,V2`` or ``_c0,_c1``, perhaps after the empty name of an index."""
    labels = row[1:] if row[:1] == [""] else row
    found = re.fullmatch(r"([^\W\d]\D*|)\d+", labels[0]) if len(labels) > 1 else None
    return found is not None and any(
        labels == [f"{found[1]}{start + n}" for n in range(len(labels))]
        for start in ((0, 1) if found[1] else (0,))
    )


def _find_proof(labels: Row, rows: list[Row]) -> dict[int, str]:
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
