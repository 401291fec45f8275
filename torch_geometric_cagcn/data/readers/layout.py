"""Finding, from its first lines, the separator and the header of a text file.

``csv.Sniffer`` fails on titles, remarks and aligned columns, and DuckDB's sniffer on
spaces, ``::`` and files without a header.
"""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest

from torch_geometric_cagcn.data.readers import headers
from torch_geometric_cagcn.data.readers.headers import TOP_LINES, NameCounter, Row

SEPARATORS = {
    "\t": "tabs",
    "::": "'::'",
    ";": "semicolons",
    ",": "commas",
    "|": "'|'",
    " ": "spaces",
}
SAMPLE_LINES = 10_000
REMARK = re.compile(r"(#+|%+|//)(\s|$)|```|sep=.$")
QUOTED = r'"[^"]*(?:""[^"]*)*"'
TREC_RUN = ["user", "Q0", "item", "rank", "score", "run"]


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
    top = _Top(_first_lines(text), count_names)
    named = None if has_header is False else top.under_known_names()
    return named or top.without_known_names(has_header)


class _Top:
    """The first lines of a file. ``data`` indexes those that can be rows."""

    def __init__(self, lines: list[str], count_names: NameCounter) -> None:
        self.lines, self.count_names = lines, count_names
        self.filled = [n for n, line in enumerate(lines) if line.strip('\t,;|" ')]
        self.data = [n for n in self.filled if not REMARK.match(lines[n])]
        last_lines = [lines[n] for n in self.data[-200:]]  # Far from any title.
        self.separator = _find_separator(last_lines)
        self.width = usual_width([split(line, self.separator) for line in last_lines])

    def under_known_names(self) -> Layout | None:
        """A line with known names is the header, unless rows stand above it."""
        if (named := self._find_names()) is None:
            return None
        separator, header, index = named
        layout = self._layout(separator, header, index + 1)
        above = {n: split(self.lines[n], separator) for n in self.data if n < index}
        alike = {n: r for n, r in above.items() if headers.has_shape(r, layout.rows)}
        table = [*alike.values(), *layout.rows]
        if any(headers.is_among(row, table) for row in alike.values()):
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
            num_labels = headers.count_labels(rows, self.count_names)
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
            proof = headers.find_proof(first, others)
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
                s for s in SEPARATORS if s in line or s == self.separator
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
        return is_unknown and headers.is_numbering(row)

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
