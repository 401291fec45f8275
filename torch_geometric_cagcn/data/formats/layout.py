"""Working out, from its first lines, how a text file is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest

from torch_geometric_cagcn.data.formats.cells import NUMBER, Kind, kind_of
from torch_geometric_cagcn.errors import InputError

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
MAX_NARROW = 5  # Tables without a header are narrow; a wider line is a list.
REMARK = re.compile(r"(#+|%+|//)(\s|$)|```|sep=.$")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    header: Row | None
    start: int  # The number of lines above the data.
    rows: list[Row]  # The first rows of data.

    @property
    def columns(self) -> list[Row]:
        return [list(column) for column in zip_longest(*self.rows, fillvalue="")]


def find_layout(
    text: str, count_names: Callable[[Row], int], has_header: bool | None
) -> Layout:
    """``count_names`` tells how many cells of a row are names of wanted columns."""
    lines = [line.strip(" ") for line in text.split("\n", SAMPLE_LINES)[:-1]]
    filled = [n for n, line in enumerate(lines) if line.strip('\t,;|" ')]
    data = [n for n in filled if not REMARK.match(lines[n])]

    def layout(separator: str, header: Row | None, start: int) -> Layout:
        rows = [split(lines[n], separator) for n in data if n >= start]
        return Layout(separator, header, start, [row for row in rows if row])

    separator = _find_separator([lines[n] for n in data[-200:]])
    width = usual_width([split(lines[n], separator) for n in data[-200:]])
    for n in filled[:TOP_LINES] if has_header is not False else ():
        for candidate in SEPARATORS:
            row = split(lines[n].lstrip("#% "), candidate)
            could_be_prose = candidate == " " or n not in data
            fits = candidate == separator and len(row) == width
            if count_names(row) >= 2 and (fits or not could_be_prose):
                return layout(candidate, row, n + 1)

    data = [n for n in data if n > data[0] or not _is_remark(lines[n], separator)]
    rows = [split(lines[n], separator) for n in data[: TOP_LINES + 200]]
    above = 0 if has_header is False else _count_labels(rows, count_names)
    if has_header:
        above = max(above, min(len(rows), 1))
    if above == 0:
        return layout(separator, None, data[0] if data else len(lines))
    last = rows[above - 1]
    is_title = len(last) < 2 or (separator == " " and len(last) != width)
    return layout(separator, None if is_title else last, data[above - 1] + 1)


def find_format(layout: Layout, name: str) -> str:
    """Tells a table from ``user item item ...`` and ``count item item ...`` lines."""
    rows = list(dict.fromkeys(map(tuple, layout.rows)))
    widths = {len(row) for row in rows}
    widest = max(widths, default=0)
    is_plain = layout.separator in " \t"
    if widest <= 2 or (
        layout.header and (widest <= len(layout.header) or not is_plain)
    ):
        return "table"

    is_ragged = len(widths) > 1
    is_one_per_user = len({row[0] for row in rows}) > 0.9 * len(rows)
    num_counted = sum(row[0] == str(len(row) - 1) for row in rows)
    if num_counted > 0.9 * len(rows):
        if not is_one_per_user and (is_ragged or widest > MAX_NARROW):
            return "counted-lists"
        if widest > MAX_NARROW or not _has_measures(layout):
            raise _ambiguous(name, layout, "counted-lists")
    if not is_ragged and not (is_plain and is_one_per_user):
        return "table"
    if widest <= MAX_NARROW and _has_measures(layout):
        return "table"
    if is_one_per_user and (widest > MAX_NARROW or (is_plain and is_ragged)):
        return "lists"
    if not is_one_per_user and usual_width(layout.rows) == widest:
        return "table"
    if not is_one_per_user and not is_plain and widest <= MAX_NARROW:
        return "table"
    raise _ambiguous(name, layout, "lists")


def split(line: str, separator: str) -> Row:
    """The cells of a line, trimmed, and without empty ones at the end."""
    if separator == " " and '"' not in line:
        return line.split()
    cells = line.split(separator)
    if '"' in line and len(separator) == 1 and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def usual_width(rows: list[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _find_separator(lines: list[str]) -> str:
    """The one that splits most lines, and then gives the steadiest and widest rows."""
    # Neither a decimal comma nor the tab before a list of items separates columns.
    lines = [re.sub(r"^([^\s,]+ +[^\s,]+ +\d+),(\d)", r"\1.\2", x) for x in lines]
    lines = [re.sub(r"^(\d+)\t(\d+ [\d ]+)$", r"\1 \2", x) for x in lines]

    def merit(separator: str) -> tuple[float, float, int]:
        rows = [split(line, separator) for line in lines]
        rows = [row for row in rows if len(row) > 1]
        width = usual_width(rows)
        steady = sum(len(row) == width for row in rows)
        return round(len(rows) / len(lines), 1), round(steady / len(lines), 1), width

    used = [s for s in SEPARATORS if 2 * sum(s in x for x in lines) > len(lines)]
    return max((s for s in used if s != " "), key=merit, default=" ")


def _is_remark(line: str, separator: str) -> bool:
    return line.startswith(("#", "%")) and separator not in line


def _count_labels(rows: list[Row], count_names: Callable[[Row], int]) -> int:
    """How many rows at the top are words, where the rows below are data."""
    below = rows[min(len(rows) // 2, TOP_LINES) :]
    columns = [[c for c in column if c] for column in zip_longest(*below[:200])][:20]
    has_numbers = any(all(map(NUMBER.fullmatch, c)) for c in columns if c)
    has_digits = any(all(re.search(r"\d", x) for x in c) for c in columns if len(c) > 2)

    def is_label(index: int, row: Row) -> bool:
        if any(set(row[:2]) & set(other[:2]) - {""} for other in below if other != row):
            return False
        if index == 0 and count_names(row):
            return True
        if len(row) > 1 and any(NUMBER.fullmatch(cell) for cell in row[:2]):
            return False
        if not any(re.search(r"\d", cell) for cell in row):
            return has_numbers or has_digits
        is_word = [not NUMBER.fullmatch(cell) for cell in row]
        return any(
            word and len(column) > 1 and all(map(NUMBER.fullmatch, column))
            for word, column in zip(is_word[:2], columns, strict=False)
        ) and all(is_word[:2])

    labels = (is_label(i, row) for i, row in enumerate(rows[:TOP_LINES]))
    return next((i for i, label in enumerate(labels) if not label), len(rows[:1]))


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


def _ambiguous(name: str, layout: Layout, lists: str) -> InputError:
    first = "count" if lists == "counted-lists" else "user"
    return InputError(
        f"{name}: a line such as {' '.join(max(layout.rows[:5], key=len)[:6])!r} can "
        f"mean 'user item rating ...' or '{first} item item ...'; pass --format table "
        f"or --format {lists}"
        + (" (or --format lists, if it starts with a user)" if first == "count" else "")
    )
