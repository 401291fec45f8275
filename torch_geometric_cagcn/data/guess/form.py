"""The form of text, from its first lines: separator, header, and table or lists.

``csv.Sniffer`` fails on titles, remarks and aligned columns, and DuckDB's sniffer on
spaces, ``::`` and files without a header.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.guess.cells import NUMBER, PLACEHOLDER, Kind, kind_of
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.errors import InputError

SEPARATORS = {
    "\t": "tabs",
    "::": "'::'",
    ";": "semicolons",
    ",": "commas",
    "|": "'|'",
    " ": "spaces",
}
FORMATS = {
    "table": "user item rating ...",
    "lists": "user item item ...",
    "counted-lists": "count item item ...",
}
SAMPLE_LINES = 10_000
TOP_LINES = 50  # How far down a header may be.
MAX_NARROW = 5  # Tables without a header are narrow; a wider line is a list.
UNPIVOT = "write one row for each user and item, as 'pandas.melt' does"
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


def guess_layout(
    text: str, count_names: NameCounter, has_header: bool | None, separator: str | None
) -> Layout:
    top = _Top(_first_lines(text), count_names, separator)
    named = None if has_header is False else top.under_known_names()
    return named or top.without_known_names(has_header)


class _Top:
    """The first lines of a file. ``data`` indexes those that can be rows."""

    def __init__(
        self, lines: list[str], count_names: NameCounter, separator: str | None
    ) -> None:
        self.lines, self.count_names = lines, count_names
        self.filled = [n for n, line in enumerate(lines) if line.strip('\t,;|" ')]
        self.data = [n for n in self.filled if not REMARK.match(lines[n])]
        last_lines = [lines[n] for n in self.data[-200:]]  # Far from any title.
        self.separator = separator or _guess_separator(last_lines)
        self.separators = [separator] if separator else list(SEPARATORS)
        self.width = usual_width([split(line, self.separator) for line in last_lines])

    def under_known_names(self) -> Layout | None:
        """A line with known names is the header, unless rows stand above it."""
        if (named := self._find_names()) is None:
            return None
        separator, header, index = named
        layout = self._layout(separator, header, index + 1)
        above = {n: split(self.lines[n], separator) for n in self.data if n < index}
        alike = {n: r for n, r in above.items() if _has_shape(r, layout.rows)}
        table = [*alike.values(), *layout.rows]
        if any(_is_among(row, table) for row in alike.values()):
            return None
        layout.doubtful_titles = [n + 1 for n in alike]
        return layout

    def without_known_names(self, has_header: bool | None) -> Layout:
        """Titles and a header are then what is unlike the rows below."""
        lines, data, separator = self.lines, self.data, self.separator
        if data and lines[data[0]][0] in "#%" and separator not in lines[data[0]]:
            del data[0]
        rows = [split(lines[n], separator) for n in data]
        if not rows:
            return self._layout(separator, None, len(lines))
        if all(len(row) == len(TREC_RUN) and row[1] == "Q0" for row in rows):
            return self._layout(separator, TREC_RUN, data[0])
        num_labels = 0
        if has_header is not False:
            num_labels = _count_labels(rows, self.count_names)
        if has_header:
            num_labels = max(num_labels, 1)
        last = rows[num_labels - 1] if num_labels else []
        is_named = len(last) > 1 and (separator != " " or len(last) == self.width)
        start = data[num_labels - 1] + 1 if num_labels else data[0]
        layout = self._layout(separator, last if is_named else None, start)

        num_titles = num_labels - 1 if is_named else num_labels
        first, *others = rows[num_titles:] or [[]]
        if has_header is not False and self._is_numbering(first):
            others = [row for row in others if row != first]  # Appending repeats it.
            proof = _find_proof(first, others)
            if proof or is_named or has_header:
                layout = self._layout(separator, None, data[num_titles] + 1)
                layout.rows = others if proof else layout.rows
                layout.proof, layout.has_labels = proof, True
            else:
                layout.may_hold_header = True
        layout.titles = [n + 1 for n in data[:num_titles]]
        return layout

    def _find_names(self) -> tuple[str, Row, int] | None:
        """The separator, cells and index of a line with known names. One that is as
        wide as the data wins over one that is not, such as a title."""
        misfit = None
        for n in self.filled[:TOP_LINES]:
            line = self.lines[n]
            for separator in (
                s for s in self.separators if s in line or s == self.separator
            ):
                row = split(line.lstrip("#% "), separator)
                if self.count_names(row) >= 2:
                    if separator == self.separator and len(row) == self.width:
                        return separator, row, n
                    if separator != " " and not REMARK.match(line):
                        misfit = misfit or (separator, row, n)
        return misfit

    def _is_numbering(self, row: Row) -> bool:
        is_unknown = len(row) >= self.width and not self.count_names(row)
        return is_unknown and _is_numbering(row)

    def _layout(self, separator: str, header: Row | None, start: int) -> Layout:
        lines = self.lines
        start = next((n for n in range(start, len(lines)) if lines[n]), len(lines))
        rows = [split(lines[n], separator) for n in self.data if n >= start]
        rows = [row for row in rows if row]
        return Layout(separator, header, start, rows, has_labels=header is not None)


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
    ends = re.escape(separator) + "\n"
    if '\\"' in text and re.search(rf'(?<![^{ends}])"[^"]*\\"[^"{ends}]', text):
        text = re.sub(r'\\\\|\\"', lambda found: found[0][1:].replace('"', '""'), text)
    if ' "' in text and separator != " ":
        text = re.sub(
            rf'([{re.escape(separator)}]) +(?="[^"{ends}]|""[{ends}])', r"\1", text
        )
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
        sample = re.sub(cell, lambda found: found[0].replace("\n", "\0"), sample)
    return [
        line
        for row in sample.split("\n")[:-1]
        for line in [re.sub("[\0\r]", " ", row).strip(" "), *[""] * row.count("\0")]
    ]


def _guess_separator(lines: list[str]) -> str:
    """The one that splits most lines, and then gives the steadiest and widest rows."""
    # Neither a decimal comma nor the tab before a list of items separates columns.
    lines = [re.sub(r"^([^\s,]+ +[^\s,]+ +\d+),(\d)", r"\1.\2", x) for x in lines]
    lines = [re.sub(r"^(\d+)\t(\d+ [\d ]+)$", r"\1 \2", x) for x in lines]

    def evidence(separator: str) -> tuple[float, bool, float, int]:
        rows = [row for line in lines if len(row := split(line, separator)) > 1]
        width, is_rare_in_text = usual_width(rows), separator in ("\t", "::")
        steady = round(sum(len(row) == width for row in rows) / len(lines), 1)
        return round(len(rows) / len(lines), 1), is_rare_in_text, steady, width

    used = [s for s in SEPARATORS if 2 * sum(s in x for x in lines) > len(lines)]
    return max((s for s in used if s != " "), key=evidence, default=" ")


def _has_shape(row: Row, rows: list[Row]) -> bool:
    """Whether some row of the table is as wide, and has digits in the same cells."""
    digits = list(map(_has_digit, row))
    return len(row) > 1 and any(list(map(_has_digit, r)) == digits for r in rows[:200])


def _is_among(row: Row, rows: list[Row]) -> bool:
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


def guess_format(layout: Layout, name: str, like: ReadingProfile) -> str:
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
