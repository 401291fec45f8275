"""How text is laid out, from its first lines: encoding, separator, header and format.

``csv.Sniffer`` fails on titles, comments and aligned columns, and DuckDB's sniffer on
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

SEPARATORS = "\t", "::", ";", ",", "|", " "
FORMATS = {
    "table": "user item rating ...",
    "lists": "user item item ...",
    "counted-lists": "count item item ...",
}
TOP_LINES = 50  # How far down a header may be.
UNPIVOT = "write one row for each user and item, as 'pandas.melt' does"
QUOTED = r'"[^"]*(?:""[^"]*)*"'
WINDOWS_1252 = "cp1252"
INVALID_BYTE = re.compile("[\ud800-\udfff]")  # As `surrogateescape` decodes it.
_SAMPLE_LINES = 10_000
_MAX_TABLE_WIDTH = 5  # Without a header, a wider line is a list.
_COMMENT = re.compile(r"(#+|%+|//)(\s|$)|```|sep=.$")
_TREC_HEADER = ["user", "Q0", "item", "rank", "score", "run"]

Row = list[str]
NameCounter = Callable[[Row], int]  # How many wanted columns a row names.


@dataclass
class Layout:
    separator: str
    header: Row | None
    start: int  # The number of lines above the data.
    rows: list[Row]  # The first rows of data.
    format: str = "table"
    titles: list[int] = field(default_factory=list)  # Lines that may have been rows.
    row_shaped_titles: list[int] = field(default_factory=list)
    # A header such as `0,1,2` names nothing. This is its cell that cannot be data.
    numbering: dict[int, str] | None = None
    may_be_numbered: bool = False  # The first row can be such a header, or data.
    warnings: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[Row]:
        return [list(column) for column in zip_longest(*self.rows, fillvalue="")]


def guess_wide_encoding(start: bytes, earlier: str | None) -> str | None:
    """The encoding of a file whose first bytes show that it cannot be read as UTF-8."""
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    return earlier if b"\0" in start else None


def guess_encoding(block: str, earlier: str | None) -> str:
    """From the first block that is not ASCII, which has been read as UTF-8."""
    if not INVALID_BYTE.search(block):
        return "utf-8"
    if earlier and not earlier.lower().startswith("utf"):
        return earlier
    return WINDOWS_1252


def guess_layout(
    name: str,
    text: str,
    count_names: NameCounter,
    given: ReadingProfile,
    like: ReadingProfile,
) -> Layout:
    """From the first block of a file. ``like`` is the profile of earlier files."""
    lines = _first_lines(text)
    layout = _find_header(lines, count_names, given.header, given.separator)
    if layout.may_be_numbered and isinstance(like.user_column, int):
        layout = _find_header(lines, count_names, like.header, given.separator)
    layout.format = given.format or _guess_format(name, layout, like)
    header, rows = layout.header, layout.rows

    # Lists that differ in length do not come from a data frame.
    is_grid = layout.format == "table" or len(set(map(len, rows))) == 1
    yes, no = (argument_with("header", each) for each in (True, False))
    if layout.may_be_numbered and is_grid:
        layout.warnings.append(
            f"The first row of {name}, {', '.join(rows[0][:6])}, was read as data. If "
            f"it only numbers the columns, pass {yes}; if not, {no} ends this warning"
        )
    elif given.header is None and header and not count_names(header):
        layout.warnings.append(
            f"The row {', '.join(header[:6])} of {name} was taken for a header. If it "
            f"is data, pass {no}; if not, {yes}"
        )

    width = _usual_width(rows)
    if layout.format == "table" and header and width > len(header):
        # A comma in a cell, or a column of row names, shifts the other cells.
        are_positions = f"{given.user_column}{given.item_column}".isdecimal()
        if not are_positions and like.num_columns != width:
            raise InputError(
                f"{name}: the header has {len(header)} cells, but most rows have "
                f"{width}; name every column, pass {argument('user_column')} and "
                f"{argument('item_column')} as positions or, {lists_advice()}"
            )
        layout.header = header + [f"column {p + 1}" for p in range(len(header), width)]
    return layout


def lists_advice() -> str:
    return f"for lines of 'user item item ...', pass {argument_with('format', 'lists')}"


def split_line(line: str, separator: str) -> Row:
    """The cells of a line, trimmed, and without empty ones at the end."""
    if separator == " " and '"' not in line:
        return line.split()
    cells = line.split(separator)
    is_literal = separator == "\t" and line.count('"') % 2  # A lone quote among tabs.
    if '"' in line and len(separator) == 1 and not is_literal:
        line = line[: csv.field_size_limit()]
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def normalize_quotes(text: str, separator: str) -> str:
    """Writes Spark's ``\\"`` as ``""``, and removes spaces before a quoted cell."""
    mark = re.escape(separator)
    if '\\"' in text and re.search(rf'(?<![^{mark}\n])"[^"]*\\"[^"{mark}\n]', text):
        text = re.sub(r'\\\\|\\"', lambda found: found[0][1:].replace('"', '""'), text)
    if ' "' in text and separator != " ":
        text = re.sub(rf'([{mark}]) +(?="[^"{mark}\n]|""[{mark}\n])', r"\1", text)
    return text


def _first_lines(text: str) -> list[str]:
    """A row whose cells hold line breaks is joined, and blank lines fill its place."""
    sample = "\n".join([*text.split("\n", _SAMPLE_LINES)[:-1], ""])
    if '"' in sample:
        sample = normalize_quotes(sample, ",;|\t")
        cell = rf"(?<![^,;|\s]){QUOTED}(?=[,;|\s])"
        sample = re.sub(cell, lambda found: found[0].replace("\n", "\0"), sample)
    return [
        line
        for row in sample.split("\n")[:-1]
        for line in [re.sub("[\0\r]", " ", row).strip(" "), *[""] * row.count("\0")]
    ]


def _usual_width(rows: list[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _guess_separator(lines: list[str]) -> str:
    """The one that splits most lines, and then gives the most even and widest rows."""
    # Neither a decimal comma nor the tab before a list of items separates columns.
    lines = [re.sub(r"^([^\s,]+ +[^\s,]+ +\d+),(\d)", r"\1.\2", x) for x in lines]
    lines = [re.sub(r"^(\d+)\t(\d+ [\d ]+)$", r"\1 \2", x) for x in lines]

    def score(separator: str) -> tuple[float, bool, float, int]:
        rows = [row for x in lines if len(row := split_line(x, separator)) > 1]
        width, is_rare_in_text = _usual_width(rows), separator in ("\t", "::")
        even = round(sum(len(row) == width for row in rows) / len(lines), 1)
        return round(len(rows) / len(lines), 1), is_rare_in_text, even, width

    used = [s for s in SEPARATORS if 2 * sum(s in x for x in lines) > len(lines)]
    return max((s for s in used if s != " "), key=score, default=" ")


def _find_header(
    lines: list[str],
    count_names: NameCounter,
    has_header: bool | None,
    stated_separator: str | None,
) -> Layout:
    filled = [n for n, line in enumerate(lines) if line.strip('\t,;|" ')]
    data = [n for n in filled if not _COMMENT.match(lines[n])]  # These can be rows.
    last_lines = [lines[n] for n in data[-200:]]  # Far from any title.
    separator = stated_separator or _guess_separator(last_lines)
    width = _usual_width([split_line(line, separator) for line in last_lines])

    def layout_from(start: int, header: Row | None, mark: str = separator) -> Layout:
        start = next((n for n in range(start, len(lines)) if lines[n]), len(lines))
        rows = (split_line(lines[n], mark) for n in data if n >= start)
        return Layout(mark, header, start, [row for row in rows if row])

    # A line with known names is the header, unless rows of data are above it.
    top = {} if has_header is False else {n: lines[n] for n in filled[:TOP_LINES]}
    marks = [stated_separator] if stated_separator else list(SEPARATORS)
    if named := _find_names(top, count_names, marks, separator, width):
        index, header, mark = named
        layout = layout_from(index + 1, header, mark)
        above = {n: split_line(lines[n], mark) for n in data if n < index}
        above = {n: row for n, row in above.items() if _is_row_shaped(row, layout.rows)}
        all_rows = [*above.values(), *layout.rows]
        if not any(_is_data(row, all_rows) for row in above.values()):
            layout.row_shaped_titles = [n + 1 for n in above]
            return layout

    # Otherwise, titles and a header are the lines that differ from the rows below.
    if data and lines[data[0]][0] in "#%" and separator not in lines[data[0]]:
        del data[0]
    rows = [split_line(lines[n], separator) for n in data]
    if not rows:
        return layout_from(len(lines), None)
    if all(len(row) == len(_TREC_HEADER) and row[1] == "Q0" for row in rows):
        return layout_from(data[0], _TREC_HEADER)
    num_labels = 0
    if has_header is not False:
        num_labels = _count_label_rows(rows, count_names) or int(bool(has_header))
    last = rows[num_labels - 1] if num_labels else []
    is_named = len(last) > 1 and (separator != " " or len(last) == width)
    start = data[num_labels - 1] + 1 if num_labels else data[0]
    layout = layout_from(start, last if is_named else None)

    num_titles = num_labels - is_named
    first, *others = rows[num_titles:] or [[]]
    is_unknown = len(first) >= width and not count_names(first)
    if has_header is not False and is_unknown and _is_numbering(first):
        others = [row for row in others if row != first]  # Appending repeats it.
        numbering = _impossible_value(first, others)
        if numbering or is_named or has_header:
            layout = layout_from(data[num_titles] + 1, None)
            layout.numbering = numbering
            layout.rows = others if numbering else layout.rows
        else:
            layout.may_be_numbered = True
    layout.titles = [n + 1 for n in data[:num_titles]]
    return layout


def _find_names(
    lines: dict[int, str],
    count_names: NameCounter,
    marks: list[str],
    separator: str,
    width: int,
) -> tuple[int, Row, str] | None:
    """The index, cells and separator of a line with two known names. One that has the
    data's ``separator`` and ``width`` wins over one that does not, such as a title.
    """
    fallback = None
    for index, line in lines.items():
        for mark in (each for each in marks if each in line or each == separator):
            row = split_line(line.lstrip("#% "), mark)
            if count_names(row) >= 2:
                if mark == separator and len(row) == width:
                    return index, row, mark
                if mark != " " and not _COMMENT.match(line):
                    fallback = fallback or (index, row, mark)
    return fallback


def _is_row_shaped(line: Row, rows: list[Row]) -> bool:
    """Whether some row is as wide as the line, and has digits in the same cells."""
    digits = list(map(_has_digit, line))
    return len(line) > 1 and any([*map(_has_digit, r)] == digits for r in rows[:200])


def _is_data(line: Row, rows: list[Row]) -> bool:
    """Whether a line has another row's shapes, and an id or one of that row's cells."""
    shapes = list(map(_shape, line))
    return any(
        _has_digit(line[0]) or any(a == b != "" for a, b in zip(line, row, strict=True))
        for row in rows
        if row is not line and list(map(_shape, row)) == shapes
    )


def _count_label_rows(rows: list[Row], count_names: NameCounter) -> int:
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


def _impossible_value(labels: Row, rows: list[Row]) -> dict[int, str]:
    """A label that cannot be a value of its column, by position, if there is one."""
    if not labels[0]:
        return {0: ""}
    similar = re.compile(rf"{re.escape(labels[0].rstrip('0123456789'))}[-+]?\d[\d.,]*")
    for position, label in enumerate(labels[:20]):
        cells = [row[position] for row in rows if any(row[position : position + 1])]
        # Ids can be as large as times, so only later columns are judged by size.
        is_time = position > 1 and kind_of(cells) in (Kind.EPOCH, Kind.DATE)
        if cells and (is_time or not any(map(similar.fullmatch, cells))):
            return {position: label}
    return {}


def _shape(cell: str) -> str:
    """What ids of one kind share: ``A77`` and ``B100`` both give ``a9``."""
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", cell))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _guess_format(name: str, layout: Layout, like: ReadingProfile) -> str:
    """One of ``FORMATS``. Other shapes and ambiguous lines are errors."""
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
    fits_header = widest <= num_names or 2 < num_names == _usual_width(layout.rows)
    if not layout.header and _fits_earlier(layout, like):
        return like.format or "table"
    if widest <= 2 or fits_header or (num_names and not is_spaced):
        return "table"

    def ambiguous(*formats: str) -> InputError:
        example = " ".join(max(layout.rows[:5], key=len)[:6])
        return InputError(
            f"{name}: a line such as {example!r} can mean "
            f"{' or '.join(repr(FORMATS[format]) for format in formats)}; pass "
            f"{' or '.join(argument_with('format', format) for format in formats)}"
        )

    is_ragged, is_wide = len(widths) > 1, widest > _MAX_TABLE_WIDTH
    is_one_per_user = len({row[0] for row in rows}) > 0.9 * len(rows)
    if widest > 3 and _is_pivot_table(layout.rows, is_one_per_user, is_wide):
        raise InputError(
            f"{name} looks like a pivot table, with a column for each item; "
            f"{UNPIVOT}. If it is not, pass {argument('format')}"
        )
    if not is_wide and _has_ratings_or_times(layout):
        return "table"
    if sum(row[0] == str(len(row) - 1) for row in rows) > 0.9 * len(rows):
        if len({row[0] for row in rows}) == len(layout.rows):
            raise ambiguous("lists", "counted-lists")
        if is_ragged or is_wide:
            return "counted-lists"
        raise ambiguous("table", "counted-lists")
    if not is_one_per_user:
        if _usual_width(layout.rows) == widest or not (is_spaced or is_wide):
            return "table"  # Some rows may lack their last cells.
    elif not is_ragged and not is_spaced:
        return "table"
    elif is_wide or (is_ragged and is_spaced):
        return "lists"
    raise ambiguous("table", "lists")


def _fits_earlier(layout: Layout, like: ReadingProfile) -> bool:
    """Whether lines without a header can be laid out as an earlier file's were."""
    widest = max(map(len, layout.rows), default=0)
    if like.format == "table":
        return widest == like.num_columns
    if like.format == "counted-lists":
        return widest > 1 and all(row[0] == str(len(row) - 1) for row in layout.rows)
    if like.format != "lists" or layout.separator != like.separator or widest < 2:
        return False
    return widest > _MAX_TABLE_WIDTH or not _has_ratings_or_times(layout)


def _is_pivot_table(rows: list[Row], is_one_per_user: bool, is_wide: bool) -> bool:
    """Whether the cells are numbers that, unlike a list's, leave gaps or repeat."""
    bodies = [row[1:] for row in rows[1:200]]
    values = {cell for body in bodies for cell in body} - {"", "NA", "NaN", "nan"}
    if not bodies or not all(map(NUMBER.fullmatch, values)):
        return False
    has_gaps = 2 * sum("" in body for body in bodies) > len(bodies)
    has_repeats = 2 * sum(len(set(b)) < len(b) for b in bodies) > len(bodies)
    is_grid = is_wide and len(set(map(len, bodies))) == 1
    is_headed = len(rows[0]) >= max(map(len, rows)) and all(rows[0][1:])
    is_sparse = has_gaps and is_one_per_user and (is_wide or is_headed)
    return is_sparse or (has_repeats and is_grid and len(values) <= 21)


def _has_ratings_or_times(layout: Layout) -> bool:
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
