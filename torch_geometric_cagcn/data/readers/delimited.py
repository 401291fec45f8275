"""CSV and its relatives. Arrow parses the cells; we find the line of each row.

Arrow gives no line numbers, and lets an unclosed quote swallow the rows below it.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from torch_geometric_cagcn.data.readers.layout import (
    QUOTED,
    SEPARATORS,
    Layout,
    standard_quotes,
    usual_width,
)
from torch_geometric_cagcn.data.readers.table import (
    ID_ROLES,
    Positions,
    Rows,
    Table,
    is_empty,
    matches,
    to_mask,
)
from torch_geometric_cagcn.data.readers.text import cut_at, split_lines
from torch_geometric_cagcn.errors import InputError

MAX_COLUMNS = 10_000
MAX_RECORD_LENGTH = 1 << 20  # Of a row that spans lines.
HEADER_AGAIN = "the header again"
UNIT_SEPARATOR = "\x1f"  # Stands in for "::", since Arrow takes one character.
AS_LISTS = "for lines of 'user item item ...', pass format='lists'"


def delimited_table(name: str, blocks: Iterable[str], layout: Layout) -> Table:
    header, separator = layout.header, layout.separator.replace("::", UNIT_SEPARATOR)
    width = max(map(len, [header] if header else layout.rows), default=0)
    if width > MAX_COLUMNS:
        raise InputError(
            f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}; write "
            f"one interaction a line or, {AS_LISTS}"
        )
    if header and usual_width(layout.rows) > width:
        raise InputError(
            f"{name}: the header has {width} cells, but most rows have "
            f"{usual_width(layout.rows)}; name every column or, {AS_LISTS}"
        )

    def batches(wanted: Positions) -> Iterator[Rows]:
        keys = list(wanted)[:2]
        labels = (
            {wanted[k]: header[wanted[k]] for k in keys} if header else layout.proof
        )
        parser = _Parser(separator, width, {*wanted.values(), *labels})
        for records, lines in parser.records(name, blocks, layout.start + 1):
            cells, is_too_wide = parser.parse(records)
            if not header and is_too_wide.any():
                raise InputError(
                    f"{name}, line {lines[is_too_wide][0]}: more than the {width} "
                    f"cells of the first lines; mend the line or, {AS_LISTS}"
                )
            trimmed = {p: pc.utf8_trim_whitespace(c) for p, c in cells.items()}
            is_label = np.full(len(lines), bool(labels))
            for position, label in labels.items():
                is_label &= to_mask(pc.equal(trimmed[position], label))
            rows = Rows({role: trimmed[p] for role, p in wanted.items()}, lines)
            for role in wanted.keys() & ID_ROLES if parser.has_quotes else ():
                both = cells[wanted[role]], rows.columns[role]
                rows.columns[role] = _with_quoted_spaces(*both, records)
            is_blank = np.any([is_empty(rows.columns[key]) for key in keys], axis=0)
            if is_blank.any():
                is_blank &= matches(records, rf'^([\s"{separator}]*|```\n|# .*\n)$')
            rows.skip(is_blank, None)
            rows.skip(is_too_wide[~is_blank], "more cells than the header")
            rows.skip(is_label[~is_blank & ~is_too_wide], HEADER_AGAIN)
            yield rows

    description = f"table, separated by {SEPARATORS[layout.separator]}"
    sample = [] if header else layout.columns
    has_index = layout.proof == {0: ""}
    return Table(name, description, header, batches, sample, has_index=has_index)


class _Parser:
    def __init__(self, separator: str, width: int, positions: set[int]) -> None:
        self.separator, self.width, self.positions = separator, width, positions
        self.usual_width = width  # With any empty cells at the end.
        self.has_quotes = separator != UNIT_SEPARATOR

    def records(
        self, name: str, blocks: Iterable[str], line: int
    ) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """The text of each row, and the line that it starts on."""
        rest = ""  # The start of a row that goes on in the next block.
        for block, coming in pairwise(chain(filter(None, blocks), [""])):
            block, rest = self._with_one_separator(rest + block), ""
            is_quoted = self.has_quotes and '"' in block
            content = (
                standard_quotes(block, self.separator) if is_quoted else block
            ).encode()
            records = split_lines(content)
            last_lines = np.arange(len(records))
            if is_quoted:
                ends = np.frombuffer(records.buffers()[1], np.int32)
                last_lines = self._last_lines(content, records, ends)
                records = cut_at(content, ends[last_lines + 1])
                rest = content[ends[last_lines.max(initial=-1) + 1] :].decode()
            if rest and (not coming or len(rest) > MAX_RECORD_LENGTH):
                if self.separator != "\t":
                    raise InputError(
                        f"{name}, line {line + last_lines.max(initial=-1) + 1}: a "
                        "quote is not closed properly; mend or remove it"
                    )
                self.has_quotes, rest = False, ""  # Many programs never quote tabs.
                records = split_lines(block.encode())
                last_lines = np.arange(len(records))
            if len(records):
                yield records, line + np.r_[0, last_lines[:-1] + 1]
                line += last_lines[-1] + 1

    def parse(self, records: pa.Array) -> tuple[dict[int, pa.Array], np.ndarray]:
        """The wanted columns, and which rows have filled cells past the table's."""
        usual = self.usual_width
        widths = np.full(len(records), usual)

        def note(row: pyarrow.csv.InvalidRow) -> str:
            widths[row.number - 1] = row.actual_columns
            return "skip"

        def read(records: pa.Array, width: int) -> pa.Table:
            names = [str(p) for p in range(width)]
            kept = [*map(str, self.positions), *names[self.width :]]
            size = np.frombuffer(records.buffers()[1], np.int32)[len(records)]
            table = pyarrow.csv.read_csv(
                pa.BufferReader(records.buffers()[2][:size]),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=size + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char='"' if self.has_quotes else False,
                    ignore_empty_lines=False,
                    invalid_row_handler=note,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(kept, pa.string()),
                    include_columns=kept,
                    include_missing_columns=True,
                ),
            )
            is_too_wide = np.zeros(len(table), bool)
            for column in table.columns[len(self.positions) :]:
                is_too_wide |= matches(column.combine_chunks(), r"\S")
            table = table.select(range(len(self.positions)))
            return table.append_column("is_too_wide", pa.array(is_too_wide))

        table = read(records, usual)
        if len(table) < len(records):  # Arrow takes rows of one width at a time.
            others = np.unique(widths[widths != usual])
            parts = [read(records.filter(pa.array(widths == w)), w) for w in others]
            order = np.argsort(np.where(widths == usual, 0, widths), kind="stable")
            table = pa.concat_tables([table, *parts]).take(np.argsort(order))
            self.usual_width = int(np.bincount(widths).argmax())
        *columns, is_too_wide = (c.chunk(0) for c in table.combine_chunks().columns)
        return dict(zip(self.positions, columns, strict=True)), to_mask(is_too_wide)

    def _with_one_separator(self, block: str) -> str:
        if self.separator == UNIT_SEPARATOR:
            return block.replace("::", UNIT_SEPARATOR)
        if self.separator == " ":
            block = block.replace("\t", " ")
            if "  " in block or "\n " in block or block.startswith(" "):
                return re.sub(" +", " ", block).replace("\n ", "\n").lstrip(" ")
        return block

    def _last_lines(
        self, content: bytes, lines: pa.Array, offsets: np.ndarray
    ) -> np.ndarray:
        """The last line of each row, up to the first whose quote is not closed."""
        plain = f'[^"{self.separator}\n][^{self.separator}\n]*'
        # Text may follow a closing quote, unless that could be a stray one.
        mixed = "" if self.separator == "\t" else rf'(?:"(?:[^"\n]*[^"\n\\])?")+{plain}'
        cell = f"(?:{QUOTED}|{plain}|{mixed}{'|' * bool(mixed)})"
        record = f"{cell}(?:[{self.separator}]{cell})*\n"
        is_last, done = np.ones(len(lines), bool), 0
        for first in np.flatnonzero(~matches(lines, f"^{record}$")).tolist():
            if first >= done:
                found = re.compile(record.encode()).match(content, offsets[first])
                if not found:
                    return np.flatnonzero(is_last[:first])
                done = first + found[0].count(b"\n")
                is_last[first : done - 1] = False
        return np.flatnonzero(is_last)


def _with_quoted_spaces(
    cells: pa.Array, trimmed: pa.Array, records: pa.Array
) -> pa.Array:
    """Spaces inside quotes are part of an id, as they would be in Parquet."""
    if cells == trimmed:
        return cells
    is_kept = to_mask(pc.not_equal(cells, trimmed)) & ~is_empty(trimmed)
    is_kept &= to_mask(pc.match_substring(records, '"'))
    texts = (each.filter(pa.array(is_kept)).to_pylist() for each in (cells, records))
    is_kept[is_kept] = [
        '"{}"'.format(cell.replace('"', '""')) in record
        for cell, record in zip(*texts, strict=True)
    ]
    return pc.if_else(is_kept, cells, trimmed)
