"""CSV and its relatives."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from torch_geometric_cagcn.data.formats.layout import SEPARATORS, Layout, usual_width
from torch_geometric_cagcn.data.formats.table import (
    Batch,
    Table,
    is_empty,
    split_lines,
    to_mask,
)
from torch_geometric_cagcn.data.formats.text import TextFile
from torch_geometric_cagcn.errors import InputError

MAX_COLUMNS = 10_000
HEADER_AGAIN = "the header again"
UNIT_SEPARATOR = "\x1f"  # Stands in for "::", since parsers take one character.
QUOTED_TSV = re.compile(
    r"""(?: [^"]++                            # Plain text.
          | (?<=[^\t\n]) "                    # A quote in the middle of a cell.
          | " (?: [^"]++ | "" )*+ " [\t\n]    # A cell in quotes.
          | " (?: [^"\t]++ | "" )*+ \Z        # One that goes on in the next block.
        )*+""",
    re.VERBOSE,
)
# An older Arrow cannot pad short rows, and leaves their blocks to Python's parser.
CAN_PAD = hasattr(pyarrow.csv.ParseOptions, "pad_short_rows")


def delimited_table(text: TextFile, layout: Layout) -> Table:
    header = layout.header
    width = max(map(len, [header] if header else layout.rows), default=0)
    if width > MAX_COLUMNS:
        raise InputError(
            f"{text.name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}; "
            "write one interaction a line, or pass --format lists"
        )
    if header and usual_width(layout.rows) > width:
        raise InputError(
            f"{text.name}: the header has {width} cells, but most rows have "
            f"{usual_width(layout.rows)}; name every column or, for lines of "
            "'user item item ...', pass --format lists"
        )

    def batches(positions: list[int]) -> Iterator[Batch]:
        marks = {p: header[p] for p in positions[:2]} if header else layout.proof
        parsed = [*positions, *(p for p in marks if p not in positions)]
        parser = _Parser(text, layout.separator, width, parsed)
        text.skip_lines(layout.start)
        for block, lines in text.blocks():
            batch = parser.parse(block, lines)
            is_too_wide = ~is_empty(batch.columns.pop())
            if not header and is_too_wide.any():
                raise InputError(
                    f"{text.name}, line {batch.lines[is_too_wide][0]}: more than the "
                    f"{width} cells of the first lines; mend the line or, for lines "
                    "of 'user item item ...', pass --format lists"
                )
            batch.skip(is_too_wide, "more cells than the header")
            if marks:
                matches = [
                    to_mask(pc.equal(batch.columns[parsed.index(position)], cell))
                    for position, cell in marks.items()
                ]
                batch.skip(np.logical_and.reduce(matches), HEADER_AGAIN)
            del batch.columns[len(positions) :]
            yield batch

    description = f"table, separated by {SEPARATORS[layout.separator]}"
    sample = [] if header else layout.columns
    has_index = layout.proof == {0: ""}
    return Table(text.name, description, header, batches, sample, has_index=has_index)


class _Parser:
    """Gives the wanted columns, and one more that holds any surplus cell."""

    def __init__(
        self, text: TextFile, separator: str, width: int, positions: list[int]
    ) -> None:
        self.text, self.width, self.positions = text, width, positions
        self.separator = UNIT_SEPARATOR if separator == "::" else separator
        self.has_quotes = separator != "::"

    def parse(self, block: str, lines: np.ndarray) -> Batch:
        if self.separator == UNIT_SEPARATOR:
            block = block.replace("::", UNIT_SEPARATOR)
        elif self.separator == " ":
            block = block.replace("\t", " ")
            if "  " in block or "\n " in block or block.startswith(" "):
                block = re.sub(" +", " ", block).replace("\n ", "\n").lstrip(" ")
        elif (
            self.separator == "\t" and '"' in block and not QUOTED_TSV.fullmatch(block)
        ):
            self.has_quotes = False  # Many programs write tabs and never quote.

        batch = self._parse_plain(block, lines) or self._parse_irregular(block, lines)
        batch.columns = [pc.utf8_trim_whitespace(column) for column in batch.columns]
        if is_empty(batch.columns[1]).any():
            blank = rf'^([\s"{re.escape(self.separator)}]*|```|# .*)$'
            is_blank = to_mask(pc.match_substring_regex(split_lines(block), blank))
            batch.skip(is_blank[batch.lines - lines[0]], None)
        return batch

    def _parse_plain(self, block: str, lines: np.ndarray) -> Batch | None:
        """With Arrow, which is fast, provided that each line is one regular row."""
        if self.has_quotes and '"' in block and f'{self.separator} "' in block:
            return None
        names = [str(position) for position in range(self.width + 1)]
        wanted = [names[position] for position in (*self.positions, -1)]
        content = f"{block}\n".encode()  # An open quote would swallow this last row.
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=names if CAN_PAD else names[:-1],
                    block_size=len(content) + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char='"' if self.has_quotes else False,
                    ignore_empty_lines=False,
                    **{"pad_short_rows": True} if CAN_PAD else {},
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(dict.fromkeys(wanted)),
                    column_types=dict.fromkeys(wanted, pa.string()),
                    include_missing_columns=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(lines) + 1:
            return None
        return Batch([table[name].combine_chunks()[:-1] for name in wanted], lines)

    def _parse_irregular(self, block: str, lines: np.ndarray) -> Batch:
        """With Python's parser, which tells on which line each row starts."""
        own_lines = (line + "\n" for line in block[:-1].split("\n"))
        reader = csv.reader(
            chain(own_lines, iter(self.text.read_line, "")),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        rows, starts, padding = [], [], [""] * self.width
        try:
            while reader.line_num < len(lines):
                starts.append(reader.line_num)
                row = next(reader) + padding
                surplus = "".join(row[self.width :])
                rows.append([*(row[position] for position in self.positions), surplus])
        except csv.Error as error:
            raise InputError(
                f"{self.text.name}, line {lines[starts[-1]]}: a quote is not closed "
                f"properly ({error}); mend or remove it"
            ) from None
        columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
        return Batch(columns, lines[starts])
