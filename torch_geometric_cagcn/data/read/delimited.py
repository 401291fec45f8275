"""Text tables, and lists with a line for each user. Each row keeps its line number."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.formulas import unescape_cells
from torch_geometric_cagcn.data.guess.form import (
    FORMATS,
    QUOTED,
    SEPARATORS,
    Layout,
    standard_quotes,
    usual_width,
)
from torch_geometric_cagcn.data.read.table import (
    HEADER_AGAIN,
    NO_ITEMS,
    Positions,
    Rows,
    Table,
    is_empty,
    matches,
    to_mask,
)
from torch_geometric_cagcn.data.read.text import (
    cut_at,
    joined,
    numbered_lines,
    split_lines,
)
from torch_geometric_cagcn.errors import InputError

MAX_COLUMNS = 10_000
MAX_RECORD_LENGTH = 1 << 20  # Of a row that spans lines.
UNIT_SEPARATOR = "\x1f"  # Stands in for "::", since Arrow takes one character.


def delimited_table(
    name: str, blocks: Iterable[str], layout: Layout, may_pad: bool
) -> Table:
    """With ``may_pad``, rows can have more cells than the header has names."""
    header = layout.header
    separator = layout.separator.replace("::", UNIT_SEPARATOR)
    width = max(map(len, [header] if header else layout.rows), default=0)
    if width > MAX_COLUMNS:
        raise InputError(
            f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}; write "
            f"one interaction a line or, {_as_lists_advice()}"
        )
    if header and (usual := usual_width(layout.rows)) > width:
        if not may_pad:  # A comma in a cell, or a column of row names, shifts the rest.
            raise InputError(
                f"{name}: the header has {width} cells, but most rows have {usual}; "
                f"name every column, pass {argument('user_column')} and "
                f"{argument('item_column')} as positions or, {_as_lists_advice()}"
            )
        header, width = header + [f"column {p + 1}" for p in range(width, usual)], usual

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
                    f"cells of the first lines; mend the line or, {_as_lists_advice()}"
                )
            trimmed = {
                p: unescape_cells(pc.utf8_trim_whitespace(c)) for p, c in cells.items()
            }
            is_label = np.full(len(lines), bool(labels))
            for position, label in labels.items():
                is_label &= to_mask(pc.equal(trimmed[position], label))
            rows = Rows({role: trimmed[p] for role, p in wanted.items()}, lines)
            is_blank = np.any([is_empty(rows.columns[key]) for key in keys], axis=0)
            if is_blank.any():
                is_blank &= matches(
                    records, rf'^([\s"{re.escape(separator)}]*|```\n|# .*\n)$'
                )
            rows.skip(is_blank, None)
            rows.skip(is_too_wide[~is_blank], "more cells than the header")
            rows.skip(is_label[~is_blank & ~is_too_wide], HEADER_AGAIN)
            yield rows

    description = (
        f"table, separated by {SEPARATORS.get(layout.separator, repr(separator))}"
    )
    has_index = layout.proof == {0: ""}
    return Table(
        name, description, header, batches, layout.columns, has_index=has_index
    )


def list_table(name: str, blocks: Iterable[str], layout: Layout, format: str) -> Table:
    """A row for each item. Counted lists number their users from 0."""

    def batches(wanted: Positions) -> Iterator[Rows]:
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
            if format == "counted-lists":
                is_wrong = to_mask(pc.not_equal(users, pc.cast(sizes, pa.string())))
                if is_wrong.any():
                    row = int(is_wrong.argmax())
                    raise InputError(
                        f"{name}, line {lines[row]}: starts with '{users[row]}' but "
                        f"holds {sizes[row]} items; mend it or, if that is a user, "
                        f"pass {argument_with('format', 'lists')}"
                    )
                users = pc.cast(num_users + np.arange(len(starts)), pa.string())
                num_users += len(starts)

            owner = np.repeat(np.arange(len(starts)), sizes)
            ranks = pa.array(np.flatnonzero(~is_first) - starts[owner])
            columns = users.take(owner), cells.filter(pa.array(~is_first)), ranks
            by_role = {role: columns[position] for role, position in wanted.items()}
            yield Rows(by_role, lines[owner], {NO_ITEMS: lines[sizes == 0]})

    description = f"lists of '{FORMATS[format]}'"
    return Table(name, description, ["user", "item", "rank"], batches)


class _Parser:
    def __init__(self, separator: str, width: int, positions: set[int]) -> None:
        self.separator, self.width, self.positions = separator, width, positions
        self.usual_width = width  # With any empty cells at the end.
        self.has_quotes = separator != UNIT_SEPARATOR

    def records(
        self, name: str, blocks: Iterable[str], line: int
    ) -> Iterator[tuple[pa.Array, np.ndarray]]:
        """The text of each row, and the line that it starts on."""
        rest = b""  # The start of a row that goes on in the next block.
        for block, coming in pairwise(chain(filter(None, blocks), [""])):
            content = rest + self._as_arrow_takes_it(block).encode()
            records = lines = split_lines(content)
            sizes = np.ones(len(lines), int)  # The number of lines of each record.
            rest = b""
            if (
                self.has_quotes
                and b'"' in content
                and self._has_unclosed_quote(lines).any()
            ):
                sizes = self._count_lines(content, len(lines))
                ends = np.frombuffer(lines.buffers()[1], np.int32)
                records = cut_at(content, ends[sizes.cumsum()])
                rest = content[ends[sizes.sum()] :]
                # Arrow lets a stray quote swallow the rows below it.
                is_stray = self._has_unclosed_quote(records)
                is_open = bool(rest) and (not coming or len(rest) > MAX_RECORD_LENGTH)
                if self.separator == "\t" and (is_open or is_stray.any()):
                    self.has_quotes = False  # Many programs never quote tabs.
                    records = lines
                    sizes = np.ones(len(lines), int)
                    rest = b""
                elif (is_bad := np.append(is_stray & (sizes > 1), is_open)).any():
                    raise InputError(
                        f"{name}, line {line + sizes[: is_bad.argmax()].sum()}: a "
                        "quote is not closed properly; mend or remove it"
                    )
            if len(records):
                yield records, line + sizes.cumsum() - sizes
                line += sizes.sum()

    def parse(self, records: pa.Array) -> tuple[dict[int, pa.Array], np.ndarray]:
        """The wanted columns, and which rows have filled cells past the table's."""
        usual = self.usual_width
        widths = np.full(len(records), usual)

        def note(row: pyarrow.csv.InvalidRow) -> str:
            widths[row.number - 1] = row.actual_columns
            return "skip"

        def read(records: pa.Array, width: int) -> pa.Table:
            surplus = range(self.width, width)
            table = self._read(
                joined(records), width, [*self.positions, *surplus], note
            )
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
        """How many lines each row has, but for a last one whose quote is still open."""
        sizes = np.ones(num_lines + 1, int)

        def note(row: pyarrow.csv.InvalidRow) -> str:
            sizes[row.number - 1] += row.text.count("\n")
            return "skip"

        # Arrow shows the text only of rows that have another width than it was told.
        self._read(content + b"end\n", MAX_COLUMNS + 1, [0], note)
        return sizes[sizes.cumsum() <= num_lines]

    def _has_unclosed_quote(self, texts: pa.Array) -> np.ndarray:
        """Whether some cell starts with a quote, and does not end with it."""
        ends = re.escape(self.separator) + "\n"
        return ~matches(texts, f'^(?:(?:{QUOTED} *|[^"{ends}][^{ends}]*|)[{ends}])*$')

    def _as_arrow_takes_it(self, block: str) -> str:
        if self.separator == UNIT_SEPARATOR:
            return block.replace("::", UNIT_SEPARATOR)
        if self.separator == " ":
            block = block.replace("\t", " ")
            if "  " in block or "\n " in block or block.startswith(" "):
                block = re.sub(" +", " ", block).replace("\n ", "\n").lstrip(" ")
        return standard_quotes(block, self.separator) if self.has_quotes else block


def _as_lists_advice() -> str:
    return f"for lines of 'user item item ...', pass {argument_with('format', 'lists')}"
