"""Text tables, and lists with a line for each user. Each row keeps its line number."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from torch_geometric_cagcn.arguments import argument_with
from torch_geometric_cagcn.data.guess.layout import (
    FORMATS,
    QUOTED,
    Layout,
    lists_advice,
    normalize_quotes,
)
from torch_geometric_cagcn.data.read.table import (
    ABOVE_TABLE,
    HEADER_AGAIN,
    NO_ITEMS,
    Batch,
    Positions,
    Table,
    is_empty,
    join_lines,
    matches,
    numbered_lines,
    split_lines,
    to_mask,
)
from torch_geometric_cagcn.data.writing import unescape_cells
from torch_geometric_cagcn.errors import InputError

MAX_COLUMNS = 10_000
MAX_RECORD_LENGTH = 1 << 20  # Of a row that spans lines.
_UNIT_SEPARATOR = "\x1f"  # Replaces "::", since Arrow takes one character.
_SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", ",": "commas", " ": "spaces"}


def delimited_table(name: str, blocks: Iterable[str], layout: Layout) -> Table:
    """``blocks`` hold the text below the header."""
    parse = _column_table if layout.format == "table" else _list_table
    table = parse(name, blocks, layout)
    table.warnings = layout.warnings
    table.skipped = {
        ABOVE_TABLE: np.array(layout.titles),
        "text above the header": np.array(layout.row_shaped_titles),
    }
    table.layout = {
        "format": layout.format,
        "separator": layout.separator,
        "header": layout.header is not None or layout.numbering is not None,
    }
    return table


def _column_table(name: str, blocks: Iterable[str], layout: Layout) -> Table:
    header, separator = layout.header, layout.separator.replace("::", _UNIT_SEPARATOR)
    width = max(map(len, [header] if header else layout.rows), default=0)
    if width > MAX_COLUMNS:
        raise InputError(
            f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}; write "
            f"one interaction a line or, {lists_advice()}"
        )

    def batches(wanted: Positions) -> Iterator[Batch]:
        keys = list(wanted)[:2]
        labels = layout.numbering or {}  # The cells that mark a repeated header.
        if header:
            labels = {wanted[key]: header[wanted[key]] for key in keys}
        blank_or_comment = rf'^([\s"{re.escape(separator)}]*|```\n|# .*\n)$'
        parser = _Parser(separator, width, {*wanted.values(), *labels})
        for records, lines in parser.records(name, blocks, layout.start + 1):
            cells, is_too_wide = parser.parse(records)
            if not header and is_too_wide.any():
                raise InputError(
                    f"{name}, line {lines[is_too_wide][0]}: more than the {width} "
                    f"cells of the first lines; fix the line or, {lists_advice()}"
                )
            for position, column in cells.items():
                cells[position] = unescape_cells(pc.utf8_trim_whitespace(column))
            is_label = np.full(len(lines), bool(labels))
            for position, label in labels.items():
                is_label &= to_mask(pc.equal(cells[position], label))
            batch = Batch({role: cells[p] for role, p in wanted.items()}, lines)
            is_blank = np.any([is_empty(batch.columns[key]) for key in keys], axis=0)
            if is_blank.any():
                is_blank &= matches(records, blank_or_comment)
            batch.skip(is_blank, None)
            batch.skip(is_too_wide[~is_blank], "more cells than the header")
            batch.skip(is_label[~is_blank & ~is_too_wide], HEADER_AGAIN)
            yield batch

    mark = _SEPARATOR_NAMES.get(layout.separator, repr(layout.separator))
    format, has_index = f"table, separated by {mark}", layout.numbering == {0: ""}
    return Table(name, format, header, batches, layout.columns, has_index=has_index)


def _list_table(name: str, blocks: Iterable[str], layout: Layout) -> Table:
    """A row for each item. Counted lists number their users from 0."""

    def batches(wanted: Positions) -> Iterator[Batch]:
        num_users = 0
        for texts, lines in numbered_lines(blocks, layout.start + 1):
            if layout.separator == " ":
                lists = pc.ascii_split_whitespace(texts)
            else:
                lists = pc.split_pattern(texts, layout.separator)
            cells = pc.utf8_trim(lists.flatten(), ' \t"\n')
            is_filled = ~is_empty(cells)
            cells = cells.filter(pa.array(is_filled))
            lines = lines[pc.list_parent_indices(lists).to_numpy()[is_filled]]
            is_first = np.diff(lines, prepend=-1) > 0
            starts = np.flatnonzero(is_first)
            sizes = np.diff(starts, append=len(cells)) - 1
            users, lines = cells.take(starts), lines[starts]
            if layout.format == "counted-lists":
                is_wrong = to_mask(pc.not_equal(users, pc.cast(sizes, pa.string())))
                if is_wrong.any():
                    row = int(is_wrong.argmax())
                    raise InputError(
                        f"{name}, line {lines[row]}: starts with '{users[row]}' but "
                        f"holds {sizes[row]} items; fix it or, if that is a user, "
                        f"pass {argument_with('format', 'lists')}"
                    )
                users = pc.cast(num_users + np.arange(len(starts)), pa.string())
                num_users += len(starts)

            owner = np.repeat(np.arange(len(starts)), sizes)
            ranks = pa.array(np.flatnonzero(~is_first) - starts[owner])
            columns = users.take(owner), cells.filter(pa.array(~is_first)), ranks
            by_role = {role: columns[position] for role, position in wanted.items()}
            yield Batch(by_role, lines[owner], {NO_ITEMS: lines[sizes == 0]})

    description = f"lists of '{FORMATS[layout.format]}'"
    return Table(name, description, ["user", "item", "rank"], batches)


class _Parser:
    """Parses blocks with Arrow, which gives no line numbers and needs one width."""

    def __init__(self, separator: str, width: int, positions: set[int]) -> None:
        self.separator, self.width, self.positions = separator, width, positions
        self.usual_width = width  # With any empty cells at the end.
        self.has_quotes = separator != _UNIT_SEPARATOR

    def records(
        self, name: str, blocks: Iterable[str], line: int
    ) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """The text of each row, and the line that it starts on."""
        rest = b""  # The start of a row that goes on in the next block.
        for block, next_block in pairwise(chain(filter(None, blocks), [""])):
            content = rest + self._normalize(block).encode()
            records = lines = split_lines(content)
            sizes = np.ones(len(lines), int)  # The number of lines of each record.
            rest = b""
            is_quoted = self.has_quotes and b'"' in content
            if is_quoted and self._has_unclosed_quote(lines).any():
                sizes = self._count_lines(content, len(lines))
                ends = np.frombuffer(lines.buffers()[1], np.int32)
                records = split_lines(content, ends[sizes.cumsum()])
                rest = content[ends[sizes.sum()] :]
                # Arrow lets a stray quote swallow the rows below it.
                is_stray = self._has_unclosed_quote(records)
                is_open = len(rest) > (MAX_RECORD_LENGTH if next_block else 0)
                if self.separator == "\t" and (is_open or is_stray.any()):
                    self.has_quotes = False  # Many programs never quote tabs.
                    records, sizes, rest = lines, np.ones(len(lines), int), b""
                elif (is_bad := np.append(is_stray & (sizes > 1), is_open)).any():
                    raise InputError(
                        f"{name}, line {line + sizes[: is_bad.argmax()].sum()}: a "
                        "quote is not closed properly; fix or remove it"
                    )
            if len(records):
                yield records, line + sizes.cumsum() - sizes
                line += sizes.sum()

    def parse(self, records: pa.Array) -> tuple[dict[int, pa.Array], np.ndarray]:
        """The wanted columns, and which rows have filled cells past the table's."""
        usual = self.usual_width
        widths = np.full(len(records), usual)

        def on_other_width(row: pyarrow.csv.InvalidRow) -> str:
            widths[row.number - 1] = row.actual_columns
            return "skip"

        def read(records: pa.Array, width: int) -> pa.Table:
            surplus = range(self.width, width)
            positions = [*self.positions, *surplus]
            table = self._read(join_lines(records), width, positions, on_other_width)
            is_too_wide = np.zeros(len(table), bool)
            for position in surplus:
                is_too_wide |= matches(table[str(position)].combine_chunks(), r"\S")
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

    def _read(
        self,
        content: bytes | pa.Buffer,
        width: int,
        positions: list[int],
        on_other_width: Callable[[pyarrow.csv.InvalidRow], str],
    ) -> pa.Table:
        kept = list(map(str, positions))
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(content) + 1,  # So cells may hold line breaks.
                column_names=list(map(str, range(width))),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                quote_char='"' if self.has_quotes else False,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(kept, pa.string()),
                include_columns=kept,
                include_missing_columns=True,
            ),
        )

    def _count_lines(self, content: bytes, num_lines: int) -> np.ndarray:
        """The number of lines of each row, except a last one with an open quote."""
        sizes = np.ones(num_lines + 1, int)

        def on_row(row: pyarrow.csv.InvalidRow) -> str:
            sizes[row.number - 1] += row.text.count("\n")
            return "skip"

        # Arrow gives the text only of rows of the wrong width, so make all wrong.
        self._read(content + b"end\n", MAX_COLUMNS + 1, [0], on_row)
        return sizes[sizes.cumsum() <= num_lines]

    def _has_unclosed_quote(self, texts: pa.Array) -> np.ndarray:
        """Whether some cell starts with a quote, and does not end with it."""
        ends = re.escape(self.separator) + "\n"
        return ~matches(texts, f'^(?:(?:{QUOTED} *|[^"{ends}][^{ends}]*|)[{ends}])*$')

    def _normalize(self, block: str) -> str:
        if self.separator == _UNIT_SEPARATOR:
            return block.replace("::", _UNIT_SEPARATOR)
        if self.separator == " ":
            block = block.replace("\t", " ")
            if "  " in block or "\n " in block or block.startswith(" "):
                block = re.sub(" +", " ", block).replace("\n ", "\n").lstrip(" ")
        return normalize_quotes(block, self.separator) if self.has_quotes else block
